"""NumPy, and the libraries that hand out arrays, to the depth that data loading needs."""
