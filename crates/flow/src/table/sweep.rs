//! Deletes entries that have expired, by rewriting their vnode.
//!
//! A vnode is swept when it has doubled since its last sweep, or when half of what that one kept has
//! expired. Either way, the writes or the deletions pay for the reading.

use super::Entry;
use super::entries::Entries;
use super::keys::{Origin, Place};
use super::manifest::Manifest;
use super::run::RunBuilder;
use crate::{Error, FlowTransaction};

/// About this many expiries of a vnode tell their median.
const SAMPLES: u64 = 64;

/// What a vnode's last sweep left. It is not stored: a vnode that is read anew is due at once.
#[derive(Default)]
pub(super) struct Swept {
    bytes: u64,
    median_expiry: Vec<u8>,
}

impl Manifest {
    pub(super) fn is_due(&self, bound: &[u8]) -> bool {
        !self.runs.is_empty()
            && (self.bytes() >= 2 * self.swept.bytes || *self.swept.median_expiry < *bound)
    }

    /// Returns whether any entry was deleted.
    pub(super) fn sweep<E: From<Error>>(
        &mut self,
        place: Place,
        transaction: &mut FlowTransaction,
        bound: &[u8],
        write_expiry: &mut impl FnMut(Entry<'_>, &mut Vec<u8>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let most: u64 = self.runs.iter().map(|run| run.size.entries).sum();
        let (mut builder, mut expiry, mut samples) =
            (RunBuilder::default(), Vec::new(), Vec::new());
        let (mut kept, mut is_any_deleted) = (0, false);
        let mut entries = Entries::all(place, Origin::Transaction(transaction), &self.runs)?;
        while let Some(entry) = entries.next_entry()? {
            expiry.clear();
            write_expiry(entry, &mut expiry)?;
            if *expiry < *bound {
                is_any_deleted = true;
                continue;
            }
            if kept % (most / SAMPLES + 1) == 0 {
                samples.push(expiry.clone());
            }
            kept += 1;
            builder.push(entry);
        }
        drop(entries);
        if is_any_deleted {
            self.replace_from(0, builder.finish(), place, transaction);
        }
        samples.sort_unstable();
        self.swept = Swept {
            bytes: self.bytes(),
            median_expiry: samples.get(samples.len() / 2).cloned().unwrap_or_default(),
        };
        Ok(is_any_deleted)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.size.bytes).sum()
    }
}
