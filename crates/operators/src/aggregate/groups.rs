use hashbrown::HashTable;
use sluicedb_rows::PackedRows;
use xxhash_rust::xxh3::xxh3_64;

/// The groups that a step touches, numbered from 0 as they appear.
#[derive(Default)]
pub(super) struct Groups {
    keys: PackedRows,
    numbers: HashTable<u32>,
}

impl Groups {
    #[inline]
    pub(super) fn intern(&mut self, key: &[u8]) -> u32 {
        let hash = xxh3_64(key);
        if let Some(&group) = self
            .numbers
            .find(hash, |&group| self.keys.row(group as usize) == key)
        {
            return group;
        }
        let group = self.keys.len() as u32;
        self.keys.push(key, 1);
        self.numbers
            .insert_unique(hash, group, |&group| xxh3_64(self.keys.row(group as usize)));
        group
    }

    #[inline]
    pub(super) fn key(&self, group: usize) -> &[u8] {
        self.keys.row(group)
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }
}
