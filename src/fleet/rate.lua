-- The fleet's rate limits. The decisions are those of base/budget.c, which explains them.
--
-- Each limit is a hash. For each window it holds a meter under its length, as packed marks with the
-- oldest first, and the count of all requests ever. Times are in milliseconds; in arguments and
-- replies they count from now.
local action, order = ARGV[1], cjson.decode(ARGV[2])
local MARK, MARK_SIZE, MARKS_PER_WINDOW, KEPT_LONGER = '<dd', 16, 32, 60000
local BOOKED, BOOKED_FOR_ROUTE, ASK_LATER, TOO_LATE = 0, 1, 2, 3

-- Redis checks its memory only until a script's first write. The limit must hold when it is full.
redis.call('HDEL', KEYS[1], '')
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function digits(n) return string.format('%d', n) end
local function mark_at(meter, i) return struct.unpack(MARK, meter, (i - 1) * MARK_SIZE + 1) end

local function add(window, at, count)
    local meter, width = window.meter, math.max(1, math.floor(window.length / MARKS_PER_WINDOW))
    local function cell(of) return math.floor(of / width) end
    local place = #meter / MARK_SIZE
    while place > 0 and cell(mark_at(meter, place)) > cell(at) do place = place - 1 end
    local before = place
    if place > 0 and cell(mark_at(meter, place)) == cell(at) then
        local its_time, its_count = mark_at(meter, place)
        before, at, count = place - 1, math.max(at, its_time), count + its_count
    end
    window.meter = meter:sub(1, before * MARK_SIZE) .. struct.pack(MARK, at, count) .. meter:sub(place * MARK_SIZE + 1)
end

local function load(key, rate)
    local allowance = redis.call('HMGET', key, 'remaining', 'until', 'firm')
    rate.key, rate.remaining = key, tonumber(allowance[1]) or 0
    rate.until_, rate.is_firm = tonumber(allowance[2]) or 0, allowance[3] == '1'
    for _, window in ipairs(rate.windows) do
        local found = redis.call('HMGET', key, digits(window.length), 'total ' .. digits(window.length))
        local meter, old = found[1] or '', 0
        while old < #meter / MARK_SIZE and mark_at(meter, old + 1) <= now - window.span do old = old + 1 end
        window.meter, window.total = meter:sub(old * MARK_SIZE + 1), tonumber(found[2]) or 0
    end
end

local function keep(rate)
    local until_ = rate.until_
    for _, window in ipairs(rate.windows) do
        local last = window.meter ~= '' and mark_at(window.meter, #window.meter / MARK_SIZE) or 0
        until_ = math.max(until_, math.max(now, last) + window.span)
    end
    local kept_for = math.max(0, until_ - now) + KEPT_LONGER
    if redis.call('PTTL', rate.key) < kept_for then redis.call('PEXPIRE', rate.key, digits(kept_for)) end
end

local function save(rate)
    if #rate.windows == 0 and rate.until_ <= now then return end
    redis.call('HSET', rate.key, 'remaining', digits(rate.remaining), 'until', digits(rate.until_), 'firm', rate.is_firm and 1 or 0)
    for _, window in ipairs(rate.windows) do
        redis.call('HSET', rate.key, digits(window.length), window.meter, 'total ' .. digits(window.length), digits(window.total))
    end
    keep(rate)
end

local function next_turn(window)
    local used = 0
    for i = #window.meter / MARK_SIZE, 1, -1 do
        local at, count = mark_at(window.meter, i)
        used = used + count
        if window.is_paced and used > (math.max(0, now - at) / window.length + 0.05) * window.count then return math.huge end
        if used >= window.limit then return at + window.span end
    end
    return 0
end

local function is_paid(rate, window, at) return rate.booked_at and at - (now + rate.booked_at) <= window.tolerance end
local function is_allowance_due(rate, at) return rate.obeys_origin and not rate.booked_at and at < rate.until_ end

local function next_turn_in(rate, at)
    local next = is_allowance_due(rate, at) and rate.remaining <= 0 and rate.until_ or at
    for _, window in ipairs(rate.windows) do
        if not is_paid(rate, window, at) then next = math.max(next, next_turn(window)) end
    end
    return next
end

local function book(rate, at)
    if is_allowance_due(rate, at) then rate.remaining = rate.remaining - 1 end
    for _, window in ipairs(rate.windows) do
        if not is_paid(rate, window, at) then
            add(window, at > now and at or now + order.lag, 1)
            window.total = window.total + 1
        end
    end
    save(rate)
end

local actions = {}

function actions.take()
    local rates = order.rates
    for i, rate in ipairs(rates) do
        load(KEYS[i], rate)
        -- Redis has lost what the caller remembers, so the caller decides until that is restored.
        for _, window in ipairs(rate.windows) do
            if window.total < window.shared_total then return {} end
        end
    end
    local at, before = now + math.max(0, order.earliest), 0
    local upstream_at = rates[2] and next_turn_in(rates[2], now)
    while at ~= before do
        before = at
        for _, rate in ipairs(rates) do at = next_turn_in(rate, at) end
    end
    if at > now + math.max(0, order.latest) then return {TOO_LATE, at == math.huge and 60000 or at - now} end
    if at > now and not order.is_for_client then return {ASK_LATER, at - now} end
    book(rates[1], at)
    if rates[2] and at > upstream_at and not rates[1].booked_at then return {BOOKED_FOR_ROUTE, at - now} end
    if rates[2] then book(rates[2], at) end
    return {BOOKED, at - now}
end

-- Adds the newest `count` requests of these marks.
local function add_newest(window, marks, count)
    window.total = window.total + count
    for i = #marks, 1, -1 do
        if count <= 0 then return end
        add(window, now + marks[i][1], math.min(count, marks[i][2]))
        count = count - marks[i][2]
    end
end

local function describe(window)
    local reply = {window.total}
    for i = 1, #window.meter / MARK_SIZE do
        local at, count = mark_at(window.meter, i)
        reply[2 * i], reply[2 * i + 1] = at - now, count
    end
    return reply
end

-- Takes what the caller decided on its own, what it remembers that Redis has lost, and what the
-- origin has told it. Gives it all that it needs to go on alone.
function actions.sync()
    local rate, allowance, meters = order, order.allowance, {}
    local has_changed = allowance ~= nil
    load(KEYS[1], rate)
    if allowance and (not rate.is_firm or rate.until_ <= now or (allowance.is_firm and now + allowance.until_ > rate.until_)) then
        rate.remaining, rate.until_, rate.is_firm = allowance.remaining, now + allowance.until_, allowance.is_firm
    end
    for i, window in ipairs(rate.windows) do
        local total = window.total
        if window.shared and window.shared_total > total then add_newest(window, window.shared, window.shared_total - total) end
        add_newest(window, window.own, window.unreported)
        has_changed, meters[i] = has_changed or window.total ~= total, describe(window)
    end
    if has_changed then save(rate) else keep(rate) end
    return {redis.call('ZCARD', KEYS[2]), rate.remaining, math.max(0, rate.until_ - now), rate.is_firm and 1 or 0, meters}
end

return actions[action]()
