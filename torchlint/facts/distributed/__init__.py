"""What a job of several ranks does."""
