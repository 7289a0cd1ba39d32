-- Logs `rows` rows in transactions of `size`: 80% inserts, 15% updates and 5% deletes.
local decimal = require('decimal')
local rows, size = ...

local orders = box.schema.space.create('orders')
orders:create_index('primary')
box.snapshot()

math.randomseed(1)
local random, prices, last = math.random, {}, 0
for i = 1, 10000 do prices[i] = decimal.new(random(100, 50000) .. 'e-2') end

for written = 0, rows - 1, size do
    box.begin()
    for _ = 1, math.min(size, rows - written) do
        local choice = random(100)
        if choice <= 80 or last == 0 then
            last = last + 1
            orders:insert({last, random(100000), 'new', prices[random(#prices)], 1700000000 + last})
        elseif choice <= 95 then
            orders:update(random(last), {{'=', 3, 'paid'}})
        else
            orders:delete(random(last))
        end
    end
    box.commit()
end
