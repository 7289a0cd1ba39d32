//! The rows that an outer join without a condition pads with NULLs.
//!
//! No count of matches is stored, so a change to one side never rewrites the other. A stored row
//! changes its padding when its matches go from none to some or back; a changed row is padded if it
//! has no matches after the step.

use sluicedb_flow::Shard;

use super::KeyChanges;
use super::pairs::{JoinOutput, Side};
use crate::Result;

/// All rows of a key share their fate. `known_others` is the number of stored
/// rows that the other side has for the key, if they have been read already.
pub(super) fn by_key(
    side: Side,
    key: &KeyChanges<'_>,
    shards: [Shard<'_>; 2],
    known_others: Option<i64>,
    output: &mut JoinOutput<'_>,
) -> Result<()> {
    let gained: i64 = key.changes[side.other() as usize]
        .iter()
        .map(|other| other.weight)
        .sum();
    let others = match known_others {
        Some(count) => count,
        None => count_past(shards[side.other() as usize], key.key, (-gained).max(0))?,
    };
    let (was_unmatched, is_unmatched) = (others == 0, others.saturating_add(gained) == 0);
    if was_unmatched != is_unmatched {
        let mut stored = shards[side as usize].values(key.key, &[])?;
        while let Some(row) = stored.next_entry()? {
            output.unmatched(
                side,
                row.value,
                if is_unmatched {
                    row.weight
                } else {
                    -row.weight
                },
            )?;
        }
    }
    if is_unmatched {
        for row in key.changes[side as usize] {
            output.unmatched(side, row.value, row.weight)?;
        }
    }
    Ok(())
}

/// Counts the rows of a key, but stops once there are more than `enough`.
fn count_past(shard: Shard<'_>, key: &[u8], enough: i64) -> Result<i64> {
    let (mut stored, mut count) = (shard.values(key, &[])?, 0);
    while count <= enough
        && let Some(row) = stored.next_entry()?
    {
        count += row.weight;
    }
    Ok(count)
}
