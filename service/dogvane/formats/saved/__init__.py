"""What dogvane stores: entries, batches, checkpoints and exports. Each has a version."""
