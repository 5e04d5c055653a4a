"""The rule `auto`."""
