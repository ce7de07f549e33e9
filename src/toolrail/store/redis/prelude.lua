-- These files are joined into one script. An operation returns its answer and, second, whether
-- the rest of its request is to be skipped. Times are the server's, in milliseconds.

local prefix, replica, LEASE = ARGV[1], ARGV[2], tonumber(ARGV[3]) * 1000
local call, ops, reply = redis.call, {}, { "" }
local time = call("TIME")
local now = time[1] * 1000 + time[2] / 1000

local function expire(key, life)
  call("PEXPIRE", key, string.format("%d", math.min(math.ceil(life), 1e15)))
end

local function outlast(key, life)
  if call("PTTL", key) < life then expire(key, life) end
end

local function score_at(key, rank)
  return tonumber(call("ZRANGE", key, rank, rank, "WITHSCORES")[2])
end

-- Takes a lock that lapses. If somebody else has it, returns their token.
local function lock(key, token)
  local holder = call("GET", key)
  if not holder then call("SET", key, token, "PX", math.ceil(LEASE)) end
  return holder
end

function ops.renew_lock(name, token)
  if call("GET", prefix .. name) == token then expire(prefix .. name, LEASE) end
end

function ops.unlock(name, token)
  if call("GET", prefix .. name) == token then call("DEL", prefix .. name) end
end
