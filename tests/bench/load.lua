-- wrk's requests. Arguments: a whole request with @ where the key goes, the number of keys, and the
-- order: "random", "counted" from the first key on, "once" through and then stop, "zipf" with scans
-- mixed in, or a "mix" of 70% hits, 20% private URLs and 10% new ones, which the last argument
-- keeps apart from those of other runs.
local before, after, keys, order, ready, run, private
local counter, cumulative = 0, {}

function init(args)
    before, after = args[1]:match('^(.-)@(.*)$')
    keys, order, run = tonumber(args[2]), args[3], args[4]
    private = before:gsub('/c/', '/p/', 1)
    math.randomseed(1)
    if order == 'random' and keys <= 10000 then
        ready = {}
        for key = 1, keys do ready[key] = before .. key .. after end
    end
    for key = 1, order == 'zipf' and keys or 0 do cumulative[key] = (cumulative[key - 1] or 0) + key ^ -0.9 end
end

local function zipf()
    local target, low, high = math.random() * cumulative[keys], 1, keys
    while low < high do
        local middle = math.floor((low + high) / 2)
        if cumulative[middle] < target then low = middle + 1 else high = middle end
    end
    return low
end

function request()
    if ready then return ready[math.random(keys)] end
    counter = counter + 1
    if order == 'random' then return before .. math.random(keys) .. after end
    if order == 'mix' then
        local turn = counter % 10
        if turn == 0 then return before .. run .. '-' .. counter .. after end
        return (turn % 4 == 3 and private or before) .. math.random(keys) .. after
    end
    if order == 'once' and counter > keys + 1000 then os.exit(0) end
    if order ~= 'zipf' then return before .. (counter % keys + 1) .. after end
    return before .. (counter % 50000 < 10000 and 'scan' .. counter or zipf()) .. after
end

function done(summary, latency)
    local errors = summary.errors
    print(string.format('RESULT %d %d %d %d', summary.requests, summary.bytes,
        errors.connect + errors.status + errors.timeout + errors.read, latency:percentile(99)))
end
