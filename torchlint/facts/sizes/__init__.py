"""Shapes, parameters and memory, to show and not to judge."""
