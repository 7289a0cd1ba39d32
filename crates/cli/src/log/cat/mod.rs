//! `sluicedb log cat`: prints rows in the shapes that `tarantoolctl cat` does.

mod json;
mod lua;
mod printer;
mod record;
mod text;
mod yaml;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use sluicedb_xlog::{Ending, FileType, FollowOptions, ReadOptions, Reader};

use self::printer::{Format, Printer};
use super::files::{self, JournalFile};
use super::filter::FilterFlags;
use super::progress::Progress;
use super::{Error, Result};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Journal files, or directories, which stand for their xlogs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Yaml)]
    format: Format,

    /// Keep printing rows as they are written to one xlog or one directory
    #[arg(long, short, conflicts_with = "salvage")]
    follow: bool,

    /// Go on after damage, and report what is skipped
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    filter: FilterFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let printer = |progress| {
        let filter = arguments.filter.listing_filter();
        Printer::new(arguments.format, filter, arguments.salvage, progress)
    };
    if arguments.follow {
        let [path] = &arguments.paths[..] else {
            return Err(Error::new("--follow takes one file or one directory"));
        };
        let mut printer = printer(Progress::hidden());
        let outcome = follow(path, &mut printer);
        return outcome.and(printer.end_file());
    }
    let files = files::expand_with(&arguments.paths, prefer_xlogs)?;
    // Rows that go to a pipe may well end up on the terminal, where the bar would garble them.
    let goes_to_file = fs::metadata("/dev/stdout").is_ok_and(|output| output.is_file());
    let mut printer = printer(match goes_to_file {
        true => Progress::new(files::total_size(&files)),
        false => Progress::hidden(),
    });
    files.iter().try_for_each(|file| {
        let outcome = print_file(file, arguments.salvage, &mut printer);
        outcome.and(printer.end_file())
    })
}

/// A snapshot repeats what the xlogs before it hold, so a listing of both would too.
fn prefer_xlogs(files: &mut Vec<JournalFile>) {
    let is_xlog = |file: &JournalFile| file.named_type == Some(FileType::Xlog);
    if files.iter().any(is_xlog) {
        files.retain(is_xlog);
    }
}

fn print_file(file: &JournalFile, salvage: bool, printer: &mut Printer) -> Result<()> {
    let mut reader = match file.open(&ReadOptions::new().salvage(salvage)) {
        Ok(Some(reader)) => reader,
        Ok(None) => return Ok(()),
        Err(Error::Failed(cause)) if salvage => {
            return printer.warn(format_args!("{cause}; skipped the whole file"));
        }
        Err(error) => return Err(error),
    };
    printer.progress().watch(reader.get_ref());
    while let Some(transaction) = reader.next_transaction()? {
        printer.print(&transaction)?;
        if salvage {
            report_skipped(&mut reader, printer)?;
        }
    }
    report_skipped(&mut reader, printer)?;
    if let Some(Ending::Torn { offset }) = reader.ending() {
        printer.warn(format_args!(
            "{} at byte {offset}: the file ends with an unfinished write, which is left out",
            file.path.display()
        ))?;
    }
    Ok(())
}

fn report_skipped(reader: &mut Reader, printer: &mut Printer) -> Result<()> {
    reader.take_skipped().into_iter().try_for_each(|skipped| {
        let (cause, start, end) = (skipped.cause, skipped.bytes.start, skipped.bytes.end);
        match skipped.row_bytes {
            0 if start == end => printer.warn(cause),
            0 => printer.warn(format_args!("{cause}; skipped bytes {start}..{end}")),
            len => printer.warn(format_args!(
                "{cause}; skipped {len} bytes of rows, and any damage, in bytes {start}..{end}"
            )),
        }
    })
}

fn follow(path: &Path, printer: &mut Printer) -> Result<()> {
    let options = FollowOptions::new();
    let mut follower = match path.is_dir() {
        true => options.open(path)?,
        false => options.open_file(path)?,
    };
    let mut signature = None;
    loop {
        if follower.poll()?.is_none() {
            printer.flush()?;
            if follower.wait(Duration::MAX)?.is_none() {
                return Ok(());
            }
        }
        let current = Some(follower.position().signature);
        if std::mem::replace(&mut signature, current) != current {
            printer.end_file()?;
        }
        if let Some((transaction, _)) = follower.last_transaction() {
            printer.print(&transaction)?;
        }
    }
}
