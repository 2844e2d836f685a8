"""What the standard library, torch and its companions do, as rows."""
