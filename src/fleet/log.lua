-- The fleet's numbered log of purges. `everything` holds each record for a while. Those with a tag
-- or prefix are needed for much longer: they go to `groups` too, and from there, packed, to `archive`.
--
-- `members` counts the live instances. `roster` holds each until it signs off, and so shows which
-- have vanished.
local state, everything, groups, members, archive, roster = unpack(KEYS)
local action, random, publish, channel = unpack(ARGV, 1, 4)
local KEPT_FOR, MEMBER_TIME = 8 * 24 * 3600 * 1000, 5000
local VANISH_TIME, SILENCE_TIME, RETURN_TIME = 8000, 3000, 6000
local RECORDS_MAX, GROUP_RECORDS_MAX, RECORDS_PER_REPLY = 100000, 8000, 1000
local RECORDS_PER_CHUNK, ARCHIVE_SIZE_MAX, PAGE_SIZE = 256, 20 * 1024 * 1024, 128 * 1024
local PURGE_SIZE, PURGE_URL, PURGE_TAG, PREFACE = 12, 1, 2, 128
local RECORD_SIZE = 32 * PURGE_SIZE

-- Redis checks its memory only until a script's first write. A purge must work when it is full.
redis.call('PEXPIRE', state, KEPT_FOR)
-- `groups` holds every record of its kind after number `floor`.
local epoch, number, stamp, floor, group_count, takes_writes =
    unpack(redis.call('HMGET', state, 'epoch', 'number', 'stamp', 'floor', 'groups', 'writes'))
number, floor, group_count = tonumber(number), tonumber(floor), tonumber(group_count)

local function digits(n) return string.format('%d', n) end
local function id_of(n) return digits(n) .. '-0' end
local function number_of(record) return tonumber(record[1]:match('^%d+')) end
local function records_after(stream, from, count)
    return redis.call('XRANGE', stream, id_of(from + 1), '+', 'COUNT', count)
end

local function save()
    redis.call('HSET', state, 'epoch', epoch, 'number', digits(number), 'stamp', stamp,
        'floor', digits(floor), 'groups', group_count)
    for _, key in ipairs({state, everything, groups, archive}) do redis.call('PEXPIRE', key, KEPT_FOR) end
end

-- Every instance revalidates what it holds when the epoch changes.
local function start_over()
    epoch, number, stamp, floor, group_count = random, 0, random, 0, 0
    redis.call('UNLINK', everything, groups, archive)
    save()
    redis.call(publish, channel, epoch .. ' 0 ' .. stamp .. ' ')
end

if not epoch then
    start_over()
elseif redis.call('XLEN', groups) ~= group_count then -- it was evicted
    redis.call('UNLINK', groups)
    floor, group_count = number, 0
    save()
end

-- Whether the list has a purge of none of the kinds from PURGE_URL to `last_kind`.
local function has_kind_beyond(list, last_kind)
    for i = 1, #list, PURGE_SIZE do
        local kind = list:byte(i)
        if kind < PURGE_URL or kind > last_kind then return true end
    end
end

-- Each record becomes its number, its size and its purges.
local function pack(records)
    local parts = {}
    for i, record in ipairs(records) do
        parts[i] = struct.pack('<I8I2', number_of(record), #record[2][4]) .. record[2][4]
    end
    return table.concat(parts)
end

-- The archive is of use only if it is whole, and ends where `groups` begins.
local function open_archive()
    local found = redis.call('HMGET', state, 'archived', 'chunks', 'bytes', 'tag_floor', 'prefix_floor')
    if found[1] ~= epoch .. digits(floor) or tonumber(found[2]) ~= redis.call('XLEN', archive) then
        redis.call('UNLINK', archive)
        found = {'', 0, 0, floor, floor}
    end
    return tonumber(found[2]), tonumber(found[3]), tonumber(found[4]), tonumber(found[5])
end

local function archive_oldest_groups()
    local chunks, bytes, tag_floor, prefix_floor = open_archive()
    local records, last_prefix = records_after(groups, 0, RECORDS_PER_CHUNK), 0
    for _, record in ipairs(records) do
        if has_kind_beyond(record[2][4], PURGE_TAG) then last_prefix = number_of(record) end
    end
    local chunk = pack(records)
    floor, group_count = number_of(records[#records]), group_count - #records
    redis.call('XTRIM', groups, 'MAXLEN', group_count)
    redis.call('XADD', archive, id_of(floor), 'x', digits(last_prefix), 'p', chunk)
    chunks, bytes = chunks + 1, bytes + #chunk
    while bytes > ARCHIVE_SIZE_MAX do
        local oldest = records_after(archive, 0, 1)[1]
        chunks, bytes = chunks - 1, bytes - #oldest[2][4]
        tag_floor, prefix_floor = number_of(oldest), math.max(prefix_floor, tonumber(oldest[2][2]))
        redis.call('XTRIM', archive, 'MAXLEN', chunks)
    end
    redis.call('HSET', state, 'archived', epoch .. digits(floor), 'chunks', chunks, 'bytes', digits(bytes),
        'tag_floor', digits(tag_floor), 'prefix_floor', digits(prefix_floor))
end

local function tidy_and_save()
    while group_count > GROUP_RECORDS_MAX do archive_oldest_groups() end
    save()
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
    local records = records_after(everything, from, RECORDS_PER_REPLY)
    if not records[1] or number_of(records[1]) ~= from + 1 then return false end
    for i, record in ipairs(records) do records[i] = {number_of(record), record[2][2], record[2][4]} end
    return records
end

-- A member that has vanished may have taken purges with it. When nobody at all has been heard, it
-- was Redis that was away, and the members need time to find it again.
local function has_lost_member(now)
    local heard_at, judged_from = unpack(redis.call('HMGET', state, 'heard', 'judged'))
    if now - (tonumber(heard_at) or 0) > SILENCE_TIME then judged_from = digits(now + RETURN_TIME) end
    redis.call('HSET', state, 'heard', digits(now), 'judged', judged_from)
    return now >= tonumber(judged_from) and redis.call('ZREMRANGEBYSCORE', roster, '-inf', digits(now - VANISH_TIME)) > 0
end

local function check_in(name, id, has_written)
    local time = redis.call('TIME')
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    if not takes_writes and (has_written == '1' or number > 0) then
        takes_writes = true
        redis.call('HSET', state, 'writes', 1)
    end
    redis.call('ZADD', roster, digits(now), id)
    redis.call('PEXPIRE', roster, KEPT_FOR)
    if has_lost_member(now) and takes_writes then start_over() end
    redis.call('ZREMRANGEBYSCORE', members, '-inf', digits(now - MEMBER_TIME))
    redis.call('ZADD', members, digits(now), name)
    redis.call('PEXPIRE', members, MEMBER_TIME)
    return {redis.call('ZCARD', members), redis.call('ZRANGE', members, 0, 49), takes_writes and 1 or 0}
end

local actions = {}

function actions.append(lists)
    local first, start = number + 1, 1
    stamp = random
    while start <= #lists do
        local list = lists:sub(start, start + RECORD_SIZE - 1)
        -- A purge of two records is never split.
        if #list == RECORD_SIZE and list:byte(RECORD_SIZE - PURGE_SIZE + 2) >= PREFACE then list = list:sub(1, -PURGE_SIZE - 1) end
        number, start = number + 1, start + #list
        redis.call('XADD', everything, 'MAXLEN', '~', RECORDS_MAX, id_of(number), 's', stamp, 'p', list)
        if has_kind_beyond(list, PURGE_URL) then
            redis.call('XADD', groups, id_of(number), 's', stamp, 'p', list)
            group_count = group_count + 1
        end
        redis.call(publish, channel, epoch .. ' ' .. digits(number) .. ' ' .. stamp .. ' ' .. list)
    end
    tidy_and_save()
    return {epoch, first, stamp}
end

-- `resets` is '1' if the caller has lost purges.
function actions.follow(name, id, has_written, its_epoch, its_number, its_stamp, resets)
    local fleet = check_in(name, id, has_written)
    its_number = tonumber(its_number)
    if resets == '1' or (its_epoch == epoch and its_number > 0 and has_diverged(its_number, its_stamp)) then
        start_over()
    end
    local records = false
    if its_epoch == epoch or tonumber(its_epoch, 16) ~= 0 then records = tail(its_epoch == epoch and its_number or 0) end
    if group_count > GROUP_RECORDS_MAX or (group_count > 0 and redis.call('PTTL', groups) < KEPT_FOR / 2) then
        tidy_and_save()
    end
    return {epoch, fleet, number, stamp, records}
end

-- The next tag and prefix purges after `from`, packed; nothing if there are no more.
function actions.recall(name, id, has_written, from)
    local fleet = check_in(name, id, has_written)
    local _, _, tag_floor, prefix_floor = open_archive()
    local parts, size = {}, 0
    from = tonumber(from)
    while size < PAGE_SIZE do
        local chunk = records_after(archive, from, 1)[1]
        if not chunk then break end
        parts[#parts + 1], size, from = chunk[2][4], size + #chunk[2][4], number_of(chunk)
    end
    if size == 0 then parts = {pack(records_after(groups, from, RECORDS_PER_REPLY))} end
    return {epoch, fleet, tag_floor, prefix_floor, table.concat(parts)}
end

function actions.leave(name, id, _, owes_purges)
    if owes_purges == '1' then start_over() end
    redis.call('ZREM', roster, id)
    return {redis.call('ZREM', members, name)}
end

return actions[action](unpack(ARGV, 5))
