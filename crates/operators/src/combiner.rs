//! Adds up the equal rows of a batch, so that an exchange and what follows it handle each once.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use hashbrown::HashTable;
use sluicedb_rows::ChangeBatch;
use xxhash_rust::xxh3::xxh3_64;

const LEAST_ROWS: usize = 256;
/// After a batch that did not shrink to half, so many pass untried.
const PAUSE_BATCHES: u32 = 63;
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Combines the batches of one stream for as long as that pays.
#[derive(Default)]
pub struct Combiner {
    untried: u32,
}

impl Combiner {
    /// The same changes, perhaps in fewer rows.
    pub fn combine(&mut self, batch: ChangeBatch) -> ChangeBatch {
        if batch.len() < LEAST_ROWS {
            return batch;
        } else if self.untried > 0 {
            self.untried -= 1;
            return batch;
        }
        combined(&batch).unwrap_or_else(|| {
            self.untried = PAUSE_BATCHES;
            batch
        })
    }
}

/// None if it is not worth it, or can't be done.
fn combined(batch: &ChangeBatch) -> Option<ChangeBatch> {
    let mut hashes = Hashes(vec![0; batch.len()]);
    (batch.columns().iter()).try_for_each(|column| pass_over(column, &mut hashes))?;
    let most = batch.len() / 2;
    let mut places: HashTable<(u64, usize)> = HashTable::with_capacity(most);
    let (mut firsts, mut weights) = (Vec::<u32>::new(), Vec::<i64>::new());
    let mut twins = Twins(Vec::with_capacity(batch.len()));
    for (row, (hash, &weight)) in (0..).zip(hashes.0.into_iter().zip(batch.weights())) {
        if let Some(&(_, place)) = places.find(hash, |own| own.0 == hash) {
            weights[place] = weights[place].checked_add(weight)?;
            twins.0.push([firsts[place], row]);
        } else if firsts.len() < most {
            places.insert_unique(hash, (hash, firsts.len()), |own| own.0);
            firsts.push(row);
            weights.push(weight);
        } else {
            return None;
        }
    }
    (batch.columns().iter()).try_for_each(|column| pass_over(column, &mut twins))?;
    let (firsts, weights): (Vec<u32>, Vec<i64>) =
        (firsts.into_iter().zip(weights).filter(|own| own.1 != 0)).unzip();
    let columns = batch.take(firsts).columns().to_vec();
    Some(ChangeBatch::new(columns, weights))
}

trait Cell: Copy + PartialEq {
    fn hash(self) -> u64;
}

impl Cell for u64 {
    fn hash(self) -> u64 {
        self
    }
}

impl Cell for &[u8] {
    fn hash(self) -> u64 {
        xxh3_64(self)
    }
}

/// Work on one column, whose values are the same if their bits are.
trait Pass {
    fn run<C: Cell>(&mut self, cell: impl Fn(usize) -> Option<C>) -> Option<()>;
}

struct Hashes(Vec<u64>);

impl Pass for Hashes {
    fn run<C: Cell>(&mut self, cell: impl Fn(usize) -> Option<C>) -> Option<()> {
        for (row, hash) in self.0.iter_mut().enumerate() {
            let product = (*hash ^ cell(row).map_or(ODD, C::hash)).wrapping_mul(ODD);
            *hash = product ^ product >> 32;
        }
        Some(())
    }
}

/// Pairs of rows with the same hash. It fails if they differ all the same.
struct Twins(Vec<[u32; 2]>);

impl Pass for Twins {
    fn run<C: Cell>(&mut self, cell: impl Fn(usize) -> Option<C>) -> Option<()> {
        let are_equal = |&[a, b]: &[u32; 2]| cell(a as usize) == cell(b as usize);
        self.0.iter().all(are_equal).then_some(())
    }
}

fn pass_over(column: &ArrayRef, pass: &mut impl Pass) -> Option<()> {
    let (data, nulls) = (column.to_data(), column.nulls());
    let is_valid = |row: usize| nulls.is_none_or(|own| own.is_valid(row));
    let bytes = |width: usize| &data.buffers()[0][width * data.offset()..];
    match (column.data_type(), column.data_type().primitive_width()) {
        (DataType::Boolean, _) => {
            let values = column.as_boolean();
            pass.run(|row| is_valid(row).then(|| u64::from(values.value(row))))
        }
        (DataType::Utf8, _) => {
            let values = column.as_string::<i32>();
            pass.run(|row| is_valid(row).then(|| values.value(row).as_bytes()))
        }
        (_, Some(8)) => {
            let values = bytes(8).as_chunks().0;
            pass.run(|row| is_valid(row).then(|| u64::from_le_bytes(values[row])))
        }
        (_, Some(width)) => {
            let values = bytes(width);
            pass.run(|row| is_valid(row).then(|| &values[width * row..][..width]))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use arrow_array::{BooleanArray, Float64Array, Int32Array, Int64Array, StringArray};
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};
    use sluicedb_rows::RowEncoder;

    use super::*;

    fn net(batch: &ChangeBatch) -> BTreeMap<Vec<u8>, i128> {
        let (encoder, mut net) = (RowEncoder::exact(batch.columns()), BTreeMap::new());
        for (row, &weight) in batch.weights().iter().enumerate() {
            let mut bytes = Vec::new();
            encoder.encode(row, &mut bytes);
            *net.entry(bytes).or_default() += i128::from(weight);
        }
        net.retain(|_, weight| *weight != 0);
        net
    }

    #[test]
    fn equal_rows_become_one_and_no_others() {
        const ROWS: usize = 2000;
        let mut random = StdRng::seed_from_u64(1);
        let mut picks = || Vec::from_iter((0..ROWS).map(|_| random.random_range(0..3)));
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int32Array::from_iter(
                picks()
                    .iter()
                    .map(|&at: &usize| [None, Some(0), Some(1)][at]),
            )),
            Arc::new(Float64Array::from_iter(
                picks().iter().map(|&at| [None, Some(0.0), Some(-0.0)][at]),
            )),
            Arc::new(StringArray::from_iter(
                picks().iter().map(|&at| [None, Some(""), Some("a")][at]),
            )),
            Arc::new(BooleanArray::from_iter(
                picks()
                    .iter()
                    .map(|&at| [None, Some(true), Some(false)][at]),
            )),
        ];
        let weights = Vec::from_iter(picks().iter().map(|&at| [-2, 1, 1][at]));
        let batch = ChangeBatch::new(columns, weights).slice(7, ROWS - 20);
        let combined = Combiner::default().combine(batch.clone());
        assert_eq!(net(&combined), net(&batch));
        assert_eq!(combined.len(), net(&batch).len());
    }

    #[test]
    fn rows_that_only_hash_alike_and_weights_that_overflow_stay_apart() {
        let batch = |values: [Option<i64>; 2], weight: i64| {
            let column = Int64Array::from_iter(values.into_iter().cycle().take(LEAST_ROWS));
            ChangeBatch::new(vec![Arc::new(column)], vec![weight; LEAST_ROWS])
        };
        for batch in [
            batch([None, Some(ODD.cast_signed())], 1),
            batch([Some(1); 2], i64::MAX / 2),
        ] {
            assert_eq!(
                net(&Combiner::default().combine(batch.clone())),
                net(&batch)
            );
        }
    }
}
