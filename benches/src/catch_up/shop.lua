-- A shop's traffic, as the global `shop`. The spaces have primary indexes only, so that
-- Tarantool's recovery does no more than it must.
local decimal = require('decimal')
local fiber = require('fiber')

local random = math.random
local STATUSES = {'paid', 'paid', 'sent', 'void'}
local CLIENTS = 8

local customers = box.schema.space.create('customers', {format = {
    {'id', 'unsigned'}, {'name', 'string'}, {'region', 'string'},
}})
customers:create_index('primary')
local orders = box.schema.space.create('orders', {format = {
    {'id', 'unsigned'}, {'customer_id', 'unsigned'}, {'status', 'string'}, {'amount', 'decimal'},
    {'placed_at', 'unsigned'},
}})
orders:create_index('primary')

math.randomseed(1)
local prices = {}
for i = 1, 10000 do prices[i] = decimal.new(random(100, 50000) .. 'e-2') end
local function price() return prices[random(#prices)] end
local function region() return ('region-%02d'):format(random(50)) end

local customer_count, last_order = 0, 0

local function add_customer()
    customer_count = customer_count + 1
    customers:insert({customer_count, 'Customer ' .. customer_count, region()})
end

local function add_order()
    last_order = last_order + 1
    orders:insert({last_order, random(customer_count), 'new', price(), 1700000000 + last_order})
end

-- The id of an order that exists, at most `age` orders old.
local function some_order(age)
    while true do
        local id = last_order + 1 - random(math.min(age, last_order))
        if orders:get(id) then return id end
    end
end

-- One journal row: 70% new orders, 23% changed and 6% deleted ones, and 1% customers who move
-- with all their orders. Three in four changes are to recent orders, the rest to any.
local function trade()
    local choice = random(100)
    if choice <= 70 or last_order < 100 then return add_order() end
    if choice == 100 then return customers:update(random(customer_count), {{'=', 3, region()}}) end
    local id = some_order(random(4) == 1 and last_order or 10000)
    if choice <= 88 then
        orders:update(id, {{'=', 3, STATUSES[random(#STATUSES)]}})
    elseif choice <= 93 then
        orders:update(id, {{'=', 4, price()}})
    else
        orders:delete(id)
    end
end

shop = {}

-- Logs exactly `rows` rows in transactions of 1 to 5, adding customers until there are enough.
function shop.write(rows, customers_wanted)
    local function client()
        while rows > 0 do
            local size = math.min(rows, random(5))
            rows = rows - size
            box.begin()
            for _ = 1, size do
                if customer_count < customers_wanted then add_customer() else trade() end
            end
            box.commit()
        end
    end
    local clients = {}
    for i = 1, CLIENTS do
        clients[i] = fiber.new(client)
        clients[i]:set_joinable(true)
    end
    for _, running in ipairs(clients) do assert(running:join()) end
end

function shop.change_one_order()
    orders:update(some_order(last_order), {{'+', 4, decimal.new('0.01')}})
end

-- What the view must hold, as rows of text.
function shop.answer()
    local groups, rows = {}, {}
    for _, order in orders:pairs() do
        local region_name, status = customers:get(order[2])[3], order[3]
        local key = region_name .. ' ' .. status
        local group = groups[key] or {region_name, status, 0, decimal.new(0)}
        group[3], group[4] = group[3] + 1, group[4] + order[4]
        groups[key] = group
    end
    for _, group in pairs(groups) do
        table.insert(rows, {group[1], group[2], tostring(group[3]), tostring(group[4])})
    end
    return rows
end
