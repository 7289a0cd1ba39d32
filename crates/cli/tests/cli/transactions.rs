//! Writes, transaction blocks and subscriptions.

use super::run;

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)";
const ROLLED_BACK: &str = "warning: the transaction was not committed, and has been rolled back\n";

#[test]
fn writes_report_their_rows() {
    let writes = "INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 2 RETURNING id; COMMIT";
    let ran = run(&["--format", "csv", "-c", TABLE, "-c", writes]);
    assert_eq!((ran.status, ran.stdout.as_str()), (0, "id\n2\n"));
    assert_eq!(
        ran.stderr,
        "CREATE TABLE\nINSERT 2\nDELETE 1\nwarning: there is no transaction in progress\nCOMMIT\n"
    );
}

#[test]
fn a_script_that_ends_inside_a_block_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let with = |commands: &[&str]| {
        let mut arguments = vec!["--data", dir.path().to_str().unwrap(), "--format", "csv"];
        arguments.extend(commands.iter().flat_map(|command| ["-c", command]));
        run(&arguments)
    };
    let committed = with(&[TABLE, "BEGIN", "INSERT INTO t VALUES (1)", "COMMIT"]);
    assert!(committed.stderr.ends_with("COMMIT\n"), "{committed:?}");
    let unfinished = with(&["BEGIN; INSERT INTO t VALUES (2)"]);
    assert!(
        unfinished.status == 0 && unfinished.stderr.ends_with(ROLLED_BACK),
        "{unfinished:?}"
    );
    let failed = with(&["BEGIN; INSERT INTO t VALUES (3); INSERT INTO t VALUES (1); COMMIT"]);
    assert!(
        failed.status == 1 && failed.stderr.ends_with(ROLLED_BACK),
        "{failed:?}"
    );
    assert_eq!(with(&["SELECT id FROM t"]).stdout, "id\n1\n");
}

#[cfg(unix)]
#[test]
fn a_subscription_is_flushed_at_each_mark_and_runs_until_interrupted() {
    use std::io::{BufRead, BufReader, Read};

    let script = format!("{TABLE}; INSERT INTO t VALUES (1, 'a'); SUBSCRIBE TO t; SELECT 'after'");
    for (format, expected) in [
        (
            "csv",
            "sluice_version,sluice_diff,id,name\nV,1,1,a\nV,0,,\n",
        ),
        (
            "json",
            "{\"sluice_version\":V,\"sluice_diff\":1,\"id\":1,\"name\":\"a\"}\n\
             {\"sluice_version\":V,\"sluice_diff\":0,\"id\":null,\"name\":null}\n",
        ),
        (
            "table",
            "sluice_version|sluice_diff|id|name\n\
             ----------------+-------------+----+------\n\
             V|1|1|a\n(endofversionV)\n",
        ),
    ] {
        let mut child = super::sql(&["--format", format, "-c", &script])
            .spawn()
            .unwrap();
        let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        for _ in expected.lines() {
            stdout.read_line(&mut text).unwrap();
        }
        let kill = format!("kill -INT {}", child.id());
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        stdout.read_to_string(&mut text).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(130));

        let mut numbers = text.split(|c: char| !c.is_ascii_digit());
        let version = numbers.find(|number| !number.is_empty()).unwrap();
        assert_eq!(text.replace(' ', ""), expected.replace('V', version));
    }
}
