"""Libraries that build on torch, and own the model or a part of the loop."""
