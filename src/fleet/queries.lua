-- The persisted GraphQL queries that the fleet knows: a sorted set of their names, each with the
-- time at which an instance last said that it uses it.
local queries, action, name = KEYS[1], ARGV[1], ARGV[2]
local NAMES_MAX, KEPT_SECONDS = 32768, 30 * 86400

if action == 'ask' then return redis.call('ZSCORE', queries, name) and 1 or 0 end
redis.call('ZADD', queries, redis.call('TIME')[1], name)
redis.call('ZREMRANGEBYRANK', queries, 0, -NAMES_MAX - 1)
return redis.call('EXPIRE', queries, KEPT_SECONDS)
