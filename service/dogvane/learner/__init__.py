"""Owning models: claim, read, fold, publish, checkpoint."""
