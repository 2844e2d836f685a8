"""What Python's operators, builtins and standard library do, as rows of the library."""
