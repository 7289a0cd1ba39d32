//! Real faults beneath the real binary. Each must give right answers or a clear refusal.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_harness::{has_programs, seed};

use crate::Ran;
use crate::home::{BINARY, Home, files};

/// It makes sorted files and packs in the stores, and a Parquet file.
fn fill(home: &Home, data: &str) {
    let mut script = "CREATE TABLE t (id BIGINT PRIMARY KEY, body TEXT);
        CREATE MATERIALIZED VIEW now WITH (mode = 'transactional') AS SELECT count(*), sum(id) FROM t;
        CREATE MATERIALIZED VIEW later AS SELECT id, body FROM t;
        CREATE ARCHIVE meters (v BIGINT);
        INSERT INTO meters SELECT to_timestamp(n), 'e', n FROM generate_series(1, 500) AS g (n);
        INSERT INTO t SELECT n, repeat(md5(n::text), 100) FROM generate_series(1, 200) AS g (n);"
        .to_owned();
    for id in 201..230 {
        script.push_str(&format!(
            "INSERT INTO t VALUES ({id}, repeat(md5('{id}'), 1500)); FLUSH;"
        ));
    }
    home.sql(data, &script);
}

const EVERYTHING: &str = "SELECT md5(string_agg(md5(body), '' ORDER BY id)) FROM t; SELECT body FROM t WHERE id = 7; SELECT * FROM now;
    SELECT md5(string_agg(md5(body), '' ORDER BY id)) FROM later; SELECT count(*), sum(v) FROM meters";

/// Says whether it has answered.
#[track_caller]
fn is_right_or_refuses(ran: &Ran, right: &str, causes: &[&str], case: &str) -> bool {
    let has_answered = ran.status == 0 && ran.stdout == right;
    let has_refused = ran.status == 1
        && right.starts_with(&ran.stdout)
        && causes.iter().any(|own| ran.stderr.contains(own));
    assert!(
        has_answered || has_refused,
        "{case}: status {}, {}\n{}",
        ran.status,
        ran.stderr,
        &ran.stdout[..ran.stdout.len().min(300)]
    );
    has_answered
}

#[test]
fn a_flipped_byte_or_a_lost_file_of_any_kind_is_harmless_or_reported() {
    let (home, mut random) = (Home::new(), StdRng::seed_from_u64(seed(1)));
    fill(&home, "sound");
    let right = home.try_sql("sound", EVERYTHING).clean();
    let sound = files(&home.path("sound"));
    home.run(&["check", "sound"]).clean();
    assert!(
        files(&home.path("sound")) == sound,
        "the check has changed a file"
    );
    let kind = |path: &Path| match path.to_str().unwrap() {
        own if own.contains("/data/") => format!("{:?}", path.extension()),
        own if own.contains("keyspaces/0") => {
            own.split_once("keyspaces")
                .unwrap()
                .1
                .replace(char::is_numeric, "")
                + " of fjall"
        }
        own => own.replace(char::is_numeric, ""),
    };
    let kinds: BTreeMap<String, &PathBuf> = sound.keys().map(|own| (kind(own), own)).collect();
    for part in ["/packs/", "/tables/", ".jnl", ".xlog", "parquet", ".json"] {
        assert!(
            kinds.keys().any(|own| own.contains(part)),
            "no {part} among {kinds:?}"
        );
    }
    for name in kinds.into_values() {
        let used = sound[name].iter().rposition(|byte| *byte != 0);
        for flip in used
            .map(|last| Some(random.random_range(0..=last)))
            .into_iter()
            .chain([None])
        {
            home.copy("sound", "damaged");
            let (path, case) = (
                home.path("damaged").join(name),
                format!("{name:?}, flipped at {flip:?}"),
            );
            match flip {
                Some(at) => {
                    let mut bytes = sound[name].clone();
                    bytes[at] ^= 1 << random.random_range(0..8);
                    fs::write(&path, bytes).unwrap();
                }
                None => fs::remove_file(&path).unwrap(),
            }
            let check = home.run(&["check", "damaged"]);
            let has_answered = is_right_or_refuses(
                &home.try_sql("damaged", EVERYTHING),
                &right,
                &["damaged/"],
                &case,
            );
            assert!(has_answered || check.status == 1, "the check misses {case}");
            assert!(
                check.status == 0 || check.stderr.contains("damaged/"),
                "{case}: {check:?}"
            );
        }
    }
}

#[test]
fn too_few_descriptors_are_named_and_cost_nothing() {
    let home = Home::new();
    fill(&home, "data");
    let (right, mut answers) = (home.try_sql("data", EVERYTHING).clean(), Vec::new());
    for limit in (6..60).step_by(3) {
        let shell = format!("ulimit -n {limit} && exec \"$@\"");
        let ran = home.program(&[
            "sh",
            "-c",
            &shell,
            "sh",
            BINARY,
            "sql",
            "--format=csv",
            "--data=data",
            "-c",
            EVERYTHING,
        ]);
        answers.push(is_right_or_refuses(
            &ran,
            &right,
            &["Too many open files"],
            &shell,
        ));
    }
    assert_eq!(
        (answers.first(), answers.last()),
        (Some(&false), Some(&true))
    );
}

#[test]
fn a_clock_that_jumps_back_loses_nothing_and_takes_no_view_back() {
    if !has_programs(&["faketime"]) {
        return;
    }
    let home = Home::new();
    let in_a_year = |arguments: &[&str]| {
        let ran = home.program(
            &[
                &[
                    "env",
                    "DONT_FAKE_MONOTONIC=1",
                    "faketime",
                    "-f",
                    "+365d",
                    BINARY,
                ],
                arguments,
            ]
            .concat(),
        );
        assert_eq!(ran.status, 0, "{ran:?}");
    };
    let script =
        "CREATE TABLE t (n INTEGER, at TIMESTAMPTZ DEFAULT now()); CREATE ARCHIVE a (v BIGINT);
        CREATE ROLLUP daily ON a (sum(v)) WITH (bucket = '1 day');
        CREATE MATERIALIZED VIEW recent AS SELECT n FROM t WHERE at > now() - INTERVAL '30 days';
        INSERT INTO t (n) VALUES (1); INSERT INTO a VALUES ('2024-01-01', 'e', 1); FLUSH";
    in_a_year(&["sql", "--data=data", "-c", script]);
    in_a_year(&["backup", "data", "kept"]);
    home.sql(
        "data",
        "INSERT INTO t (n) VALUES (2); INSERT INTO a VALUES ('2024-01-01 01:00', 'e', 2); FLUSH",
    );
    home.run(&["backup", "data", "kept"]).clean();
    home.run(&["restore", "kept", "back"]).clean();
    for data in ["data", "back"] {
        let script = "FLUSH; VERIFY recent; SELECT sum(n) FROM t; SELECT n FROM recent; SELECT v_sum FROM daily";
        assert_eq!(home.sql(data, script), "sum 3 n 1 v_sum 3");
    }
}

/// A file system in memory, which a shell holds in a namespace of its own.
pub(crate) struct SmallDisk {
    shell: Child,
    pub(crate) path: String,
}

impl SmallDisk {
    pub(crate) fn mount(folder: &Path) -> Option<Self> {
        has_programs(&["unshare"]).then_some(())?;
        fs::create_dir(folder).unwrap();
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh"])
            .env("DISK", folder);
        let shell = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let path = format!("/proc/{}/root{}", shell.id(), folder.display());
        let mut disk = Self { shell, path };
        disk.call("mount -t tmpfs -o size=48m none");
        Some(disk)
    }

    fn call(&mut self, command: &str) {
        writeln!(
            self.shell.stdin.as_mut().unwrap(),
            "{command} \"$DISK\"; echo $?"
        )
        .unwrap();
        let status = BufReader::new(self.shell.stdout.as_mut().unwrap())
            .lines()
            .next();
        assert_eq!(
            status.and_then(Result::ok).as_deref(),
            Some("0"),
            "{command} needs user namespaces"
        );
    }

    /// Takes all room but so many bytes.
    pub(crate) fn fill(&self, but: u64) {
        let mut ballast = fs::File::create(format!("{}/ballast", self.path)).unwrap();
        while ballast.write_all(&[1; 1 << 16]).is_ok() {}
        ballast
            .set_len(ballast.metadata().unwrap().len() - but)
            .unwrap();
    }

    pub(crate) fn free(&self) {
        fs::remove_file(format!("{}/ballast", self.path)).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // It ends with its input.
        self.shell.wait().unwrap();
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let home = Home::new();
    let Some(disk) = SmallDisk::mount(&home.path("disk")) else {
        return;
    };
    let data = format!("{}/data", disk.path);
    home.sql(&data, "CREATE TABLE t (n BIGINT, body TEXT); CREATE MATERIALIZED VIEW v AS SELECT * FROM t; CREATE ARCHIVE a (body TEXT)");
    let writes = "INSERT INTO t VALUES (1, repeat('x', 100000)); INSERT INTO a (entity, body) VALUES ('e', repeat('x', 50000));".repeat(50);
    let mut kept = 0;
    for room in [0, 20_000, 300_000, 1_500_000, 4_000_000] {
        disk.fill(room);
        let ran = home.try_sql(&data, &writes);
        assert!(
            ran.status == 1
                && ["No space left", "disk full"]
                    .iter()
                    .any(|own| ran.stderr.contains(own)),
            "{ran:?}"
        );
        disk.free();
        let acknowledged = kept + ran.stderr.lines().filter(|own| *own == "INSERT 1").count();
        home.run(&["check", &data]).clean();
        let count = home.sql(
            &data,
            "VERIFY v; SELECT (SELECT count(*) FROM v) + (SELECT count(*) FROM a) AS n",
        );
        kept = count[2..].parse().unwrap();
        assert!(
            (acknowledged..=acknowledged + 1).contains(&kept),
            "{kept} of {acknowledged}"
        );
    }
    assert!(kept > 0);
}

#[test]
fn a_read_only_directory_is_refused_but_can_be_checked_and_backed_up() {
    let home = Home::new();
    let Some(mut disk) = SmallDisk::mount(&home.path("disk")) else {
        return;
    };
    let data = format!("{}/data", disk.path);
    home.sql(&data, "CREATE TABLE t (n BIGINT); INSERT INTO t VALUES (7)");
    disk.call("mount -o remount,ro");
    for data in [&data, &format!("{data}-new")] {
        home.fails(
            &["sql", "--data", data, "-c", "SELECT 1"],
            "Read-only file system",
        );
    }
    home.run(&["check", &data]).clean();
    let backup = home.run(&["backup", &data, "kept"]);
    assert!(
        backup.status == 0 && backup.stderr.contains("can't keep its next commits"),
        "{backup:?}"
    );
    home.run(&["restore", "kept", "back"]).clean();
    assert_eq!(home.sql("back", "SELECT * FROM t"), "n 7");
}

#[test]
fn what_is_too_deep_or_too_large_is_refused_at_its_limit() {
    let home = Home::new();
    let nested = |open: &str, close: &str| {
        format!("SELECT {}1{}", open.repeat(20_000), close.repeat(20_000))
    };
    for (statement, cause) in [
        (nested("(", ")"), "100"),
        (nested("(SELECT ", ")"), "100"),
        (nested("CASE WHEN true THEN ", " END"), "100"),
        (nested("ARRAY[", "]"), "100"),
        (nested("NOT ", ""), "128"),
        (nested("", "+1"), "128"),
        (nested("", "::int"), "128"),
        (nested("", " UNION SELECT 1"), "250"),
        (
            format!(
                "SELECT '{}{}'::jsonb",
                "[".repeat(100_000),
                "]".repeat(100_000)
            ),
            "200",
        ),
        (format!("SELECT '{}'", "x".repeat(20 << 20)), "1048576"),
        ("SELECT repeat('x', 2000000000)".to_owned(), "256 MiB"),
        (
            "CREATE TABLE t (a TEXT); INSERT INTO t VALUES (repeat('x', 100000000))".to_owned(),
            "limit of 64 MiB",
        ),
    ] {
        fs::write(home.path("script.sql"), &statement).unwrap();
        let ran = home.run(&["sql", "--memory-limit=64MiB", "-f", "script.sql"]);
        assert!(
            ran.status == 1 && ran.stderr.contains(cause) && ran.stderr.len() < 1000,
            "{}: {:.1000}",
            &statement[..30],
            ran.stderr
        );
    }
}
