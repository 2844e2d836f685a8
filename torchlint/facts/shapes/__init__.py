"""What the shapes of operands say about how they were meant to line up."""
