//! How much of each pack is in use.

use std::collections::BTreeMap;
use std::ops::Range;

use fjall::Slice;

use super::{PackFiles, PackId, Walk};
use crate::disk::directory::damaged;
use crate::disk::layout::{Step, decode_number, pack_key, pack_keys};
use crate::disk::lsm::Base;
use crate::{Direction, Result};

/// By pack, the bytes that a step brings into use, or out of it.
pub(in crate::disk) type UsageChanges = BTreeMap<PackId, i64>;

#[derive(Default)]
struct Pack {
    length: u64,
    /// Of the entries that the newest values are in.
    used_bytes: u64,
    /// From the step that first used it to the last that changed its use.
    steps: Range<Step>,
    /// Whether its values have been written anew already. It is not stored.
    is_walked: bool,
}

impl Pack {
    fn encode(&self) -> Slice {
        let numbers = [
            self.length,
            self.used_bytes,
            self.steps.start,
            self.steps.end,
        ];
        numbers.map(u64::to_be_bytes).as_flattened().into()
    }

    fn decode(record: &[u8]) -> Option<Self> {
        let (&[length, used_bytes, first, last], []) = record.as_chunks() else {
            return None;
        };
        let [length, used_bytes, first, last] =
            [length, used_bytes, first, last].map(u64::from_be_bytes);
        Some(Self {
            length,
            used_bytes,
            steps: first..last,
            is_walked: false,
        })
    }
}

pub(in crate::disk) struct Usage {
    packs: BTreeMap<PackId, Pack>,
    next_pack: PackId,
}

impl Usage {
    /// Refuses a pack that is cut short or lost, and removes those of which a crash has left no record.
    pub(in crate::disk) fn load(base: &Base, files: &PackFiles) -> Result<Self> {
        let (mut packs, mut found) = (BTreeMap::new(), files.list()?);
        let next_pack = found.keys().next_back().map_or(0, |last| last + 1);
        for record in base.range(pack_keys(), Direction::Forward) {
            let (key, value) = base.check(record.into_inner())?;
            let (id, pack) =
                base.decoded(&key, decode_number(&key[1..]).zip(Pack::decode(&value)))?;
            let fault = match found.remove(&id) {
                Some(length) if length >= pack.length => None,
                Some(length) => Some(format!("it has {length} of its {} bytes", pack.length)),
                None => Some("it is missing".to_owned()),
            };
            if let Some(fault) = fault {
                return Err(damaged(
                    files.path(id),
                    fault + "; restore the store from a backup",
                ));
            }
            packs.insert(id, pack);
        }
        found.into_keys().try_for_each(|id| files.remove(id))?;
        Ok(Self { packs, next_pack })
    }

    pub(in crate::disk) fn is_empty(&self) -> bool {
        self.packs.is_empty()
    }

    /// A pack that `step` is the first to use.
    pub(in crate::disk) fn add(&mut self, step: Step) -> PackId {
        let (id, steps) = (self.next_pack, step..step);
        self.next_pack += 1;
        self.packs.insert(
            id,
            Pack {
                steps,
                ..Pack::default()
            },
        );
        id
    }

    pub(in crate::disk) fn set_length(&mut self, id: PackId, length: u64) {
        self.packs.entry(id).or_default().length = length;
    }

    /// Returns the records that `step` must write.
    pub(in crate::disk) fn apply(
        &mut self,
        changes: UsageChanges,
        step: Step,
    ) -> Vec<(Vec<u8>, Slice)> {
        let apply = |(id, bytes): (PackId, i64)| {
            let pack = self.packs.get_mut(&id)?;
            pack.used_bytes = pack.used_bytes.saturating_add_signed(bytes);
            pack.steps.end = step;
            // Going back to an earlier version has brought values back into it.
            pack.is_walked &= bytes <= 0;
            Some((pack_key(id), pack.encode()))
        };
        changes.into_iter().filter_map(apply).collect()
    }

    /// Forgets the packs that hold no newest value, unless `is_needed` in the steps in which they did.
    pub(in crate::disk) fn take_unused(
        &mut self,
        is_needed: impl Fn(PackId, Range<Step>) -> bool,
    ) -> Vec<PackId> {
        let is_unused = |id: &PackId, pack: &mut Pack| {
            pack.used_bytes == 0 && !is_needed(*id, pack.steps.clone())
        };
        self.packs
            .extract_if(.., is_unused)
            .map(|(id, _)| id)
            .collect()
    }

    /// The emptiest pack, if those in use hold more garbage than values, and more than `allowed_bytes`.
    pub(in crate::disk) fn start_walk(
        &mut self,
        written: Option<PackId>,
        allowed_bytes: u64,
    ) -> Option<Walk> {
        let is_candidate =
            |id: PackId, pack: &Pack| Some(id) != written && pack.used_bytes > 0 && !pack.is_walked;
        let (mut used, mut garbage) = (0, 0);
        for (_, pack) in self
            .packs
            .iter()
            .filter(|(id, own)| is_candidate(**id, own))
        {
            used += pack.used_bytes;
            garbage += pack.length.saturating_sub(pack.used_bytes);
        }
        if garbage <= used.max(allowed_bytes) {
            return None;
        }
        let (&id, pack) = (self.packs.iter_mut())
            .filter(|(id, own)| is_candidate(**id, own))
            .min_by_key(|(_, own)| (own.used_bytes << 10) / own.length.max(1))?;
        pack.is_walked = true;
        Some(Walk {
            pack: id,
            position: 0,
            end: pack.length,
        })
    }
}
