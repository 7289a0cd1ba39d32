-- Reads the file arg[1] with Tarantool's own reader, and fails unless it has arg[2] rows.
local rows = 0
for _ in require('xlog').pairs(arg[1]) do rows = rows + 1 end
os.exit(rows == tonumber(arg[2]) and 0 or 1)
