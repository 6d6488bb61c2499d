-- KEYS: as for the reserve. ARGV: the amount that was used.
local held = redis.call('GETDEL', KEYS[4])
if not held then return 0 end
for level = 1, 3 do redis.call('DECRBY', KEYS[level], held - ARGV[1]) end
return 1
