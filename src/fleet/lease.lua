-- One key's entry and lease. docs/architecture.md describes the values.
--
-- An entry counts only while it bears its URL's generation, so deleting that one key purges every
-- variant, and a generation lost to eviction is only a miss.
local entry, lease, note, url_generation, host_generation, vary_list, old_lease = unpack(KEYS)
local action, token, lease_time, entry_id = unpack(ARGV, 1, 4)
local NO_GENERATION = string.rep('0', 16)
local ANY_GENERATION = string.rep('*', 32)

-- A value of another type is as good as none.
local function read(...)
    local value = redis.pcall(...)
    return type(value) == 'string' and value ~= '' and value
end

local function generation()
    local of_url = read('GET', url_generation) or NO_GENERATION
    if host_generation == url_generation then return of_url .. of_url end
    return of_url .. (read('GET', host_generation) or NO_GENERATION)
end

local function keep_generation(time)
    for _, key in ipairs({url_generation, host_generation ~= url_generation and host_generation or nil}) do
        local left = redis.call('PTTL', key)
        if left < tonumber(time) then redis.call('PEXPIRE', key, time) end
    end
end

local function id_at(key)
    return read('GETRANGE', key, 0, 15) or ''
end

local function is_ours(key)
    local holder = read('GET', key)
    return holder and holder:sub(1, 16) == token, holder
end

-- A lease that merely lapsed is still good, unless someone has stored an entry since.
local function holds_lease()
    local ours, holder = is_ours(lease)
    if holder then return ours end
    local id = id_at(entry)
    return id == '' or id == entry_id
end

local function release(key, publish, channel)
    redis.call('DEL', key)
    redis.call(publish, channel, '')
end

local function store_vary_list(value, time)
    if value ~= '' and (id_at(vary_list) ~= value:sub(1, 16) or redis.call('PTTL', vary_list) < tonumber(time)) then
        redis.pcall('SET', vary_list, value, 'PX', time)
    end
end

local actions = {}

-- `purged` is the last purge that the caller knows to name this key; a fetch that began before it
-- is not worth waiting for.
function actions.claim(purged, position, only_look)
    local current = generation()
    local header = read('GETRANGE', entry, 0, 47) or ''
    local id, its_generation = header:sub(1, 16), header:sub(17)
    if id ~= entry_id and (its_generation == current or its_generation == ANY_GENERATION) then
        return {'entry', redis.call('PTTL', entry), redis.call('GET', entry)}
    end
    if only_look == '1' then return {'nothing'} end
    local noted = read('GET', note)
    if noted and noted:sub(1, 1) ~= '1' then return {'note', redis.call('PTTL', note), noted} end
    local holder = read('GET', lease)
    if holder and holder:sub(17, 48) == current and (tonumber(holder:sub(49), 16) or 0) >= tonumber(purged, 16) then
        local left = redis.call('PTTL', lease)
        if left > 0 then return {'busy', left} end
    end
    for _, key in ipairs({url_generation, host_generation}) do
        if not read('GET', key) then redis.call('SET', key, token, 'PX', lease_time) end
    end
    keep_generation(lease_time)
    current = generation()
    redis.call('SET', lease, token .. current .. position, 'PX', lease_time)
    return {'lease', noted and 1 or 0, current, id}
end

function actions.renew(value)
    if not holds_lease() then return {'lost'} end
    if redis.call('PEXPIRE', lease, lease_time) == 0 then redis.call('SET', lease, value, 'PX', lease_time) end
    keep_generation(lease_time)
    return {'held'}
end

-- The response turned out to belong under another key, whose lease replaces the old one.
function actions.move(value, list, list_time, publish, old_channel)
    local ours, holder = is_ours(old_lease)
    if holder and not ours then return {'lost'} end
    store_vary_list(list, list_time)
    release(old_lease, publish, old_channel)
    if not redis.call('SET', lease, value, 'PX', lease_time, 'NX') then return {'lost'} end
    return {'held', 0, '', id_at(entry)}
end

-- Redis checks its memory only until a script's first write, so the entry is written first: a full
-- Redis refuses it, and still takes the note and the release.
function actions.settle(value, list, time, publish, channel, new_note, note_time, drops_entry)
    if not holds_lease() then return {'lost'} end
    local result = 'released'
    if value ~= '' and value:sub(17, 48) == generation() then
        if not redis.pcall('SET', entry, value, 'PX', time).err then
            keep_generation(time)
            store_vary_list(list, time)
            result, new_note = 'stored', ''
            redis.call('DEL', note)
        end
    elseif value ~= '' then
        new_note = ''
    end
    release(lease, publish, channel)
    if drops_entry == '1' and read('GETRANGE', entry, 16, 47) ~= ANY_GENERATION then redis.call('DEL', entry) end
    if new_note ~= '' then redis.call('SET', note, new_note, 'PX', note_time) end
    return {result}
end

function actions.forget_note()
    redis.call('DEL', note)
    return {'nothing'}
end

return actions[action](unpack(ARGV, 5))
