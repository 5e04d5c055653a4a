#!lua flags=allow-oom
-- Add a small entry even when Redis is full: a change of settings may be what frees it.
-- include model
-- include entry
-- include history
local refused = refusal()
if refused then return refused end
change_history(history_sums)
return append()
