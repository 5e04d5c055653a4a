#!lua flags=allow-oom
-- Write records of the index as the owner has them: after a rollback, or when the index was lost.
-- ARGV: the records, end to end; then a key and the earlier verdicts for each that has some.
-- With `args.only_missing`, a record that is there stays, since it may be newer.
-- include model
-- include index
local refused = fenced()
if refused then return refused end
local before = records
for start = 1, #ARGV[2], RECORD_BYTES do
  local key, number, verdict = struct.unpack('<c8I5c3', ARGV[2], start)
  if (look_up(key) == nil) == args.only_missing then
    put(key, number, verdict)
    redis.call('HDEL', replaced_verdicts, key)
  end
end
save_index()
put_replaced(3)
return {'indexed', records - before}
