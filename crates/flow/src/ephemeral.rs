use std::sync::Arc;

use sluicedb_store::Bytes;

use crate::Pending;
use crate::pending::owned_bounds;

/// About what the map spends on an entry, besides its key and value.
const BOOKKEEPING_BYTES: usize = 96;

/// The operator state of an ephemeral flow, which lives only in memory.
#[derive(Clone, Debug, Default)]
pub struct EphemeralState {
    /// Holds no removals, since nothing lies beneath it.
    pub(crate) entries: Pending,
    size_bytes: usize,
}

impl EphemeralState {
    /// The number of keys.
    pub fn len(&self) -> usize {
        self.entries.writes.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub(crate) fn apply(&mut self, writes: &Pending, is_state: impl Fn(&[u8]) -> bool) {
        let size = |key: &[u8], value: &Option<Bytes>| {
            key.len() + value.as_ref().map_or(0, Bytes::len) + BOOKKEEPING_BYTES
        };
        let entries = Arc::make_mut(&mut self.entries.writes);
        for range in &writes.cleared {
            for (key, value) in entries.extract_if(owned_bounds(range), |_, _| true) {
                self.size_bytes -= size(&key, &value);
            }
        }
        for (key, value) in writes.writes.iter().filter(|(key, _)| is_state(key)) {
            let old = match value {
                Some(_) => {
                    self.size_bytes += size(key, value);
                    entries.insert(key.clone(), value.clone())
                }
                None => entries.remove(key),
            };
            self.size_bytes -= old.map_or(0, |old| size(key, &old));
        }
    }
}
