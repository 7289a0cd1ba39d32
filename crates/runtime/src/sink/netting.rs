//! Adds up logged changes, however many they are, so that a sink gets only their net effect.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};

use hashbrown::HashTable;
use sluicedb_rows::{ColumnType, read_integer, write_integer};
use xxhash_rust::xxh3::xxh3_64;

use super::log::{Published, next_row};
use crate::Result;

/// Each is an open file.
const MOST_PARTS: u64 = 128;

/// It must move its first argument past the row that starts there.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&mut &[u8], i64) -> Result<()>;

/// Visits the net changes of the versions after the first, up to the second: all removals, then all
/// additions. About `memory_bytes` of them are in memory at a time, and the rest in temporary files.
pub(super) fn visit_net(
    log: &Published,
    versions: [u64; 2],
    types: &[ColumnType],
    memory_bytes: u64,
    visit: Visit<'_>,
) -> Result<()> {
    if !log.has_removals(versions)? {
        return (log.chunks(versions)).try_for_each(|chunk| visit_rows(&chunk?, visit));
    }
    let bytes = log.bytes_up_to(versions[1])? - log.bytes_up_to(versions[0])?;
    let count = bytes.div_ceil(memory_bytes.max(1)).min(MOST_PARTS);
    if count <= 1 {
        let all = log.chunks(versions).collect::<Result<Vec<_>>>()?;
        return (net(&all, types)?.into_iter())
            .try_for_each(|(mut row, weight)| visit(&mut row, weight));
    }
    let parts = (0..count).map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut parts: Vec<BufWriter<File>> = parts.collect::<std::io::Result<_>>()?;
    let mut bytes = Vec::new();
    for chunk in log.chunks(versions) {
        let chunk = chunk?;
        let mut rows = &chunk[..];
        while let Some((row, weight)) = next_row(&mut rows, types)? {
            bytes.clear();
            write_integer(weight, &mut bytes);
            bytes.extend_from_slice(row);
            parts[(xxh3_64(row) % count) as usize].write_all(&bytes)?;
        }
    }
    for wants_removals in [true, false] {
        for part in &mut parts {
            bytes.clear();
            part.rewind()?;
            part.get_mut().read_to_end(&mut bytes)?;
            (net(std::slice::from_ref(&bytes), types)?.into_iter())
                .filter(|(_, weight)| (*weight < 0) == wants_removals)
                .try_for_each(|(mut row, weight)| visit(&mut row, weight))?;
        }
    }
    Ok(())
}

fn visit_rows(mut rows: &[u8], visit: Visit<'_>) -> Result<()> {
    while !rows.is_empty() {
        let weight = read_integer(&mut rows)?;
        visit(&mut rows, weight)?;
    }
    Ok(())
}

/// Removals first, and each kind in the order in which its rows first came.
fn net<'a>(chunks: &'a [impl AsRef<[u8]>], types: &[ColumnType]) -> Result<Vec<(&'a [u8], i64)>> {
    let mut net: Vec<(&[u8], i64)> = Vec::new();
    let mut places: HashTable<(u64, usize)> = HashTable::new();
    for mut rows in chunks.iter().map(AsRef::as_ref) {
        while let Some((row, weight)) = next_row(&mut rows, types)? {
            // The rows of a part may all have the same low bits.
            let hash = xxh3_64(row).rotate_left(29);
            match places.find(hash, |&(own, at)| own == hash && net[at].0 == row) {
                Some(&(_, at)) => net[at].1 += weight,
                None => {
                    places.insert_unique(hash, (hash, net.len()), |own| own.0);
                    net.push((row, weight));
                }
            }
        }
    }
    let removals = net.iter().filter(|own| own.1 < 0);
    Ok(removals
        .chain(net.iter().filter(|own| own.1 > 0))
        .copied()
        .collect())
}
