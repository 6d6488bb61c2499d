-- KEYS: as for the reserve. ARGV: the tokens that were used.
local held = redis.call('GETDEL', KEYS[5])
if not held then return 0 end
redis.call('DECRBY', KEYS[1], held - ARGV[1])
redis.call('DECRBY', KEYS[2], held - ARGV[1])
redis.call('DECR', KEYS[4])
return 1
