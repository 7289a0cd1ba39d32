//! Makes a data directory from a backup.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use sluicedb_runtime::{Checkpoint, Limit, RestoredJournal};
use sluicedb_store::{FjallStore, Store};

use super::files::{self, cannot};
use super::repository::{Point, Repository};
use super::{Report, parts};
use crate::{Error, Result, archives, directory};

/// Restores a backup: its last point, or our own tables as of a version or a time.
///
/// Sources and archives return to the last point before that. No source or sink is started.
#[derive(Clone, Debug)]
#[must_use]
pub struct Restore {
    backup: PathBuf,
    limit: Option<Limit>,
}

/// A point, and the one whose commits lead on from it.
struct Choice<'a> {
    base: &'a Point,
    next: Option<&'a Point>,
    warnings: Vec<String>,
}

impl Restore {
    /// Names the backup's directory.
    pub fn new(backup: impl Into<PathBuf>) -> Self {
        Self {
            backup: backup.into(),
            limit: None,
        }
    }

    /// Leaves out the commits with a higher version.
    pub fn until_version(mut self, version: u64) -> Self {
        self.limit = Some(Limit::Version(version));
        self
    }

    /// Leaves out the first commit that was made later, and all after it.
    pub fn until_time(mut self, time: SystemTime) -> Self {
        self.limit = Some(Limit::Time(time));
        self
    }

    /// Makes the database in a directory that is missing or empty. After a failure there is none.
    pub fn run(&self, destination: impl AsRef<Path>) -> Result<Report> {
        let (destination, repository) = (destination.as_ref(), Repository::read(&self.backup)?);
        let points = repository.points()?;
        let choice = self.choose(&repository, &points)?;
        if files::names_in(destination)?
            .iter()
            .any(|own| own != "lost+found")
        {
            return Err(Error::invalid(format_args!(
                "{} is not empty; restore to a new directory",
                destination.display()
            )));
        }
        let is_new = !destination.exists();
        files::create_folder(destination)?;
        directory::mark_restoring(destination).map_err(cannot("write to", destination))?;
        let report = self
            .fill(&repository, choice, destination)
            .and_then(|report| {
                directory::mark_restored(destination).map_err(cannot("write to", destination))?;
                Ok(report)
            });
        if report.is_err() {
            // The first error is the one to report.
            _ = directory::undo_restore(destination, is_new);
        }
        report
    }

    fn choose<'a>(&self, repository: &Repository, points: &'a [Point]) -> Result<Choice<'a>> {
        let (first, last) =
            (points.first().zip(points.last())).ok_or_else(|| repository.lacks_points())?;
        let Some(limit) = self.limit else {
            return Ok(Choice {
                base: last,
                next: None,
                warnings: Vec::new(),
            });
        };
        let order = |point: &Point| match limit {
            Limit::Version(version) => point.header.version.cmp(&version),
            Limit::Time(time) => point.header.time.cmp(&time),
        };
        let Some(at) = points.iter().rposition(|own| order(own).is_le()) else {
            return Err(Error::invalid(format_args!(
                "the backup begins only at {}",
                place(first)
            )));
        };
        let (base, mut warnings) = (&points[at], Vec::new());
        let next = points
            .get(at + 1)
            .filter(|next| order(base).is_lt() && next.header.version > base.header.version);
        if let Some(next) = next.filter(|own| own.header.follows != Some(base.header.version)) {
            return Err(Error::invalid(format_args!(
                "the backup lacks the commits between {} and {}; choose one of those two",
                place(base),
                place(next)
            )));
        }
        if at + 1 == points.len() && order(base).is_lt() {
            warnings.push(format!(
                "the backup ends at {}, so it was restored to its end",
                place(base)
            ));
        }
        Ok(Choice {
            base,
            next,
            warnings,
        })
    }

    fn fill(&self, repository: &Repository, choice: Choice<'_>, data: &Path) -> Result<Report> {
        let (
            Choice {
                base,
                next,
                mut warnings,
            },
            mut bytes,
        ) = (choice, 0);
        for (name, chunks) in base
            .parts
            .iter()
            .filter(|(name, _)| *name != parts::JOURNAL)
        {
            let mut part = io::Read::take(repository.chunks.read(chunks), u64::MAX);
            restore_part(name, &mut part, data)?;
            bytes += u64::MAX - part.limit();
        }
        let journal = data.join(directory::JOURNAL);
        let mut commits =
            RestoredJournal::create(&journal, base.header.start).map_err(Error::of_engine)?;
        for (point, limit) in [(base, None)]
            .into_iter()
            .chain(next.map(|own| (own, self.limit)))
        {
            let chunks = point
                .parts
                .get(parts::JOURNAL)
                .map_or(&[][..], Vec::as_slice);
            commits
                .append(repository.chunks.read(chunks), limit)
                .map_err(Error::of_engine)?;
        }
        commits.finish().map_err(Error::of_engine)?;

        directory::require_parts(data)?;
        let open = |part: &str| {
            FjallStore::open(data.join(part))
                .and_then(|own| own.snapshot())
                .map_err(Error::storage)
        };
        let restored =
            Checkpoint::of_stopped(open(directory::TABLES)?, open(directory::EPOCHS)?, &journal)
                .map_err(Error::of_engine)?;
        let catalog = restored.catalog().map_err(Error::of_engine)?;
        warnings.extend(base.header.warnings.iter().cloned());
        warnings.extend(
            archives::abandon_missing(data, &catalog)?
                .iter()
                .map(|name| {
                    format!(
                        "\"{name}\" is left out: archives return to {}, and it was created later",
                        place(base)
                    )
                }),
        );
        Ok(Report {
            version: restored.version,
            bytes,
            warnings,
        })
    }
}

fn restore_part(name: &str, mut contents: impl io::Read, data: &Path) -> Result<()> {
    match parts::parse(name).map(|(kind, path)| (kind, data.join(path))) {
        Some((parts::STORE, path)) => {
            parts::load_entries(contents, &FjallStore::open(path).map_err(Error::storage)?)
        }
        Some((parts::FOLDER, path)) => files::create_folder(&path),
        Some((parts::FILE, path)) => {
            let folder = path.parent().unwrap_or(data);
            files::create_folder(folder)?;
            let mut file = File::create_new(&path).map_err(cannot("create", &path))?;
            (io::copy(&mut contents, &mut file).and_then(|_| file.sync_all()))
                .map_err(cannot("restore", &path))?;
            files::sync_folder(folder)
        }
        _ => Err(Error::storage(format_args!(
            "the backup has a part that no database has: {name:?}"
        ))),
    }
}

fn place(point: &Point) -> String {
    let time = DateTime::<Utc>::from(point.header.time).format("%F %T%.6f");
    format!("version {} ({time} UTC)", point.header.version)
}
