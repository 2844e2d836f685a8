"""Code under `torch.compile` and `torch.export`."""
