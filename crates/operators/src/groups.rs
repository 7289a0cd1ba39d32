use hashbrown::HashTable;
use sluicedb_rows::{ChangeBatch, PackedRows, RowEncoder};
use xxhash_rust::xxh3::xxh3_64;

/// The groups that a step touches, numbered from 0 as they appear.
#[derive(Default)]
pub(crate) struct Groups {
    keys: PackedRows,
    /// Each is half of a key's hash, which spares a growing table any look at the keys, and its group.
    numbers: HashTable<(u32, u32)>,
}

impl Groups {
    /// The group of each row.
    pub(crate) fn of_rows(&mut self, batch: &ChangeBatch, group_by: &[usize]) -> Vec<u32> {
        let key_columns = batch.select(group_by);
        let (keys, mut key) = (RowEncoder::canonical(&key_columns), Vec::new());
        let group_of = |row: usize| {
            key.clear();
            keys.encode(row, &mut key);
            self.intern(&key)
        };
        (0..batch.len()).map(group_of).collect()
    }
    #[inline]
    pub(crate) fn intern(&mut self, key: &[u8]) -> u32 {
        let hash = xxh3_64(key) as u32;
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let matches =
            |&(own, group): &(u32, u32)| own == hash && self.keys.row(group as usize) == key;
        if let Some(&(_, group)) = self.numbers.find(widened(hash), matches) {
            return group;
        }
        let group = self.keys.len() as u32;
        self.keys.push(key, 1);
        (self.numbers).insert_unique(widened(hash), (hash, group), |own| widened(own.0));
        group
    }

    #[inline]
    pub(crate) fn key(&self, group: usize) -> &[u8] {
        self.keys.row(group)
    }

    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }
}
