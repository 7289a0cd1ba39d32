//! `sluicedb log copy`: a raw or filtered copy of a file or a directory.

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches, Id};
use sluicedb_pipe::FileCopy;

use super::Result;
use super::filter::FilterFlags;
use super::writing::{summarize, supervise};

#[derive(Args)]
pub(crate) struct Arguments {
    /// A file, or a directory of .xlog and .snap files
    #[arg(value_name = "SRC")]
    source: PathBuf,

    /// The file or directory to create, which must not exist
    #[arg(value_name = "DST")]
    destination: PathBuf,

    /// Leave out the system spaces that --space does not name; Tarantool won't start from that
    #[arg(long, conflicts_with = "show_system")]
    no_schema: bool,

    #[command(flatten)]
    selection: Selection,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let Selection { spaces, rows } = &arguments.selection;
    let mut copy = FileCopy::new().keep_schema(!arguments.no_schema);
    if let Some(spaces) = spaces {
        copy = copy.spaces(spaces.iter().copied());
    }
    if let Some(flags) = rows {
        copy = copy.filter(flags.listing_filter());
    }
    summarize(&supervise(|progress| {
        copy.run(&arguments.source, &arguments.destination, progress)
    })?)
}

/// The flags of a listing, with `--space` set apart: it alone applies to snapshots too, and it
/// spares the schema.
struct Selection {
    spaces: Option<Vec<u32>>,
    rows: Option<FilterFlags>,
}

impl Args for Selection {
    fn augment_args(command: Command) -> Command {
        FilterFlags::augment_args(command)
            .mut_arg("show_system", |flag| flag.default_value("true").hide(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Selection {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Self> {
        let group = FilterFlags::group_id().expect("derived arguments form a group");
        let mut given = matches.get_many::<Id>(group.as_str()).into_iter().flatten();
        let filters_rows = given.any(|id| id != "spaces" && id != "show_system");
        let mut matches = matches.clone();
        let spaces = matches.remove_many("spaces").map(Iterator::collect);
        let rows = FilterFlags::from_arg_matches_mut(&mut matches)?;
        Ok(Self {
            spaces,
            rows: filters_rows.then_some(rows),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
