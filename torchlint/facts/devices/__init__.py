"""Where tensors and modules are, and what stayed behind."""
