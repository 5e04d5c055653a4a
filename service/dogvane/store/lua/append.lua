#!lua
-- Add an entry.
-- include model
-- include entry
-- include history
local refused = refusal()
if refused then return refused end
change_history(history_sums)
return append(args.note)
