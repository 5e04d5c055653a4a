"""One file for each resource, with the words that describe it in a TOML file beside it."""
