//! Writes that apply together.

use std::sync::Arc;
use std::{fmt, mem};

use bytes::Bytes;

use crate::{Error, KeyRange, Result};

/// The longest key that can be written: 32,000 bytes. The empty key is allowed.
pub const KEY_BYTES_MAX: usize = 32_000;

/// The longest value that can be written: 1 GiB.
pub const VALUE_BYTES_MAX: usize = 1 << 30;

/// One write of a [`Batch`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Sets a key to a value.
    Put(Bytes, Bytes),
    /// Removes a key, if it exists.
    Remove(Bytes),
    /// Removes every key of a range.
    RemoveRange(Box<KeyRange>),
}

/// Writes that apply all or not at all, in order: where two touch one key, the later wins.
#[derive(Clone, Default)]
pub struct Batch {
    /// Shared between clones, so that keeping an appended batch for a retry costs nothing.
    sealed: Vec<Arc<Vec<Operation>>>,
    sealed_len: usize,
    open: Vec<Operation>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets `key` to `value`.
    pub fn put(&mut self, key: impl Into<Bytes>, value: impl Into<Bytes>) {
        self.open.push(Operation::Put(key.into(), value.into()));
    }

    /// Removes `key`, if it exists.
    pub fn remove(&mut self, key: impl Into<Bytes>) {
        self.open.push(Operation::Remove(key.into()));
    }

    /// Removes every key of `range`, including those put earlier in this batch.
    pub fn remove_range(&mut self, range: KeyRange) {
        self.open.push(Operation::RemoveRange(Box::new(range)));
    }

    /// Adds the writes of `other` after those already here.
    ///
    /// They are not copied, neither now nor when this batch is cloned.
    pub fn append(&mut self, mut other: Batch) {
        self.seal();
        other.seal();
        self.sealed.append(&mut other.sealed);
        self.sealed_len += other.sealed_len;
    }

    /// The number of operations.
    pub fn len(&self) -> usize {
        self.sealed_len + self.open.len()
    }

    /// Whether there is no operation.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The operations, in order.
    pub fn operations(&self) -> impl DoubleEndedIterator<Item = &Operation> {
        let sealed = self.sealed.iter().flat_map(|run| run.iter());
        sealed.chain(&self.open)
    }

    /// Refuses a key or value that is too long. A backend calls this before it writes anything.
    pub fn check_limits(&self) -> Result<()> {
        for (index, operation) in self.operations().enumerate() {
            match operation {
                Operation::Put(key, _) | Operation::Remove(key) if key.len() > KEY_BYTES_MAX => {
                    let bytes = key.len();
                    return Err(Error::KeyTooLong { index, bytes });
                }
                Operation::Put(_, value) if value.len() > VALUE_BYTES_MAX => {
                    let bytes = value.len();
                    return Err(Error::ValueTooLong { index, bytes });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.sealed_len += self.open.len();
            self.sealed.push(Arc::new(mem::take(&mut self.open)));
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.operations()).finish()
    }
}
