//! The members of a replica set.

use sluicedb_connector::Progress;
use sluicedb_harness::{Tarantool, lua_string};

use crate::engine::Engine;
use crate::judge::{agree, assert_says, server};

fn follow(server: &Tarantool, master: &Tarantool) {
    server.eval(&format!(
        "box.cfg{{replication = {{{}}}}}",
        lua_string(&master.uri())
    ));
    server.catch_up_with(master);
}

#[test]
fn a_replica_is_followed_through_a_change_of_master() {
    let first = server!();
    first.eval("box.space.t:insert{1, 0}");
    let second = Tarantool::builder().replica_of(&first).start();
    let mut on_second = Engine::over(second.dir());
    let mut on_first = Engine::over(first.dir());
    first.eval("box.space.t:update(1, {{'+', 2, 1}}) box.cfg{read_only = true}");
    second.catch_up_with(&first);
    second.eval(
        "box.cfg{replication = {}, read_only = false}
         box.space.t:update(1, {{'+', 2, 10}}) box.space.t:insert{2}",
    );
    follow(&first, &second);
    for engine in [&mut on_first, &mut on_second] {
        agree(engine, &second, "t");
        engine.restart();
        engine.flush();
        assert_eq!(engine.tuples("t"), ["[1, 11]", "[2]"]);
        assert_eq!(engine.lsn(2), 2);
    }
}

#[test]
fn a_source_moves_to_a_member_that_lags_and_loses_only_local_spaces() {
    let master = server!();
    master.eval(
        "box.schema.space.create('mine', {is_local = true}):create_index('pk')
         box.space.t:insert{1, 0}",
    );
    let replica = Tarantool::builder().replica_of(&master).start();
    replica.eval(
        "box.cfg{replication = {}, read_only = false}
         box.space.mine:truncate() box.space.mine:insert{100}",
    );
    master
        .eval("for i = 1, 9 do box.space.mine:insert{i} box.space.t:update(1, {{'+', 2, 1}}) end");
    let mut engine = Engine::over(master.dir());
    assert_eq!((engine.tuples("mine").len(), engine.lsn(0)), (9, 9));

    for _ in 0..2 {
        engine.move_to(replica.dir());
        assert_eq!(engine.flush(), Progress::Reached);
        assert_eq!(engine.tuples("t"), ["[1, 9]"]);
    }
    master.eval("box.space.t:update(1, {{'+', 2, 1}})");
    follow(&replica, &master);
    agree(&mut engine, &replica, "t");
    assert_says(
        engine.stop("mine").unwrap(),
        &["local to each instance", "Truncate"],
    );

    replica.eval("box.space.mine:truncate() box.space.mine:insert{200}");
    for _ in 0..2 {
        engine.restart();
        agree(&mut engine, &replica, "mine");
    }
}

#[test]
fn a_member_that_went_on_without_rows_we_read_stops_the_source_until_it_has_them() {
    let old = server!();
    let new = Tarantool::builder().replica_of(&old).start();
    new.eval("box.cfg{replication = {}, read_only = false}");
    old.eval("box.space.t:insert{1}");
    let mut engine = Engine::over(old.dir());
    engine.move_to(new.dir());
    engine.flush();
    new.eval("box.space.t:insert{2}");
    assert_says(&engine.failure(), &["has diverged", "FLUSH", "RESYNC"]);
    assert_eq!(engine.tuples("t"), ["[1]"]);
    follow(&new, &old);
    agree(&mut engine, &new, "t");
    assert_eq!(engine.tuples("t"), ["[1]", "[2]"]);
}

#[test]
fn a_member_that_joined_after_the_offset_lacks_the_logs() {
    let master = server!();
    let mut engine = Engine::over(master.dir());
    master.eval("box.space.t:insert{1}");
    let late = Tarantool::builder().replica_of(&master).start();
    engine.move_to(late.dir());
    assert_says(&engine.failure(), &["are gone", "ALTER SOURCE"]);
}
