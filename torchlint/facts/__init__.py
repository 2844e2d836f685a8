"""What a finished run shows, computed once."""
