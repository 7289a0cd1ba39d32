//! The binary takes a whole journal through a view that exists before the rows arrive.

use std::fs::{self, File};

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::Options;
use super::shop::{self, Answer};
use crate::measure::{MIB, Usage};
use crate::{Result, machine};

pub(super) fn run(options: &Options) -> Result {
    let journal = Journal::cached(options.rows)?;
    let (mut theirs, mut ours) = (Vec::new(), Vec::new());
    // In turns, so that a busy spell of the machine hits both.
    for run in 1..=options.runs {
        let (peer, own) = (recover(&journal)?, catch_up(&journal, options.workers)?);
        eprintln!(
            "run {run}: Tarantool {:.2?}, SluiceDB {:.2?}",
            peer.wall, own.wall
        );
        theirs.push(peer);
        ours.push(own);
    }
    let (theirs, ours) = (Usage::summarize(&theirs), Usage::summarize(&ours));

    println!(
        "\n{} journal rows, {} MiB; median times and highest peak of {} runs; answers checked",
        options.rows,
        journal.xlog_bytes()? / MIB,
        options.runs
    );
    println!(
        "{:<44}{:>10}{:>10}{:>12}{:>12}",
        "", "wall", "CPU", "peak RSS", "rows/s"
    );
    let own_label = format!("SluiceDB, durable view, {} workers", options.workers);
    for (label, usage) in [
        ("Tarantool, recovery into memory", theirs),
        (&own_label, ours),
    ] {
        println!(
            "{label:<44}{:>8.2} s{:>8.2} s{:>8} MiB{:>12.0}",
            usage.wall.as_secs_f64(),
            usage.cpu.as_secs_f64(),
            usage.peak_rss_bytes / MIB,
            f64::from(options.rows) / usage.wall.as_secs_f64()
        );
    }
    println!(
        "speed: {:.2} times Tarantool's",
        theirs.wall.div_duration_f64(ours.wall)
    );
    Ok(())
}

fn recover(journal: &Journal) -> Result<Usage> {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    journal.copy("snap", scratch.path())?;
    journal.copy("xlog", scratch.path())?;
    fs::write(
        scratch.path().join("recover.lua"),
        include_str!("recover.lua"),
    )?;
    let arguments = [shop::MEMTX_MEMORY, journal.last_lsn].map(|number| number.to_string());
    Usage::of(
        Command::new("tarantool")
            .arg("recover.lua")
            .args(arguments)
            .current_dir(&scratch),
    )
}

fn catch_up(journal: &Journal, workers: usize) -> Result<Usage> {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let source = scratch.path().join("journal");
    let binary = machine::binary()?;
    let sql = |script: &str| {
        let mut command = Command::new(&binary);
        command.args([
            "sql",
            "--format",
            "csv",
            &machine::memory_limit_flag(),
            "--workers",
            &workers.to_string(),
            "-c",
            script,
        ]);
        command.arg("--data").arg(scratch.path().join("data"));
        command
    };

    fs::create_dir(&source)?;
    journal.copy("snap", &source)?;
    Usage::of(&mut sql(&shop::pipeline(&source)))?;
    journal.copy("xlog", &source)?;
    let usage = Usage::of(&mut sql("FLUSH"))?;

    // Without the logs, the answer can come only from what the timed process stored.
    for xlog in files(&source, "xlog")? {
        fs::remove_file(xlog)?;
    }
    let output = sql(shop::READ_VIEW).stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("reading the view failed ({})", output.status).into());
    }
    let mut actual = Answer::new();
    for record in csv::Reader::from_reader(output.stdout.as_slice()).records() {
        actual.push(record?.iter().map(str::to_owned).collect());
    }
    shop::check(&journal.answer, &actual)?;
    Ok(usage)
}

/// A snapshot of the empty spaces, and the xlogs that follow it.
struct Journal {
    dir: PathBuf,
    last_lsn: u64,
    answer: Answer,
}

impl Journal {
    fn cached(rows: u32) -> Result<Self> {
        let dir = machine::cached_input(&format!("catch-up-{rows}"), shop::WORKLOAD)?;
        let facts = "facts.json";
        if !dir.exists() {
            let draft = TempDir::new_in(machine::data_dir()?)?;
            let mut server = shop::open(draft.path());
            shop::write(&server, rows);
            let known = (
                server.eval("return box.info.signature"),
                shop::answer(&server)?,
            );
            server.stop();
            fs::write(draft.path().join(facts), serde_json::to_vec(&known)?)?;
            fs::rename(draft.keep(), &dir)?;
        }
        let (last_lsn, answer) = serde_json::from_slice(&fs::read(dir.join(facts))?)?;
        Ok(Self {
            dir,
            last_lsn,
            answer,
        })
    }

    /// Syncs the copies too, or a timed process would pay for writing them out.
    fn copy(&self, extension: &str, to: &Path) -> Result {
        for file in files(&self.dir, extension)? {
            let copy = to.join(file.strip_prefix(&self.dir)?);
            fs::copy(&file, &copy)?;
            File::open(copy)?.sync_all()?;
        }
        Ok(())
    }

    fn xlog_bytes(&self) -> Result<u64> {
        files(&self.dir, "xlog")?
            .iter()
            .map(|file| Ok(file.metadata()?.len()))
            .sum()
    }
}

fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        files.push(entry?.path());
    }
    files.retain(|path| path.extension().is_some_and(|found| found == extension));
    Ok(files)
}
