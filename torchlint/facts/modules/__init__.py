"""The modules of a program: how they are defined and built, and what they are given."""
