"""Half precision, autocast and attention masks."""
