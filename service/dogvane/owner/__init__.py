"""What the holder of a model's lease does: read the stream, fold, publish, checkpoint."""
