"""Alarms for a change in how labels depend on features. Start with `detector`."""
