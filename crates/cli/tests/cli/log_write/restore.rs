use std::fs;

use serde_json::json;
use sluicedb_harness::Tarantool;
use sluicedb_xlog::Directory;

use super::{PRELUDE, Target, rows, server, text};

/// The present as a time and as a vclock.
fn now(server: &Tarantool) -> [String; 2] {
    let pause = "require('fiber').sleep(0.02)";
    let lsn = server.eval(&format!("{pause} return box.info.lsn"));
    let time = chrono::Utc::now().to_rfc3339();
    server.eval(pause);
    [time, format!("{{1: {lsn}}}")]
}

fn restore(source: &Tarantool, until: &str) -> (Target, String) {
    let target = Target::new();
    let flags = ["--until", until, "--snap-dir", text(source.snap_dir())];
    let said = target.write("restore", source.dir(), &flags).clean();
    (target, said)
}

#[test]
fn a_restore_undoes_a_truncate() {
    if !Tarantool::available() {
        return;
    }
    let mut source = Tarantool::builder()
        .separate_snap_dir()
        .cfg("checkpoint_count", 9)
        .start();
    source.eval(PRELUDE);
    source.eval("space('orders'):insert{1} space('cache', {is_local = true}) box.snapshot()");
    source.eval("box.space.orders:insert{2}");
    source.kill();
    source.restart();
    source.eval("box.atomic(function() box.space.cache:insert{8} box.space.orders:insert{3} end)");
    let points = now(&source);
    source.eval("box.space.orders:truncate() box.snapshot() box.space.orders:insert{4}");
    for until in points {
        let (target, said) = restore(&source, &until);
        assert!(said.ends_with(".snap and 2 transactions\n"), "{said}");
        let mut restored = target.boot();
        assert_eq!(rows(&restored, "orders"), json!([1, 2, 3]), "{until}");
        assert_eq!(rows(&restored, "cache"), json!([8]));
        restored.eval("box.space.orders:insert{5}");
        restored.restart();
        assert_eq!(restored.eval("return box.space.orders:count()"), 4);
    }
}

#[test]
fn only_confirmed_transactions_are_restored() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    source.eval(
        "orders, ledger = space('orders'), space('ledger', {is_sync = true})
         function behind(id)
             local fiber, goal = require('fiber'), box.info.lsn + 2
             local pair = {
                 fiber.new(pcall, ledger.insert, ledger, {id}),
                 fiber.new(pcall, orders.insert, orders, {id}),
             }
             for _, one in ipairs(pair) do one:set_joinable(true) end
             while box.info.lsn < goal do fiber.sleep(0.001) end
             return function() pair[1]:join() pair[2]:join() end
         end
         ledger:insert{1} orders:insert{1}
         box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 0.5}
         wait = behind(2)",
    );
    let before_rollback = now(&source);
    source.eval("wait() orders:insert{3} box.cfg{replication_synchro_quorum = 1} ledger:insert{4}");
    // Between a transaction and its CONFIRM.
    let before_confirm = format!("{{1: {}}}", source.eval("return box.info.lsn - 1"));
    source.eval("box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 999}");
    source.eval("behind(5)");
    let undecided = source.eval("return box.info.lsn");

    let cases = [
        (&before_rollback[0], json!([1]), json!([1]), 2),
        (&before_rollback[1], json!([1]), json!([1]), 2),
        (&before_confirm, json!([1, 3]), json!([1, 4]), 2),
        (
            &format!("{{1: {undecided}}}"),
            json!([1, 3]),
            json!([1, 4]),
            4,
        ),
    ];
    for (until, orders, ledger, left_out) in cases {
        let (target, said) = restore(&source, until);
        assert!(
            said.contains(&format!("leaving out {left_out} ")),
            "{until}: {said}"
        );
        let restored = target.boot();
        assert_eq!(
            (rows(&restored, "orders"), rows(&restored, "ledger")),
            (orders, ledger)
        );
        // It would wait behind any transaction that was left undecided.
        restored.eval("box.space.orders:insert{9}");
    }

    let target = Target::new();
    let ran = target.write("restore", source.dir(), &["--until", "2999-01-01"]);
    assert!(
        ran.stderr
            .starts_with("warning: the log ends before 2999-01-01"),
        "{ran:?}"
    );
    assert_eq!(rows(&target.boot(), "orders"), json!([1, 3]));
    let ran = Target::new().write("copy", source.dir(), &["--space", "512"]);
    assert!(ran.stderr.contains("rolls back"), "{ran:?}");
}

#[test]
fn a_space_that_becomes_synchronous_is_noticed() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    let lsn = source.eval(
        "local fiber, orders = require('fiber'), space('orders')
         orders:insert{1}
         box.space._space:update(orders.id, {{'=', 6, {is_sync = true}}})
         box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 999}
         local goal = box.info.lsn + 1
         fiber.new(pcall, orders.insert, orders, {2})
         while box.info.lsn < goal do fiber.sleep(0.001) end
         return goal",
    );
    let (target, _) = restore(&source, &format!("{{1: {lsn}}}"));
    assert_eq!(rows(&target.boot(), "orders"), json!([1]));
}

#[test]
fn vinyl_spaces_are_restored_from_the_log_or_refused_by_name() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    source.eval(
        "local archive = space('archive', {engine = 'vinyl'})
         archive:insert{1, 20} box.snapshot() archive:insert{2, 10}
         archive:create_index('second', {parts = {2, 'unsigned'}})",
    );
    let [_, until] = now(&source);
    source.eval("box.space.archive:delete{1}");

    let (target, _) = restore(&source, &until);
    let mut restored = target.boot();
    restored.eval("box.snapshot()");
    restored.restart();
    let by_second = restored.eval("return box.space.archive.index.second:select()");
    assert_eq!(by_second, json!([[2, 10], [1, 20]]));

    fs::remove_file(&Directory::open(source.dir()).unwrap().snapshots()[0].path).unwrap();
    let target = Target::new();
    let ran = target.write("restore", source.dir(), &["--until", &until]);
    target.assert_refused(&ran, "can't be restored: archive");
}

#[test]
fn a_restore_needs_a_snapshot_and_all_the_logs_after_it() {
    if !Tarantool::available() {
        return;
    }
    let mut source = server();
    source.eval("space('orders'):insert{1} box.snapshot()");
    for id in 2..5 {
        source.eval(&format!("box.space.orders:insert{{{id}}}"));
        source.restart();
    }
    source.stop();
    let directory = Directory::open(source.dir()).unwrap();
    fs::remove_file(&directory.snapshots()[0].path).unwrap();
    fs::remove_file(&directory.xlogs()[2].path).unwrap();
    let target = Target::new();
    for (until, cause) in [
        (
            "{1: 1}",
            "no snapshot that is known to be from before {1: 1}",
        ),
        ("2001-01-01", "no snapshot"),
        ("{1: 999}", ".xlog"),
        ("120", "neither a vclock"),
    ] {
        target.assert_refused(
            &target.write("restore", source.dir(), &["--until", until]),
            cause,
        );
    }
}
