//! Moves buffered changes into runs, and merges runs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use sluicedb_archive::backend::WriteMode;
use sluicedb_archive::{Error, Result};
use sluicedb_store::Batch;

use crate::buffer::{Buffered, Entry};
use crate::engine::Engine;
use crate::manifest::{Place, to_json};
use crate::read::Unit;
use crate::run::{Listing, Run};
use crate::slicing::{self, fill};
use crate::state::{Slices, Stored, slices_in};

/// A run is rewritten with the newer rows of its slice unless it is this many times their number.
const TIER_FACTOR: usize = 4;
const SMALL_RUN_ROWS: usize = 4096;

/// By default a flush is due at this much in all buffers, and takes no more. Writers wait at twice as much.
pub(crate) const BUFFER_BYTES: usize = 48 << 20;
/// The same for the number of entries in one buffer.
pub(crate) const BUFFER_ENTRIES: usize = 1024;

/// The new runs of the slices that change. None removes a slice.
type Rewritten = BTreeMap<i64, Option<Vec<Arc<Run>>>>;

fn fill_of(runs: &[Arc<Run>]) -> f64 {
    runs.iter()
        .map(|run| fill(run.listing.rows, run.listing.decoded_bytes))
        .sum()
}

impl Engine {
    /// Holds a writer back while the buffers are too full. Another table's trouble is not its own.
    pub(crate) fn make_room(&self, tenant: &str, name: &str) -> Result<()> {
        let has_room = || {
            let bytes: usize = self
                .tables()
                .iter()
                .map(|(_, own)| own.buffered_bytes())
                .sum();
            let entries = self.table(tenant, name).map_or(0, |own| own.buffer.len());
            bytes / 2 < self.buffer_bytes() && entries < 2 * BUFFER_ENTRIES
        };
        while !has_room() {
            let _turn = self.rewriting.lock();
            if has_room() {
                break;
            }
            let own = self.table(tenant, name)?;
            let failing = self.failing.lock().clone();
            let others = self
                .tables()
                .into_iter()
                .filter(|(_, own)| !failing.contains(&own.header.id));
            match others.max_by_key(|(_, own)| own.buffered_bytes()) {
                Some((owner, fuller))
                    if own.buffer.len() < BUFFER_ENTRIES
                        && fuller.buffered_bytes() > own.buffered_bytes() =>
                {
                    self.flush_some(&owner, &fuller).ok();
                }
                _ if own.buffer.is_empty() => break,
                _ => self.flush_some(tenant, &own)?,
            }
        }
        Ok(())
    }

    /// Flushes all that a table has buffered by now.
    pub(crate) fn flush(&self, tenant: &str, name: &str) -> Result<()> {
        let last = self
            .table(tenant, name)?
            .buffer
            .last()
            .map(|entry| entry.number);
        loop {
            let _turn = self.rewriting.lock();
            let stored = self.table(tenant, name)?;
            if stored
                .buffer
                .first()
                .is_none_or(|first| Some(first.number) > last)
            {
                return Ok(());
            }
            self.flush_some(tenant, &stored)?;
        }
    }

    /// Leaves each slice with one run, in the present shape.
    pub(crate) fn compact(&self, tenant: &str, name: &str) -> Result<()> {
        let starts: Vec<i64> = self.table(tenant, name)?.slices.keys().copied().collect();
        for start in starts {
            let _turn = self.rewriting.lock();
            self.compact_slice(tenant, &*self.table(tenant, name)?, start)?;
        }
        Ok(())
    }

    /// The caller holds `rewriting`, and has looked the table up since.
    pub(crate) fn compact_slice(&self, tenant: &str, stored: &Stored, start: i64) -> Result<()> {
        let Some((range, runs)) = slices_in(&stored.slices, &(start..start + 1)).next() else {
            return Ok(());
        };
        if runs.len() < 2
            && runs
                .iter()
                .all(|run| run.listing.shape == stored.header.shape)
        {
            return Ok(());
        }
        let mut rewritten = Rewritten::new();
        let outcome = self.rewrite(stored, range, runs, 0, Vec::new(), &mut rewritten);
        self.conclude(tenant, stored, outcome.map(|()| rewritten), 0)
    }

    /// The same holds for the caller here.
    pub(crate) fn flush_some(&self, tenant: &str, stored: &Stored) -> Result<()> {
        let mut bytes = 0;
        let entries = stored
            .buffer
            .iter()
            .take(2 * BUFFER_ENTRIES)
            .take_while(|entry| {
                let has_room = bytes < self.buffer_bytes();
                bytes += entry.bytes;
                has_room
            });
        let entries = &stored.buffer[..entries.count()];
        self.conclude(tenant, stored, self.flushed(stored, entries), entries.len())
    }

    fn flushed(&self, stored: &Stored, entries: &[Arc<Entry>]) -> Result<Rewritten> {
        let mut slices: Slices = (*stored.slices).clone();
        // Rows that go on in time get slices of their own, once the last is fairly full.
        if let Some(runs) = slices
            .values()
            .next_back()
            .filter(|runs| fill_of(runs) >= 0.5)
            && let Some(last) = runs.iter().map(|run| run.listing.extent.last_start).max()
        {
            slices.insert(last + 1, Vec::new());
        }
        let mut rewritten = Rewritten::new();
        for (range, runs) in slices_in(&slices, &(i64::MIN..i64::MAX)) {
            let own: Vec<Arc<Entry>> = entries
                .iter()
                .filter(|e| e.touches(&range))
                .cloned()
                .collect();
            let in_range =
                |entry: &Arc<Entry>| entry.starts().iter().filter(|t| range.contains(t)).count();
            let counts: Vec<usize> = own.iter().map(in_range).collect();
            let needs_all = own
                .iter()
                .any(|entry| runs.iter().any(|run| must_meet(entry, run)));
            let mut rows: usize = counts.iter().sum();
            if rows == 0 && !needs_all {
                continue;
            }
            let share = |(entry, count): (&Arc<Entry>, &usize)| {
                entry.bytes / entry.starts().len().max(1) * count
            };
            let bytes = own.iter().zip(&counts).map(share).sum();
            let is_full = fill_of(runs) + fill(rows, bytes) >= 2.0;
            let mut kept = if needs_all || is_full { 0 } else { runs.len() };
            while let Some(run) = runs[..kept].last()
                && run.listing.rows < SMALL_RUN_ROWS.max(TIER_FACTOR * rows)
            {
                (kept, rows) = (kept - 1, rows + run.listing.rows);
            }
            self.rewrite(stored, range, runs, kept, own, &mut rewritten)?;
        }
        Ok(rewritten)
    }

    /// Merges the entries with all runs of a slice but the first `kept`.
    fn rewrite(
        &self,
        stored: &Stored,
        range: Range<i64>,
        runs: &[Arc<Run>],
        kept: usize,
        entries: Vec<Arc<Entry>>,
        rewritten: &mut Rewritten,
    ) -> Result<()> {
        let is_erased = |run: &Run| {
            entries.iter().any(|entry| {
                matches!(&entry.change, Buffered::Erasure(own)
                    if own.entity.is_none() && run.listing.extent.is_within(&own.starts))
            })
        };
        let unit = Unit {
            header: stored.header.clone(),
            starts: range.clone(),
            runs: runs[kept..]
                .iter()
                .filter(|run| !is_erased(run))
                .cloned()
                .collect(),
            entries,
        };
        let parts = slicing::write(&unit, kept == 0, &stored.folder, || self.next_number())?;
        if parts.is_empty() {
            let is_needed = kept > 0 || range.start == i64::MIN;
            rewritten.insert(range.start, is_needed.then(|| runs[..kept].to_vec()));
        }
        for (start, run) in parts {
            rewritten.insert(start, Some([&runs[..kept], &[run]].concat()));
        }
        Ok(())
    }

    /// Puts the new runs in place of the old ones, and of the buffer's first entries.
    fn conclude(
        &self,
        tenant: &str,
        stored: &Stored,
        rewritten: Result<Rewritten>,
        entries: usize,
    ) -> Result<()> {
        let outcome = rewritten.and_then(|own| self.swap(tenant, stored, own, entries));
        match outcome {
            Ok(()) | Err(Error::NotFound(_)) => self.failing.lock().remove(&stored.header.id),
            Err(_) => self.failing.lock().insert(stored.header.id),
        };
        outcome
    }

    fn swap(&self, tenant: &str, old: &Stored, rewritten: Rewritten, entries: usize) -> Result<()> {
        old.folder.sync()?;
        let _turn = self.committing.lock();
        let (place, id, name) = (Place(tenant), old.header.id, &old.header.table.name);
        let gone = || Error::NotFound(name.clone());
        let mut database = self.database(tenant).ok_or_else(gone)?;
        let stored = database
            .tables
            .get_mut(name)
            .filter(|own| own.header.id == id);
        let stored = Arc::make_mut(stored.ok_or_else(gone)?);
        let (mut batch, mut replaced) = (Batch::new(), Vec::new());
        let slices = Arc::make_mut(&mut stored.slices);
        for (start, runs) in rewritten {
            let mut before = slices.remove(&start).unwrap_or_default();
            if let Some(runs) = runs {
                let listings: Vec<&Listing> = runs.iter().map(|run| &run.listing).collect();
                batch.put(place.slice(id, start), to_json(&listings)?);
                before.retain(|old| runs.iter().all(|run| !Arc::ptr_eq(run, old)));
                runs.iter().for_each(|run| run.file.set_listed(true));
                slices.insert(start, runs);
            } else {
                batch.remove(place.slice(id, start));
            }
            replaced.extend(before);
        }
        for entry in stored.buffer.drain(..entries) {
            batch.remove(place.entry(id, entry.number));
        }
        self.publish(tenant, batch, Some(database))?;
        let buffered = old.buffer[..entries]
            .iter()
            .filter_map(|entry| entry.file.as_ref());
        for file in replaced.iter().map(|run| &run.file).chain(buffered) {
            file.set_listed(false);
        }
        Ok(())
    }
}

/// Whether an entry does to a run what a later run can't express.
fn must_meet(entry: &Entry, run: &Run) -> bool {
    let Listing { extent, .. } = run.listing;
    !matches!(
        entry.change,
        Buffered::Rows {
            mode: WriteMode::Upsert,
            ..
        }
    ) && entry.touches(&(extent.first_start..extent.last_start + 1))
}
