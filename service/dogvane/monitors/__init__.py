"""What watches a model, and never teaches it."""
