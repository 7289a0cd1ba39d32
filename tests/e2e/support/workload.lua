-- A random workload over a shop, as the global `shop`. It keeps no state outside the database,
-- so it is simply loaded again after a restart. SCALE is defined by the test that loads it.
local decimal = require('decimal')
local ffi = require('ffi')
local fiber = require('fiber')
local json = require('json')
local uuid = require('uuid')

local NULL, random, space = box.NULL, math.random, box.space
-- Few keys, so that requests often meet an existing row, and sometimes miss.
local CUSTOMERS, ORDERS, PRODUCTS, ACCOUNTS = 40 * SCALE, 150 * SCALE, 8 * SCALE, 50 * SCALE

shop = {}

---------------------------------------------------------------------------------------- Schema

local function nullable(name, type) return {name, type, is_nullable = true} end
local function case_blind(name) return {{name, 'string', collation = 'unicode_ci'}} end

local function create(name, options, primary, secondary)
    local created = box.schema.space.create(name, options)
    created:create_index('primary', {parts = primary})
    if secondary then created:create_index('secondary', {parts = secondary}) end
end

function shop.create_spaces()
    create('customers', {format = {
        {'id', 'unsigned'}, {'email', 'string'}, {'name', 'string'},
        nullable('region', 'string'), nullable('tier', 'integer'), nullable('referrer', 'unsigned'),
    }}, {'id'}, case_blind('email'))
    create('products', {format = {
        {'sku', 'string'}, {'title', 'string'}, {'price', 'decimal'},
        nullable('weight', 'double'), nullable('active', 'boolean'),
    }}, case_blind('sku'))
    create('orders', {format = {
        {'id', 'unsigned'}, {'token', 'uuid'}, nullable('customer_id', 'unsigned'),
        {'status', 'string'}, {'amount', 'decimal'}, {'flags', 'unsigned'},
        nullable('discount', 'integer'), nullable('note', 'string'),
    }}, {'id'}, {'token'})
    create('items', {format = {
        {'order_id', 'unsigned'}, {'line_no', 'unsigned'}, {'sku', 'string'},
        {'qty', 'integer'}, nullable('cost', 'double'),
    }}, {'order_id', 'line_no'})
    create('profiles', {format = {
        {'id', 'unsigned'}, {'serial', 'unsigned'}, {'tags', 'array'}, {'attrs', 'map'},
        nullable('extra', 'any'),
    }}, {'id'})
    create('accounts', {is_sync = true, format = {
        {'id', 'unsigned'}, {'branch', 'unsigned'}, {'balance', 'integer'}, {'moves', 'unsigned'},
    }}, {'id'})
    create('branches', {format = {{'id', 'unsigned'}, {'city', 'string'}}}, {'id'})
    box.atomic(function()
        for id = 0, 6 do space.branches:insert({id, 'city ' .. id % 3}) end
        for id = 1, ACCOUNTS do space.accounts:insert({id, id % 7, 1000, 0}) end
    end)
end

function shop.create_vinyl_space()
    create('visits', {engine = 'vinyl', format = {
        {'id', 'unsigned'}, {'code', 'string'}, nullable('customer_id', 'unsigned'),
        {'hits', 'integer'},
    }}, {'id'}, {'code'})
end

function shop.add_nullable_field()
    local format = space.products:format()
    table.insert(format, nullable('stock', 'integer'))
    space.products:format(format)
end

-- Tarantool 2.6 cannot start from a snapshot that holds rows of a synchronous space.
function shop.take_recoverable_snapshot()
    space._space:update(space.accounts.id, {{'=', 'flags', {is_sync = false}}})
    box.snapshot()
    space._space:update(space.accounts.id, {{'=', 'flags', {is_sync = true}}})
end

---------------------------------------------------------------------------------------- Values

local function pick(list) return list[random(#list)] end
local function or_null(value) if random(5) == 1 then return NULL end return value end

local TEXTS = {'', 'plain', 'Plain', 'a,b', 'say "hi"', "it's", 'two\nlines', 'Zoë', '東京', ' '}
local REGIONS = {'north', 'south', 'east', 'west', 'North'}
local STATUSES = {'new', 'paid', 'paid', 'sent', 'void'}

local function customer_id() return random(CUSTOMERS) end
local function order_id() return random(ORDERS) end
local function item_key() return {random(ORDERS / 2), random(2)} end
local function token(id) return uuid.fromstr(('%08x-00ff-4000-8000-0000000000ab'):format(id)) end
-- Spellings that unicode_ci takes for one key, and SQL for several values.
local function sku() return pick({'tea', 'tea', 'tea', 'TEA', 'téa'}) .. random(PRODUCTS) end
local function email(id) return pick({'user', 'USER', 'Üser'}) .. id .. '@example.org' end
local function money()
    return decimal.new(random(-5000, 99999) .. 'e-' .. pick({2, 2, 2, 3, 10}))
end
local function double() return ffi.cast('double', pick({random() * 200 - 50, random(8) / 4})) end

-- Leaves off some of the trailing nullable fields.
local function shorten(tuple, required)
    while #tuple > required and random(4) == 1 do table.remove(tuple) end
    return tuple
end

local function customer()
    local id = customer_id()
    return shorten({
        id, email(id), pick(TEXTS), or_null(pick(REGIONS)), or_null(random(-1, 3)),
        or_null(customer_id()),
    }, 3)
end

local function product()
    local tuple = {sku(), pick(TEXTS), money(), or_null(double()), or_null(random(3) > 1)}
    if #space.products:format() > #tuple then table.insert(tuple, or_null(random(99))) end
    return shorten(tuple, 3)
end

local function order()
    local id = order_id()
    return shorten({
        id, token(id), or_null(customer_id()), pick(STATUSES), money(), random(0, 255),
        or_null(random(-20, 20)), or_null(pick({'gift', 'leave at the door', ''})), 'unnamed',
    }, 6)
end

local function item()
    local key = item_key()
    return shorten({key[1], key[2], sku(), random(-2, 9), or_null(double())}, 4)
end

local function profile()
    return shorten({
        random(10), pick({0, 2 ^ 40, 9223372036854775808ULL, 18446744073709551615ULL}),
        {pick(TEXTS), random(9)}, {logins = random(9), address = {city = 'Graz', floors = {1, 2}}},
        pick({NULL, 7, 'text', true, {1, {a = false}}}),
    }, 4)
end

local function visit()
    local id = random(CUSTOMERS)
    return {id, 'v' .. id, or_null(customer_id()), random(9)}
end

-------------------------------------------------------------------------------------- Requests

-- Each returns a true value if it is known to have changed a row. Some fail or miss by design.
local requests = {}
local function request(group, name, weight, run)
    table.insert(requests, {group = group, name = name, weight = weight, run = run})
end

local function upsert(target, tuple, operations) target:upsert(tuple, operations) return true end
local function update_order(...) return space.orders:update(order_id(), {...}) end
local function update_profile(...) return space.profiles:update(random(10), {...}) end

local function memtx(name, weight, run) request('memtx', name, weight, run) end
memtx('insert customer', 3, function() return space.customers:insert(customer()) end)
memtx('replace customer', 3, function() return space.customers:replace(customer()) end)
memtx('delete customer', 1, function() return space.customers:delete(customer_id()) end)
memtx('delete by email', 1, function()
    return space.customers.index.secondary:delete(email(customer_id()))
end)
memtx('update by email', 2, function()
    local operations = {{'=', 'region', or_null(pick(REGIONS))}}
    return space.customers.index.secondary:update(email(customer_id()), operations)
end)
-- SQL counts fields from 0 in the log, where Lua counts from 1.
memtx('update with SQL', 2, function()
    local sql = [[UPDATE "customers" SET "name" = ? WHERE "id" = ?]]
    return assert(box.execute(sql, {pick(TEXTS), customer_id()})).row_count > 0
end)
memtx('replace product', 3, function() return space.products:replace(product()) end)
memtx('delete product', 1, function() return space.products:delete(sku()) end)
memtx('upsert product', 2, function()
    return upsert(space.products, product(), {{'+', 'price', money()}})
end)
memtx('add to a double', 2, function()
    return space.products:update(sku(), {{'+', 4, double()}})
end)
memtx('insert order', 8, function() return space.orders:insert(order()) end)
memtx('replace order', 5, function() return space.orders:replace(order()) end)
memtx('delete order', 2, function() return space.orders:delete(order_id()) end)
memtx('delete by token', 1, function()
    return space.orders.index.secondary:delete(token(order_id()))
end)
memtx('update by token', 2, function()
    local operations = {{'=', 'customer_id', or_null(customer_id())}}
    return space.orders.index.secondary:update(token(order_id()), operations)
end)
-- The subtraction is skipped where the discount is NULL or missing.
memtx('upsert order', 3, function()
    return upsert(space.orders, order(), {{'-', 7, 1}, {'=', 4, pick(STATUSES)}})
end)
memtx('=', 3, function()
    return update_order({'=', 'status', pick(STATUSES)}, {'=', 5, money()})
end)
memtx('+', 2, function() return update_order({'+', 'amount', pick({money(), random(9)})}) end)
memtx('-', 2, function() return update_order({'-', 'discount', random(9)}, {'-', 5, money()}) end)
memtx('&', 1, function() return update_order({'&', 'flags', random(0, 255)}) end)
memtx('|', 1, function() return update_order({'|', 6, random(0, 255)}) end)
memtx('^', 1, function() return update_order({'^', 'flags', random(0, 255)}) end)
memtx(':', 2, function()
    return update_order({':', 'note', pick({1, 3, -1, -3, 99}), random(-2, 3), 'xy'})
end)
memtx('!', 2, function() return update_order({'!', pick({8, -1}), 'inserted'}) end)
memtx('#', 2, function() return update_order({'#', pick({7, 8, -1}), random(3)}) end)
memtx('= from the end', 1, function() return update_order({'=', -1, NULL}) end)
memtx('replace item', 8, function() return space.items:replace(item()) end)
memtx('delete item', 2, function() return space.items:delete(item_key()) end)
memtx('update item', 2, function()
    return space.items:update(item_key(), {{'+', 'qty', 1}, {'=', 5, or_null(double())}})
end)
memtx('upsert item', 2, function() return upsert(space.items, item(), {{'-', 4, 1}}) end)
memtx('replace profile', 2, function() return space.profiles:replace(profile()) end)
memtx('path arithmetic', 1, function()
    return update_profile({'+', 'attrs.logins', 1}, {'^', 'serial', random(9)})
end)
memtx('path =', 1, function() return update_profile({'=', '[4].address["city"]', pick(TEXTS)}) end)
memtx('path !', 1, function() return update_profile({'!', 'tags[1]', pick(TEXTS)}) end)
memtx('path #', 1, function() return update_profile({'#', 'attrs.address.floors[1]', 1}) end)

-- A transaction may use one engine only.
local function vinyl(name, weight, run) request('vinyl', name, weight, run) end
vinyl('insert visit', 3, function() return space.visits:insert(visit()) end)
vinyl('replace visit', 3, function() return space.visits:replace(visit()) end)
vinyl('upsert visit', 2, function() return upsert(space.visits, visit(), {{'+', 4, 1}}) end)
vinyl('update visit by code', 2, function()
    return space.visits.index.secondary:update(visit()[2], {{'-', 'hits', 2}})
end)
vinyl('delete visit by code', 2, function()
    local code = visit()[2]
    local existed = space.visits.index.secondary:get(code)
    space.visits.index.secondary:delete(code)
    return existed
end)

local function move(id, amount)
    space.accounts:update(id, {{'+', 'balance', amount}, {'+', 'moves', 1}})
end

-- Keeps the total. Now and then it is long, and stays out of balance until its last row.
local function transfer()
    box.atomic(function()
        local total = 0
        for _ = 1, random(100) == 1 and 1500 or random(3) do
            local amount = random(500)
            move(random(ACCOUNTS), -amount)
            total = total + amount
        end
        local payee = random(ACCOUNTS)
        move(payee, total)
        space.accounts:update(payee, {{'=', 'branch', random(0, 6)}})
    end)
end

-- Logs a transaction that makes money out of nothing, leaves it undecided for a while for want
-- of a quorum, and then rolls it back.
function shop.fail_synchronous_transaction()
    local timeout = box.cfg.replication_synchro_timeout
    box.cfg({replication_synchro_quorum = 2, replication_synchro_timeout = 0.05})
    local committed = pcall(move, 1, 1000000)
    box.cfg({replication_synchro_quorum = 1, replication_synchro_timeout = timeout})
    assert(not committed)
end

local lottery = {memtx = {}, vinyl = {}}
for _, entry in ipairs(requests) do
    for _ = 1, entry.weight do table.insert(lottery[entry.group], entry) end
end

local function attempt(group, effects)
    local entry = pick(lottery[group])
    local ok, changed = pcall(entry.run)
    if ok and changed then effects[entry.name] = effects[entry.name] + 1 end
end

local function no_effects()
    local effects = {}
    for _, entry in ipairs(requests) do effects[entry.name] = 0 end
    return effects
end

local function shop_step(effects)
    local group = space.visits and random(8) == 1 and 'vinyl' or 'memtx'
    if random(4) > 1 then return attempt(group, effects) end
    local commits = random(6) > 1
    box.begin()
    -- Tarantool 2.6 later hangs if a vinyl transaction begins with a request that writes nothing.
    if group == 'vinyl' then space.visits:replace(visit()) end
    for _ = 1, random(2, 8) do attempt(group, commits and effects or no_effects()) end
    local savepoint = box.savepoint()
    attempt(group, no_effects())
    box.rollback_to_savepoint(savepoint)
    if commits then box.commit() else box.rollback() end
end

---------------------------------------------------------------------------------------- Driving

-- Gives the number of times that each kind of request took effect.
function shop.run(seed, steps)
    math.randomseed(seed)
    local effects = no_effects()
    for step = 1, steps do
        if step % 50 == 0 then transfer() else shop_step(effects) end
    end
    return effects
end

local BACKGROUND = {
    -- No synchronous writes: Tarantool 2.6 itself crashes after recovering an undecided one.
    shopping = function() for _ = 1, 3 do shop_step(no_effects()) end end,
    transfers = function()
        if random(100) == 1 then shop.fail_synchronous_transaction() else transfer() end
    end,
}
local writer, is_stopping

function shop.start(seed, kind)
    math.randomseed(seed)
    is_stopping = false
    writer = fiber.new(function()
        while not is_stopping do
            BACKGROUND[kind]()
            fiber.sleep(0.01)
        end
    end)
    writer:set_joinable(true)
end

function shop.stop()
    is_stopping = true
    assert(writer:join())
end

local function as_text(value, field_type)
    if value == nil then return NULL end
    if field_type == 'double' then return ('%.17g'):format(value) end
    if field_type == 'array' or field_type == 'map' or field_type == 'any' then
        return json.encode(value)
    end
    if field_type == 'unsigned' or field_type == 'integer' then
        return (tostring(value):gsub('U?LL$', ''))
    end
    return tostring(value)
end

-- Every user space with its format and its rows, each value as text or null.
function shop.dump()
    local tables = {}
    for _, definition in space._space:pairs(512, {iterator = 'GE'}) do
        local format, rows = definition.format, {}
        for _, tuple in space[definition.id]:pairs() do
            local row = {}
            for i, field in ipairs(format) do row[i] = as_text(tuple[i], field.type) end
            table.insert(rows, row)
        end
        table.insert(tables, {name = definition.name, format = format, rows = rows})
    end
    return tables
end
