#!lua flags=allow-oom
-- Move predictions that are due into the stream, which frees memory once they are learned.
-- Its own ARGV: each id and how it stood. It stops at the first that has changed, to keep the order.
-- include model
-- include entry
-- include waiting
-- include kept
-- include books
-- include settling
local refused = refusal()
if refused then return refused end

local offset, now, skipped = next_offset(), whole(now_us()), {}
for i = OWN_ARGV, #ARGV, 2 do
  local id = ARGV[i]
  local standing, value, place = look_up(id)
  if #skipped > 0 or standing ~= ARGV[i + 1] then
    skipped[#skipped + 1] = id
  else
    dequeue(id, value, place)
    if string.match(standing, '^held') then remember(id, value, offset, now) else drop_answer(id) end
  end
end
if #skipped > 0 and skipped[1] == ARGV[OWN_ARGV] then args.kind = nil end
return append_without(skipped)
