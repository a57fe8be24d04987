-- The fleet's numbered log of purges. `everything` holds each record for a while, and `groups`
-- holds those with a tag or prefix for much longer.
local state, everything, groups, members = unpack(KEYS)
local action, random, publish, channel = unpack(ARGV, 1, 4)
local KEPT_FOR, MEMBER_TIME = 8 * 24 * 3600 * 1000, 5000
local RECORDS_MAX, GROUP_RECORDS_MAX, RECORDS_PER_REPLY = 100000, 10000, 1000
local PURGE_SIZE, PURGE_URL = 12, 1
local RECORD_SIZE = 32 * PURGE_SIZE

-- Redis checks its memory only until a script's first write. A purge must work when it is full.
redis.call('PEXPIRE', state, KEPT_FOR)
local epoch, number, stamp, floor, group_count =
    unpack(redis.call('HMGET', state, 'epoch', 'number', 'stamp', 'floor', 'groups'))
number, floor, group_count = tonumber(number), tonumber(floor), tonumber(group_count)

local function digits(n) return string.format('%d', n) end
local function id_of(n) return digits(n) .. '-0' end
local function number_of(record) return tonumber(record[1]:match('^%d+')) end

local function save()
    redis.call('HSET', state, 'epoch', epoch, 'number', digits(number), 'stamp', stamp,
        'floor', digits(floor), 'groups', group_count)
    for _, key in ipairs({state, everything, groups}) do redis.call('PEXPIRE', key, KEPT_FOR) end
end

local function start_over()
    epoch, number, stamp, floor, group_count = random, 0, random, 0, 0
    redis.call('DEL', everything, groups)
    save()
    redis.call(publish, channel, epoch .. ' 0 ' .. stamp .. ' ')
end

if not epoch then
    start_over()
elseif redis.call('XLEN', groups) ~= group_count then -- it was evicted
    redis.call('DEL', groups)
    floor, group_count = number, 0
    save()
end

local function names_group(list)
    for i = 1, #list, PURGE_SIZE do
        if list:byte(i) ~= PURGE_URL then return true end
    end
end

local function add_group(list)
    redis.call('XADD', groups, id_of(number), 's', stamp, 'p', list)
    group_count = group_count + 1
    if group_count > GROUP_RECORDS_MAX then
        floor, group_count = number_of(redis.call('XRANGE', groups, '-', '+', 'COUNT', 1)[1]), GROUP_RECORDS_MAX
        redis.call('XTRIM', groups, 'MAXLEN', GROUP_RECORDS_MAX)
    end
end

local function flatten(records)
    local flat = {}
    for i, record in ipairs(records) do flat[i] = {number_of(record), record[2][2], record[2][4]} end
    return flat
end

-- After a failover the log may have lost its end, and even have grown another.
local function has_diverged(its_number, its_stamp)
    if its_number >= number then return its_number > number or its_stamp ~= stamp end
    local record = redis.call('XRANGE', everything, id_of(its_number), id_of(its_number))[1]
    return record and record[2][2] ~= its_stamp
end

-- The records after `from`, or false if the first of them is gone.
local function tail(from)
    if from == number then return {} end
    local records = redis.call('XRANGE', everything, id_of(from + 1), '+', 'COUNT', RECORDS_PER_REPLY)
    return records[1] and number_of(records[1]) == from + 1 and flatten(records) or false
end

local function check_in(name)
    local time = redis.call('TIME')
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    redis.call('ZREMRANGEBYSCORE', members, '-inf', digits(now - MEMBER_TIME))
    redis.call('ZADD', members, digits(now), name)
    redis.call('PEXPIRE', members, MEMBER_TIME)
    return {redis.call('ZCARD', members), redis.call('ZRANGE', members, 0, 49)}
end

local actions = {}

function actions.append(lists)
    local first = number + 1
    stamp = random
    for start = 1, #lists, RECORD_SIZE do
        local list = lists:sub(start, start + RECORD_SIZE - 1)
        number = number + 1
        redis.call('XADD', everything, 'MAXLEN', '~', RECORDS_MAX, id_of(number), 's', stamp, 'p', list)
        if names_group(list) then add_group(list) end
        save()
        redis.call(publish, channel, epoch .. ' ' .. digits(number) .. ' ' .. stamp .. ' ' .. list)
    end
    return {epoch, first, stamp}
end

-- `mode` is 'first' until the caller has the groups' history, and 'reset' if it has lost purges.
function actions.follow(its_epoch, its_number, its_stamp, mode, name)
    its_number = tonumber(its_number)
    if mode == 'reset' or (its_epoch == epoch and its_number > 0 and has_diverged(its_number, its_stamp)) then
        start_over()
    end
    local records = false
    if its_epoch == epoch or tonumber(its_epoch, 16) ~= 0 then records = tail(its_epoch == epoch and its_number or 0) end
    local history = (mode ~= 'next' or not records or its_epoch ~= epoch) and flatten(redis.call('XRANGE', groups, '-', '+'))
    if redis.call('PTTL', groups) < KEPT_FOR / 2 and group_count > 0 then save() end
    return {epoch, number, stamp, floor, records, history, check_in(name)}
end

function actions.leave(name)
    return {redis.call('ZREM', members, name)}
end

return actions[action](unpack(ARGV, 5))
