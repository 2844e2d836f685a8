"""Where a file uses torch's API, and whether it allows for other versions."""
