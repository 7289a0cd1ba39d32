//! `sluicedb log stat`: sums up each file, and all of them.

mod count;
mod show;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use self::count::{End, Summary, Total};
use super::progress::Progress;
use super::{Error, Result, files};
use crate::report;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Journal files, or directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// How the summary is printed
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let files = files::expand(&arguments.paths)?;
    let progress = Progress::new(files::total_size(&files));
    let summaries: Vec<_> = (files.iter().map(|file| Summary::read(file, &progress))).collect();
    drop(progress);

    let total = Total::of(&summaries);
    let shown = match arguments.format {
        Format::Text => show::text(&summaries, &total),
        Format::Json => show::json(&summaries, &total),
    };
    let written = io::stdout().write_all(shown.as_bytes());

    let mut faults: Vec<_> = (summaries.iter())
        .filter_map(|summary| match &summary.end {
            End::Failed(fault) => Some(fault),
            _ => None,
        })
        .collect();
    let Some(last) = faults.pop() else {
        return written.map_err(Error::output);
    };
    for fault in faults {
        report(format_args!("error: {fault}"));
    }
    Err(Error::new(last))
}
