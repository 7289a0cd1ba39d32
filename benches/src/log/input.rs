//! The journals that are read: one xlog each, written by Tarantool.

use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;

use sluicedb_harness::Tarantool;
use sluicedb_xlog::{Directory, Reader};
use tempfile::TempDir;

use crate::{Result, machine};

const WORKLOAD: &str = include_str!("write.lua");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blocks {
    Plain,
    Zstd,
}

impl Blocks {
    /// Tarantool writes a block for each commit of a lone client, and compresses it from 2 KiB on.
    fn rows_each(self) -> u32 {
        match self {
            Self::Plain => 1,
            Self::Zstd => 1000,
        }
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain => write!(f, "plain blocks of one row"),
            Self::Zstd => write!(f, "zstd blocks of {} rows", self.rows_each()),
        }
    }
}

pub(super) fn cached(blocks: Blocks, rows: u32) -> Result<PathBuf> {
    let path =
        machine::cached_input(&format!("log-{blocks:?}-{rows}"), WORKLOAD)?.with_extension("xlog");
    if !path.exists() {
        eprintln!("Tarantool is writing {rows} rows in {blocks}");
        let draft = TempDir::new_in(machine::data_dir()?)?;
        let builder = Tarantool::builder()
            .dir(&draft)
            .cfg("memtx_memory", 1_u64 << 32)
            .cfg("wal_max_size", 1_u64 << 40);
        let mut server = builder.start();
        server.eval(&format!(
            "(function(...) {WORKLOAD} end)({rows}, {})",
            blocks.rows_each()
        ));
        server.stop();
        let directory = Directory::open(&draft)?;
        let written = &directory
            .xlogs()
            .iter()
            .max_by_key(|xlog| xlog.size)
            .ok_or("no xlog")?
            .path;
        let is_compressed = Reader::open(written)?
            .next_block()?
            .is_some_and(|block| block.is_compressed());
        if is_compressed != (blocks == Blocks::Zstd) {
            return Err(format!("Tarantool did not write {blocks}").into());
        }
        File::open(written)?.sync_all()?;
        fs::rename(written, &path)?;
    }
    Ok(path)
}
