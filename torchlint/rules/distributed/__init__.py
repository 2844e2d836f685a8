"""Jobs of several ranks."""
