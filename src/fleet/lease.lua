-- One key's entry and lease. docs/architecture.md describes the values.
--
-- An entry counts only while it bears its URL's generation, so deleting that one key purges every
-- variant, and a generation lost to eviction is only a miss.
--
-- A small entry is a string. A large one is a list: the entry without its body, and then the body
-- in pieces, which never pass through here. It is built as `upload`, and then renamed.
--
-- One command brings a batch of calls. Its first argument is the lease's time. Each call then has
-- the counts of its keys and of its arguments, and those arguments.
local lease_time = ARGV[1]
local NO_GENERATION = '0000000000000000'
local ANY_GENERATION = '********************************'
local STRING_SIZE_MAX = 196608

-- What the call under way was given, and what its small keys held when it began.
local entry, lease, marker, url_generation, host_generation, handover, vary_list, upload, old_lease
local token, entry_id, of_url, of_host, holder, marked, generation

-- Redis checks its memory only until a script's first write, so one that changes nothing asks for
-- the whole batch. A full Redis gets no entry or new lease, and still takes markers and releases.
local probe = redis.pcall('SETRANGE', KEYS[2], '0', '')
local is_full = type(probe) == 'table' and probe.err:find('OOM') ~= nil

local function keep(key, time)
    if redis.call('PTTL', key) < tonumber(time) then redis.call('PEXPIRE', key, time) end
end

local function keep_generation(time)
    if of_url then keep(url_generation, time) end
    if of_host and host_generation ~= url_generation then keep(host_generation, time) end
end

-- At least the id, generation, epoch and number of an entry; and whether it is a list.
local function header_at(key)
    local header = redis.pcall('GETRANGE', key, '0', '79')
    if type(header) == 'string' then return header, false end
    header = redis.pcall('LINDEX', key, '0')
    return type(header) == 'string' and header or '', true
end

local function id_at(key) return header_at(key):sub(1, 16) end
local function generation_of(value) return value:sub(17, 48) end
local function epoch_of(header) return header:sub(49, 64) end
local function number_of(header) return tonumber(header:sub(65, 80), 16) or 0 end

-- A long string is given with its middle left out.
local function found(result, key, header, is_list)
    local left = redis.call('PTTL', key)
    if is_list then return {result, left, header, 'list'} end
    local value = redis.call('GETRANGE', key, 0, STRING_SIZE_MAX - 1)
    if #value < STRING_SIZE_MAX then return {result, left, value} end
    return {result, left, value .. redis.call('GETRANGE', key, -4, -1), 'string'}
end

-- A lease that merely lapsed is still good, unless someone has stored an entry since.
local function holds_lease()
    if holder then return holder:sub(1, 16) == token end
    local id = id_at(entry)
    return id == '' or id == entry_id
end

local function store_vary_list(value, time)
    if value ~= '' and not is_full and (id_at(vary_list) ~= value:sub(1, 16) or redis.call('PTTL', vary_list) < tonumber(time)) then
        redis.pcall('SET', vary_list, value, 'PX', time)
    end
end

local function store(key, value, time, pieces)
    if is_full then return false end
    if pieces == '0' then return not redis.pcall('SET', key, value, 'PX', time).err end
    if redis.pcall('LLEN', upload) ~= pieces + 1 or redis.pcall('LSET', upload, 0, value).err then return false end
    redis.call('RENAME', upload, key)
    redis.call('PEXPIRE', key, time)
    return true
end

-- Fetches may end out of order, and the one that began last serves the most. The value must say how
-- long it is kept, since its age is worked out from that.
local function hand_over(value, time, pieces)
    local other = header_at(handover)
    if epoch_of(other) == epoch_of(value) and number_of(other) > number_of(value) then return end
    store(handover, value:sub(1, 80) .. string.format('%016x', time) .. value:sub(97), time, pieces)
end

local actions = {}

-- `purged` is the last purge that the caller knows to name this key; a fetch that began before it
-- is not worth waiting for. A caller that has waited names the last hand-over that it has seen, and
-- takes another if its fetch began no earlier than number `since` of the log `epoch`.
function actions.claim(purged, position, only_look, seen, epoch, since)
    local header, is_list = header_at(entry)
    local id, its_generation = header:sub(1, 16), generation_of(header)
    if id ~= entry_id and (its_generation == generation or its_generation == ANY_GENERATION) then
        return found('entry', entry, header, is_list)
    end
    if only_look == '1' then return {'nothing'} end
    if seen then
        header, is_list = header_at(handover)
        if header:sub(1, 16) ~= seen and epoch_of(header) == epoch and number_of(header) >= tonumber(since, 16) then
            return found('handover', handover, header, is_list)
        end
    end
    if marked and marked:sub(1, 1) ~= '1' then return {'marker', redis.call('PTTL', marker), marked} end
    if holder and generation_of(holder) == generation and (tonumber(holder:sub(49), 16) or 0) >= tonumber(purged, 16) then
        local left = redis.call('PTTL', lease)
        if left > 0 then return {'busy', left, id_at(handover) .. '-'} end
    end
    if is_full then return false end
    if not of_url then redis.call('SET', url_generation, token, 'PX', lease_time) end
    if not of_host and host_generation ~= url_generation then redis.call('SET', host_generation, token, 'PX', lease_time) end
    keep_generation(lease_time)
    generation = (of_url or token) .. (of_host or token)
    redis.call('SET', lease, token .. generation .. position, 'PX', lease_time)
    return {'lease', marked and 1 or 0, generation, id}
end

function actions.renew(value)
    redis.call('PEXPIRE', upload, lease_time)
    if not holds_lease() then return 'lost' end
    if redis.call('PEXPIRE', lease, lease_time) == 0 then redis.call('SET', lease, value, 'PX', lease_time) end
    keep_generation(lease_time)
    return 'held'
end

-- The response turned out to belong under another key, whose lease replaces the old one. If a purge
-- gave the old lease away, its waiters still need the list, to find what we will hand over.
function actions.move(value, list, list_time, publish, old_channel, was_lost)
    local old_holder = redis.call('MGET', old_lease)[1]
    local is_lost = was_lost == '1' or (old_holder and old_holder:sub(1, 16) ~= token)
    if is_lost and generation_of(value) == generation then return 'lost' end
    store_vary_list(list, list_time)
    redis.call(publish, old_channel, '')
    if is_lost then return 'lost' end
    redis.call('DEL', old_lease)
    if not redis.call('SET', lease, value, 'PX', lease_time, 'NX') then return 'lost' end
    return {'held', id_at(entry)}
end

function actions.start_upload()
    if is_full then return false end
    redis.call('RPUSH', upload, '')
    redis.call('PEXPIRE', upload, lease_time)
    return 'started'
end

-- An entry that a purge overtook is handed over, even if a newer fetch has the lease by now. Else,
-- with purges closer together than a fetch is long, those who wait would never get one.
function actions.settle(value, pieces, is_purged, handover_time, list, time, publish, channel, new_marker, marker_time, drops_entry)
    local is_held = holds_lease()
    local is_overtaken = value ~= '' and (is_purged == '1' or generation_of(value) ~= generation)
    if is_overtaken then
        hand_over(value, handover_time, pieces)
        new_marker = ''
    elseif is_held and value ~= '' and store(entry, value, time, pieces) then
        keep_generation(time)
        store_vary_list(list, time)
        new_marker = ''
        if marked then redis.call('DEL', marker) end
    end
    if is_held or is_overtaken then redis.call(publish, channel, '') end
    if not is_held then
        redis.call('DEL', upload)
        return 'lost'
    end
    redis.call('DEL', lease, upload)
    if drops_entry == '1' and generation_of(header_at(entry)) ~= ANY_GENERATION then redis.call('DEL', entry) end
    if new_marker ~= '' then redis.call('SET', marker, new_marker, 'PX', marker_time) end
    return 'released'
end

function actions.forget_note()
    redis.call('DEL', marker)
    return {'nothing'}
end

local replies, key_at, at = {}, 1, 2
while ARGV[at] do
    local key_count, count, action = tonumber(ARGV[at]), tonumber(ARGV[at + 1]), ARGV[at + 2]
    entry, lease, marker, url_generation, host_generation, handover, vary_list, upload, old_lease =
        unpack(KEYS, key_at, key_at + key_count - 1)
    token, entry_id = ARGV[at + 3], ARGV[at + 4]
    -- A value of another type is as good as none.
    of_url, of_host, holder, marked = unpack(redis.call('MGET', url_generation, host_generation, lease, marker))
    generation = (of_url or NO_GENERATION) .. (of_host or NO_GENERATION)
    replies[#replies + 1] = actions[action](unpack(ARGV, at + 5, at + 1 + count))
    key_at, at = key_at + key_count, at + 2 + count
end
return replies
