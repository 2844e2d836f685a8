"""What torch and its companions do, as tables and transfer functions."""
