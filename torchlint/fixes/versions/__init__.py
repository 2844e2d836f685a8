"""Codemods from what torch has dropped to its successors."""
