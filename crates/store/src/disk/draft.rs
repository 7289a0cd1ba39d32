//! A fjall batch in the making.

use fjall::Slice;

use super::layout::{self, LogPosition, Step, user_key};
use super::lsm::Records;
use super::packs::{Pointer, UsageChanges};

/// What fjall spends on a record in memory, beside its key and value.
pub(super) const RECORD_OVERHEAD_BYTES: u64 = 96;
const KEY_LIST_BYTES_MAX: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Draft {
    records: Records,
    /// The size of all records.
    pub(super) bytes: u64,
    /// The keys with an undo record that the log does not list yet.
    key_list: Vec<u8>,
    /// The last place in the log that is taken.
    logged: Option<LogPosition>,
    pub(super) usage: UsageChanges,
}

impl Draft {
    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    pub(super) fn push(&mut self, key: impl Into<Slice>, value: Option<Slice>) {
        let key = key.into();
        let value_bytes = value.as_ref().map_or(0, |value| value.len());
        self.bytes += (key.len() + value_bytes) as u64 + RECORD_OVERHEAD_BYTES;
        self.records.push((key, value));
    }

    /// Notes what becomes of packs when `data_key` goes from one stored value to another.
    pub(super) fn count_usage(&mut self, data_key: &[u8], [old, new]: [Option<&[u8]>; 2]) {
        for (stored, sign) in [(old, -1), (new, 1)] {
            if let Some(pointer) = stored.and_then(Pointer::of) {
                *self.usage.entry(pointer.pack).or_default() +=
                    sign * pointer.entry_bytes(user_key(data_key));
            }
        }
    }

    /// Records `old` as what `data_key` held before `step`.
    pub(super) fn save_undo(&mut self, step: Step, data_key: &[u8], old: Option<&[u8]>) {
        let key = user_key(data_key);
        if self.logged.is_none_or(|logged| logged.step != step) {
            self.end_key_list();
            self.logged = Some(LogPosition { step, part: 0 });
        } else if self.key_list.len() >= KEY_LIST_BYTES_MAX {
            self.end_key_list();
        }
        layout::push_listed_key(&mut self.key_list, key);
        self.push(layout::undo_key(key, step), Some(layout::undo_value(old)));
    }

    /// Takes the records and their size. Further undo for the same step continues its log.
    pub(super) fn take(&mut self) -> (Records, u64) {
        self.end_key_list();
        (
            std::mem::take(&mut self.records),
            std::mem::take(&mut self.bytes),
        )
    }

    /// The end of what this draft has put in the log.
    pub(super) fn log_end(&self) -> Option<LogPosition> {
        self.logged.map(LogPosition::next)
    }

    fn end_key_list(&mut self) {
        if let Some(position) = self.log_end().filter(|_| !self.key_list.is_empty()) {
            self.logged = Some(position);
            let list = std::mem::take(&mut self.key_list);
            self.push(position.key(), Some(list.into()));
        }
    }
}
