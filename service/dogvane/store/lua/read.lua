#!lua flags=allow-oom
-- The entries after the owner's cursor, within a number and a size, and how many have vanished.
-- include model
local refused = fenced()
if refused then return refused end
local info = stream_info()
if not continues(info, args) then return {'diverged', info['entries-added']} end

local entries, size, from, offset = {}, 0, args.position, args.offset
local appended = count('appended_bytes')
local ended = from == info['last-generated-id']
local function has_room()
  return #entries < args.most_entries and size + offset - args.offset < args.most_bytes
end
while not ended and has_room() do
  local chunk = redis.call('XRANGE', samples, '(' .. from, '+', 'COUNT', math.min(#entries + 1, 64))
  for _, entry in ipairs(chunk) do
    local fields = entry[2]
    for _, text in ipairs(fields) do size = size + #text end
    if fields[1] == 'dogvane' and fields[5] == 'offset' then
      offset = math.max(offset, math.min(tonumber(fields[6]) or 0, appended))
    end
    entries[#entries + 1], from = entry, entry[1]
    if not has_room() then break end
  end
  ended = #chunk == 0 or from == info['last-generated-id']
end

local lost = math.max(0, info.removed - args.consumed)
if ended then
  lost, offset = info['entries-added'] - args.consumed - #entries, appended
end
-- WAIT then covers every entry that was read, whoever added it.
if args.barrier and #entries > 0 then redis.call('HINCRBY', meta, 'barrier', 1) end
return {'read', entries, lost, info['entries-added'], offset, count('unstored'), count('serial')}
