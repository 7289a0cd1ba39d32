-- Recovers the journal in the current folder and exits. Arguments: memory, the last LSN.
box.cfg({
    memtx_memory = tonumber(arg[1]), wal_mode = 'none', feedback_enabled = false, log_level = 1,
})
assert(box.info.signature == tonumber(arg[2]), 'the recovery did not reach the last row')
os.exit(0)
