"""Everything that is kept in Redis. No other package imports `redis`."""
