"""Users' files: bytes to text, text to cells, and cells to typed columns."""
