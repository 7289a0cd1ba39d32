//! Which archives the database owns, and where they are.
//!
//! It is a JSON file that only its owner can read, since it holds the servers' passwords.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::storage;
use crate::Result;

const FILE: &str = "locations.json";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Location {
    Local,
    Postgres { url: String, tenant: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owned {
    pub(super) location: Location,
    /// The commit that put it in the catalog. A catalog from before that has not dropped it.
    pub(super) listed_at: Option<u64>,
}

pub(super) type Entries = BTreeMap<String, Owned>;

#[derive(Serialize, Deserialize)]
struct Contents {
    format: u32,
    archives: Entries,
}

pub(super) struct Ledger {
    directory: Option<PathBuf>,
    archives: Entries,
}

impl Ledger {
    pub(super) fn load(directory: Option<&Path>) -> Result<Self> {
        let mut archives = Entries::new();
        if let Some(path) = directory.map(|own| own.join(FILE)) {
            let failed =
                |why: String| storage(format_args!("cannot read {}: {why}", path.display()));
            match fs::read(&path).map(|bytes| serde_json::from_slice::<Contents>(&bytes)) {
                Ok(Ok(contents)) if contents.format <= FORMAT => archives = contents.archives,
                Ok(Ok(_)) => return Err(failed("it needs a newer release".to_owned())),
                // The parser's own message may quote a password.
                Ok(Err(cause)) => return Err(failed(format!("line {} is damaged", cause.line()))),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(failed(cause.to_string())),
            }
        }
        let directory = directory.map(Path::to_owned);
        Ok(Self {
            directory,
            archives,
        })
    }

    pub(super) fn get(&self, id: &str) -> Option<&Location> {
        Some(&self.archives.get(id)?.location)
    }

    pub(super) fn is_newer_than(&self, version: u64) -> bool {
        self.archives
            .values()
            .any(|own| own.listed_at > Some(version))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.archives.keys().map(String::as_str)
    }

    /// The change is durable on return, or else not made.
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        let (format, archives) = (FORMAT, self.archives.clone());
        let mut contents = Contents { format, archives };
        change(&mut contents.archives);
        if let Some(directory) = &self.directory {
            save(directory, &contents).map_err(|cause| {
                storage(format_args!(
                    "cannot write {}: {cause}",
                    directory.join(FILE).display()
                ))
            })?;
        }
        self.archives = contents.archives;
        Ok(())
    }
}

fn save(directory: &Path, contents: &Contents) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::with_prefix_in(FILE, directory)?;
    file.write_all(&serde_json::to_vec_pretty(contents)?)?;
    file.as_file().sync_all()?;
    file.persist(directory.join(FILE))?;
    directory
        .ancestors()
        .take(2)
        .try_for_each(|own| File::open(own)?.sync_all())
}
