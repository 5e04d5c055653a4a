"""Entities' histories, and the features that are derived from them. There is no I/O here.

An entity, such as a customer, has one record of sums that decay with time. Records add up in any
order, so replicas share them without a lock. A batch is enriched in three steps:

1. `events.read_events` finds each row's entities, time and numbers.
2. The records of those entities are fetched, from `memory.MemoryHistory` or from Redis.
3. `enrichment.enrich` derives each row's features, and gives the sums that the batch adds.

Start with `record`, which lays the sums out, and then read `memory`, which runs the three steps.
"""
