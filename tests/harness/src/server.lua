-- Runs an instance, and evaluates one chunk of Lua for each connection to its control socket.
-- `options` is defined above this line by the harness.
local ffi = require('ffi')
local fiber = require('fiber')
local socket = require('socket')
local json = require('json').new()
json.cfg({encode_use_tostring = true})

-- A test process that is killed drops nothing, so the server watches for that itself.
pcall(ffi.cdef, 'int getppid(void);')
local parent = ffi.C.getppid()
fiber.create(function()
    while ffi.C.getppid() == parent do fiber.sleep(1) end
    os.exit(1)
end)

box.cfg(options)
if options.replication == nil and not box.info.ro and box.info.signature == 0 then
    box.schema.user.grant('guest', 'replication')
end

local function evaluate(source)
    local value = assert(loadstring(source, '=eval'))()
    return json.encode({value = value == nil and box.NULL or value})
end

assert(socket.tcp_server('unix/', arg[1], function(peer)
    local length = tonumber(peer:read('\n'))
    if length == nil then return end
    local ok, reply = pcall(evaluate, peer:read(length))
    if box.is_in_txn() then
        box.rollback()
        if ok then ok, reply = false, 'the chunk left a transaction open' end
    end
    peer:write(ok and reply or json.encode({error = tostring(reply)}))
end))
