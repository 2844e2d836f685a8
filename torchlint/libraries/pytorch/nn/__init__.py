"""Modules, layers and losses."""
