//! Goes back to an earlier version by writing its values again.
//!
//! That may take many steps. Each records where it is heading, so a reopen finishes the job.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use fjall::Slice;

use super::Writer;
use super::apply::{Pending, Undo};
use crate::disk::layout::{LogPosition, State, data_key};
use crate::disk::undo;
use crate::{Durability, Result, Version};

impl Writer {
    pub(in crate::disk) fn discard_staged(&mut self) -> Result<()> {
        self.restore(self.state.version)
    }

    pub(in crate::disk) fn drop_above(&mut self, version: Version) -> Result<()> {
        self.restore(version)?;
        self.sync().map(drop)
    }

    fn restore(&mut self, version: Version) -> Result<()> {
        self.published.history.check_retained(version)?;
        if version == self.state.version && self.state.restore_to.is_none() {
            return Ok(());
        }
        self.prepare()?;
        self.halfway = true;
        self.published
            .synced_version
            .fetch_min(version.get(), Ordering::AcqRel);
        self.published.history.rewind(version)?;
        let target = self.published_step();
        // Only a reader of what is being dropped could notice these changes.
        let undo = if self.readers.any_after(target) {
            Undo::Now
        } else {
            Undo::Covered
        };
        let mut pending = Pending::new(undo);
        let mut log = LogPosition::after(target)..LogPosition::after(self.step);
        // The keys in `pending`, where each may appear only once.
        let (mut seen, mut seen_at) = (BTreeSet::new(), self.step);
        loop {
            let Some(record) = undo::read_log(&self.latest(), log.clone())
                .next()
                .transpose()?
            else {
                break;
            };
            log.start = record.position.next();
            for key in record.keys {
                if seen.contains(&key) {
                    continue;
                }
                let old = undo::value_after(&self.latest(), &key, target)?;
                let old = old.ok_or_else(|| {
                    self.latest()
                        .damaged(format!("key {} has no undo record", key.escape_ascii()))
                })?;
                self.change(&mut pending, data_key(&key), old.as_deref().map(Slice::new))?;
                if seen_at != self.step {
                    (seen, seen_at) = (BTreeSet::new(), self.step);
                }
                seen.insert(key);
            }
        }
        let state = State {
            version,
            restore_to: None,
            ..self.state
        };
        self.write_changes(&mut pending, state, Durability::Buffered)?;
        self.readers.move_view(target, self.step, self.latest());
        Ok(())
    }
}
