//! `sluicedb log restore`: a directory from which Tarantool starts as it was in the past.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use sluicedb_pipe::{Restore, Until};

use super::writing::{count, supervise};
use super::{Error, Result};
use crate::report;

#[derive(Args)]
pub(crate) struct Arguments {
    /// A directory of .xlog and .snap files, which may be in use
    #[arg(value_name = "SRC")]
    source: PathBuf,

    /// The directory to create, which must not exist
    #[arg(value_name = "DST")]
    destination: PathBuf,

    /// The last point to keep: '{1: 120}', or '2026-05-31 12:00:00' in UTC unless it has a zone
    #[arg(long, value_name = "TIME|VCLOCK")]
    until: Until,

    /// Where the snapshots are, if not in SRC
    #[arg(long, value_name = "DIR")]
    snap_dir: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let mut restore = Restore::new(arguments.until.clone());
    if let Some(directory) = &arguments.snap_dir {
        restore = restore.snap_dir(directory);
    }
    let restored =
        supervise(|progress| restore.run(&arguments.source, &arguments.destination, progress))?;
    if !restored.is_reached {
        report(format_args!(
            "warning: the log ends before {}, so it was restored to its end",
            arguments.until
        ));
    }
    let left_out = match restored.unconfirmed {
        0 => String::new(),
        number => format!(", leaving out {number} rolled back or undecided"),
    };
    writeln!(
        io::stdout(),
        "restored to {} from {} and {}{left_out}",
        restored.vclock,
        restored.snapshot.display(),
        count(restored.transactions, "transaction"),
    )
    .map_err(Error::output)
}
