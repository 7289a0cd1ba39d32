//! The keys and values in the store.
//!
//! | Key | Value |
//! |---|---|
//! | `format` | the version of all this, in decimal |
//! | `t`, tenant, NUL, `d` | the revision |
//! | `t`, tenant, NUL, `r`, key | a record |
//! | `t`, tenant, NUL, `t`, table, `a` | its [`Header`] |
//! | `t`, tenant, NUL, `t`, table, `b`, number | an [`Entry`] of its buffer |
//! | `t`, tenant, NUL, `t`, table, `s`, first time | the [`Listing`] of each run of a slice |
//!
//! Numbers in keys are 8 bytes, big-endian. Values other than records are JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sluicedb_archive::backend::Records;
use sluicedb_archive::{Error, Result};
use sluicedb_store::{Batch, Durability, KeyRange, Snapshot, Store};

use crate::buffer::Entry;
use crate::engine::store_error;
use crate::files::{self, Folder, RUN};
use crate::run::{Listing, Run};
use crate::state::{Database, Header, Stored};

const FORMAT: u32 = 1;
const FORMAT_KEY: &[u8] = b"format";

pub(crate) fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Error::Storage(error.to_string()))
}

pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(unreadable)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Damaged(format!(
        "the manifest of the archives can't be read: {cause}"
    ))
}

/// The keys of one tenant.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a>(pub(crate) &'a str);

impl Place<'_> {
    fn key(self, parts: &[&[u8]]) -> Vec<u8> {
        [b"t", self.0.as_bytes(), b"\0", &parts.concat()].concat()
    }

    pub(crate) fn all(self) -> KeyRange {
        KeyRange::prefix(&self.key(&[]))
    }

    pub(crate) fn revision(self) -> Vec<u8> {
        self.key(&[b"d"])
    }

    pub(crate) fn record(self, key: &str) -> Vec<u8> {
        self.key(&[b"r", key.as_bytes()])
    }

    pub(crate) fn table(self, id: u64) -> KeyRange {
        KeyRange::prefix(&self.key(&[b"t", &id.to_be_bytes()]))
    }

    pub(crate) fn header(self, id: u64) -> Vec<u8> {
        self.key(&[b"t", &id.to_be_bytes(), b"a"])
    }

    pub(crate) fn entry(self, id: u64, number: u64) -> Vec<u8> {
        self.key(&[b"t", &id.to_be_bytes(), b"b", &number.to_be_bytes()])
    }

    pub(crate) fn slice(self, id: u64, start: i64) -> Vec<u8> {
        self.key(&[b"t", &id.to_be_bytes(), b"s", &start.to_be_bytes()])
    }

    /// With the revision.
    pub(crate) fn records(self, snapshot: &Snapshot) -> Result<Option<(u64, Records)>> {
        let Some(revision) = snapshot.get(&self.revision()).map_err(store_error)? else {
            return Ok(None);
        };
        let (prefix, mut records) = (self.record(""), Vec::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(unreadable);
        for record in snapshot.prefix(&prefix) {
            let (key, value) = record.map_err(store_error)?;
            records.push((text(&key[prefix.len()..])?, text(&value)?));
        }
        Ok(Some((from_json(&revision)?, records)))
    }
}

/// Marks a new store as ours.
pub(crate) fn check_format(store: &dyn Store, root: &Path) -> Result<()> {
    let format = store.snapshot().and_then(|own| own.get(FORMAT_KEY));
    match format
        .map_err(store_error)?
        .map(|own| from_json::<u32>(&own))
        .transpose()?
    {
        Some(..=FORMAT) => Ok(()),
        Some(newer) => Err(Error::Storage(format!(
            "the archives in {} have format {newer}, and this release reads up to {FORMAT}",
            root.display()
        ))),
        None if files::highest_number(root).is_some() => Err(Error::Damaged(format!(
            "{} has rows, but their manifest is missing; restore the whole directory from a copy",
            root.display()
        ))),
        None => {
            let mut batch = Batch::new();
            batch.put(FORMAT_KEY, to_json(&FORMAT)?);
            store
                .commit(batch, Durability::Synced)
                .map(drop)
                .map_err(store_error)
        }
    }
}

/// All databases, and the highest number that a table or file has.
pub(crate) fn load(snapshot: &Snapshot, root: &Path) -> Result<(BTreeMap<String, Database>, u64)> {
    let mut databases: BTreeMap<String, Database> = BTreeMap::new();
    let (mut highest, mut current) = (0, String::new());
    for entry in snapshot.prefix(b"t") {
        let (key, value) = entry.map_err(store_error)?;
        let misplaced = || unreadable(format_args!("the key {key:?} is out of place"));
        let mut parts = key[1..].splitn(2, |&byte| byte == 0);
        let tenant = str::from_utf8(parts.next().unwrap_or_default()).map_err(unreadable)?;
        let rest = match parts.next() {
            Some([b'd']) => {
                let (revision, tables) = (from_json(&value)?, BTreeMap::new());
                databases.insert(tenant.to_owned(), Database { revision, tables });
                continue;
            }
            Some([b'r', ..]) => continue,
            other => other.and_then(|own| own.get(9..)).ok_or_else(misplaced)?,
        };
        let tables = &mut databases.get_mut(tenant).ok_or_else(misplaced)?.tables;
        if rest == b"a" {
            let header: Header = from_json(&value)?;
            (highest, current) = (highest.max(header.id), header.table.name.clone());
            let folder = Folder::new(root, tenant, &current, header.id);
            tables.insert(current.clone(), Arc::new(Stored::new(header, folder)));
            continue;
        }
        let stored = Arc::make_mut(tables.get_mut(&current).ok_or_else(misplaced)?);
        let (kind, number) = rest.split_last_chunk::<8>().ok_or_else(misplaced)?;
        if kind == b"b" {
            let number = u64::from_be_bytes(*number);
            highest = highest.max(number);
            match Entry::load(number, &value, &stored.folder) {
                Ok(entry) => stored.buffer.push(Arc::new(entry)),
                Err(Error::Damaged(reason)) => stored.damage = Some(reason),
                Err(error) => return Err(error),
            }
        } else {
            let runs = from_json::<Vec<Listing>>(&value)?
                .into_iter()
                .map(|listing| {
                    highest = highest.max(listing.number);
                    let file = stored.folder.listed(listing.number, RUN);
                    Run::new(listing, file)
                });
            Arc::make_mut(&mut stored.slices).insert(i64::from_be_bytes(*number), runs.collect());
        }
    }
    Ok((databases, highest))
}
