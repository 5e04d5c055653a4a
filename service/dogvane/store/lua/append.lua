#!lua
-- Add an entry.
-- include model
-- include entry
return refusal() or append(args.note)
