//! Logging in, the slot, the first copy, and what is said when any of them goes wrong.

use std::fs;
use std::process::Command;
use std::time::Duration;

use sluicedb::Database;
use sluicedb_harness::wait_until;

use super::folder::{Folder, changes};
use super::upstream::{LOGICAL, upstream, upstream_with};
use crate::support::shell::Shell;
use crate::support::sql::{sorted, text};
use crate::support::{Session, row};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2);
                     CREATE PUBLICATION p FOR TABLE t";
const SLOTS: &str = "SELECT temporary FROM pg_replication_slots";

#[test]
fn each_mistake_comes_with_its_fix_and_leaves_nothing_behind() {
    let Some(replica) = upstream_with(&[], "") else {
        return;
    };
    let mut ours = Folder::new();
    ours.fails(
        &replica.source(""),
        &[
            "wal_level is 'replica'",
            "ALTER SYSTEM SET wal_level = logical",
        ],
    );
    drop(replica);

    let mut pg = upstream_with(
        &["wal_level=logical"],
        "CREATE TABLE t (id int PRIMARY KEY); CREATE USER ann",
    )
    .unwrap();
    let as_ann = pg.source("").replace("//postgres@", "//ann@");
    for (cause, fix) in [
        ("replication", "ALTER ROLE ann REPLICATION"),
        (
            "no publication \"p\"",
            "CREATE PUBLICATION \"p\" FOR ALL TABLES",
        ),
        ("may not read", "GRANT SELECT ON \"public\".\"t\" TO ann"),
    ] {
        ours.fails(&as_ann, &[cause, fix]);
        pg.must(fix);
    }
    pg.must("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    ours.fails(&as_ann, &["row security", "ALTER ROLE ann BYPASSRLS"]);
    pg.must("ALTER ROLE ann BYPASSRLS; ALTER PUBLICATION p SET (publish = 'insert')");
    ours.fails(
        &as_ann,
        &[
            "leaves out some kinds of change",
            "publish = 'insert, update, delete, truncate'",
        ],
    );
    assert_eq!(
        (pg.text(SLOTS), ours.text("SELECT name FROM system.sources")),
        Default::default()
    );
    pg.must("ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')");
    ours.warns(&as_ann, &["max_slot_wal_keep_size is unlimited"]);
    ours.run("DROP SOURCE pg");
    assert_eq!(pg.text(SLOTS), "");
}

#[test]
fn it_logs_in_by_scram_over_tls_and_shows_the_password_nowhere() {
    let Some(mut pg) = upstream(&format!(
        "{TABLE}; CREATE USER ann SUPERUSER PASSWORD 'swordfish'"
    )) else {
        return;
    };
    let mut ours = Folder::new();
    let mut openssl = Command::new("openssl");
    openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key -out cert".split(' '));
    assert!(
        openssl
            .current_dir(ours.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    pg.server
        .write_file("server.key", &fs::read(ours.path("key")).unwrap());
    pg.server
        .write_file("server.crt", &fs::read(ours.path("cert")).unwrap());
    pg.server.write_file(
        "pg_hba.conf",
        b"host all postgres 127.0.0.1/32 trust\nhostssl all ann 127.0.0.1/32 scram-sha-256\n",
    );
    pg.must("ALTER SYSTEM SET ssl = on");
    pg.restart();

    let source = |login: &str, mode: &str, options: &str| {
        let url = pg.server.url_of(login, "postgres");
        format!(
            "CREATE SOURCE pg WITH (connector = 'postgres', url = '{url}?sslmode={mode}', publication = 'p'{options})"
        )
    };
    let error = ours
        .attempt(&source("ann:tuna", "require", ""))
        .unwrap_err();
    assert!(
        error.contains("password authentication failed") && !error.contains("tuna"),
        "{error}"
    );
    ours.fails(&source("ann:swordfish", "disable", ""), &["pg_hba.conf"]);
    ours.fails(
        &source("ann:swordfish", "verify-full", ""),
        &["certificate"],
    );
    ours.fails(
        &source("ann", "require", ", password_env = 'SLUICEDB_TEST_UNSET'"),
        &["password_env", "not set"],
    );
    ours.write("password", "swordfish\r\n");
    ours.run(&source("ann", "require", ", password_file = '~/password'"));
    let by_url = format!(
        "ALTER SOURCE pg SET (password_file = '', url = '{}')",
        pg.server.url_of("ann:swordfish", "postgres")
    );
    ours.run(&by_url);
    // Cargo gives every test this variable.
    pg.must(&format!(
        "ALTER USER ann PASSWORD '{}'",
        env!("CARGO_PKG_NAME")
    ));
    ours.run("ALTER SOURCE pg SET (password_env = 'CARGO_PKG_NAME')");
    pg.must("INSERT INTO t VALUES (3, 3)");
    pg.assert_same(&mut ours, "SELECT * FROM pg.t");
    assert_eq!(
        pg.text("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_replication USING (pid)"),
        "t"
    );
    assert!(
        !ours
            .text("SELECT * FROM system.sources")
            .contains("swordfish")
    );
}

#[test]
fn without_a_directory_the_slot_is_temporary() {
    let Some(mut pg) = upstream(TABLE) else {
        return;
    };
    let database = Database::in_memory().unwrap();
    let mut ours = database.connect();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM pg.t");
    assert_eq!(pg.text(SLOTS), "t");
    pg.restart();
    pg.must("UPDATE t SET n = 10 WHERE id = 1");
    ours.run("FLUSH");
    assert_eq!(text(&mut ours, "SELECT * FROM total"), "12");
    database.close().unwrap();
    wait_until("the slot to go", || pg.text(SLOTS).is_empty());
}

#[test]
fn the_slot_moves_while_published_tables_are_idle_but_only_as_far_as_is_stored() {
    let Some(mut pg) = upstream(&format!("{TABLE}; CREATE TABLE busy (n int)")) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    pg.must("INSERT INTO busy SELECT generate_series(1, 10000)");
    let end = pg.text("SELECT pg_current_wal_flush_lsn()");
    let is_confirmed = format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots");
    wait_until("the slot to move", || pg.text(&is_confirmed) == "t");
    let confirmed = pg.text("SELECT confirmed_flush_lsn FROM pg_replication_slots");
    let stored = ours
        .text("SELECT \"offset\" FROM system.sources")
        .replace("custom:", "");
    assert_eq!(
        pg.text(&format!("SELECT '{confirmed}'::pg_lsn <= '{stored}'")),
        "t"
    );
    // The server may write to its log by itself at any time.
    wait_until("the source to have no lag", || {
        ours.flushed("SELECT retained_bytes > 0, lag_bytes, error FROM system.sources")
            == "true,0,-"
    });
}

#[test]
fn it_reconnects_by_itself_and_says_what_it_can_not_undo() {
    let Some(mut pg) = upstream(TABLE) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    pg.server.kill();
    ours.fails("FLUSH", &["source \"pg\" has stopped", "cannot connect"]);
    pg.restart();
    pg.must("INSERT INTO t VALUES (3, 3)");
    wait_until("the source to go on", || {
        ours.text("SELECT count(*) FROM pg.t") == "3"
    });
    pg.server.kill();
    ours.warns(
        "DROP SOURCE pg",
        &[
            "slot could not be dropped",
            "SELECT pg_drop_replication_slot('sluicedb_pg_",
        ],
    );
}

#[test]
fn after_a_lost_slot_a_resync_sends_a_sink_only_the_difference() {
    let Some(mut pg) = upstream(TABLE) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE SINK out FROM pg.t WITH (connector = 'file', path = '~/out', format = 'csv')");
    ours.close();
    wait_until("the slot to be free", || {
        pg.text("SELECT active FROM pg_replication_slots") == "f"
    });
    pg.must("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    pg.must("UPDATE t SET n = 5 WHERE id = 2");
    ours.reopen();
    ours.fails("FLUSH", &["is gone", "ALTER SOURCE pg RESYNC"]);
    ours.run("ALTER SOURCE pg RESYNC;; FLUSH");
    let later: Vec<_> = changes(&ours.path("out"))
        .into_iter()
        .filter(|own| own.0 > 1)
        .collect();
    assert_eq!(later, [(2, -1, "2,2".to_owned()), (2, 1, "2,5".to_owned())]);

    ours.close();
    wait_until("the slot to be free", || {
        pg.text("SELECT active FROM pg_replication_slots") == "f"
    });
    pg.must("INSERT INTO t VALUES (3, 3)");
    // As if a newer copy of the database had read on.
    pg.must("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_flush_lsn()) FROM pg_replication_slots");
    ours.reopen();
    pg.assert_same(&mut ours, "SELECT * FROM pg.t");
}

#[test]
fn a_slot_that_the_server_has_given_up_is_named() {
    let Some(mut pg) = upstream_with(&[LOGICAL[0], "max_slot_wal_keep_size=1MB"], TABLE) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.close();
    for _ in 0..3 {
        pg.must("UPDATE t SET n = n + 1; SELECT pg_switch_wal()");
        pg.must("CHECKPOINT");
    }
    ours.reopen();
    ours.fails(
        "FLUSH",
        &["max_slot_wal_keep_size", "ALTER SOURCE pg RESYNC"],
    );
    ours.run("ALTER SOURCE pg RESYNC");
    pg.assert_same(&mut ours, "SELECT * FROM pg.t");
}

#[test]
fn the_first_copy_shows_progress_holds_nothing_up_and_survives_a_crash() {
    let Some(mut pg) = upstream(
        "CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a SELECT n, n FROM generate_series(1, 50) n;
         CREATE TABLE b (id int PRIMARY KEY, n int); INSERT INTO b SELECT n, n FROM generate_series(1, 20000) n;
         ANALYZE; CREATE PUBLICATION p FOR ALL TABLES",
    ) else {
        return;
    };
    let ours = Folder::new();
    let data = ours.path("other");
    let mut shell = Shell::spawn(&data, 2);
    assert_eq!(
        shell.run_for(
            &pg.source(", copy_rate = 100, copy_workers = 1"),
            Duration::ZERO
        ),
        None
    );
    wait_until("the copy to begin", || {
        !pg.text("SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn IS NOT NULL")
            .is_empty()
    });
    shell.kill();

    // It goes on by itself, while statements run.
    for round in 0..2 {
        let mut shell = Shell::spawn(&data, 2);
        let progress = "SELECT kind, percent < 50 FROM system.builds WHERE rows_read > 100";
        wait_until("rows to be copied", || {
            shell.select(progress) == [row(["copy", "true"])]
        });
        shell.run(&format!("CREATE TABLE own{round} (n INT); CREATE MATERIALIZED VIEW v{round} AS SELECT * FROM own{round}"));
        assert_eq!(
            shell.select("SELECT count(*) FROM system.tables WHERE namespace = 'pg'"),
            [row(["0"])]
        );
        pg.must(&format!(
            "UPDATE a SET n = n + 1; DELETE FROM b WHERE id % 1000 = {round}; UPDATE b SET id = -id WHERE id % 999 = {round} AND id > 0"
        ));
        shell.kill();
    }
    let mut shell = Shell::spawn(&data, 2);
    shell.run("ALTER SOURCE pg SET (copy_rate = ''); FLUSH");
    for query in ["SELECT * FROM pg.a", "SELECT * FROM pg.b"] {
        assert!(
            sorted(shell.select(query)) == pg.run(&query.replace("pg.", "")).unwrap().0,
            "{query}"
        );
    }
    wait_until("only its own slot to be left", || pg.text(SLOTS) == "f");
}

#[test]
fn a_large_table_is_copied_in_parts_over_several_connections() {
    // One row a page.
    let Some(mut pg) = upstream(
        "CREATE TABLE t (id int PRIMARY KEY, pad char(500)) WITH (fillfactor = 10);
         INSERT INTO t SELECT n, '' FROM generate_series(1, 13000) n; CREATE PUBLICATION p FOR ALL TABLES",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    let before: u64 = pg
        .text("SELECT sessions FROM pg_stat_database WHERE datname = 'postgres'")
        .parse()
        .unwrap();
    ours.run(&pg.source(", copy_workers = 3"));
    pg.assert_same(
        &mut ours,
        "SELECT count(*), count(DISTINCT id), sum(id) FROM pg.t",
    );
    let sessions = format!(
        "SELECT sessions >= {} FROM pg_stat_database WHERE datname = 'postgres'",
        before + 4
    );
    wait_until("the sessions to be counted", || pg.text(&sessions) == "t");
}

#[test]
fn a_restored_source_whose_slot_has_moved_on_resyncs() {
    let Some(mut pg) = upstream(TABLE) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM pg.t");
    ours.close();
    sluicedb::backup::create(ours.path("data"), ours.path("kept")).unwrap();
    ours.reopen();
    pg.must("INSERT INTO t VALUES (3, 3); DELETE FROM t WHERE id = 1");
    let written = pg.text("SELECT pg_current_wal_lsn()");
    wait_until("the slot to move on", || {
        ours.run("FLUSH");
        pg.text(&format!(
            "SELECT confirmed_flush_lsn >= '{written}' FROM pg_replication_slots"
        )) == "t"
    });
    ours.close();
    std::fs::remove_dir_all(ours.path("data")).unwrap();
    sluicedb::backup::Restore::new(ours.path("kept"))
        .run(ours.path("data"))
        .unwrap();
    ours.reopen();
    pg.assert_same(&mut ours, "SELECT * FROM pg.t");
    ours.run("VERIFY total");
}
