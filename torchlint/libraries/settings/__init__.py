"""Libraries that read settings from files and from the command line."""
