"""The graphs that autograd records, and what happens to them before a backward pass."""
