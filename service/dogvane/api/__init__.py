"""The HTTP interface. Only this package knows about statuses and headers."""
