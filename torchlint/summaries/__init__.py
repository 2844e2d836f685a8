"""What the trainers of libraries do, in short. The interpreter runs these; linting imports none.

They are real Python, so that tests can run them beside the libraries themselves.
"""
