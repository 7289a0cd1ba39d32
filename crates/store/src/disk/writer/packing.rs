//! The writer's part in packs: it fills them, thins them out and removes them.

use bytes::Bytes;

use super::Writer;
use crate::disk::changes::Changes;
use crate::disk::draft::Draft;
use crate::disk::layout::{pack_key, with_data_key};
use crate::disk::packs::{Appender, Pointer, Usage, VALUE_BYTES_MIN, Walk};
use crate::{Durability, Result};

/// With fewer bytes of large values, a batch is not worth the sync of a pack.
const BATCH_BYTES_MIN: u64 = 256 << 10;
/// A pack is full at this many write buffers.
const PACK_BUFFERS: u64 = 4;
/// A batch goes through this many times its own bytes of a pack that is being thinned out.
const WALK_FACTOR: u64 = 4;

pub(super) struct Packing {
    pub(super) usage: Usage,
    appender: Option<Appender>,
    walk: Option<Walk>,
}

impl Packing {
    pub(super) fn new(usage: Usage) -> Self {
        Self {
            usage,
            appender: None,
            walk: None,
        }
    }
}

/// What a batch has put in a pack.
#[derive(Default)]
pub(super) struct Packed {
    /// One for each of its large values, in order, or none at all.
    pub(super) own: Vec<Pointer>,
    /// Other keys, whose values have moved.
    pub(super) moved: Vec<(Vec<u8>, Pointer)>,
}

pub(super) fn is_large(value: &[u8]) -> bool {
    value.len() >= VALUE_BYTES_MIN
}

impl Writer {
    /// Writes the large values of a batch if they are many, and some that are to leave their pack.
    pub(super) fn pack(&mut self, changes: &Changes<'_>) -> Result<Packed> {
        let values = changes
            .writes
            .iter()
            .filter_map(|own| Some((own.key, own.value?)));
        let mut entries: Vec<(&[u8], &[u8])> = values.filter(|own| is_large(own.1)).collect();
        let bytes: u64 = entries.iter().map(|own| own.1.len() as u64).sum();
        let least = BATCH_BYTES_MIN.min(self.write_buffer_bytes / 2);
        if bytes < least {
            entries.clear();
        }
        let (count, moving) = (
            entries.len(),
            self.values_to_move(changes, WALK_FACTOR * bytes.max(least)),
        );
        entries.extend(moving.iter().map(|(key, value)| (&key[..], &value[..])));
        if entries.is_empty() {
            return Ok(Packed::default());
        }
        // What a failed write or sync has left in the pack is unknown.
        let was_halfway = std::mem::replace(&mut self.halfway, true);
        let mut own = self.append(&entries)?;
        self.halfway = was_halfway;
        let keys = moving.into_iter().map(|(key, _)| key);
        let moved = keys.zip(own.split_off(count)).collect();
        Ok(Packed { own, moved })
    }

    fn append(&mut self, entries: &[(&[u8], &[u8])]) -> Result<Vec<Pointer>> {
        let Packing {
            usage, appender, ..
        } = &mut self.packing;
        let mut open = match appender.take() {
            Some(open) => open,
            None => Appender::create(&self.common.packs, usage.add(self.step + 1))?,
        };
        let pointers = open.append(entries)?;
        usage.set_length(open.pack, open.length);
        *appender = Some(open)
            .filter(|own| own.length < PACK_BUFFERS.saturating_mul(self.write_buffer_bytes));
        Ok(pointers)
    }

    /// The newest values in the next part of the pack that is being thinned out. One that can't be read
    /// stays where it is, for its readers to report.
    fn values_to_move(&mut self, changes: &Changes<'_>, walk_bytes: u64) -> Vec<(Vec<u8>, Bytes)> {
        let Packing {
            usage,
            appender,
            walk,
        } = &mut self.packing;
        if walk.is_none() {
            *walk = usage.start_walk(
                appender.as_ref().map(|own| own.pack),
                self.write_buffer_bytes,
            );
        }
        let (mut values, files) = (Vec::new(), &self.common.packs);
        let Some(mut own) = walk.take() else {
            return values;
        };
        let (base, pause_at) = (self.common.latest.read(), own.position + walk_bytes);
        while let Ok(Some((key, position))) = own.next(files) {
            if !changes.touches(&key)
                && let Ok(Some(stored)) = with_data_key(&key, |key| base.get(key))
                && Pointer::of(&stored)
                    .is_some_and(|at| (at.pack, at.position) == (own.pack, position))
                && let Ok(value) = files.value_of(Bytes::from_owner(stored))
            {
                values.push((key, value));
            }
            if own.position >= pause_at {
                *walk = Some(own);
                break;
            }
        }
        values
    }

    /// It must not come between [`Self::pack`] and the last step of its batch.
    pub(super) fn remove_unused_packs(&mut self) -> Result<()> {
        let Packing {
            usage,
            appender,
            walk,
        } = &mut self.packing;
        let written = appender.as_ref().map(|own| own.pack);
        let unused =
            usage.take_unused(|pack, steps| Some(pack) == written || self.readers.any_in(steps));
        if unused.is_empty() {
            return Ok(());
        }
        walk.take_if(|own| unused.contains(&own.pack));
        let mut draft = Draft::default();
        unused
            .iter()
            .for_each(|&pack| draft.push(pack_key(pack), None));
        // No crash may bring back a step that has used them.
        let was_halfway = std::mem::replace(&mut self.halfway, true);
        self.write(&mut draft, self.state, Durability::Synced)?;
        self.record_sync()?;
        self.halfway = was_halfway;
        (unused.into_iter()).try_for_each(|pack| self.common.packs.remove(pack))
    }
}
