//! What process 0 and the other members say to each other. They run the same version.

use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sluicedb_catalog::{Catalog, Change, Source};
use sluicedb_graph::Placement;
use sluicedb_rows::{ChangeBatch, Decoded, PackedRows};
use sluicedb_store::{Batch, Bytes, KeyRange};

use super::Marker;
use crate::Result;
use crate::input::Input;
use crate::workers::Step;

/// Each is answered with a `Result` of the type that is named, or a message.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// `u64`: a ticket, which voids those before. So a `Join` that the network has held up can't take
    /// back an epoch that was made since.
    Knock,
    /// `()`: the member has returned to the marker's epoch, and waits for the links of the round.
    Join {
        ticket: u64,
        round: u64,
        marker: Marker,
    },
    /// `Option<ByteBuf>`.
    Get { stamp: u64, key: ByteBuf },
    /// [`Page`].
    Scan {
        stamp: u64,
        keys: Keys,
        is_reverse: bool,
        most: usize,
    },
    /// `Option<ChangeBatch>`.
    Errand { connector: String, errand: ByteBuf },
    /// `Vec<bool>`: for each stored batch, with its connector, whether the member can decode it.
    CanRead(Vec<(String, ByteBuf)>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    pub(super) entries: Vec<(ByteBuf, ByteBuf)>,
    pub(super) is_last: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Answered with `()`.
    Start {
        members: usize,
        workers: usize,
        owners: Placement,
    },
    Follow(Vec<SentChange>),
    Reset,
    /// Answered with an `Outcome` for each worker.
    Step(Step<SentInput>),
    /// Its state has been moved, and that is committed. Answered with `()`.
    Retire,
}

/// Writes to a member's store. Answered with `()`.
#[derive(Serialize, Deserialize)]
pub(super) struct Save {
    /// What so many steps of the round have written comes first.
    pub(super) steps: u64,
    pub(super) edits: Vec<Edit>,
    pub(super) end: End,
    /// The snapshots that are still needed.
    pub(super) stamps: Vec<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum End {
    Stage,
    /// Stage, and keep a snapshot of all that is written under this stamp.
    Hold(u64),
    Commit(Marker),
    Discard,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Edit {
    Put(ByteBuf, ByteBuf),
    Clear(Keys),
}

impl Edit {
    pub(super) fn batch_of(edits: Vec<Self>) -> Batch {
        let mut batch = Batch::new();
        for edit in edits {
            match edit {
                Self::Put(key, value) => batch.put(key.into_vec(), value.into_vec()),
                Self::Clear(keys) => batch.remove_range(keys.into()),
            }
        }
        batch
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Keys([Bound<Vec<u8>>; 2]);

impl From<&KeyRange> for Keys {
    fn from(range: &KeyRange) -> Self {
        Self([range.start(), range.end()].map(|own| own.map(<[u8]>::to_vec)))
    }
}

impl From<Keys> for KeyRange {
    fn from(Keys([start, end]): Keys) -> Self {
        Self::new(start.map(Bytes::from), end.map(Bytes::from))
    }
}

pub(super) fn buffer(bytes: &[u8]) -> ByteBuf {
    bytes.to_vec().into()
}

#[derive(Serialize, Deserialize)]
pub(super) struct SentChange(char, u32, Option<String>);

impl SentChange {
    /// What workers need of a catalog, which has no password.
    pub(super) fn without_secrets(catalog: &Catalog) -> Catalog {
        let mut bare = catalog.clone();
        bare.sinks.clear();
        bare.identities.clear();
        for source in bare.sources.values_mut() {
            Arc::make_mut(source)
                .options
                .retain(|name, _| name == Source::INGESTION_TIME);
        }
        bare
    }

    pub(super) fn between(older: &Catalog, newer: &Catalog) -> Result<Vec<Self>> {
        Ok(newer
            .changes_since(older)?
            .into_iter()
            .map(|own| Self(own.kind, own.id, own.json))
            .collect())
    }

    pub(super) fn into_change(self) -> Change {
        Change {
            kind: self.0,
            id: self.1,
            json: self.2,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum SentInput {
    Packed {
        holds_batches: bool,
        bytes: ByteBuf,
        lengths: Vec<u32>,
        weights: Vec<i64>,
    },
    /// A stored batch, of which no view needs more than these columns.
    Decoded(Vec<u32>, ChangeBatch),
    Computed(ChangeBatch),
}

impl SentInput {
    pub(super) fn of(input: &Input) -> Self {
        match input {
            Input::Packed(rows, range) => {
                let (mut bytes, mut lengths) = (Vec::new(), Vec::with_capacity(range.len()));
                for row in range.clone().map(|at| rows.row(at)) {
                    bytes.extend_from_slice(row);
                    lengths.push(row.len() as u32);
                }
                let (holds_batches, weights) =
                    (rows.holds_batches(), rows.weights()[range.clone()].to_vec());
                Self::Packed {
                    holds_batches,
                    bytes: bytes.into(),
                    lengths,
                    weights,
                }
            }
            Input::Computed(batch) => Self::Computed(batch.clone()),
        }
    }

    pub(super) fn into_input(self) -> Input {
        let rows = match self {
            Self::Packed {
                holds_batches,
                bytes,
                lengths,
                weights,
            } => {
                let (mut rows, mut start) = (PackedRows::new(holds_batches), 0);
                for (length, weight) in lengths.into_iter().zip(weights) {
                    rows.push(&bytes[start..][..length as usize], weight);
                    start += length as usize;
                }
                rows
            }
            Self::Decoded(ids, batch) => {
                let mut rows = PackedRows::new(true);
                rows.push(&[], 1);
                rows.attach(Decoded { ids, batch });
                rows
            }
            Self::Computed(batch) => return Input::Computed(batch),
        };
        let count = rows.len();
        Input::Packed(Arc::new(rows), 0..count)
    }
}
