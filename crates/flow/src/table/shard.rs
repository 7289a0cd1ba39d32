use sluicedb_store::Bytes;

use super::keys::{Origin, Place};
use super::run::Run;
use super::{Entries, EntriesBackward};
use crate::Result;

/// One vnode of a [`super::StateTable`], ready to be read.
#[derive(Clone, Copy)]
pub struct Shard<'a> {
    pub(super) place: Place,
    pub(super) origin: Origin<'a>,
    pub(super) runs: &'a [Run],
}

impl<'a> Shard<'a> {
    /// The value of a key, in a table of [`super::Merge::Latest`].
    #[inline]
    pub fn get(self, key: &[u8]) -> Result<Option<Bytes>> {
        Entries::latest(self.place, self.origin, self.runs, key)
    }

    /// The entries of a key whose values are at least `from_value`, in a table of [`super::Merge::Sum`].
    #[inline]
    pub fn values(self, key: &'a [u8], from_value: &[u8]) -> Result<Entries<'a>> {
        Entries::of_key(self.place, self.origin, self.runs, key, from_value)
    }

    /// The entries of a key whose values are less than `below_value`, from the greatest down, in a table
    /// of [`super::Merge::Sum`].
    pub fn values_below(self, key: &'a [u8], below_value: &[u8]) -> Result<EntriesBackward<'a>> {
        EntriesBackward::new(self.place, self.origin, self.runs, key, below_value)
    }

    /// All entries.
    pub fn entries(self) -> Result<Entries<'a>> {
        Entries::all(self.place, self.origin, self.runs)
    }
}
