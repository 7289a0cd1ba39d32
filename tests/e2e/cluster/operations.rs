//! What an operator does with a cluster, and what a client sees of it.

use std::fs;

use postgres::Client;
use sluicedb_harness::wait_until;

use super::network::Network;
use super::testbed::{SECRET, Testbed, text, try_text};

const SHOP: &str = "
    CREATE TABLE orders (id BIGINT PRIMARY KEY, customer BIGINT, amount BIGINT, note TEXT);
    INSERT INTO orders SELECT n, n % 500, n % 7, md5(n::text) FROM generate_series(1, 20000) AS g (n);
    CREATE MATERIALIZED VIEW spent AS SELECT customer, sum(amount) AS total, max(note) AS note FROM orders GROUP BY customer;
    CREATE MATERIALIZED VIEW best AS SELECT * FROM spent ORDER BY total DESC, customer LIMIT 5;
    SET streaming_max_parallelism = 3;
    CREATE MATERIALIZED VIEW joined AS SELECT o.id, o.note, s.total FROM orders o JOIN spent s USING (customer);
    SET streaming_max_parallelism = 1000;
    CREATE MATERIALIZED VIEW fine AS SELECT customer, count(*) FROM orders GROUP BY customer;
    SET streaming_max_parallelism = 256; CREATE INDEX ON spent (total)";

/// Changes rows in all vnodes, and recomputes all views.
#[track_caller]
fn change_and_verify(client: &mut Client) {
    text(
        client,
        "UPDATE orders SET amount = amount + 1 WHERE id % 13 = 0; DELETE FROM orders WHERE id = (SELECT min(id) FROM orders); FLUSH",
    );
    text(
        client,
        "VERIFY spent; VERIFY best; VERIFY joined; VERIFY fine",
    );
    let [by_index, by_scan] = ["total = 200", "total + 0 = 200"]
        .map(|own| text(client, &format!("SELECT count(*) FROM spent WHERE {own}")));
    assert_eq!(by_index, by_scan);
}

#[track_caller]
fn assert_fails(outcome: Result<String, String>, cause: &str) {
    assert!(
        outcome.as_ref().is_err_and(|own| own.contains(cause)),
        "{outcome:?}"
    );
}

#[test]
fn state_moves_as_members_come_and_go_and_is_not_recomputed() {
    let mut testbed = Testbed::new(Network::loopback());
    let mut client = testbed.start_all(2);
    fs::create_dir(testbed.path(0, "logs")).unwrap();
    fs::write(
        testbed.path(0, "logs/1.csv"),
        (0..1000).map(|n| format!("{n}\n")).collect::<String>(),
    )
    .unwrap();
    text(&mut client, SHOP);
    text(
        &mut client,
        "CREATE SOURCE log (n BIGINT) WITH (connector = 'file', path = 'logs', header = false);
        CREATE MATERIALIZED VIEW history AS SELECT n, count(*) AS times FROM log GROUP BY n",
    );
    // From here on, nothing could compute that view again.
    fs::remove_file(testbed.path(0, "logs/1.csv")).unwrap();
    let check = |client: &mut Client, vnodes: &str| {
        change_and_verify(client);
        assert_eq!(
            text(client, "SELECT count(*), sum(n * times) FROM history"),
            "1000,499500"
        );
        assert_eq!(
            text(client, "SELECT vnodes FROM system.members ORDER BY process"),
            vnodes
        );
    };
    check(&mut client, "128 128");
    testbed.stop_all();

    let mut client = testbed.start_all(3);
    check(&mut client, "86 85 85");
    text(&mut client, "CREATE OR REPLACE MATERIALIZED VIEW spent AS
        SELECT customer, sum(amount) AS total, max(note) AS note FROM orders GROUP BY customer HAVING customer <> 7");
    check(&mut client, "86 85 85");
    testbed.stop_all();
    assert_fails(
        testbed.run(0, &["sql", "--data=data", "-c", "FLUSH"]),
        "on a cluster of 3 members",
    );

    (1..3).for_each(|own| testbed.start(own));
    testbed.start_with(0, &["--shrink-to=1", "--workers=3"]);
    assert!((1..3).all(|own| testbed.await_end(own).success()));
    check(&mut testbed.whole(), "256");
    testbed.stop_all();
    let script = "VERIFY joined; SELECT count(*) FROM history";
    assert_eq!(
        testbed
            .run(0, &["sql", "--data=data", "--format=csv", "-c", script])
            .unwrap(),
        "count\n1000\n"
    );

    check(&mut testbed.start_all(2), "128 128");
}

#[test]
fn what_needs_a_lost_member_fails_by_its_name_and_all_else_goes_on() {
    let mut testbed = Testbed::new(Network::loopback());
    let mut client = testbed.start_all(3);
    text(&mut client, SHOP);
    let name = format!("member 2 ({})", testbed.network.addresses[2]);
    for is_killed in [true, false] {
        let look_up = |client: &mut Client| {
            (0..60)
                .map(|own| {
                    try_text(
                        client,
                        &format!("SELECT total FROM spent WHERE customer = {own}"),
                    )
                })
                .collect::<Vec<_>>()
        };
        let (before, told) = (look_up(&mut client), testbed.log(1).matches(&name).count());
        match is_killed {
            true => testbed.kill(2),
            false => testbed.set_cut([0, 2], true),
        }
        assert_fails(try_text(&mut client, "SELECT count(*) FROM spent"), &name);
        wait_until("the others to say who is lost", || {
            text(
                &mut client,
                "SELECT error FROM system.members WHERE process = 2",
            )
            .contains(&name)
                && testbed.log(1).matches(&name).count() > told
        });
        let after = look_up(&mut client);
        let script = "CREATE MATERIALIZED VIEW at_once WITH (mode = 'transactional') AS SELECT max(id) FROM orders";
        text(&mut client, script);
        assert_eq!(
            text(
                &mut client,
                "SELECT * FROM at_once; DROP MATERIALIZED VIEW at_once"
            ),
            "20000"
        );
        let failed = after
            .iter()
            .filter(|own| {
                own.as_ref()
                    .is_err_and(|own| own.starts_with("57P03") && own.contains(&name))
            })
            .count();
        let same = before
            .iter()
            .zip(&after)
            .filter(|(before, after)| before == after)
            .count();
        assert!(
            (10..30).contains(&failed) && failed + same == 60,
            "{after:?}"
        );

        text(
            &mut client,
            "UPDATE orders SET amount = 0 WHERE customer = 3; CREATE MATERIALIZED VIEW meanwhile AS SELECT customer FROM orders GROUP BY 1",
        );
        assert_eq!(
            text(
                &mut client,
                "SELECT sum(amount) FROM orders WHERE customer = 3"
            ),
            "0"
        );
        assert_fails(
            try_text(&mut client, "SELECT total FROM spent WHERE customer = 3"),
            &name,
        );
        assert_fails(try_text(&mut client, "FLUSH"), &name);
        assert!(
            text(
                &mut testbed.connect(),
                "SELECT error FROM system.members WHERE process = 0"
            )
            .contains(&name)
        );
        match is_killed {
            true => testbed.start(2),
            false => testbed.set_cut([0, 2], false),
        }
        wait_until("the cluster to resume", || {
            try_text(&mut client, "FLUSH").is_ok()
        });
        assert_eq!(
            text(
                &mut client,
                "SELECT total FROM spent WHERE customer = 3; SELECT count(*) FROM meanwhile"
            ),
            "0 500"
        );
        text(&mut client, "DROP MATERIALIZED VIEW meanwhile");
        change_and_verify(&mut client);
    }
}

#[test]
fn a_backup_covers_all_members_and_a_wrong_directory_is_refused_by_name() {
    let mut testbed = Testbed::new(Network::loopback());
    text(&mut testbed.start_all(2), SHOP);
    testbed.stop_all();
    let [data, old, kept] = ["data", "old", "kept"].map(|own| testbed.path(1, own));
    assert!(
        std::process::Command::new("cp")
            .arg("-R")
            .args([&data, &old])
            .status()
            .unwrap()
            .success()
    );
    assert_fails(
        testbed.run(0, &["backup", "data", "never"]),
        "through the URL of process 0",
    );
    assert_fails(
        testbed.run(1, &["sql", "--data=data", "-c", "FLUSH"]),
        "only one member's part",
    );
    (0..2).for_each(|own| drop(testbed.run(own, &["check", "data"]).unwrap()));

    let mut client = testbed.start_all(2);
    change_and_verify(&mut client);
    let best = text(&mut client, "SELECT * FROM best ORDER BY 1");
    testbed.run(0, &["backup", &testbed.url, "backup"]).unwrap();
    let await_refusal = |testbed: &mut Testbed, cause: &str| {
        testbed.start(1);
        let (mut client, cause) = (
            testbed.connect(),
            format!("member 1 ({}) {cause}", testbed.network.addresses[1]),
        );
        wait_until(&cause, || {
            try_text(&mut client, "FLUSH").is_err_and(|own| own.contains(&cause))
        });
        testbed.kill(1);
    };
    testbed.kill(1);
    fs::rename(&data, &kept).unwrap();
    await_refusal(&mut testbed, "has an empty directory");
    fs::remove_dir_all(&data).unwrap();
    fs::rename(&old, &data).unwrap();
    await_refusal(&mut testbed, "is at epoch");

    testbed.stop_all();
    fs::remove_dir_all(testbed.path(0, "data")).unwrap();
    testbed.run(0, &["restore", "backup", "data"]).unwrap();
    testbed.start(0);
    await_refusal(&mut testbed, "belongs to the database");
    fs::remove_dir_all(&data).unwrap();
    fs::write(
        testbed.path(1, "secret"),
        format!("\u{feff}{SECRET}  \r\n \r\n"),
    )
    .unwrap();
    testbed.start_with(1, &["--cluster-secret-file=secret"]);
    let mut client = testbed.whole();
    assert_eq!(text(&mut client, "SELECT * FROM best ORDER BY 1"), best);
    change_and_verify(&mut client);
}

#[cfg(target_os = "linux")]
#[test]
fn files_are_read_by_the_members_that_see_them() {
    let mut testbed = Testbed::new(Network::loopback());
    let line = |n: u64| format!("{n},{}\n", "x".repeat(1000));
    let file: String = (0..16_000)
        .map(|n| {
            if n == 5000 {
                "bad,row\n".to_owned()
            } else {
                line(n)
            }
        })
        .collect();
    // The path means another folder to each member. The last has a file of that name with other rows.
    for (member, file) in [file.clone(), file.clone(), file.replace('1', "2")]
        .iter()
        .enumerate()
    {
        fs::create_dir(testbed.path(member, "in")).unwrap();
        fs::write(testbed.path(member, "in.csv"), file).unwrap();
    }
    let mut client = testbed.start_all(3);
    let bytes_read = || {
        let counters = fs::read_to_string(format!("/proc/{}/io", testbed.id(1))).unwrap();
        counters
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let view = |name: &str| {
        format!(
            "CREATE MATERIALIZED VIEW {name} AS SELECT n % 10 AS digit, sum(n) FROM feed GROUP BY 1"
        )
    };
    text(
        &mut client,
        "CREATE SOURCE feed (n BIGINT, filler TEXT) WITH (connector = 'file', path = '/proc/self/cwd/in', header = false, on_error = 'skip')",
    );
    text(&mut client, &view("early"));
    (0..3).rev().for_each(|own| {
        fs::rename(testbed.path(own, "in.csv"), testbed.path(own, "in/1.csv")).unwrap()
    });
    for (name, script) in [("early", "FLUSH".to_owned()), ("late", view("late"))] {
        let before = if name == "early" { 0 } else { bytes_read() };
        text(&mut client, &script);
        assert!(bytes_read() - before > file.len() / 5, "{name}");
        assert_eq!(
            text(&mut client, &format!("SELECT sum(sum) FROM {name}")),
            (15_999 * 8000 - 5000).to_string()
        );
    }
    assert_eq!(
        text(&mut client, "SELECT line FROM system.rejected_rows"),
        "5001"
    );
}
