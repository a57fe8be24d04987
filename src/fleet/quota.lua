-- Divides one cap among the instances, by demand, so that their shares never add up to more. An
-- instance is charged for the slots that it holds until it says that it has let them go.
local shares, deadlines = unpack(KEYS)
local me, publish, channel = ARGV[1], ARGV[2], ARGV[3]
local cap, held, wanted, draw = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local MEMBER_TIME, REJOIN_TIME, NUDGE_INTERVAL = 5000, 2500, 20

-- Redis checks its memory only until a script's first write. The cap must hold when it is full.
redis.call('PEXPIRE', shares, MEMBER_TIME)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function digits(n) return string.format('%d', n) end

local totals = redis.call('HMGET', shares, 'count', 'held', 'wanted', 'frozen', 'nudged')
if tonumber(totals[1]) ~= redis.call('ZCARD', deadlines) then
    -- If the table was lost, the others still hold slots, and need time to say so.
    redis.call('DEL', shares, deadlines)
    totals = {0, 0, 0, held > 0 and now + REJOIN_TIME or 0, 0}
end
for i = 1, 5 do totals[i] = tonumber(totals[i]) end
local count, others_held, others_wanted, frozen_until, nudged_at = unpack(totals)

local function drop(member)
    local its_held, its_wanted = (redis.call('HGET', shares, member) or ''):match('(%d+) (%d+)')
    redis.call('ZREM', deadlines, member)
    if not its_held then return end
    redis.call('HDEL', shares, member)
    count, others_held, others_wanted = count - 1, others_held - its_held, others_wanted - its_wanted
end

for _, member in ipairs(redis.call('ZRANGEBYSCORE', deadlines, '-inf', digits(now), 'LIMIT', 0, 100)) do drop(member) end
drop(me)

local granted, fair = 0, 0
if cap > 0 then
    count = count + 1
    -- An idle instance keeps a little, so that its next miss need not wait.
    local least = cap >= 2 * count and math.max(1, math.floor(cap / (4 * count))) or 0
    local pool, all_wanted = cap - least * count, others_wanted + wanted
    if all_wanted <= pool then
        -- One part is left free, so that a newcomer need not wait out an instance that has crashed.
        fair = least + wanted + math.floor((pool - all_wanted) / (count + 1))
    else
        fair = least + math.floor(pool * wanted / all_wanted + draw)
    end
    granted = math.max(0, math.min(fair, cap - others_held, now < frozen_until and held or cap))
    held = math.max(held, granted)
    others_held, others_wanted = others_held + held, all_wanted
    redis.call('HSET', shares, me, digits(held) .. ' ' .. digits(wanted))
    redis.call('ZADD', deadlines, digits(now + MEMBER_TIME), me)
    if granted < fair and now >= frozen_until and now - nudged_at >= NUDGE_INTERVAL then
        nudged_at = now
        redis.call(publish, channel, 'share')
    end
end

redis.call('HSET', shares, 'count', count, 'held', digits(others_held), 'wanted', digits(others_wanted),
    'frozen', digits(frozen_until), 'nudged', digits(nudged_at))
redis.call('PEXPIRE', shares, MEMBER_TIME)
redis.call('PEXPIRE', deadlines, MEMBER_TIME)
return {granted, fair}
