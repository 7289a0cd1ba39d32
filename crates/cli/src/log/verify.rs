//! `sluicedb log verify`: reads every row, and checks that a directory's logs form one chain.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;

use clap::Args;
use sluicedb_xlog::{Ending, ErrorKind, FileType, ReadOptions, Verified};

use super::files::{self, JournalFile};
use super::progress::Progress;
use super::{Error, Result};
use crate::report;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Journal files, which are each checked alone, or directories of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> Result<()> {
    let listed = arguments
        .paths
        .iter()
        .map(|path| files::expand(std::slice::from_ref(path)));
    let listed: Vec<Vec<JournalFile>> = listed.collect::<Result<_>>()?;
    let mut checker = Checker {
        progress: Progress::new(listed.iter().map(|files| files::total_size(files)).sum()),
        faults: 0,
    };
    for (path, files) in arguments.paths.iter().zip(&listed) {
        checker.check(files, path.is_dir());
    }
    match checker.faults {
        0 => Ok(()),
        1 => Err(Error::new("found 1 fault")),
        faults => Err(Error::new(format_args!("found {faults} faults"))),
    }
}

struct Checker {
    progress: Progress,
    faults: u64,
}

impl Checker {
    /// Goes on after a fault, so that one run names every damaged file.
    fn check(&mut self, files: &[JournalFile], is_directory: bool) {
        let mut chain = Chain::default();
        for file in files {
            let verified = self.check_file(file).unwrap_or_else(|error| {
                self.fault(error);
                None
            });
            if is_directory && let Err(error) = chain.add(file, verified) {
                self.fault(error.in_file(&*file.path).into());
            }
        }
        if let Err(error) = chain.finish() {
            self.fault(error.into());
        }
    }

    fn check_file(&self, file: &JournalFile) -> Result<Option<Verified>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let Some(mut reader) = file.open(&ReadOptions::new().threads(cores))? else {
            self.print(&file.path, "no header yet, 0 rows");
            return Ok(None);
        };
        let found = reader.header().file_type;
        if let Some(expected) = file.named_type.filter(|expected| *expected != found) {
            return Err(Error::in_file(
                &file.path,
                ErrorKind::WrongFileType { expected, found },
            ));
        }
        self.progress.watch(reader.get_ref());
        let verified = reader.verify()?;
        let ending = match verified.ending {
            Ending::Closed => String::new(),
            Ending::Torn { offset } => {
                format!(", then an unfinished write at byte {offset}, which recovery ignores")
            }
            _ => ", no end marker".to_owned(),
        };
        self.print(
            &file.path,
            &format!(
                "ok, {} rows in {} transactions{ending}",
                verified.rows, verified.transactions
            ),
        );
        Ok(Some(verified))
    }

    /// The exit status is the answer, so the check goes on even if nobody reads its lines.
    fn print(&self, path: &Path, text: &str) {
        let _ = self
            .progress
            .suspend(|| writeln!(io::stdout(), "{}: {text}", path.display()));
    }

    fn fault(&mut self, error: Error) {
        self.faults += 1;
        if let Error::Failed(message) = error {
            self.progress
                .suspend(|| report(format_args!("error: {message}")));
        }
    }
}

/// The snapshots and xlogs of one directory, oldest first.
#[derive(Default)]
struct Chain {
    first: Option<Verified>,
    newest_snapshot: Option<Verified>,
    /// None after an xlog that could not be read, since nothing can be said to follow that.
    last_xlog: Option<Verified>,
    /// The path of the first xlog, and what it holds if it could be read.
    first_xlog: Option<(PathBuf, Option<Verified>)>,
}

impl Chain {
    fn add(&mut self, file: &JournalFile, verified: Option<Verified>) -> sluicedb_xlog::Result<()> {
        let before = match file.named_type {
            Some(FileType::Xlog) => {
                self.first_xlog
                    .get_or_insert_with(|| (file.path.clone(), verified.clone()));
                std::mem::replace(&mut self.last_xlog, verified.clone())
            }
            Some(FileType::Snap) => {
                self.newest_snapshot = verified.clone();
                None
            }
            _ => return Ok(()),
        };
        let Some(verified) = verified else {
            return Ok(());
        };
        let (expected, found) = (
            self.first
                .get_or_insert_with(|| verified.clone())
                .header
                .instance,
            verified.header.instance,
        );
        if expected != found {
            return Err(ErrorKind::WrongInstance { expected, found }.into());
        }
        if file
            .path
            .file_name()
            .is_none_or(|name| *name != *verified.header.file_name())
        {
            return Err(ErrorKind::WrongName {
                sum: verified.header.vclock.sum(),
            }
            .into());
        }
        before.map_or(Ok(()), |before| verified.check_follows(&before))
    }

    /// Recovery starts from the newest snapshot, so the logs must start no later.
    fn finish(self) -> sluicedb_xlog::Result<()> {
        let (Some(snapshot), Some((path, Some(xlog)))) = (self.newest_snapshot, self.first_xlog)
        else {
            return Ok(());
        };
        if xlog.header.vclock <= snapshot.vclock {
            return Ok(());
        }
        let gone = ErrorKind::Collected {
            wanted: Box::new(snapshot.vclock),
            available: Box::new(xlog.header.vclock),
        };
        Err(sluicedb_xlog::Error::from(gone).in_file(&*path))
    }
}
