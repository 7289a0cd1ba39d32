//! `sluicedb log rewrite`: a copy with another instance id or other replica ids.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sluicedb_pipe::Rewrite;
use sluicedb_xlog::Uuid;

use super::writing::{summarize, supervise};
use super::{Error, Result};

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub(crate) struct Arguments {
    /// A file, or a directory of .xlog and .snap files
    #[arg(value_name = "SRC")]
    source: PathBuf,

    /// The file or directory to create, which must not exist
    #[arg(value_name = "DST")]
    destination: PathBuf,

    /// The new id of the instance that wrote the files
    #[arg(long, value_name = "UUID", group = "change")]
    instance: Option<Uuid>,

    /// Renumber a replica; may be repeated
    #[arg(long = "replica-id", value_name = "OLD=NEW", group = "change")]
    #[arg(value_delimiter = ',', value_parser = renumbering)]
    replica_ids: Vec<(u32, u32)>,

    /// Leave all blocks untouched; Tarantool won't start while rows hold the old ids
    #[arg(long)]
    headers_only: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let mut rewrite = Rewrite::new().headers_only(arguments.headers_only);
    if let Some(instance) = arguments.instance {
        rewrite = rewrite.instance(instance);
    }
    let mut named = BTreeSet::new();
    for &(old, new) in &arguments.replica_ids {
        if !named.insert(old) {
            return Err(Error::new(format_args!(
                "replica {old} is renumbered twice"
            )));
        }
        rewrite = rewrite.replica_id(old, new);
    }
    summarize(&supervise(|progress| {
        rewrite.run(&arguments.source, &arguments.destination, progress)
    })?)
}

fn renumbering(text: &str) -> std::result::Result<(u32, u32), &'static str> {
    text.split_once('=')
        .and_then(|(old, new)| old.trim().parse().ok().zip(new.trim().parse().ok()))
        .ok_or("expected two replica ids, such as 1=2")
}
