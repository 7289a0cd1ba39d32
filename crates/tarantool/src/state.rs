//! What a source keeps beside the rows, so that it can go on from an offset.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result, SourceTableId, SourceTables};
use sluicedb_rows::ColumnType;
use sluicedb_xlog::{Row, Uuid};

use crate::trouble::RESYNC;

/// Above the tables of all spaces and indexes.
const TABLE: SourceTableId = SourceTableId(u64::MAX);
const SOURCE_KEY: &[u8] = b"source";

/// Whose journal is being read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceState {
    pub(crate) cluster: Option<Uuid>,
    pub(crate) instance: Uuid,
    /// Whether the offset comes from another member, and this one's log has not yet reached it.
    pub(crate) is_joining: bool,
    pub(crate) last_row: Option<RowMark>,
    /// Whether `until` has been reached.
    pub(crate) is_finished: bool,
}

/// Tells a row from another that got the same LSN after the first was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RowMark {
    pub(crate) replica: u32,
    pub(crate) lsn: u64,
    timestamp_bits: u64,
}

impl RowMark {
    #[inline]
    pub(crate) fn of(row: &Row<'_>) -> Self {
        Self {
            replica: row.replica_id,
            lsn: row.lsn,
            timestamp_bits: row.timestamp.to_bits(),
        }
    }

    pub(crate) fn time(self) -> Option<DateTime<Utc>> {
        let seconds = f64::from_bits(self.timestamp_bits);
        DateTime::from_timestamp(seconds as i64, 0).filter(|_| seconds > 0.0)
    }
}

/// Exists for each space that is a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SpaceState {
    pub(crate) generation: u8,
    /// How the stored keys of each index were made.
    pub(crate) fingerprints: BTreeMap<u32, String>,
    /// Why the stored rows are not those of the space.
    pub(crate) loss: Option<String>,
    /// Every field that an index has named. Its column outlives the index, as its values do.
    pub(crate) indexed_fields: BTreeMap<u32, ColumnType>,
}

impl SourceState {
    pub(crate) fn load(tables: &mut dyn SourceTables) -> Result<Self> {
        load(SOURCE_KEY, tables)?.ok_or_else(|| damaged("it is missing"))
    }

    pub(crate) fn save(&self, tables: &mut dyn SourceTables) -> Result<()> {
        save(SOURCE_KEY, self, tables)
    }
}

impl SpaceState {
    pub(crate) fn load(space: u32, tables: &mut dyn SourceTables) -> Result<Option<Self>> {
        load(&space.to_be_bytes(), tables)
    }

    pub(crate) fn save(&self, space: u32, tables: &mut dyn SourceTables) -> Result<()> {
        save(&space.to_be_bytes(), self, tables)
    }

    pub(crate) fn remove(space: u32, tables: &mut dyn SourceTables) -> Result<()> {
        tables.remove(TABLE, &space.to_be_bytes())
    }
}

fn load<T: DeserializeOwned>(key: &[u8], tables: &mut dyn SourceTables) -> Result<Option<T>> {
    let state = tables.get(TABLE, key)?.map(serde_json::from_slice);
    state.transpose().map_err(damaged)
}

fn save(key: &[u8], state: &impl Serialize, tables: &mut dyn SourceTables) -> Result<()> {
    let row = serde_json::to_vec(state).expect("the state has a JSON form");
    tables.put(TABLE, key, &row)
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Stopped(format!(
        "the stored state of the source can't be read: {cause}. To go on, {RESYNC}"
    ))
}
