//! Real Tarantool as the judge.

use std::fs;

use serde_json::{Value, json};
use sluicedb_harness::{DEADLINE, Tarantool, lua_string};
use sluicedb_xlog::ext::{Decimal, Extension};
use sluicedb_xlog::{
    Directory, DirectoryWriter, Dml, ErrorKind, FileHeader, FileType, FollowOptions, Follower,
    FormatVersion, Reader, Request, Row, RowType, VClock, WriteOptions, Writer,
};

use crate::support::{
    INSTANCE, assert_fails, assert_same_but_for_compression, cut, encode_again, json, tuple, vclock,
};

const SPACES: &str = "
    box.schema.space.create('t', {id = 600}):create_index('pk')
    box.space.t:create_index('text', {parts = {2, 'string'}})
    box.schema.space.create('here', {id = 601, is_local = true}):create_index('pk')";

/// Every kind of row and transaction that the installed version writes.
const WORKLOAD: &str = "
    local t, here = box.space.t, box.space.here
    t:insert{1, 'a', require('decimal').new('-12.340'), {k = {1.5, box.NULL}}}
    t:replace{2, 'b', require('uuid').fromstr('11112222-3333-4444-5555-666677778888')}
    t:replace{3, ('c'):rep(5000)}
    t:update({1}, {{'=', 2, 'aa'}})
    t.index.text:update({'nobody'}, {{'=', 3, -7}})
    t:upsert({4, 'd', 1}, {{'+', 3, 1}})
    t:delete{3}
    box.atomic(function() for id = 10, 400 do t:insert{id, 'row ' .. id} end end)
    box.atomic(function() here:insert{1} t:insert{5, 'e'} end)
    box.atomic(function() t:insert{6, 'f'} here:insert{2} end)
    box.atomic(function() here:insert{3} here:insert{4} end)
    local cancel = t:before_replace(function(old) return old end)
    t:replace{1, 'cancelled'}
    t:before_replace(nil, cancel)
    box.schema.space.create('sync', {id = 602, is_sync = true}):create_index('pk')
    box.space.sync:insert{1}
    box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 0.01}
    pcall(box.space.sync.insert, box.space.sync, {2})
    box.snapshot()";

fn server_vclock(server: &Tarantool) -> VClock {
    let text = server.eval(
        "local parts = {}
         for id, lsn in pairs(box.info.vclock) do table.insert(parts, id .. ': ' .. lsn) end
         return '{' .. table.concat(parts, ', ') .. '}'",
    );
    vclock(text.as_str().unwrap())
}

/// The first fields of the tuples inserted into space `t`, as far as the log goes.
fn inserted(follower: &mut Follower) -> Vec<u64> {
    let mut ids = Vec::new();
    while let Some(transaction) = follower.poll().unwrap() {
        ids.extend(transaction.rows().filter_map(|row| inserted_id(&row)));
    }
    ids
}

fn inserted_id(row: &Row<'_>) -> Option<u64> {
    match row.dml().ok().filter(|dml| dml.space_id == 600)?.request {
        Request::Insert { tuple } => json(tuple)[0].as_u64(),
        _ => None,
    }
}

fn stored(server: &Tarantool) -> Vec<u64> {
    let ids =
        server.eval("return box.space.t:pairs():map(function(row) return row[1] end):totable()");
    serde_json::from_value(ids).unwrap()
}

#[test]
fn rows_are_read_as_tarantool_reads_them_and_encoded_as_it_encodes_them() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::start();
    server.eval(SPACES);
    server.eval(WORKLOAD);
    let index = Directory::open(server.dir()).unwrap();
    let mut types = std::collections::BTreeSet::new();
    for entry in index.xlogs().iter().chain(index.snapshots()) {
        let theirs = server.eval(&format!(
            "local rows = {{}}
             for _, row in require('xlog').pairs({}) do
                 local head, body, null = row.HEADER, row.BODY or {{}}, box.NULL
                 table.insert(rows, {{
                     head.lsn or 0, head.replica_id or 0, head.group_id or 0,
                     ('%.5f'):format(head.timestamp or 0), body.space_id or null,
                     body.index_id or 0, body.index_base or 0,
                     body.key or null, body.tuple or null, body.operations or null,
                 }})
             end
             return rows",
            lua_string(entry.path.to_str().unwrap()),
        ));
        let mut reader = Reader::open(&entry.path).unwrap();
        for theirs in theirs.as_array().unwrap() {
            let row = reader.next_row().unwrap().unwrap();
            types.insert(row.row_type.to_string());
            let dml = row.dml().ok();
            let parts = match dml.map(|dml| dml.request) {
                Some(Request::Insert { tuple } | Request::Replace { tuple }) => {
                    [None, Some(tuple), None]
                }
                Some(Request::Update { key, ops }) => [Some(key), Some(ops), None],
                Some(Request::Delete { key }) => [Some(key), None, None],
                Some(Request::Upsert { tuple, ops }) => [None, Some(tuple), Some(ops)],
                _ => [None; 3],
            };
            let [key, tuple, ops] = parts.map(|part| part.map_or(Value::Null, json));
            let (index_id, index_base) = dml.map_or((0, 0), |dml| (dml.index_id, dml.index_base));
            let time = format!("{:.5}", row.timestamp);
            let space_id = row.space_id().unwrap();
            let ours = json!([
                row.lsn,
                row.replica_id,
                row.group_id,
                time,
                space_id,
                index_id,
                index_base,
                key,
                tuple,
                ops
            ]);
            assert_eq!(ours, *theirs);
        }
        assert_eq!(reader.next_row().unwrap(), None);

        let original = fs::read(&entry.path).unwrap();
        assert_same_but_for_compression(&encode_again(&original), &original);
    }
    let expected = [
        "CONFIRM", "DELETE", "INSERT", "NOP", "REPLACE", "ROLLBACK", "UPDATE", "UPSERT",
    ];
    assert_eq!(Vec::from_iter(types), expected);
}

#[test]
fn tarantool_boots_from_our_files() {
    if !Tarantool::available() {
        return;
    }
    let source = Tarantool::start();
    source.eval(SPACES);
    source.eval("box.snapshot()");
    let index = Directory::open(source.dir()).unwrap();
    let schema = index.snapshots().last().unwrap();

    for format in [FormatVersion::V13, FormatVersion::V12] {
        let directory = tempfile::tempdir().unwrap();
        let mut header =
            FileHeader::new(FileType::Snap, schema.header.instance, vclock("{1: 1000}"));
        header.format = format;
        let mut snapshot =
            Writer::create(directory.path().join(header.file_name()), &header).unwrap();
        let mut reader = Reader::open(&schema.path).unwrap();
        while let Some(row) = reader.next_row().unwrap() {
            snapshot.write_transaction([row]).unwrap();
        }
        let mut body = Vec::new();
        for id in 0..5000 {
            let tuple = &tuple(id, &format!("row {id}"));
            snapshot
                .write_transaction([Dml::new(600, Request::Insert { tuple }).encode(&mut body)])
                .unwrap();
        }
        snapshot.finish().unwrap();

        header.file_type = FileType::Xlog;
        let options = WriteOptions::new().file_bytes(8000).block_bytes(3000);
        let mut log = options.open_directory(&directory, &header).unwrap();
        let mut write = |requests: &[(u32, Request<'_>)]| {
            let mut bodies = vec![Vec::new(); requests.len()];
            let encoded = requests
                .iter()
                .zip(&mut bodies)
                .map(|((space_id, request), body)| {
                    let mut row = Dml::new(*space_id, *request).encode(body);
                    row.group_id = (*space_id == 601).into();
                    row
                });
            log.append(1, encoded.collect::<Vec<_>>()).unwrap();
        };
        for id in 3..5000 {
            let mut key = vec![0x91];
            rmp::encode::write_uint(&mut key, id).unwrap();
            write(&[(600, Request::Delete { key: &key })]);
        }
        let mut typed = b"\x94\x07\xa1x".to_vec();
        Decimal::encode_parts(-123_450, 3, &mut typed);
        Extension::Uuid(INSTANCE).encode(&mut typed);
        write(&[
            (
                601,
                Request::Insert {
                    tuple: &tuple(1, "local"),
                },
            ),
            (600, Request::Replace { tuple: &typed }),
            (
                600,
                Request::Update {
                    key: b"\x91\x01",
                    ops: b"\x91\x93\xa1=\x01\xa3one",
                },
            ),
            (
                600,
                Request::Upsert {
                    tuple: &tuple(2, "unused"),
                    ops: b"\x91\x93\xa1=\x02\x09",
                },
            ),
        ]);
        log.append(1, [Row::new(RowType::NOP, &[])]).unwrap();
        let end = log.finish().unwrap();
        assert!(Directory::open(&directory).unwrap().xlogs().len() > 2);

        let mut server = Tarantool::builder().dir(&directory).start();
        assert_eq!(server_vclock(&server), end);
        let expected = json!([
            [0, "row 0"],
            [1, "one"],
            [2, "row 2", 9],
            [7, "x", "-123.450", INSTANCE]
        ]);
        assert_eq!(server.eval("return box.space.t:select()"), expected);
        assert_eq!(
            server.eval("return box.space.here:select()"),
            json!([[1, "local"]])
        );

        // The two take turns at one log, and the lock keeps them from writing at once.
        assert_fails!(DirectoryWriter::open(&directory, &header), ErrorKind::Io(e) if e.kind() == std::io::ErrorKind::ResourceBusy);
        server.eval("box.space.t:insert{8, 'theirs'}");
        server.stop();
        let mut log = DirectoryWriter::open(&directory, &header).unwrap();
        let tuple = &tuple(9, "ours");
        log.append(
            1,
            [Dml::new(600, Request::Insert { tuple }).encode(&mut body)],
        )
        .unwrap();
        log.sync().unwrap();
        drop(log);
        server.restart();
        assert_eq!(stored(&server), [0, 1, 2, 7, 8, 9]);
    }
}

#[test]
fn a_live_directory_is_followed_through_rotation_crashes_and_restarts() {
    if !Tarantool::available() {
        return;
    }
    let mut server = Tarantool::builder()
        .cfg("wal_max_size", 4096)
        .cfg("checkpoint_count", 99)
        .start();
    let mut follower = Follower::open(server.dir(), VClock::new()).unwrap();
    server.eval(SPACES);
    let mut seen = Vec::new();
    for round in 0..3 {
        server.eval(
            "require('fiber').create(function()
                 while true do
                     local id = box.space.t:len()
                     box.begin()
                     box.space.here:replace{id}
                     for id = id, id + 2 do box.space.t:insert{id, 'row ' .. id} end
                     box.commit()
                 end
             end)",
        );
        while seen.len() < 600 * (round + 1) {
            let transaction = follower.wait(DEADLINE).unwrap().unwrap();
            let ids: Vec<_> = transaction
                .rows()
                .filter_map(|row| inserted_id(&row))
                .collect();
            assert!(matches!(ids.len(), 0 | 3), "{ids:?}");
            seen.extend(ids);
        }
        server.eval("box.snapshot()");
        if round == 1 {
            server.stop()
        } else {
            server.kill()
        }
        seen.extend(inserted(&mut follower));
        server.restart();
        assert_eq!(seen, stored(&server));
        // A clean stop leaves a closed file without rows, which the next start reopens.
        server.stop();
        assert!(inserted(&mut follower).is_empty());
        server.restart();
        assert_eq!(*follower.vclock(), server_vclock(&server));
    }
    let index = Directory::open(server.dir()).unwrap();
    index.check_chain().unwrap();
    assert!(index.xlogs().len() > 10);
    assert_eq!(
        inserted(&mut FollowOptions::new().open(server.dir()).unwrap()),
        seen
    );
}

#[test]
fn a_torn_row_is_dropped_and_its_lsn_reused() {
    if !Tarantool::available() {
        return;
    }
    let mut server = Tarantool::start();
    server.eval(SPACES);
    server.eval("box.space.t:insert{1, 'kept'} box.space.t:insert{2, 'torn'}");
    let reached = server_vclock(&server);
    server.kill();
    cut(&Directory::open(server.dir()).unwrap().xlogs()[0].path, 3);
    let mut follower = Follower::open(server.dir(), VClock::new()).unwrap();
    assert_eq!(inserted(&mut follower), [1]);
    server.restart();
    server.eval("box.space.t:insert{3, 'new'}");
    assert_eq!(inserted(&mut follower), [3]);
    assert_eq!((stored(&server), follower.vclock()), (vec![1, 3], &reached));
}

#[test]
fn logs_that_tarantool_collected_are_reported() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::builder().cfg("checkpoint_count", 1).start();
    server.eval(SPACES);
    let mut follower = Follower::open(server.dir(), VClock::new()).unwrap();
    assert!(inserted(&mut follower).is_empty());
    server.eval("for id = 1, 3 do box.space.t:insert{id, 'row ' .. id} box.snapshot() end");
    sluicedb_harness::wait_until("the logs to be collected", || {
        Directory::open(server.dir()).unwrap().xlogs().len() <= 1
    });
    assert_eq!(
        follower
            .poll()
            .unwrap()
            .and_then(|kept| inserted_id(&kept.last())),
        Some(1)
    );
    assert_fails!(follower.poll(), ErrorKind::Collected { .. });
}

#[test]
fn a_position_carries_over_to_a_replica() {
    if !Tarantool::available() {
        return;
    }
    let master = Tarantool::start();
    master.eval(SPACES);
    master.eval("box.schema.user.grant('guest', 'replication', nil, nil, {if_not_exists = true})");
    let replica = Tarantool::builder()
        .replica_of(&master)
        .cfg("read_only", false)
        .start();
    replica.eval("box.space.here:insert{1} box.snapshot()");
    master.eval("for id = 1, 5 do box.space.here:insert{id} end box.space.t:insert{1, 'a'}");
    let mut follower = Follower::open(master.dir(), VClock::new()).unwrap();
    assert_eq!(inserted(&mut follower), [1]);
    master.eval("box.atomic(function() box.space.t:insert{2, 'b'} box.space.here:insert{6} end)");
    replica.catch_up_with(&master);
    replica.eval("box.space.t:insert{3, 'c'}");

    let options = FollowOptions::new().after_foreign(follower.vclock().clone());
    let mut follower = options.open(replica.dir()).unwrap();
    assert_eq!(inserted(&mut follower), [2, 3]);
    assert_eq!(*follower.vclock(), server_vclock(&replica));
}
