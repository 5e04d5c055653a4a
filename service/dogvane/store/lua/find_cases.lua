#!lua flags=no-writes
-- The number of each key's case, or 0. ARGV: the keys, end to end.
-- include model
-- include index
local refused = unusable() or unmigrated()
if refused then return refused end
local found = {}
for start = 1, #ARGV[2], KEY_BYTES do
  found[#found + 1] = look_up(string.sub(ARGV[2], start, start + KEY_BYTES - 1)) or 0
end
return {'found', found}
