//! `backup`, `restore` and `check` on stopped databases.

use std::fs;

use crate::home::{Home, files};

const SCHEMA: &str = "CREATE TABLE t (id SERIAL PRIMARY KEY, n INTEGER);
    CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT sum(n) FROM t;
    CREATE MATERIALIZED VIEW later AS SELECT sum(n) FROM t; INSERT INTO t (n) VALUES (1)";
const SUMS: &str = "SELECT now.sum AS a, later.sum AS b FROM now, later";

/// The version that a command reports.
#[track_caller]
fn version(home: &Home, arguments: &[&str]) -> u64 {
    let line = home.run(arguments).clean();
    line.split([' ', ';'])
        .find_map(|own| own.parse().ok())
        .unwrap()
}

fn now() -> String {
    chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now()).to_rfc3339()
}

#[test]
fn tables_return_to_any_version_or_time_since_the_first_point() {
    let home = Home::new();
    home.sql("data", SCHEMA);
    let (too_early, first) = (now(), version(&home, &["backup", "data", "kept"]));
    let mut marks = Vec::new();
    // Each start would trim the journal, were it not held.
    for n in [10, 100, 1000] {
        home.sql("data", &format!("INSERT INTO t (n) VALUES ({n}), (0)"));
        marks.push((version(&home, &["check", "data"]), now()));
        if n == 10 {
            version(&home, &["backup", "data", "kept"]);
        }
    }
    home.sql("data", "DROP TABLE t CASCADE");
    let last = version(&home, &["backup", "data", "kept"]);
    let within_a_commit = marks[2].0 - 1;
    for (until, reached, sum) in [
        (first.to_string(), first, 1),
        (marks[0].1.clone(), marks[0].0, 11),
        (marks[1].1.clone(), marks[1].0, 111),
        (within_a_commit.to_string(), marks[1].0, 111),
        (marks[2].0.to_string(), marks[2].0, 1111),
    ] {
        assert_eq!(
            version(&home, &["restore", "kept", "back", "--until", &until]),
            reached
        );
        assert_eq!(version(&home, &["check", "back"]), reached);
        let script = format!("INSERT INTO t (n) VALUES (0); VERIFY now; VERIFY later; {SUMS}");
        assert_eq!(home.sql("back", &script), format!("a,b {sum},{sum}"));
        home.fails(&["restore", "kept", "back"], "back is not empty");
        home.fails(&["backup", "back", "kept"], "is of another database");
        fs::remove_dir_all(home.path("back")).unwrap();
    }
    for until in [&(first - 1).to_string(), &too_early] {
        home.fails(
            &["restore", "kept", "back", "--until", until],
            &format!("begins only at version {first}"),
        );
    }
    home.fails(
        &["restore", "kept", "back", "--until", "noon"],
        "write a version such as",
    );
    let beyond = home.run(&["restore", "kept", "back", "--until", "999999"]);
    assert!(
        beyond
            .stderr
            .contains(&format!("warning: the backup ends at version {last}")),
        "{beyond:?}"
    );
    assert!(
        home.try_sql("back", "SELECT * FROM t")
            .stderr
            .contains("does not exist")
    );
}

#[test]
fn commits_that_were_not_kept_are_named_and_never_skipped() {
    let home = Home::new();
    home.sql("data", SCHEMA);
    let first = version(&home, &["backup", "data", "kept"]);
    home.copy("data", "older");
    for name in files(&home.path("data/journal"))
        .keys()
        .filter(|own| own.extension().unwrap() == "hold")
    {
        fs::remove_file(home.path("data/journal").join(name)).unwrap();
    }
    home.sql(
        "data",
        "INSERT INTO t (n) VALUES (2); INSERT INTO t (n) VALUES (4)",
    );
    let second = home.run(&["backup", "data", "kept"]);
    assert!(
        second.status == 0 && second.stderr.contains("has not kept its commits"),
        "{second:?}"
    );
    home.fails(
        &[
            "restore",
            "kept",
            "back",
            "--until",
            &(first + 1).to_string(),
        ],
        "lacks the commits between",
    );
    home.fails(&["backup", "older", "kept"], "an older copy");
    version(&home, &["restore", "kept", "back"]);
    assert_eq!(home.sql("back", SUMS), "a,b 7,7");
}

#[test]
fn sources_resume_archives_return_and_a_sink_that_is_ahead_stays_stopped() {
    let home = Home::new();
    fs::write(home.path("in.csv"), "n\n1\n").unwrap();
    home.sql(
        "data",
        "CREATE SOURCE feed (n BIGINT) WITH (connector = 'file', path = 'in.csv');
         CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM feed;
         CREATE TABLE t (n INTEGER); CREATE SINK out FROM t WITH (connector = 'file', path = 'out');
         CREATE ARCHIVE empty (v BIGINT); CREATE ARCHIVE meters (v BIGINT);
         INSERT INTO meters VALUES ('2024-01-01', 'a', 5); FLUSH",
    );
    version(&home, &["backup", "data", "kept"]);
    fs::write(home.path("in.csv"), "n\n1\n2\n").unwrap();
    home.sql(
        "data",
        "CREATE ARCHIVE newer (v BIGINT); CREATE ROLLUP daily ON newer (max(v)) WITH (bucket = '1 day');
         INSERT INTO meters VALUES ('2024-01-02', 'a', 6); INSERT INTO t VALUES (1); FLUSH",
    );
    let until = version(&home, &["check", "data"]).to_string();
    home.sql("data", "INSERT INTO t VALUES (2); FLUSH");
    version(&home, &["backup", "data", "kept"]);
    let restored = home.run(&["restore", "kept", "back", "--until", &until]);
    assert!(
        restored.status == 0 && restored.stderr.contains("newer\" is left out"),
        "{restored:?}"
    );
    version(&home, &["check", "back"]);
    assert_eq!(
        home.sql("back", "SELECT name FROM system.archives ORDER BY 1"),
        "name empty meters"
    );
    assert_eq!(
        home.sql("back", "SELECT v FROM meters; SELECT * FROM t"),
        "v 5 n 1"
    );
    let sent = files(&home.path("out"));
    // It soon has more versions than its output.
    for _ in 0..5 {
        let flushed = home.try_sql("back", "INSERT INTO t VALUES (9); FLUSH");
        assert!(
            flushed.stderr.contains("ahead of the database"),
            "{flushed:?}"
        );
    }
    assert!(files(&home.path("out")) == sent);
    let script = "DROP SINK out; INSERT INTO empty VALUES ('2024-01-01', 'a', 1); FLUSH; SELECT * FROM total";
    assert_eq!(home.sql("back", script), "sum 3");
    version(&home, &["restore", "kept", "last"]);
    assert_eq!(
        home.sql(
            "last",
            "FLUSH; SELECT sum(v) FROM meters; SELECT count(*) FROM daily"
        ),
        "sum 11 count 0"
    );
}

#[test]
fn a_later_point_adds_only_what_has_changed_and_old_ones_can_go() {
    let home = Home::new();
    let size = || {
        files(&home.path("kept"))
            .values()
            .map(Vec::len)
            .sum::<usize>()
    };
    home.sql(
        "data",
        "CREATE TABLE t (id BIGINT PRIMARY KEY, body TEXT);
         INSERT INTO t SELECT n, (SELECT string_agg(md5(m::text), '') FROM generate_series(1, 40) AS h (m)) || md5(n::text)
         FROM generate_series(1, 10000) AS g (n)",
    );
    // A start lets go of the journal.
    home.sql("data", "FLUSH");
    version(&home, &["backup", "data", "kept"]);
    let first = size();
    home.sql("data", "UPDATE t SET body = '' WHERE id = 5000");
    version(&home, &["backup", "data", "kept"]);
    assert!(size() < first * 5 / 4, "{first} and then {}", size());
    fs::remove_file(home.path("kept/points/000001")).unwrap();
    fs::remove_file(home.path("kept/points/000002")).unwrap();
    home.sql("data", "TRUNCATE t");
    version(&home, &["backup", "data", "kept"]);
    assert!(size() < first / 10, "{first} and then {}", size());
}

#[test]
fn any_damage_to_a_backup_is_named_and_leaves_no_database() {
    let home = Home::new();
    home.sql(
        "data",
        &format!("{SCHEMA}; CREATE ARCHIVE a (v BIGINT); INSERT INTO a VALUES (now(), 'e', 1)"),
    );
    version(&home, &["backup", "data", "kept"]);
    for (name, sound) in files(&home.path("kept"))
        .into_iter()
        .filter(|own| own.0.iter().count() > 1)
    {
        let (path, mut flipped) = (home.path("kept").join(&name), sound.clone());
        flipped[sound.len() / 2] ^= 0x55;
        fs::write(&path, flipped).unwrap();
        home.fails(&["check", "kept"], name.to_str().unwrap());
        // A chunk without contents may go unread.
        if sound.len() > 20 {
            home.fails(&["restore", "kept", "back"], name.to_str().unwrap());
        }
        assert!(!home.path("back").exists());
        fs::write(path, sound).unwrap();
    }
    version(&home, &["check", "kept"]);
    home.fails(&["backup", "data", "."], "neither empty nor a backup");
    home.fails(
        &["backup", "nowhere", "new"],
        "there is no database in nowhere",
    );
    home.fails(&["check", "nowhere"], "there is no database in nowhere");
    home.fails(&["restore", "data", "new"], "there is no backup in data");
    assert!(!home.path("nowhere").exists() && !home.path("new").exists());
}

#[test]
fn views_made_after_a_point_are_filled_and_no_others_are_touched() {
    let home = Home::new();
    fs::create_dir(home.path("logs")).unwrap();
    fs::write(home.path("logs/1.csv"), "n\n1\n2\n").unwrap();
    home.sql(
        "data",
        "CREATE SOURCE feed (n BIGINT) WITH (connector = 'file', path = 'logs');
         CREATE MATERIALIZED VIEW history AS SELECT sum(n) FROM feed;
         CREATE TABLE t (n INTEGER); CREATE TABLE u (n INTEGER);
         CREATE MATERIALIZED VIEW lower AS SELECT n FROM u;
         CREATE MATERIALIZED VIEW upper AS SELECT sum(n) FROM lower;
         CREATE SINK quiet FROM t WITH (connector = 'file', path = 'quiet');
         CREATE SINK above FROM upper WITH (connector = 'file', path = 'above');
         INSERT INTO t VALUES (1); FLUSH; INSERT INTO t VALUES (2); FLUSH",
    );
    fs::remove_file(home.path("logs/1.csv")).unwrap();
    version(&home, &["backup", "data", "kept"]);
    home.sql(
        "data",
        "INSERT INTO u VALUES (3); CREATE MATERIALIZED VIEW newer AS SELECT count(*) FROM t;
         CREATE OR REPLACE MATERIALIZED VIEW lower AS SELECT n * 10 AS n FROM u; INSERT INTO u VALUES (4)",
    );
    let until = version(&home, &["check", "data"]).to_string();
    home.sql("data", "INSERT INTO u VALUES (5)");
    version(&home, &["backup", "data", "kept"]);
    version(&home, &["restore", "kept", "back", "--until", &until]);
    let flushed = home.try_sql("back", "FLUSH");
    assert!(
        flushed.stderr.contains("sink \"above\" has stopped"),
        "{flushed:?}"
    );
    let script = "DROP SINK above; INSERT INTO t VALUES (7); FLUSH;
        SELECT * FROM history; SELECT * FROM newer; SELECT * FROM upper";
    assert_eq!(home.sql("back", script), "sum 3 count 3 sum 70");
    let sent = files(&home.path("quiet")).into_values().flatten().collect();
    let sent = String::from_utf8(sent).unwrap();
    assert_eq!(
        ["\"n\":1", "\"n\":2", "\"n\":7"].map(|row| sent.matches(row).count()),
        [1; 3],
        "{sent}"
    );
}

#[test]
fn a_damaged_file_that_is_only_held_does_not_stop_the_database() {
    let home = Home::new();
    home.sql("data", SCHEMA);
    version(&home, &["backup", "data", "kept"]);
    for _ in 0..4 {
        home.sql("data", "INSERT INTO t (n) VALUES (1); FLUSH");
    }
    let is_log = |own: &(std::path::PathBuf, Vec<u8>)| own.0.extension().unwrap() == "xlog";
    let (name, mut bytes) = files(&home.path("data/journal"))
        .into_iter()
        .find(is_log)
        .unwrap();
    let at = bytes.len() - 12;
    bytes[at] ^= 0x55;
    fs::write(home.path("data/journal").join(&name), bytes).unwrap();
    home.fails(&["check", "data"], name.to_str().unwrap());
    assert_eq!(home.sql("data", SUMS), "a,b 5,5");
}

#[test]
fn a_backup_or_a_restore_that_is_killed_leaves_nothing_that_passes_for_whole() {
    let home = Home::new();
    home.sql("data", SCHEMA);
    let first = version(&home, &["backup", "data", "kept"]);
    home.sql(
        "data",
        "INSERT INTO t (n) SELECT 1 FROM generate_series(1, 50000)",
    );
    let kill_once = |arguments: &[&str], has_begun: &dyn Fn() -> bool| {
        let mut command = std::process::Command::new(crate::home::BINARY);
        let mut child = command
            .args(arguments)
            .current_dir(home.path(""))
            .spawn()
            .unwrap();
        while !has_begun() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        !child.wait().unwrap().success()
    };
    let count = |folder: &str| fs::read_dir(home.path(folder)).unwrap().count();
    let chunks = count("kept/chunks");
    assert!(kill_once(&["backup", "data", "kept"], &|| count(
        "kept/chunks"
    ) > chunks));
    assert_eq!(version(&home, &["check", "kept"]), first);
    version(&home, &["backup", "data", "kept"]);
    assert!(kill_once(&["restore", "kept", "back"], &|| home
        .path("back/tables")
        .exists()));
    home.fails(
        &["sql", "--data", "back", "-c", "FLUSH"],
        "has not finished",
    );
    version(&home, &["restore", "kept", "again"]);
    assert_eq!(home.sql("again", SUMS), "a,b 50001,50001");
}
