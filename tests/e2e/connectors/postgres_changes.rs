//! What the PostgreSQL source follows.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::folder::Folder;
use super::upstream::upstream;
use crate::support::shell::binary;

/// Too long and too random to stay in its row.
const TOASTED: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)";

#[test]
fn keys_toast_and_truncation() {
    let Some(mut pg) = upstream(&format!(
        "CREATE TABLE docs (id int PRIMARY KEY, title text, body text);
         INSERT INTO docs VALUES (1, E'tab\\there\\\\N', {TOASTED}), (2, NULL, ''), (3, 'c', {TOASTED});
         CREATE TABLE pairs (a text NOT NULL, n int, b int NOT NULL); CREATE UNIQUE INDEX ab ON pairs (b, a) INCLUDE (n);
         ALTER TABLE pairs REPLICA IDENTITY USING INDEX ab; INSERT INTO pairs VALUES ('x', 1, 1), ('x', 2, 2);
         CREATE PUBLICATION p FOR ALL TABLES"
    )) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW size AS SELECT count(*) AS n, sum(length(body)) AS bytes FROM pg.docs");
    for change in [
        "SELECT",
        "UPDATE docs SET title = 'new' WHERE id = 1",
        "UPDATE docs SET id = 30 WHERE id = 3",
        "BEGIN; UPDATE docs SET id = 4 WHERE id = 1; UPDATE docs SET id = 1 WHERE id = 2; UPDATE docs SET title = 'twice'; COMMIT",
        "UPDATE pairs SET n = 7; UPDATE pairs SET a = 'y' WHERE b = 2; DELETE FROM pairs WHERE b = 1",
        "BEGIN; DELETE FROM docs; ROLLBACK; SET synchronous_commit = off; DELETE FROM docs WHERE id = 30; RESET ALL",
        "BEGIN; INSERT INTO docs VALUES (8); TRUNCATE docs, pairs; INSERT INTO docs VALUES (9, 'after', 'x'); COMMIT",
    ] {
        pg.must(change);
        pg.assert_same(&mut ours, "SELECT * FROM pg.docs");
        pg.assert_same(&mut ours, "SELECT * FROM pg.pairs");
        ours.run("VERIFY size");
    }
    ours.reopen();
    assert_eq!(ours.flushed("SELECT * FROM size"), "1,1");
}

#[test]
fn tables_without_a_key_keep_their_duplicates() {
    let Some(mut pg) = upstream(&format!(
        "CREATE TABLE bag (a int, b text); ALTER TABLE bag REPLICA IDENTITY FULL;
         INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (1, 'x'), (NULL, NULL), (NULL, NULL), (2, {TOASTED});
         CREATE TABLE log (line text); INSERT INTO log VALUES ('a'), ('a'); CREATE PUBLICATION p FOR ALL TABLES"
    )) else {
        return;
    };
    let (mut ours, mut random) = (Folder::new(), StdRng::seed_from_u64(10));
    ours.warns(
        &pg.source(""),
        &[
            "no replica identity: \"public\".\"log\";",
            "REPLICA IDENTITY FULL",
        ],
    );
    let one = |n: u32| format!("ctid = (SELECT ctid FROM bag ORDER BY ctid OFFSET {n} LIMIT 1)");
    for step in 0..40 {
        let (a, place) = (random.random_range(0..3), one(random.random_range(0..6)));
        pg.must(&match random.random_range(0..4) {
            0 => format!(
                "INSERT INTO bag VALUES ({a}, 'x'), ({a}, 'x'); INSERT INTO log VALUES ('a')"
            ),
            1 => format!("DELETE FROM bag WHERE {place}"),
            _ => format!("UPDATE bag SET a = {a} WHERE {place}"),
        });
        if step == 20 {
            pg.must("ALTER TABLE bag ADD c int DEFAULT 5; ALTER TABLE log REPLICA IDENTITY FULL; DELETE FROM log WHERE ctid = '(0,1)'");
        }
        if step % 4 == 3 {
            pg.assert_same(&mut ours, "SELECT * FROM pg.bag");
            pg.assert_same(&mut ours, "SELECT * FROM pg.log");
        }
    }
}

#[test]
fn columns_come_and_go_and_are_never_shifted() {
    let Some(mut pg) = upstream(
        "CREATE TABLE t (id int PRIMARY KEY, a text, b text); INSERT INTO t VALUES (1, 'a1', 'b1'), (2, 'a2', 'b2');
         CREATE PUBLICATION p FOR ALL TABLES",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW ids AS SELECT sum(id) AS total FROM pg.t");
    for change in [
        "ALTER TABLE t ADD plain int",
        "UPDATE t SET a = 'before'; ALTER TABLE t ADD fixed text DEFAULT 'x,\"y'; UPDATE t SET a = 'after' WHERE id = 1",
        "ALTER TABLE t ADD list int[] DEFAULT '{1,2}'; ALTER TABLE t ALTER list DROP DEFAULT; INSERT INTO t VALUES (3)",
        "ALTER TABLE t ADD serial_number serial",
        "ALTER TABLE t ADD packed int DEFAULT 4; CLUSTER t USING t_pkey",
        "BEGIN; UPDATE t SET plain = 1; ALTER TABLE t DROP a, ADD c text; UPDATE t SET c = 'c' WHERE id = 2; COMMIT",
        // The stream describes the table just as before.
        "ALTER TABLE t DROP c, ADD c text; UPDATE t SET plain = 2 WHERE id = 1",
        "ALTER TABLE t RENAME b TO was_b; ALTER TABLE t RENAME c TO b; INSERT INTO t (id, b) VALUES (4, 'new')",
        "ALTER TABLE t ALTER plain TYPE int USING plain * 10",
        "ALTER TABLE t ALTER plain TYPE numeric(5, 1); UPDATE t SET plain = 1.5 WHERE id = 3",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (serial_number); UPDATE t SET id = 1",
    ] {
        pg.must(change);
        pg.assert_same(&mut ours, "SELECT * FROM pg.t");
        ours.run("VERIFY ids");
    }
    ours.run("CREATE MATERIALIZED VIEW names AS SELECT count(b) AS n FROM pg.t");
    pg.must("UPDATE t SET b = 'last'");
    assert_eq!(ours.flushed("SELECT * FROM names"), "4");
    pg.must("ALTER TABLE t DROP b; INSERT INTO t VALUES (6)");
    ours.fails(
        "FLUSH",
        &[
            "view \"names\" has stopped",
            "column \"b\" of pg.t was removed",
        ],
    );
    assert_eq!(ours.text("SELECT * FROM names, ids"), "4,10");
}

#[test]
fn partitions_make_one_table() {
    for option in ["false", "true"] {
        let Some(mut pg) = upstream(&format!(
            "CREATE TABLE sales (id int, year int, amount int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
             CREATE TABLE s1 PARTITION OF sales FOR VALUES IN (1);
             CREATE TABLE s2 (amount int, gone int, year int NOT NULL, id int NOT NULL); ALTER TABLE s2 DROP gone;
             ALTER TABLE sales ATTACH PARTITION s2 FOR VALUES IN (2);
             INSERT INTO sales SELECT n, 1 + n % 2, 10 * n FROM generate_series(1, 10) n;
             CREATE PUBLICATION p FOR TABLE sales WITH (publish_via_partition_root = {option})"
        )) else {
            return;
        };
        let mut ours = Folder::new();
        ours.run(&pg.source(""));
        ours.run("CREATE MATERIALIZED VIEW total AS SELECT year, sum(amount) AS amount FROM pg.sales GROUP BY 1");
        assert_eq!(ours.text("SELECT name FROM system.tables"), "sales");
        for change in [
            "UPDATE sales SET amount = amount + 1; UPDATE sales SET year = 2 WHERE id = 2",
            "CREATE TABLE s3 PARTITION OF sales FOR VALUES IN (3); INSERT INTO sales VALUES (1, 3, 5)",
            "CREATE TABLE s4 (LIKE sales); INSERT INTO s4 VALUES (1, 4, 44); ALTER TABLE sales ATTACH PARTITION s4 FOR VALUES IN (4)",
            "ALTER TABLE sales ADD note text DEFAULT 'n'",
            "TRUNCATE s1",
            "ALTER TABLE sales DETACH PARTITION s2; DROP TABLE s3; UPDATE s2 SET amount = 0",
            "TRUNCATE sales; INSERT INTO sales VALUES (1, 1, 1)",
        ] {
            pg.must(change);
            pg.assert_same(&mut ours, "SELECT * FROM pg.sales");
            ours.run("VERIFY total");
        }
    }
}

#[test]
fn the_publication_and_the_options_choose_tables_rows_and_columns() {
    let Some(mut pg) = upstream(
        "CREATE SCHEMA eu; CREATE TABLE users (id int PRIMARY KEY, name text, secret text, hidden int);
         CREATE TABLE eu.users (id int PRIMARY KEY); CREATE TABLE eu.\"Odd 'Name\" (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY);
         INSERT INTO users VALUES (1, 'a', 'swordfish', 1), (20, 'b', 'swordfish', 2); INSERT INTO eu.users VALUES (7);
         CREATE PUBLICATION p FOR TABLE users (id, name, secret) WHERE (id < 10), eu.users, eu.\"Odd 'Name\"",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.fails(
        &pg.source(", tables = 'other'"),
        &["\"tables\" names other, which is no table"],
    );
    ours.fails(
        &pg.source(", exclude_columns = 'users.id'"),
        &["\"id\" can't be excluded"],
    );
    ours.fails(
        &pg.source(", columns = 'users.nope TEXT'"),
        &["\"columns\" names users.nope"],
    );
    assert_eq!(pg.text("SELECT count(*) FROM pg_replication_slots"), "0");
    ours.run(&pg.source(", exclude_columns = 'public.users.secret'"));
    let tables = "SELECT name FROM system.tables ORDER BY 1";
    assert_eq!(ours.text(tables), "Odd 'Name; eu_users; users");
    pg.must("UPDATE users SET id = 2 WHERE id = 20; UPDATE users SET id = 10 WHERE id = 1; INSERT INTO other VALUES (1)");
    assert_eq!(ours.flushed("SELECT * FROM pg.users"), "2,b");

    pg.must("ALTER PUBLICATION p ADD TABLE other; INSERT INTO other VALUES (2); ALTER PUBLICATION p DROP TABLE eu.\"Odd 'Name\"");
    assert_eq!(ours.flushed(tables), "eu_users; other; users");
    pg.must("ALTER PUBLICATION p DROP TABLE other; INSERT INTO other VALUES (3)");
    pg.must("ALTER PUBLICATION p ADD TABLE other");
    pg.assert_same(&mut ours, "SELECT * FROM pg.other");

    ours.run("ALTER SOURCE pg SET (tables = 'eu.users, users')");
    assert_eq!(ours.flushed(tables), "eu_users; users");
    assert_eq!(ours.text("SELECT * FROM pg.eu_users"), "7");
}

#[test]
fn a_transaction_larger_than_memory_shows_whole() {
    let Some(mut pg) = upstream(
        "CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE PUBLICATION p FOR ALL TABLES",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW n AS SELECT count(*) AS n FROM pg.t");
    let mut counts = ours.connect().subscribe("SUBSCRIBE TO n").unwrap();
    pg.must("INSERT INTO t SELECT n, repeat('x', 300) FROM generate_series(1, 20000) n");
    let updates =
        std::iter::repeat_with(|| counts.recv().unwrap().deserialize::<(i64,)>().unwrap());
    let updates: Vec<_> = updates.filter(|own| !own.is_empty()).take(2).collect();
    assert_eq!(updates, [vec![((0,), 1)], vec![((0,), -1), ((20000,), 1)]]);
}

#[test]
fn the_five_lines_of_the_readme_work() {
    let Some(mut pg) = upstream(
        "CREATE TABLE orders (id int PRIMARY KEY, country text, amount int); INSERT INTO orders VALUES (1, 'AT', 10)",
    ) else {
        return;
    };
    let readme = include_str!("../../../README.md");
    let lines = readme
        .split("```")
        .find(|own| own.contains("CREATE PUBLICATION"))
        .unwrap();
    let statements: Vec<&str> = lines.split('"').skip(1).step_by(2).collect();
    pg.must(statements[0]);
    let script = statements[1].replace("postgresql://localhost/shop", &pg.server.url());
    let mut command = Command::new(binary());
    let mut process = command
        .args(["sql", "--format", "csv", "-c", &script])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut printed = BufReader::new(process.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let has_first = printed.any(|own| own.ends_with(",1,AT,10"));
    pg.must("INSERT INTO orders VALUES (2, 'AT', 5)");
    let has_second = printed.any(|own| own.ends_with(",1,AT,15"));
    process.kill().unwrap();
    process.wait().unwrap();
    assert!(has_first && has_second);
}
