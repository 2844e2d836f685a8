"""Which names and arguments each version of torch has."""
