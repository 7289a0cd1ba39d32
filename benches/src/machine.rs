//! Where a benchmark runs, and what it runs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::Result;
use crate::measure::{median, millis};

/// So that figures do not depend on how much memory the machine has.
const MEMORY_LIMIT: u64 = 1 << 30;

pub(crate) fn memory_limit_flag() -> String {
    format!("--memory-limit={MEMORY_LIMIT}")
}

/// A durable database with that limit.
pub(crate) fn database(dir: &Path) -> sluicedb::Builder {
    let builder = sluicedb::Database::builder().data_dir(dir);
    builder.memory_limit(MEMORY_LIMIT)
}

/// The `sluicedb` binary that was built along with this one.
pub(crate) fn binary() -> Result<PathBuf> {
    let binary = env::current_exe()?.with_file_name("sluicedb");
    if !binary.is_file() {
        return Err(format!("{} is missing: use `cargo xtask bench`", binary.display()).into());
    }
    Ok(binary)
}

/// The folder for cached inputs and scratch data. It is under Cargo's target directory, since
/// the system's temporary folder may be in memory, where a sync costs nothing.
pub(crate) fn data_dir() -> Result<PathBuf> {
    let executable = env::current_exe()?;
    let dir = executable
        .ancestors()
        .nth(2)
        .ok_or("no target directory")?
        .join("bench-data");
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

/// Prints what is needed to compare these figures with others.
pub(crate) fn describe() -> Result {
    let unknown = || "unknown".to_owned();
    let revision = first_line("git", &["describe", "--always", "--dirty"]).unwrap_or_else(unknown);
    let profile = if cfg!(debug_assertions) {
        "DEBUG"
    } else {
        "release"
    };
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_else(unknown);
    let memory = proc_field("/proc/meminfo", "MemTotal")
        .and_then(|text| text.strip_suffix(" kB")?.parse::<f64>().ok())
        .map_or_else(unknown, |kib| {
            format!("{:.0} GiB", kib / f64::from(1 << 20))
        });
    println!("revision  {revision}, {profile} build");
    println!(
        "hardware  {processor}, {} cores, {memory}",
        thread::available_parallelism()?
    );
    println!(
        "sync      {} to append and sync 4 KiB (median)",
        millis(sync_cost()?)
    );
    Ok(())
}

/// Names Tarantool as the peer, and fails if there is none.
pub(crate) fn describe_tarantool() -> Result {
    let version = first_line("tarantool", &["--version"])
        .ok_or("this benchmark needs `tarantool` on the PATH")?;
    println!("peer      {version}");
    Ok(())
}

/// The same for DuckDB.
pub(crate) fn describe_duckdb() -> Result {
    let version = first_line(
        "python3",
        &["-c", "import duckdb, pyarrow; print(duckdb.__version__)"],
    )
    .ok_or("this benchmark needs `python3 -m pip install duckdb pyarrow`")?;
    println!("peer      DuckDB {version}");
    Ok(())
}

/// Where to keep an input between runs. An edit to the workload that makes it gives a new place.
pub(crate) fn cached_input(name: &str, workload: &str) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    workload.hash(&mut hasher);
    Ok(data_dir()?.join(format!("{name}-{:016x}", hasher.finish())))
}

/// The blocks that a folder takes, which for sparse files is less than their length.
pub(crate) fn disk_bytes(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(folder)? {
        let (entry, blocks) = (entry?, std::os::unix::fs::MetadataExt::blocks);
        bytes += match entry.file_type()?.is_dir() {
            true => disk_bytes(&entry.path())?,
            false => 512 * blocks(&entry.metadata()?),
        };
    }
    Ok(bytes)
}

/// The first line that a program prints, if it runs.
fn first_line(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    Some(
        String::from_utf8(output.stdout)
            .ok()?
            .lines()
            .next()?
            .to_owned(),
    )
}

fn proc_field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let (_, value) = text
        .lines()
        .find(|line| line.starts_with(name))?
        .split_once(':')?;
    Some(value.trim().to_owned())
}

fn sync_cost() -> Result<Duration> {
    let mut file = tempfile::tempfile_in(data_dir()?)?;
    let mut times = Vec::new();
    for _ in 0..51 {
        let started = Instant::now();
        file.write_all(&[1; 4096])?;
        file.sync_data()?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}
