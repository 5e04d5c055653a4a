#!lua flags=allow-oom
-- Add a small entry even when Redis is full: a change of settings may be what frees it.
-- include model
-- include entry
return refusal() or append()
