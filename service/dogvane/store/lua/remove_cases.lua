#!lua flags=allow-oom
-- Take cases out of the index, and add the entry that takes them out of the model's casebook.
-- A label that comes before this is still learned, and one that comes after it is unknown.
-- Its own ARGV: each case's key and number, end to end.
-- include model
-- include entry
-- include index
local refused = refusal()
if refused then return refused end
local given = ARGV[OWN_ARGV]
for start = 1, #given, KEY_BYTES + NUMBER_BYTES do
  local key, number = struct.unpack('<c8I5', given, start)
  if look_up(key) == number then
    put(key)
    redis.call('HDEL', replaced_verdicts, key)
  end
end
save_index()
redis.call('HSET', meta, 'removed_offset', next_offset())
return append()
