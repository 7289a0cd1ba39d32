//! The same queries in Flink SQL, on a cluster inside one Java process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use tempfile::TempDir;

use super::queries::Query;
use crate::measure::Usage;
use crate::{Result, machine};

const VERSION: &str = "2.3.0";
const PROGRAM: &str = include_str!("Peer.java");
/// It has window functions only over rows that never change.
const UNSUPPORTED: usize = 6;
/// A collector that goes for throughput, a heap that needs few collections, and what Flink's own scripts open.
const JAVA_OPTIONS: [&str; 9] = [
    "-XX:+UseParallelGC",
    "-Xms4g",
    "-Xmx14g",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.time=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
];

/// Our words, and Flink's. They are replaced in this order.
const DIALECT: &[(&str, &str)] = &[
    (" TEXT", " STRING"),
    (" TIMESTAMP,", " TIMESTAMP(3),"),
    ("key BIGINT, value", "`key` BIGINT, `value`"),
    ("s.key", "s.`key`"),
    ("s.value", "s.`value`"),
    ("AS day", "AS `day`"),
    ("AS minute", "AS `minute`"),
    ("tumble(", "TUMBLE(TABLE "),
    ("hop(", "HOP(TABLE "),
    ("session(bid", "SESSION(TABLE bid PARTITION BY bidder"),
    ("SECOND, bidder)", "SECOND)"),
    (", date_time, INTERVAL", ", DESCRIPTOR(date_time), INTERVAL"),
    (", ingested, INTERVAL", ", DESCRIPTOR(ingested), INTERVAL"),
    ("to_char(", "DATE_FORMAT("),
    ("'YYYY-MM-DD'", "'yyyy-MM-dd'"),
    ("'HH24:MI'", "'HH:mm'"),
    ("length(", "CHAR_LENGTH("),
    (
        "(regexp_match(url, '(&|^)channel_id=([^&]*)'))[2]",
        "REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)",
    ),
    (
        "url ~ '(&|^)channel_id='",
        "REGEXP(url, '(&|^)channel_id=')",
    ),
    ("split_part(url, '/', 4)", "SPLIT_INDEX(url, '/', 3)"),
    ("split_part(url, '/', 5)", "SPLIT_INDEX(url, '/', 4)"),
    ("split_part(url, '/', 6)", "SPLIT_INDEX(url, '/', 5)"),
];

#[derive(Clone, Copy, Serialize)]
pub(super) struct Figures {
    #[serde(flatten)]
    pub(super) usage: Usage,
    pub(super) state: &'static str,
}

pub(super) struct Flink {
    /// Has the jars, and our program.
    folder: PathBuf,
}

impl Flink {
    /// Fetches the jars with pip, unless it has before.
    pub(super) fn install() -> Result<Self> {
        let folder = machine::data_dir()?.join(format!("flink-{VERSION}"));
        if !folder.exists() {
            let scratch = TempDir::new_in(machine::data_dir()?)?;
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", "install", "--quiet", "--no-deps"])
                .arg(format!("apache-flink-libraries=={VERSION}"));
            Usage::of(pip.arg("--target").arg(scratch.path()))
                .map_err(|cause| format!("Flink's jars come by Python's pip: {cause}"))?;
            fs::rename(scratch.path().join("pyflink/lib"), &folder)?;
        }
        fs::write(folder.join("Peer.java"), PROGRAM)?;
        let mut compile = Command::new("javac");
        Usage::of(
            compile
                .args(["-proc:none", "-cp", "*", "Peer.java"])
                .current_dir(&folder),
        )
        .map_err(|cause| format!("Flink needs Java 17, with `javac`: {cause}"))?;
        println!("peer      Flink {VERSION}");
        Ok(Self { folder })
    }

    pub(super) fn can_run(query: Query) -> bool {
        query.number != UNSUPPORTED
    }

    /// With the faster kind of state. Its answer over `sample` must be the `expected` one.
    pub(super) fn run(
        &self,
        query: Query,
        [sample, input]: [&Path; 2],
        expected: Option<&[String]>,
    ) -> Result<Figures> {
        let job = Job {
            flink: self,
            query,
            sample,
            input,
            expected,
        };
        let (heap, has_state) = job.run("hashmap", None)?.ok_or("Flink gave no figures")?;
        let rocksdb = match has_state {
            true => job.run("rocksdb", Some(heap.wall))?,
            false => None,
        };
        Ok(match rocksdb {
            Some((usage, _)) if usage.wall < heap.wall => Figures {
                usage,
                state: "RocksDB",
            },
            _ => Figures {
                usage: heap,
                state: "heap",
            },
        })
    }
}

struct Job<'a> {
    flink: &'a Flink,
    query: Query,
    sample: &'a Path,
    input: &'a Path,
    expected: Option<&'a [String]>,
}

impl Job<'_> {
    /// Also says whether the query has state. None if it has taken longer than the limit.
    fn run(&self, backend: &str, limit: Option<Duration>) -> Result<Option<(Usage, bool)>> {
        let scratch = TempDir::new_in(machine::data_dir()?)?;
        let file = |name: &str| scratch.path().join(name);
        fs::write(file("script.sql"), self.script())?;
        let mut java = Command::new("java");
        java.args(JAVA_OPTIONS)
            .args(["-cp", "*:.", "Peer", backend])
            .arg(limit.map_or(0, |own| own.as_millis()).to_string())
            .args([scratch.path(), self.sample, self.input])
            .current_dir(&self.flink.folder)
            .stderr(File::create(file("log"))?);
        let (number, ended) = (self.query.number, Usage::of(&mut java));
        let log = fs::read_to_string(file("log"))?;
        let peak_rss_bytes =
            (ended.map_err(|cause| format!("q{number}: {cause}\n{log}"))?).peak_rss_bytes;
        self.check(&fs::read_to_string(file("answer"))?)?;
        let figures: Option<(u64, u64, bool)> =
            serde_json::from_slice(&fs::read(file("figures"))?)?;
        Ok(figures.map(|(wall, cpu, has_state)| {
            let [wall, cpu] = [wall, cpu].map(Duration::from_millis);
            (
                Usage {
                    wall,
                    cpu,
                    peak_rss_bytes,
                },
                has_state,
            )
        }))
    }

    /// The tables, with `$input` for their folder, and then the query.
    fn script(&self) -> String {
        let stamp = if self.query.uses_ingestion_time() {
            ", ingested AS PROCTIME()"
        } else {
            ""
        };
        let tables = self.query.tables().map(|table| {
            let (name, columns) = (table.name, table.columns);
            format!("CREATE TABLE {name} ({columns}{stamp}) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '$input/{name}');\n")
        });
        let script = tables.collect::<String>() + self.query.text;
        (DIALECT.iter()).fold(script, |script, (ours, theirs)| {
            script.replace(ours, theirs)
        })
    }

    fn check(&self, answer: &str) -> Result {
        let Some(expected) = self.expected else {
            return Ok(());
        };
        let mut ours: Vec<&str> = expected.iter().map(String::as_str).collect();
        let mut theirs: Vec<&str> = answer.lines().collect();
        ours.sort_unstable();
        theirs.sort_unstable();
        if ours == theirs && !ours.is_empty() {
            return Ok(());
        }
        Err(format!(
            "q{}: over the sample we have {} rows and Flink {}; the first that differ are {:?}",
            self.query.number,
            ours.len(),
            theirs.len(),
            ours.iter().zip(&theirs).find(|(own, other)| own != other)
        )
        .into())
    }
}
