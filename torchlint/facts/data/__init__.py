"""Datasets, loaders and saved files."""
