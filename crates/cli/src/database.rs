//! The options of every subcommand that opens a database.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use sluicedb::{Builder, Database};

#[derive(Args)]
pub(crate) struct DatabaseOptions {
    /// Keep the database in this directory; without it, nothing is kept
    #[arg(long, value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,

    /// Threads that compute views and queries
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// Memory for caches and queries, such as 512MiB or 2GB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<u64>,
}

impl DatabaseOptions {
    pub(crate) fn open(&self) -> Result<Database, sluicedb::Error> {
        self.builder().open()
    }

    pub(crate) fn builder(&self) -> Builder {
        let mut builder = Database::builder();
        if let Some(directory) = &self.data {
            builder = builder.data_dir(directory);
        }
        if let Some(workers) = self.workers {
            builder = builder.workers(workers.get());
        }
        if let Some(bytes) = self.memory_limit {
            builder = builder.memory_limit(bytes);
        }
        builder
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    const FORM: &str = "write a number and a unit: B, kB, MB, GB, TB, KiB, MiB, GiB or TiB";

    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit: u64 = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        _ => return Err(FORM),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| FORM)? * unit as f64;
    if !(1.0..u64::MAX as f64).contains(&bytes) {
        return Err("the size is out of range");
    }
    Ok(bytes as u64)
}
