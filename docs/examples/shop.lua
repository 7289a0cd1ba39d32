-- The workload that wrote journal/: a small shop, from its first customer to its last refund.
-- To write the journal again, run this in docs/examples:
--
--     rm -r journal && tarantool shop.lua
local decimal = require('decimal')
local fio = require('fio')

assert(fio.mkdir('journal'))
box.cfg({work_dir = 'journal', checkpoint_count = 1, feedback_enabled = false, log_level = 3})

local function create_space(name, format, key)
    local space = box.schema.space.create(name, {format = format})
    space:create_index('primary', {parts = key})
    return space
end

local customers = create_space('customers', {
    {'id', 'unsigned'}, {'name', 'string'}, {'country', 'string'},
}, {'id'})
local products = create_space('products', {
    {'sku', 'string'}, {'title', 'string'}, {'price', 'decimal'}, {'stock', 'integer'},
}, {'sku'})
local orders = create_space('orders', {
    {'id', 'unsigned'}, {'customer_id', 'unsigned'}, {'status', 'string'}, {'amount', 'decimal'},
}, {'id'})
local order_lines = create_space('order_lines', {
    {'order_id', 'unsigned'}, {'sku', 'string'}, {'quantity', 'integer'}, {'price', 'decimal'},
}, {'order_id', 'sku'})

for id, customer in ipairs({
    {'Corner Cafe', 'AT'}, {'Harbour Hotel', 'PT'}, {'Night Bakery', 'DE'},
    {'Station Kiosk', 'AT'}, {'Book Bar', 'DE'}, {'Ferry Canteen', 'FI'},
    {'Garden Bistro', 'PT'}, {'Summit Hut', 'AT'},
}) do
    customers:insert({id, customer[1], customer[2]})
end

local catalogue = {
    {'BEAN', 'Espresso beans', '18.90'}, {'TEA', 'Green tea', '7.45'},
    {'CUP', 'Stoneware cup', '9.99'}, {'FILTER', 'Paper filters', '3.20'},
    {'GRINDER', 'Hand grinder', '64.00'},
}
for _, product in ipairs(catalogue) do
    products:insert({product[1], product[2], decimal.new(product[3]), 200})
end

-- The order, its lines and the stock change in one transaction.
local function place_order(id)
    box.begin()
    local amount = decimal.new(0)
    local first = math.random(#catalogue)
    for line = 1, math.random(3) do
        local sku = catalogue[(first + line) % #catalogue + 1][1]
        local quantity = math.random(5)
        local price = products:update(sku, {{'-', 'stock', quantity}}).price
        order_lines:insert({id, sku, quantity, price})
        amount = amount + price * quantity
    end
    orders:insert({id, math.random(7), 'new', amount}) -- Customer 8 never orders.
    box.commit()
end

local function refund(id)
    box.begin()
    for _, line in ipairs(order_lines:select(id)) do
        products:update(line.sku, {{'+', 'stock', line.quantity}})
        order_lines:delete({id, line.sku})
    end
    orders:delete(id)
    box.commit()
end

math.randomseed(1)
for id = 1, 60 do
    place_order(id)
    if id % 6 ~= 0 then orders:update(id, {{'=', 'status', 'paid'}}) end
    -- What came before is in the snapshot, and the rest in the xlog.
    if id == 20 then box.snapshot() end
    if id == 40 then products:update('BEAN', {{'=', 'price', decimal.new('19.50')}}) end
end
customers:update(5, {{'=', 'country', 'FI'}})
for id = 7, 60, 14 do refund(id) end
os.exit(0)
