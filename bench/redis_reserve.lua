-- KEYS: three levels, then the hold. ARGV: the amount, then the limit. A level is one number, its usage.
local amount = tonumber(ARGV[1])
for level = 1, 3 do
  if tonumber(redis.call('GET', KEYS[level]) or 0) + amount > tonumber(ARGV[2]) then return 0 end
end
for level = 1, 3 do redis.call('INCRBY', KEYS[level], amount) end
redis.call('SET', KEYS[4], amount, 'PX', 30000)
return 1
