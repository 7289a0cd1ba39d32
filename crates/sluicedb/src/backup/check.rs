//! Reads all stored data, and changes none.

use std::collections::BTreeSet;
use std::path::Path;

use sluicedb_runtime::Checkpoint;
use sluicedb_store::Inspection;

use super::repository::{self, Repository};
use super::{Report, origin};
use crate::{Error, Result, archives, directory};

const FAULTS_SHOWN_MAX: usize = 20;

/// Verifies all that is stored in a stopped database's directory, or in a backup. No file is changed.
///
/// The error has a line for each damaged part. To recompute a view is the job of `VERIFY`.
pub fn check(directory: impl AsRef<Path>) -> Result<Report> {
    let (directory, mut findings) = (directory.as_ref(), Findings::default());
    match repository::is_backup(directory) {
        true => findings.check_backup(&Repository::read(directory)?)?,
        false if directory::is_member(directory) => {
            let store = findings.note(Inspection::open(directory.join(directory::MEMBER)));
            store.iter().for_each(|own| findings.check_store(own));
        }
        false => findings.check_database(directory)?,
    }
    let Findings {
        version,
        bytes,
        mut faults,
    } = findings;
    if faults.len() > FAULTS_SHOWN_MAX {
        let rest = faults.split_off(FAULTS_SHOWN_MAX).len();
        faults.push(format!("and {rest} more"));
    }
    match faults.is_empty() {
        true => Ok(Report {
            version,
            bytes,
            warnings: Vec::new(),
        }),
        false => Err(Error::storage(faults.join("\n"))),
    }
}

#[derive(Default)]
struct Findings {
    version: u64,
    bytes: u64,
    faults: Vec<String>,
}

impl Findings {
    fn note<T>(&mut self, outcome: Result<T, impl ToString>) -> Option<T> {
        outcome
            .map_err(|fault| self.faults.push(fault.to_string()))
            .ok()
    }

    fn check_backup(&mut self, repository: &Repository) -> Result<()> {
        let (numbers, mut seen) = (repository.numbers()?, BTreeSet::new());
        if numbers.is_empty() {
            return Err(repository.lacks_points());
        }
        for number in numbers {
            let Some(point) = self.note(repository.point(number)) else {
                continue;
            };
            self.version = point.header.version;
            for name in point
                .parts
                .into_values()
                .flatten()
                .filter(|own| seen.insert(own.clone()))
            {
                let chunk = self.note(repository.chunks.get(&name));
                self.bytes += chunk.map_or(0, |own| own.len() as u64);
            }
        }
        Ok(())
    }

    fn check_database(&mut self, data: &Path) -> Result<()> {
        let stores = [
            origin::lock_stopped(data)?,
            Inspection::open(data.join(directory::EPOCHS)),
        ];
        let stores = stores.map(|own| self.note(own));
        stores
            .iter()
            .flatten()
            .for_each(|own| self.check_store(own));
        if let [Some(tables), Some(epochs)] = &stores {
            let outcome = check_journal(data, tables, epochs);
            self.version = self.note(outcome).unwrap_or_default();
        }
        if let Some(archives) = self.note(archives::Checkpoint::of_stopped(data)).flatten() {
            archives
                .inspection
                .iter()
                .for_each(|own| self.check_store(own));
            for file in self.note(archives.files()).into_iter().flatten() {
                let contents = self.note(file).and_then(|(_, contents)| contents);
                self.bytes += contents.map_or(0, |own| own.len() as u64);
            }
        }
        Ok(())
    }

    fn check_store(&mut self, store: &Inspection) {
        self.bytes += self.note(store.verify()).unwrap_or_default();
    }
}

/// Also that the parts belong together. Returns the last commit's version.
fn check_journal(data: &Path, tables: &Inspection, epochs: &Inspection) -> Result<u64> {
    let journal = data.join(directory::JOURNAL);
    let checkpoint = Checkpoint::of_stopped(tables.snapshot(), epochs.snapshot(), &journal)
        .map_err(Error::of_engine)?;
    let catalog = checkpoint.catalog().map_err(Error::of_engine)?;
    archives::Checkpoint::check_ledger(data, &catalog, checkpoint.version)?;
    Ok(checkpoint.version)
}
