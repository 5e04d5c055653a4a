"""What a feature is: its type, its place in the schema, and its slots."""
