//! Recovers the writer's state from disk.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::RwLock;

use super::Writer;
use super::packing::Packing;
use crate::disk::directory::SyncedFile;
use crate::disk::hot_keys::{HotKeys, RewriteCounter};
use crate::disk::layout::{LogPosition, State, Step, is_data_key, user_key};
use crate::disk::lsm::{Base, Lsm};
use crate::disk::packs::{PackFiles, Usage};
use crate::disk::readers::Readers;
use crate::disk::view::Common;
use crate::disk::{FjallOptions, Published, undo};
use crate::history::History;
use crate::{Direction, Error, Result, Snapshot, Version};

impl Writer {
    pub(in crate::disk) fn open(
        path: &Path,
        options: &FjallOptions,
    ) -> Result<(Self, Arc<Published>)> {
        let lsm = Lsm::open(path, options)?;
        let (synced_file, synced) = SyncedFile::open(lsm.directory())?;
        let base = lsm.base();
        let (step, state) = read_state(&base)?;
        if step < synced.step {
            let path = lsm.directory().path().to_owned();
            return Err(Error::LostCommits {
                path,
                found: state.version,
                synced: synced.version,
            });
        }

        let packs = PackFiles::new(lsm.directory().packs_path());
        let packing = Packing::new(Usage::load(&base, &packs)?);
        let latest = RwLock::new(base.clone());
        let common = Arc::new(Common {
            latest,
            hot_keys: HotKeys::default(),
            packs,
        });
        let mut readers = Readers::new(Arc::clone(&common), step);
        let mut versions = retained_views(&base, state, &mut readers)?;
        versions.push_back(match state.restore_to {
            Some(published) => readers.open_view(state.version, published, None),
            None => readers.open_view(state.version, step, Some(base.clone())),
        });
        drop(base);
        let published = Arc::new(Published {
            history: History::new(versions, state.floor),
            // fjall syncs its journal when it opens.
            synced_version: AtomicU64::new(state.version.get()),
        });
        let mut writer = Self {
            step,
            state,
            readers,
            log: LogPosition::default()..LogPosition::after(step).next(),
            rewrites: count_replayed(&lsm, &common.hot_keys),
            packing,
            written_bytes: 0,
            write_buffer_bytes: options.write_buffer_bytes,
            synced_step: synced.step,
            synced_file,
            halfway: false,
            failure: None,
            published: Arc::clone(&published),
            common,
            lsm,
        };
        writer.run(Self::discard_staged)?;
        writer.run(Self::sync)?;
        Ok((writer, published))
    }
}

/// fjall's journal brings back the old values of the keys that were hot before.
fn count_replayed(lsm: &Lsm, hot_keys: &HotKeys) -> RewriteCounter {
    let mut rewrites = RewriteCounter::new();
    lsm.for_each_buffered(|key| {
        if is_data_key(key) {
            rewrites.count(user_key(key), hot_keys);
        }
    });
    rewrites
}

fn read_state(base: &Base) -> Result<(Step, State)> {
    let mut states = base.range(State::keys(), Direction::Forward).map(|record| {
        let (key, value) = base.check(record.into_inner())?;
        base.decoded(&key, State::decode(&key, &value))
    });
    let (step, state) = states.next().transpose()?.unwrap_or_default();
    match states.next().transpose()? {
        None => Ok((step, state)),
        Some(_) => Err(base.damaged(format!(
            "writes that followed version {} are missing from the middle of its journal; restore the store from a backup",
            state.version
        ))),
    }
}

/// Views of the retained versions below the newest.
fn retained_views(base: &Base, state: State, readers: &mut Readers) -> Result<VecDeque<Snapshot>> {
    let Some(floor) = state.floor else {
        return Ok(VecDeque::new());
    };
    let steps = undo::version_steps(base)?;
    let view = |version| match steps.get(&version) {
        Some(&step) => Ok(readers.open_view(version, step, None)),
        None => Err(base.damaged(format!("retained version {version} is missing"))),
    };
    (floor.get()..state.version.get())
        .map(Version::new)
        .map(view)
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::disk::layout::Span;
    use crate::{Batch, Direction, Durability, FjallStore, KeyRange, Store};

    #[test]
    fn a_hot_key_is_still_hot_after_a_reopen() {
        let directory = tempfile::tempdir().unwrap();
        let store = FjallStore::open(&directory).unwrap();
        for round in 0..200 {
            let mut batch = Batch::new();
            batch.put(format!("cold/{round}"), "value");
            batch.put("hot", "value");
            store.commit(batch, Durability::Buffered).unwrap();
        }
        drop(store);
        let store = FjallStore::open(&directory).unwrap();
        let hot_keys = &store.writer.lock().common.hot_keys;
        let first = hot_keys.first(&Span::of(&KeyRange::all()), Direction::Forward);
        assert_eq!(first.as_deref(), Some(&b"hot"[..]));
    }
}
