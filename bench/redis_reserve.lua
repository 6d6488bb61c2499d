-- A gateway's reserve, all or nothing.
-- KEYS: the pool's tokens, the tenant's tokens, its rate, its calls, and the hold. A token key has its day in its name.
-- ARGV: the tokens, the limit on tokens, the rate a second (which is also the burst), and the limit on calls.
local amount, limit, rate = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local used = redis.call('MGET', KEYS[1], KEYS[2], KEYS[3], KEYS[4])
if (used[1] or 0) + amount > limit or (used[2] or 0) + amount > limit then return 0 end
if (used[4] or 0) + 1 > tonumber(ARGV[4]) then return 0 end
-- The generic cell rate algorithm: the key has the microsecond at which the bucket is full again.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local full_at = math.max(tonumber(used[3] or 0), now) + 1e6 / rate
if full_at - now > 1e6 then return 0 end
redis.call('MSET', KEYS[1], (used[1] or 0) + amount, KEYS[2], (used[2] or 0) + amount,
           KEYS[3], full_at, KEYS[4], (used[4] or 0) + 1)
redis.call('SET', KEYS[5], amount, 'PX', 30000)
return 1
