//! Drops the rows of an append-only batch that others of the same batch keep from the first places.

use arrow_array::BooleanArray;
use sluicedb_rows::{ChangeBatch, PackedRows};

use crate::groups::Groups;
use crate::order::SortKeys;
use crate::{Ranking, Top};

/// All weights are positive, and `places` includes the offset.
pub(super) fn contenders(batch: &ChangeBatch, top: &Top, places: usize) -> ChangeBatch {
    // Any number of better rows may share one dense rank.
    if batch.len() <= places || places == 0 || top.ranking == Some(Ranking::DenseRank) {
        return batch.clone();
    }
    let group_of_row = Groups::default().of_rows(batch, &top.group_by);
    let mut rows: Vec<(u32, u32)> = group_of_row.into_iter().zip(0..).collect();
    rows.sort_unstable_by_key(|own| own.0);
    let order = SortKeys::new(&top.order, batch);
    let (mut is_kept, mut keys, mut ranked) =
        (vec![true; batch.len()], PackedRows::default(), Vec::new());
    for group in (rows.chunk_by(|a, b| a.0 == b.0)).filter(|own| own.len() > places) {
        keys.clear();
        for &(_, row) in group {
            keys.push_with(1, |out| order.write(row as usize, out));
        }
        ranked.clear();
        ranked.extend(0..group.len());
        let (_, last, later) = ranked.select_nth_unstable_by_key(places - 1, |&at| keys.row(at));
        // Ties are settled later, by all columns.
        for &at in later.iter().filter(|&&at| keys.row(at) != keys.row(*last)) {
            is_kept[group[at].1 as usize] = false;
        }
    }
    batch.filter(&BooleanArray::from(is_kept))
}
