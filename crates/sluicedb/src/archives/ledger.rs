//! Which archives the database owns, and where they are.
//!
//! It is a JSON file that only its owner can read, since it holds the servers' passwords.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sluicedb_catalog::Catalog;

use super::{listed, storage};
use crate::Result;

pub(super) const FILE: &str = "locations.json";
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    abandoned: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Ledger {
    directory: Option<PathBuf>,
    archives: Entries,
    /// Archives that a restored journal creates, and that the backup was too early to have.
    pub(super) abandoned: Vec<String>,
}

impl Ledger {
    pub(super) fn load(directory: Option<&Path>) -> Result<Self> {
        let (mut archives, mut abandoned) = (Entries::new(), Vec::new());
        if let Some(path) = directory.map(|own| own.join(FILE)) {
            let failed =
                |why: String| storage(format_args!("cannot read {}: {why}", path.display()));
            match fs::read(&path).map(|bytes| serde_json::from_slice::<Contents>(&bytes)) {
                Ok(Ok(contents)) if contents.format <= FORMAT => {
                    (archives, abandoned) = (contents.archives, contents.abandoned)
                }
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
            abandoned,
        })
    }

    pub(super) fn get(&self, id: &str) -> Option<&Location> {
        Some(&self.archives.get(id)?.location)
    }

    /// Fails unless it belongs with the catalog of a commit.
    pub(super) fn check_against(&self, catalog: &Catalog, version: u64) -> Result<()> {
        let directory = self.directory.as_deref().unwrap_or(Path::new("")).display();
        let is_known = |id: &str| self.get(id).is_some() || self.is_abandoned(id);
        if let Some((lost, _)) = listed(catalog).find(|(_, id)| !is_known(id)) {
            return Err(storage(format_args!(
                "{directory} is missing or lacks \"{}\"; restore the whole directory from a copy",
                lost.full_name()
            )));
        }
        if self
            .archives
            .values()
            .any(|own| own.listed_at > Some(version))
        {
            return Err(storage(format_args!(
                "{directory} is newer than the rest of the database; restore the whole directory from one copy"
            )));
        }
        Ok(())
    }

    pub(super) fn is_abandoned(&self, id: &str) -> bool {
        self.abandoned.iter().any(|own| own == id)
    }

    /// As its file has it.
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let contents = Contents {
            format: FORMAT,
            archives: self.archives.clone(),
            abandoned: self.abandoned.clone(),
        };
        serde_json::to_vec_pretty(&contents).map_err(storage)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &str> {
        self.archives.keys().map(String::as_str)
    }

    /// The change is durable on return, or else not made.
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        let mut changed = self.clone();
        change(&mut changed.archives);
        if let Some(directory) = &self.directory {
            save(directory, &changed.to_bytes()?).map_err(|cause| {
                storage(format_args!(
                    "cannot write {}: {cause}",
                    directory.join(FILE).display()
                ))
            })?;
        }
        *self = changed;
        Ok(())
    }
}

fn save(directory: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::with_prefix_in(FILE, directory)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(directory.join(FILE))?;
    directory
        .ancestors()
        .take(2)
        .try_for_each(|own| File::open(own)?.sync_all())
}
