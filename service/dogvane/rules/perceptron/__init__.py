"""The rules of the paper."""
