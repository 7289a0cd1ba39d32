//! Transactions that are logged before they are decided.

use serde_json::json;
use sluicedb_connector::Progress;
use sluicedb_harness::{Tarantool, wait_until};
use sluicedb_xlog::{Flags, RowType};

use crate::engine::Engine;
use crate::judge::{agree, assert_says, lsn, server};
use crate::written::{Statement, T, Written, decision, insert};

/// Runs a chunk that has to wait for a quorum, until `rows` more rows are logged.
fn begin(server: &Tarantool, rows: u64, lua: &str) {
    let expected = lsn(server) + rows;
    server.eval(&format!(
        "fiber.create(function() pcall(function() {lua} end) end)"
    ));
    wait_until("the rows to be logged", || lsn(server) >= expected);
}

fn with_no_quorum(server: &Tarantool) {
    server.eval(
        "box.schema.space.create('s', {is_sync = true}):create_index('pk')
         box.schema.space.create('mine', {is_local = true}):create_index('pk')
         box.space.s:insert{1}
         box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 1000}",
    );
}

#[test]
fn rows_appear_only_once_confirmed() {
    let server = server!();
    with_no_quorum(&server);
    let decided = lsn(&server);
    begin(
        &server,
        2,
        "box.begin() box.space.s:insert{2} box.space.t:insert{2} box.commit()",
    );
    begin(&server, 1, "box.space.t:insert{3}");
    begin(&server, 1, "box.schema.space.create('later')");
    let mut engine = Engine::new(server.dir());
    for _ in 0..2 {
        assert_eq!(engine.flush(), Progress::Reached);
        assert_eq!((engine.tuples("s").len(), engine.tuples("t").len()), (1, 0));
        assert_eq!(
            (engine.lsn(1), engine.names()),
            (decided, vec!["mine", "s", "t"])
        );
        engine.restart();
    }
    let logged = lsn(&server);
    server.eval("box.cfg{replication_synchro_quorum = 1}");
    wait_until("the CONFIRM", || lsn(&server) > logged);
    agree(&mut engine, &server, "s");
    assert_eq!(engine.tuples("t"), ["[2]", "[3]"]);
    assert_eq!((engine.lsn(1), engine.names()[0]), (lsn(&server), "later"));
}

#[test]
fn a_rollback_takes_all_that_followed_with_it() {
    let server = server!();
    with_no_quorum(&server);
    let mut engine = Engine::over(server.dir());
    begin(&server, 1, "box.space.s:insert{2}");
    begin(&server, 1, "box.space.t:insert{3}");
    begin(&server, 0, "box.space.mine:insert{4}");
    wait_until("the local row", || {
        server.eval("return box.info.vclock[0]") == 1
    });
    engine.flush();
    let logged = lsn(&server);
    server.eval("box.cfg{replication_synchro_timeout = 0.001}");
    wait_until("the ROLLBACK", || lsn(&server) > logged);
    server.eval(
        "box.cfg{replication_synchro_quorum = 1} box.space.t:insert{5} box.space.s:insert{6}",
    );
    for engine in [&mut engine, &mut Engine::new(server.dir())] {
        for space in ["s", "t", "mine"] {
            agree(engine, &server, space);
        }
        assert_eq!(engine.tuples("s"), ["[1]", "[6]"]);
    }
}

#[test]
fn a_space_made_synchronous_inside_the_queue_needs_its_own_confirm() {
    let mut journal = Written::new("2.6.0");
    let define = |id: u32, name| {
        [
            insert(280, json!([id, 1, name, "memtx", 0, {"is_sync": true}, []])),
            insert(288, json!([id, 0, "pk", "tree", {}, [[0, "unsigned"]]])),
        ]
    };
    let [space, index] = define(513, "a");
    let first = journal.commit(1, [space, index, insert(513, json!([1]))]);
    journal.commit(1, define(514, "b"));
    let second = journal.commit(1, [insert(514, json!([1]))]);
    let mut engine = Engine::over(journal.dir());
    assert_eq!(engine.names(), ["t"]);
    journal.each([decision(RowType::CONFIRM, 1, first)]);
    engine.flush();
    assert_eq!((engine.tuples("a").len(), engine.tuples("b").len()), (1, 0));
    assert_eq!(engine.lsn(1), second - 1);
}

fn flagged(id: u32) -> Statement {
    insert(T, json!([id])).flagged(Flags::WAIT_SYNC | Flags::WAIT_ACK)
}

fn follower(id: u32) -> Statement {
    insert(T, json!([id])).flagged(Flags::WAIT_SYNC)
}

#[test]
fn flags_and_decisions_of_later_releases() {
    for restarts in [false, true] {
        let mut journal = Written::new("2.11.0");
        let mut engine = Engine::new(journal.dir());
        engine.tables.capacity = Some(1);
        let mut expect = |ids: &[u32], lsn: u64| {
            engine.mark().unwrap();
            while engine.read().unwrap() == Progress::Behind {
                if restarts {
                    engine.restart();
                }
            }
            let tuples: Vec<_> = ids.iter().map(|id| format!("[{id}]")).collect();
            assert_eq!((engine.tuples("t"), engine.lsn(1)), (tuples, lsn));
        };
        // LSNs 3 to 6.
        journal.each([flagged(1), follower(2), flagged(3), follower(4)]);
        journal.commit(1, [Statement::raw(RowType::RAFT, b"\x81\x00\x02").local()]);
        journal.commit(2, [Statement::raw(RowType::NOP, b"")]);
        journal.commit(2, [decision(RowType::CONFIRM, 2, 100)]);
        expect(&[], 2);
        journal.each([decision(RowType::CONFIRM, 1, 3)]);
        expect(&[1, 2], 4);
        // LSNs 8 to 12.
        journal.each([flagged(5), follower(6), decision(RowType::ROLLBACK, 1, 8)]);
        journal.each([flagged(7), follower(8)]);
        expect(&[1, 2], 4);
        journal.commit(2, [decision(RowType::PROMOTE, 1, 5)]);
        journal.commit(2, [insert(T, json!([9]))]);
        expect(&[1, 2, 3, 4, 9], 12);
        journal.commit(2, [flagged(0)]);
        journal.commit(2, [decision(RowType::DEMOTE, 2, 0)]);
        journal.each([decision(RowType::CONFIRM, 2, 100)]);
        expect(&[1, 2, 3, 4, 9], 13);
    }
}

#[test]
fn where_flags_exist_they_alone_count() {
    let mut journal = Written::new("2.8.1");
    journal.each([
        insert(280, json!([513, 1, "s", "memtx", 0, {"is_sync": true}, []])),
        insert(288, json!([513, 0, "pk", "tree", {}, [[0, "unsigned"]]])),
        insert(513, json!([1])),
    ]);
    assert_eq!(Engine::over(journal.dir()).tuples("s"), ["[1]"]);
}

#[test]
fn until_waits_for_the_decision_on_what_it_includes() {
    for (kind, lsn, expected) in [(RowType::CONFIRM, 4, 1), (RowType::ROLLBACK, 3, 0)] {
        let mut journal = Written::new("3.0.0");
        journal.each([flagged(1), flagged(2)]);
        let mut engine = Engine::new(journal.dir()).with("until", "{1: 3}");
        assert_eq!(
            (engine.flush(), engine.tuples("t").len()),
            (Progress::Reached, 0)
        );
        engine.restart();
        journal.each([decision(kind, 1, lsn)]);
        assert_eq!(
            (engine.flush(), engine.tuples("t").len()),
            (Progress::Finished, expected)
        );
    }
}

#[test]
fn a_rollback_of_what_did_not_look_synchronous_stops_the_source() {
    for (rows, writes) in [(2, "box.space.t:insert{2}"), (1, "")] {
        let server = server!();
        with_no_quorum(&server);
        server.eval("box.space.s:before_replace(function(old) return old end)");
        let roll_back = || {
            let logged = lsn(&server);
            server.eval("box.cfg{replication_synchro_timeout = 0.001}");
            wait_until("the ROLLBACK", || lsn(&server) > logged);
            server.eval("box.cfg{replication_synchro_timeout = 1000}");
        };
        // With nothing but the NOP to undo, there is no harm.
        begin(&server, 1, "box.space.s:replace{1, 1}");
        roll_back();
        let mut engine = Engine::over(server.dir());

        let lua = format!("box.begin() {writes} box.space.s:replace{{1, 1}} box.commit()");
        begin(&server, rows, &lua);
        if writes.is_empty() {
            begin(&server, 1, "box.space.t:insert{3}");
        }
        engine.flush();
        engine.restart();
        roll_back();
        for engine in [&mut engine, &mut Engine::new(server.dir())] {
            let phrases = ["ROLLBACK", "before_replace", "box.snapshot()"];
            assert_says(&engine.failure(), &phrases);
        }
        server.eval("box.snapshot()");
        agree(&mut Engine::new(server.dir()), &server, "t");
    }
}
