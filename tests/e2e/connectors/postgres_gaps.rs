//! What the stream does not tell, and servers that keep others waiting.

use postgres::{Client, NoTls};
use sluicedb_harness::wait_until;

use super::folder::Folder;
use super::upstream::{LOGICAL, upstream, upstream_with};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');
                     CREATE PUBLICATION p FOR ALL TABLES";

#[test]
fn changes_that_the_stream_leaves_out_are_copied() {
    let Some(mut pg) = upstream(
        "CREATE TYPE mood AS ENUM ('a', 'b');
         CREATE TABLE t (id int PRIMARY KEY, m mood, ms mood[]) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         INSERT INTO t VALUES (1, 'a', '{a}'), (2, 'b', '{a}'); CREATE PUBLICATION p FOR TABLE t",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    for script in [
        "ALTER TYPE mood RENAME VALUE 'a' TO 'z'",
        "ALTER TABLE t DETACH PARTITION low; INSERT INTO low VALUES (3); DELETE FROM low WHERE id = 1;
         ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
        "ALTER PUBLICATION p SET (publish = 'insert'); DELETE FROM t WHERE id = 2;
         ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')",
    ] {
        pg.must(script);
        pg.assert_same(&mut ours, "SELECT * FROM pg.t");
    }
}

#[test]
fn a_restored_server_stops_the_source_for_good() {
    let Some(mut pg) = upstream(TABLE) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    pg.server.back_up();
    pg.restart();
    pg.must("INSERT INTO t SELECT n, 'lost' FROM generate_series(10, 5000) n");
    pg.assert_same(&mut ours, "SELECT count(*) FROM pg.t");
    pg.server.restore();
    pg.restart();
    ours.fails("FLUSH", &["a restore", "RESYNC"]);
    pg.must("INSERT INTO t SELECT n, 'new' FROM generate_series(10, 10000) n");
    ours.fails("FLUSH", &["a restore", "RESYNC"]);
    ours.run("ALTER SOURCE pg RESYNC");
    pg.assert_same(&mut ours, "SELECT v, count(*) FROM pg.t GROUP BY v");
}

#[test]
fn an_open_transaction_on_the_server_holds_up_only_its_source() {
    let Some(mut pg) = upstream(
        "CREATE TABLE t (id int PRIMARY KEY, v text, w int); CREATE PUBLICATION p FOR ALL TABLES;
         INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 8000) n",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE TABLE own (n INT);; CREATE MATERIALIZED VIEW total WITH (mode = 'deferred') AS SELECT sum(n) FROM own");
    let mut other = Client::connect(&pg.server.url(), NoTls).unwrap();
    other.batch_execute("BEGIN; SELECT txid_current()").unwrap();
    pg.must("ALTER TABLE t DROP COLUMN w; UPDATE t SET v = 'y' WHERE id = 1");
    wait_until("the copy to ask for a snapshot", || {
        pg.text("SELECT count(*) FROM pg_replication_slots") == "2"
    });
    ours.run("INSERT INTO own VALUES (5)");
    assert_eq!(ours.text("SELECT * FROM total"), "5");
    other.batch_execute("COMMIT").unwrap();
    pg.assert_same(&mut ours, "SELECT v, count(*) FROM pg.t GROUP BY v");
}

#[test]
fn it_warns_of_being_a_synchronous_standby() {
    let settings = [
        LOGICAL[0],
        LOGICAL[1],
        "synchronous_standby_names=*",
        "synchronous_commit=local",
    ];
    let Some(pg) = upstream_with(&settings, TABLE) else {
        return;
    };
    Folder::new().warns(&pg.source(""), &["synchronous_standby_names"]);
}

#[test]
fn a_sink_removes_a_row_by_its_index() {
    let Some(mut pg) = upstream("") else {
        return;
    };
    let mut ours = Folder::new();
    ours.run("CREATE TABLE t (id INT PRIMARY KEY, n INT);; INSERT INTO t SELECT g, 0 FROM generate_series(1, 20000) g");
    ours.run(&format!(
        "CREATE SINK out FROM t WITH (connector = 'postgres', url = '{}')",
        pg.server.url()
    ));
    pg.must("ANALYZE out");
    ours.run("UPDATE t SET n = 1 WHERE id = 7;; FLUSH;; DROP SINK out");
    wait_until("the statistics", || {
        pg.text("SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 'out'") == "1"
    });
    assert_eq!(
        pg.text("SELECT seq_tup_read < 1000 FROM pg_stat_user_tables WHERE relname = 'out'"),
        "t"
    );
}
