//! The catalog in the store: each definition as JSON, under `c`, a letter for its kind and its
//! big-endian id. `cm` holds the format and the next id.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluicedb_store::{Batch, Snapshot};

use crate::Catalog;

/// The version of all that the engine stores: catalog, plans, rows and operator state.
const FORMAT: u32 = 1;

const PREFIX: u8 = b'c';
const META: char = 'm';

/// Why a catalog can't be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] sluicedb_store::Error),
    /// A definition is not what this version writes.
    #[error("the catalog is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    /// A definition is of no kind that this version writes.
    #[error("the catalog is damaged: it holds a definition of an unknown kind")]
    UnknownKind,
    /// A later release wrote the database.
    #[error(
        "the database has format {0}, and this version of SluiceDB reads up to {FORMAT}; use a newer one"
    )]
    NewerFormat(u32),
}

/// One definition that has come, changed or gone, as the store and the journal hold it.
#[derive(Clone, PartialEq, Eq)]
pub struct Change {
    /// An ASCII letter for its kind.
    pub kind: char,
    /// Its id.
    pub id: u32,
    /// The definition; none if it is gone.
    pub json: Option<String>,
}

impl Change {
    /// Whether the definition may hold a password or its verifier.
    pub fn may_hold_secret(&self) -> bool {
        matches!(self.kind, 'i' | 's' | 'k')
    }

    /// Adds the write that stores it.
    pub fn write(&self, batch: &mut Batch) {
        match &self.json {
            Some(json) => batch.put(key(self.kind, self.id), json.clone()),
            None => batch.remove(key(self.kind, self.id)),
        }
    }
}

fn key(kind: char, id: u32) -> Vec<u8> {
    match kind {
        META => vec![PREFIX, META as u8],
        _ => [&[PREFIX, kind as u8][..], &id.to_be_bytes()].concat(),
    }
}

#[derive(Serialize, Deserialize)]
struct Meta {
    format: u32,
    #[serde(default)]
    next_id: u32,
}

impl Catalog {
    /// Reads the catalog of a snapshot, which is the default in a new store.
    pub fn load(snapshot: &Snapshot) -> Result<Self, Error> {
        let mut catalog = Self::default();
        // First, since a newer format may hold anything.
        if let Some(meta) = snapshot.get(&key(META, 0))? {
            catalog.set(META, 0, Some(&meta))?;
        }
        for entry in snapshot.prefix(&[PREFIX]) {
            let (key, json) = entry?;
            if let [_, kind, a, b, c, d] = key[..] {
                catalog.set(kind.into(), u32::from_be_bytes([a, b, c, d]), Some(&json))?;
            }
        }
        Ok(catalog)
    }

    /// What turns `older` into this catalog.
    pub fn changes_since(&self, older: &Self) -> Result<Vec<Change>, Error> {
        let meta = Meta {
            format: FORMAT,
            next_id: self.next_id,
        };
        let mut changes = vec![Change {
            kind: META,
            id: 0,
            json: Some(serde_json::to_string(&meta)?),
        }];
        compare('n', &older.namespaces, &self.namespaces, &mut changes)?;
        compare('t', &older.tables, &self.tables, &mut changes)?;
        compare('s', &older.sources, &self.sources, &mut changes)?;
        compare('k', &older.sinks, &self.sinks, &mut changes)?;
        compare('v', &older.views, &self.views, &mut changes)?;
        compare('p', &older.plain_views, &self.plain_views, &mut changes)?;
        compare('i', &older.identities, &self.identities, &mut changes)?;
        compare('r', &older.roles, &self.roles, &mut changes)?;
        compare('g', &older.grants, &self.grants, &mut changes)?;
        Ok(changes)
    }

    /// Makes a change that [`Self::changes_since`] gave.
    pub fn apply(&mut self, change: &Change) -> Result<(), Error> {
        let json = change.json.as_deref().map(str::as_bytes);
        self.set(change.kind, change.id, json)
    }

    fn set(&mut self, kind: char, id: u32, json: Option<&[u8]>) -> Result<(), Error> {
        match kind {
            'n' => set(&mut self.namespaces, id, json),
            't' => set(&mut self.tables, id, json),
            's' => set(&mut self.sources, id, json),
            'k' => set(&mut self.sinks, id, json),
            'v' => set(&mut self.views, id, json),
            'p' => set(&mut self.plain_views, id, json),
            'i' => set(&mut self.identities, id, json),
            'r' => set(&mut self.roles, id, json),
            'g' => set(&mut self.grants, id, json),
            META => {
                let meta: Meta = serde_json::from_slice(json.unwrap_or_default())?;
                if meta.format > FORMAT {
                    return Err(Error::NewerFormat(meta.format));
                }
                self.next_id = meta.next_id;
                Ok(())
            }
            _ => Err(Error::UnknownKind),
        }
    }
}

fn set<T: DeserializeOwned>(
    definitions: &mut BTreeMap<u32, Arc<T>>,
    id: u32,
    json: Option<&[u8]>,
) -> Result<(), Error> {
    match json {
        Some(json) => definitions.insert(id, serde_json::from_slice(json)?),
        None => definitions.remove(&id),
    };
    Ok(())
}

fn compare<T: Serialize + Eq>(
    kind: char,
    older: &BTreeMap<u32, Arc<T>>,
    newer: &BTreeMap<u32, Arc<T>>,
    changes: &mut Vec<Change>,
) -> Result<(), Error> {
    for &id in older.keys().filter(|id| !newer.contains_key(id)) {
        let json = None;
        changes.push(Change { kind, id, json });
    }
    for (&id, definition) in newer {
        if older.get(&id) != Some(definition) {
            let json = Some(serde_json::to_string(definition)?);
            changes.push(Change { kind, id, json });
        }
    }
    Ok(())
}
