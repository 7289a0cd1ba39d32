//! How fast `sluicedb log` verifies and copies a journal, in plain and in compressed blocks.

mod input;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use clap::{Args, value_parser};
use tempfile::TempDir;

use self::input::Blocks;
use crate::measure::{MIB, Usage};
use crate::{Result, machine};

#[derive(Args)]
pub(crate) struct Options {
    /// Rows in each journal
    #[arg(long, default_value_t = 3_000_000, value_parser = value_parser!(u32).range(1000..))]
    rows: u32,
    /// Timed runs of each command
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Timed runs of Tarantool's reader, which is slow
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    peer_runs: u32,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    machine::describe_tarantool()?;
    for blocks in [Blocks::Plain, Blocks::Zstd] {
        compare(&input::cached(blocks, options.rows)?, blocks, options)?;
    }
    Ok(())
}

fn compare(xlog: &Path, blocks: Blocks, options: &Options) -> Result {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let (script, copy) = (
        scratch.path().join("pairs.lua"),
        scratch.path().join("copy.xlog"),
    );
    fs::write(&script, include_str!("pairs.lua"))?;
    let binary = machine::binary()?;
    let log = |arguments: &[&str]| {
        let mut command = Command::new(&binary);
        command.arg("log").args(arguments).arg(xlog);
        command
    };
    let copied = |command: &mut Command| -> Result<Usage> {
        let usage = Usage::of(command.arg(&copy))?;
        if !same_bytes(xlog, &copy)? {
            return Err(format!("{command:?} made another file than it was given").into());
        }
        // Synced, or the next command would pay for the removal.
        fs::remove_file(&copy)?;
        File::open(scratch.path())?.sync_all()?;
        Ok(usage)
    };

    // This also brings the file into the page cache, for every command alike.
    let report = String::from_utf8(log(&["verify"]).output()?.stdout)?;
    if !report.contains(&format!(" {} rows", options.rows)) {
        return Err(format!("log verify did not find {} rows: {report}", options.rows).into());
    }
    let [mut pairs, mut verify, mut cp, mut raw, mut filtered] = [const { Vec::new() }; 5];
    // In turns, so that a busy spell of the machine hits all.
    for run in 0..options.runs.max(options.peer_runs) {
        if run < options.peer_runs {
            pairs.push(Usage::of(
                Command::new("tarantool")
                    .arg(&script)
                    .arg(xlog)
                    .arg(options.rows.to_string()),
            )?);
        }
        verify.push(Usage::of(&mut log(&["verify"]))?);
        cp.push(copied(
            Command::new("sh")
                .args(["-c", r#"cp --reflink=never "$0" "$1" && sync "$1""#])
                .arg(xlog),
        )?);
        raw.push(copied(&mut log(&["copy"]))?);
        filtered.push(copied(&mut log(&["copy", "--space", "512"]))?);
    }
    let [pairs, verify, cp, raw, filtered] =
        [pairs, verify, cp, raw, filtered].map(|runs| Usage::summarize(&runs));

    println!(
        "\n{} rows in {blocks}, {} MiB; median times and highest peaks; answers checked",
        options.rows,
        xlog.metadata()?.len() / MIB
    );
    println!("{:<32}{:>10}{:>10}{:>12}", "", "wall", "CPU", "peak RSS");
    for (label, usage) in [
        ("Tarantool, xlog.pairs", pairs),
        ("log verify", verify),
        ("cp --reflink=never, sync", cp),
        ("log copy", raw),
        ("log copy --space 512 (all rows)", filtered),
    ] {
        println!(
            "{label:<32}{:>8.3} s{:>8.3} s{:>8} MiB",
            usage.wall.as_secs_f64(),
            usage.cpu.as_secs_f64(),
            usage.peak_rss_bytes / MIB
        );
    }
    println!(
        "verify:        {:.1} times the speed of xlog.pairs",
        pairs.wall.div_duration_f64(verify.wall)
    );
    println!(
        "raw copy:      {:.2} times the time of cp and sync",
        raw.wall.div_duration_f64(cp.wall)
    );
    println!(
        "filtered copy: {:.2} times the time of verify and the raw copy together",
        filtered.wall.div_duration_f64(verify.wall + raw.wall)
    );
    Ok(())
}

/// Compares in pieces, since a child's peak memory starts from this process's.
fn same_bytes(a: &Path, b: &Path) -> Result<bool> {
    let open = |path: &Path| File::open(path).map(|file| BufReader::with_capacity(1 << 18, file));
    let (mut a, mut b) = (open(a)?, open(b)?);
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
