//! What a source remembers of its files. It is stored in a table of its own, as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result, SourceTableId, SourceTables};
use sluicedb_rows::Column;

use super::late::Lateness;
use crate::listing::Found;
use crate::options::uncompressed_name;
use crate::reader::Place;

/// Under each file's path, and the [`Summary`] under no name.
const FILES: SourceTableId = SourceTableId(1);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    /// Empty until they are known.
    pub(super) columns: Vec<Column>,
    pub(super) lateness: Lateness,
    files: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KnownFile {
    /// It starts the keys of its pieces, and outlasts a change of name.
    pub(super) number: u64,
    pub(super) place: Place,
}

#[derive(Default)]
pub(super) struct Known {
    pub(super) summary: Summary,
    files: BTreeMap<String, KnownFile>,
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::Stopped(format!(
        "its record of the files is damaged: {cause}; run ALTER SOURCE … RESYNC"
    ))
}

/// A path up to the first point in its name, which rotation leaves alone.
fn family(path: &str) -> &str {
    let name = path.rfind(std::path::is_separator).map_or(0, |at| at + 1);
    &path[..path[name..].find('.').map_or(path.len(), |at| name + at)]
}

impl Known {
    pub(super) fn load(tables: &mut dyn SourceTables) -> Result<Self> {
        let (mut known, mut part) = (Self::default(), 0);
        while let Some(rows) = tables.part(FILES, part)? {
            for (key, row) in rows {
                match &*String::from_utf8_lossy(&key) {
                    "" => known.summary = serde_json::from_slice(&row).map_err(damaged)?,
                    path => drop(known.files.insert(
                        path.to_owned(),
                        serde_json::from_slice(&row).map_err(damaged)?,
                    )),
                }
            }
            part += 1;
        }
        Ok(known)
    }

    pub(super) fn file(&self, path: &str) -> Option<&KnownFile> {
        self.files.get(path)
    }

    pub(super) fn number_of(&mut self, path: &str) -> u64 {
        self.files
            .get(path)
            .map_or(self.summary.files, |own| own.number)
    }

    pub(super) fn save(
        &mut self,
        tables: &mut dyn SourceTables,
        path: &str,
        place: &Place,
    ) -> Result<()> {
        let number = self.number_of(path);
        self.summary.files = self.summary.files.max(number + 1);
        self.put(
            tables,
            path,
            KnownFile {
                number,
                place: place.clone(),
            },
        )?;
        self.save_summary(tables)
    }

    pub(super) fn save_summary(&self, tables: &mut dyn SourceTables) -> Result<()> {
        tables.put(
            FILES,
            &[],
            &serde_json::to_vec(&self.summary).map_err(damaged)?,
        )
    }

    fn put(&mut self, tables: &mut dyn SourceTables, path: &str, file: KnownFile) -> Result<()> {
        tables.put(
            FILES,
            path.as_bytes(),
            &serde_json::to_vec(&file).map_err(damaged)?,
        )?;
        self.files.insert(path.to_owned(), file);
        Ok(())
    }

    /// Takes out the new files that are listed both plain and compressed, as they are while they are
    /// being packed or unpacked. Gives each with the one that stays.
    pub(super) fn take_twins(&self, listed: &mut Vec<Found>) -> BTreeMap<String, String> {
        let paths: BTreeSet<&str> = listed.iter().map(|own| &*own.path).collect();
        let twin = |packed: &&str| {
            let plain = uncompressed_name(packed).filter(|own| paths.contains(own))?;
            match [plain, packed].map(|own| self.files.contains_key(own)) {
                [true, true] => None,
                [false, true] => Some((plain.to_owned(), (*packed).to_owned())),
                [_, false] => Some(((*packed).to_owned(), plain.to_owned())),
            }
        };
        let twins: BTreeMap<String, String> = paths.iter().filter_map(twin).collect();
        listed.retain(|own| !twins.contains_key(&own.path));
        twins
    }

    /// Follows the files that have another name now, or have been compressed, as when logs are rotated.
    /// `is_same` says whether a file has what was read of a known one.
    pub(super) fn follow_renames(
        &mut self,
        tables: &mut dyn SourceTables,
        listed: &[Found],
        is_same: impl Fn(&Found, &Place) -> bool,
    ) -> Result<()> {
        let inode_of = |own: &KnownFile| own.place.stamp.inode;
        let strangers = listed
            .iter()
            .filter(|own| self.files.get(&own.path).map(inode_of) != Some(own.stamp.inode));
        let strangers: BTreeMap<u64, &Found> =
            strangers.map(|own| (own.stamp.inode, own)).collect();
        if strangers.is_empty() {
            return Ok(());
        }
        let now: BTreeMap<&str, u64> = listed
            .iter()
            .map(|own| (&*own.path, own.stamp.inode))
            .collect();
        let mut moves: Vec<(String, String, KnownFile)> = Vec::new();
        for (path, file) in self
            .files
            .iter()
            .filter(|(path, own)| now.get(path.as_str()) != Some(&inode_of(own)))
        {
            let is_repacked = |own: &&&Found| {
                uncompressed_name(&own.path).is_some() != uncompressed_name(path).is_some()
                    && family(&own.path) == family(path)
            };
            let found = (strangers.get(&inode_of(file)).into_iter())
                .chain(strangers.values().filter(is_repacked))
                .filter(|own| !moves.iter().any(|(_, to, _)| *to == own.path))
                .find(|own| file.place.position > 0 && is_same(own, &file.place));
            moves.extend(found.map(|own| (path.clone(), own.path.clone(), file.clone())));
        }
        for (from, ..) in &moves {
            self.files.remove(from);
            tables.remove(FILES, from.as_bytes())?;
        }
        moves
            .into_iter()
            .try_for_each(|(_, to, file)| self.put(tables, &to, file))
    }
}
