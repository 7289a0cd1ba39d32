//! How many values have each bit, which is what lets `bit_and` and `bit_or` forget a value.

use super::varint;
use crate::{AggregateFunction, Result};

/// From the lowest bit up to the highest that has been seen.
#[derive(Clone, Debug, Default)]
pub(super) struct BitCounts(Vec<i64>);

impl BitCounts {
    pub(super) fn add(&mut self, mut bits: u64, weight: i64) {
        self.widen((u64::BITS - bits.leading_zeros()) as usize);
        while bits != 0 {
            let count = &mut self.0[bits.trailing_zeros() as usize];
            *count = count.wrapping_add(weight);
            bits &= bits - 1;
        }
    }

    fn widen(&mut self, width: usize) {
        self.0.resize(width.max(self.0.len()), 0);
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let highest = self.0.iter().rposition(|&count| count != 0);
        let used = &self.0[..highest.map_or(0, |bit| bit + 1)];
        varint::write(used.len() as u8, out);
        used.iter().for_each(|&count| varint::write(count, out));
    }

    pub(super) fn merge(&mut self, input: &mut &[u8]) -> Result<()> {
        let width: usize = varint::read(input)?;
        if width > u64::BITS as usize {
            return Err(varint::damaged());
        }
        self.widen(width);
        for count in &mut self.0[..width] {
            *count = count.wrapping_add(varint::read(input)?);
        }
        Ok(())
    }

    pub(super) fn result(&self, function: AggregateFunction, values: i64) -> u64 {
        let is_set = |count: i64| match function {
            AggregateFunction::BitAnd => count == values,
            AggregateFunction::BitOr => count != 0,
            _ => count & 1 == 1,
        };
        let highest_first = self.0.iter().rev();
        highest_first.fold(0, |bits, &count| bits << 1 | u64::from(is_set(count)))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }
}
