local replicas = prefix .. "replicas"

function ops.leave()
  call("ZREM", replicas, replica)
end

-- The first write, so that a server that is full or read-only refuses before anything has changed.
call("ZADD", replicas, now + LEASE, replica)
call("ZREMRANGEBYSCORE", replicas, "-inf", now)
expire(replicas, LEASE)

local answers = { call("ZCARD", replicas) }
for n, request in ipairs(cjson.decode(ARGV[4])) do
  local each = {}
  for position, op in ipairs(request) do
    local answer, stop = ops[op[1]](unpack(op, 2))
    each[position] = answer or false
    if stop then break end
  end
  answers[n + 1] = each
end
reply[1] = cjson.encode(answers)
return reply
