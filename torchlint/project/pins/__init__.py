"""Which versions of torch a project asks for, by its requirements and lock files."""
