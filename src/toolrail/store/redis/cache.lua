-- A tool has an epoch, a random name that a write takes away. An answer counts only in the epoch in
-- which its run began, so losing any key can cause a miss but never a stale hit.
-- A table is {name, its tool's epoch, ttl, max_entries, max_characters}. It is kept as the answers,
-- what is known about each (epoch, start of its run, when stored), and their order of use.

local sent = {}

local function keys_of(table)
  local key = prefix .. table[1]
  return key, key .. "|about", key .. "|order"
end

local function about(key, entry)
  local found = call("HGET", key, entry)
  if found then return unpack(cjson.decode(found)) end
end

local function drop(table, entry)
  local answers, abouts, order = keys_of(table)
  call("HINCRBY", abouts, "size", string.format("%d", -call("HSTRLEN", answers, entry)))
  call("HDEL", answers, entry)
  call("HDEL", abouts, entry)
  call("ZREM", order, entry)
end

-- What a run that begins now must show, to have its answer kept.
function ops.ticket(name, token, life)
  call("SET", prefix .. name, token, "NX")
  outlast(prefix .. name, life)
  return { epoch = call("GET", prefix .. name), began = now }
end

function ops.forget(name)
  call("DEL", prefix .. name)
end

function ops.get(table, entry)
  local answers, abouts, order = keys_of(table)
  local epoch, _, stored = about(abouts, entry)
  if not epoch or now - stored >= table[3] or epoch ~= call("GET", prefix .. table[2]) then return end
  local id = answers .. entry .. epoch
  if not sent[id] then -- once for all the calls of this round trip
    local answer = call("HGET", answers, entry)
    if not answer then return end
    reply[#reply + 1] = answer
    sent[id] = #reply - 1
    call("ZADD", order, "XX", now, entry)
  end
  return { blob = sent[id], age = math.max(now - stored, 0) }, true
end

-- A hit; or a ticket, with the token of the call that is running it already, if there is one.
function ops.get_or_lead(table, entry, token, life)
  local hit = ops.get(table, entry)
  if hit then return hit, true end
  local ticket = ops.ticket(table[2], token, life)
  ticket.lock = table[1] .. "|" .. entry .. ticket.epoch
  ticket.leader = lock(prefix .. ticket.lock, token)
  return ticket, ticket.leader
end

function ops.put(table, entry, epoch, began, blob)
  local answers, abouts, order = keys_of(table)
  local answer = ARGV[4 + blob]
  if epoch ~= call("GET", prefix .. table[2]) then return end
  local old_epoch, old_began = about(abouts, entry)
  if old_epoch == epoch and old_began > began then return end
  if old_epoch then drop(table, entry) end
  if #answer > table[5] then return end
  call("HSET", answers, entry, answer)
  call("HSET", abouts, entry, cjson.encode({ epoch, began, math.floor(now) }))
  call("HINCRBY", abouts, "size", #answer)
  call("ZADD", order, now, entry)
  while true do
    local oldest = call("ZRANGE", order, 0, 0, "WITHSCORES")
    local is_full = call("ZCARD", order) > table[4] or tonumber(call("HGET", abouts, "size")) > table[5]
    if not oldest[1] or not (is_full or oldest[2] + table[3] <= now) then break end
    drop(table, oldest[1])
  end
  for _, key in ipairs({ answers, abouts, order }) do expire(key, table[3]) end
  outlast(prefix .. table[2], table[3])
end
