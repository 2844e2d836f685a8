"""Tensor functions and methods."""
