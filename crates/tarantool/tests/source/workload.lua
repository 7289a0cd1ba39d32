-- Random requests of every kind. Many fail, and those that Tarantool logs must replay exactly.
local decimal, ffi, uuid = require('decimal'), require('ffi'), require('uuid')
local random = math.random

local function pick(choices) return choices[random(#choices)] end
local function double(value) return ffi.cast('double', value) end

local function number()
    return pick({
        function() return random(-5, 300) end,
        function() return random(0, 9) end,
        function() return pick({18446744073709551615ULL, -9223372036854775807LL, 2 ^ 40}) end,
        function() return double(random(-8, 8) / 4) end,
        function() return pick({0.1, 1e300, -2.5e-7, 1e-45, 1 / 3, 123456789012345678.9}) end,
        function() return decimal.new(random(-999, 999)) / 100 end,
        function()
            return decimal.new(pick({('9'):rep(38), '0.' .. ('6'):rep(38), '1e5', '-0', '0.50', '5e-38'}))
        end,
    })()
end

local function text() return pick({'', 'a', 'hello', 'żółw', '\xff\x00', ('long'):rep(9)}) end

local function value(depth)
    local kind = random(depth > 0 and 10 or 7)
    if kind <= 4 then return number() end
    if kind <= 6 then return text() end
    if kind == 7 then return pick({true, false, box.NULL, uuid.NULL}) end
    if kind == 8 then return {a = value(depth - 1), b = value(depth - 1)} end
    local array = {}
    for index = 1, pick({0, 2, 3, 15}) do array[index] = value(index < 3 and depth - 1 or 0) end
    return array
end

local function document()
    return {a = {number(), text(), {a = number(), b = number()}}, b = {a = number(), b = text()}}
end

local function operation(first_free, names, taken)
    local code = pick({'=', '=', '+', '+', '-', '!', '#', '&', '|', '^', ':'})
    local field = random(first_free - 1, first_free + 5)
    local form = random(6)
    if form == 1 then
        field = -random(5)
    elseif form == 2 and names then
        field = pick(names)
    end
    if taken then
        -- 2.6.0 crashes on a path that goes on through a changed value, so the paths of one
        -- request all have one length, and nothing else is in it.
        field = names and pick({'doc', '["doc"]'}) or ('[%d]'):format(first_free + 2)
        field = field .. pick(taken)
    end
    if code == '=' or code == '!' then return {code, field, value(2)} end
    if code == '+' or code == '-' then return {code, field, number()} end
    if code == '#' then return {code, field, pick({1, 1, 2, 100})} end
    if code == ':' then return {code, field, pick({1, 2, 4, 50, -1, -3, -50}), random(-7, 7), text()} end
    return {code, field, pick({0, 6, 255, 2 ^ 40})}
end

local paths = {
    {'.a', '.b', "['c']"},
    {'.a[1]', '.a[2]', '.a[4]', '.b.a', '.b.b', '.b["c"]'},
}

local function operations(kind)
    local list, form = {}, random(4)
    if form == 4 then
        return {operation(kind.first_free, kind.names, {'.a[3].a', '.a[3].c', '.a[9]', '.c.d', '.b[1]'})}
    end
    local taken = form == 3 and pick(paths) or nil
    for index = 1, pick({1, 1, 2, 3, 5}) do list[index] = operation(kind.first_free, kind.names, taken) end
    return list
end

local function id() return random(12) end
local function word() return pick({'ab', 'AB', 'áb', 'Ab', 'b', 'ß', 'ss', 'ё', 'Е', 'a b', ''}) end
local function equal_numbers()
    local whole = random(-2, 3)
    return pick({whole, double(whole), decimal.new(whole .. '.00'), whole + 0.5, decimal.new(whole) + 0.5})
end

local function row(...)
    local tuple = {...}
    for _, field in ipairs({number(), text(), document()}) do table.insert(tuple, field) end
    for _ = 1, pick({0, 0, 1, 2, 10}) do table.insert(tuple, value(2)) end
    return tuple
end

local kinds = {
    plain = {first_free = 2, key = function() return {id()} end},
    named = {
        first_free = 3, names = {'n', 'odd.name', 'doc', '[3]'}, has_secondary = true,
        key = function() return {id()} end,
        format = {{'id', 'unsigned'}, {'code', 'string'}, {'n', 'number'}, {'odd.name', 'any'}, {'doc', 'any'}},
    },
    collated = {
        first_free = 3, key = function() return {word(), random(2)} end,
        parts = {{1, 'string', collation = 'unicode_ci'}, {2, 'unsigned'}},
    },
    numbers = {first_free = 2, key = function() return {equal_numbers()} end, parts = {1, 'number'}},
    scalars = {
        first_free = 2, parts = {{1, 'scalar', collation = 'unicode'}},
        key = function() return {pick({equal_numbers(), word(), true, false, '1'})} end,
    },
    doubles = {
        first_free = 2, key = function() return {id()} end, number = function() return double(random(9) / 2) end,
        format = {{'id', 'unsigned'}, {'x', 'double'}},
    },
    disk = {first_free = 3, key = function() return {id()} end, engine = 'vinyl', has_secondary = true},
    mine = {first_free = 2, key = function() return {id()} end, is_local = true},
}

local names = {}
for name in pairs(kinds) do table.insert(names, name) end
table.sort(names)

for _, name in ipairs(names) do
    local kind = kinds[name]
    if not box.space[name] then
        local space = box.schema.space.create(name, {format = kind.format, engine = kind.engine, is_local = kind.is_local})
        space:create_index('pk', {parts = kind.parts})
        if kind.has_secondary then
            space:create_index('code', {parts = {{2, 'string', collation = 'unicode_ci'}}})
        end
    end
end

local function request(name)
    local kind, space = kinds[name], box.space[name]
    local tuple = kind.has_secondary and row(id(), word()) or row(unpack(kind.key()))
    if kind.number then tuple[2] = kind.number() end
    local index, key = space.index.pk, kind.key()
    if kind.has_secondary and random(2) == 1 then index, key = space.index.code, {word()} end
    local choice = random(20)
    if choice <= 2 then return pcall(space.insert, space, tuple) end
    if choice <= 6 then return pcall(space.replace, space, tuple) end
    if choice <= 7 then return pcall(index.delete, index, key) end
    if choice <= 13 then return pcall(index.update, index, key, operations(kind)) end
    local list = operations(kind)
    -- After a skipped operation, one that counts from the end can change the key unnoticed. Memtx
    -- then moves the row, but vinyl damages its index, which stops the table.
    for place = 2, kind.engine == 'vinyl' and #list or 0 do
        if type(list[place][2]) == 'number' then list[place][2] = math.abs(list[place][2]) end
    end
    return pcall(space.upsert, space, tuple, list)
end

function run(count)
    for _ = 1, count do
        local choice, name = random(400), pick(names)
        -- 2.6.0 can hang in truncating a vinyl space after failed requests.
        if choice == 1 and name ~= 'disk' then
            box.space[name]:truncate()
        elseif choice > 60 then
            request(name)
        else
            box.begin()
            for _ = 1, random(6) do
                local savepoint = box.savepoint()
                -- A transaction can't span engines.
                local other = pick(names)
                request((name == 'disk' or other == 'disk') and name or other)
                if random(8) == 1 then box.rollback_to_savepoint(savepoint) end
            end
            if random(8) == 1 then box.rollback() else box.commit() end
        end
    end
end

return names
