//! The catalog in the store: JSON values, under `cm` for the format and the next id, and under `cs`
//! or `cv` and a big-endian id for each source or view.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluicedb_store::{Batch, Snapshot};

use crate::Catalog;

/// The version of all that the engine stores: catalog, plans, rows and operator state.
const FORMAT: u32 = 1;

const META_KEY: &[u8] = b"cm";
const SOURCE_PREFIX: &[u8] = b"cs";
const VIEW_PREFIX: &[u8] = b"cv";

/// Why a catalog can't be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] sluicedb_store::Error),
    /// A definition is not what this version writes.
    #[error("the catalog is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    /// A later release wrote the database.
    #[error(
        "the database has format {0}, and this version of SluiceDB reads up to {FORMAT}; use a newer one"
    )]
    NewerFormat(u32),
}

#[derive(Serialize, Deserialize)]
struct Meta {
    format: u32,
    #[serde(default)]
    next_id: u32,
}

impl Catalog {
    /// Reads the catalog of a snapshot, which is empty in a new store.
    pub fn load(snapshot: &Snapshot) -> Result<Self, Error> {
        let Some(meta) = snapshot.get(META_KEY)? else {
            return Ok(Self::default());
        };
        let meta: Meta = serde_json::from_slice(&meta)?;
        if meta.format > FORMAT {
            return Err(Error::NewerFormat(meta.format));
        }
        Ok(Self {
            next_id: meta.next_id,
            sources: load_all(snapshot, SOURCE_PREFIX, |source: &crate::Source| source.id)?,
            views: load_all(snapshot, VIEW_PREFIX, |view: &crate::View| view.id)?,
        })
    }

    /// The writes that turn the stored form of `older` into that of this catalog.
    pub fn changes_since(&self, older: &Self) -> Result<Batch, Error> {
        let mut batch = Batch::new();
        batch.put(
            META_KEY,
            serde_json::to_vec(&Meta {
                format: FORMAT,
                next_id: self.next_id,
            })?,
        );
        write_changes(SOURCE_PREFIX, &older.sources, &self.sources, &mut batch)?;
        write_changes(VIEW_PREFIX, &older.views, &self.views, &mut batch)?;
        Ok(batch)
    }
}

fn load_all<T: DeserializeOwned>(
    snapshot: &Snapshot,
    prefix: &[u8],
    id: fn(&T) -> u32,
) -> Result<BTreeMap<u32, Arc<T>>, Error> {
    let mut definitions = BTreeMap::new();
    for entry in snapshot.prefix(prefix) {
        let definition: T = serde_json::from_slice(&entry?.1)?;
        definitions.insert(id(&definition), Arc::new(definition));
    }
    Ok(definitions)
}

fn write_changes<T: Serialize + Eq>(
    prefix: &[u8],
    older: &BTreeMap<u32, Arc<T>>,
    newer: &BTreeMap<u32, Arc<T>>,
    batch: &mut Batch,
) -> Result<(), Error> {
    let key = |id: &u32| [prefix, &id.to_be_bytes()].concat();
    for id in older.keys().filter(|id| !newer.contains_key(id)) {
        batch.remove(key(id));
    }
    for (id, definition) in newer
        .iter()
        .filter(|(id, definition)| older.get(id) != Some(definition))
    {
        batch.put(key(id), serde_json::to_vec(definition)?);
    }
    Ok(())
}
