//! Finds the stored keys of a loose index that might equal a given one.
//!
//! Beside such an index is a table that lists, for each family, its keys that have details.

use sluicedb_connector::{Result, SourceTableId, SourceTables};

use crate::key::family_of;

fn lists(index: SourceTableId) -> SourceTableId {
    SourceTableId(index.0 | 1 << 62)
}

fn members(
    index: SourceTableId,
    family: &[u8],
    tables: &mut dyn SourceTables,
) -> Result<Vec<Vec<u8>>> {
    let mut list = tables.get(lists(index), family)?.unwrap_or_default();
    let mut members = Vec::new();
    while let Some((length, rest)) = list.split_first_chunk()
        && let Some((key, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        members.push(key.to_vec());
        list = rest;
    }
    Ok(members)
}

/// The other keys of `key`'s family that the index holds.
pub(crate) fn relatives(
    index: SourceTableId,
    key: &[u8],
    tables: &mut dyn SourceTables,
) -> Result<Vec<Vec<u8>>> {
    let family = family_of(key);
    let mut relatives = members(index, family.as_deref().unwrap_or(key), tables)?;
    relatives.retain(|member| member != key);
    if let Some(family) = family
        && tables.get(index, &family)?.is_some()
    {
        relatives.push(family);
    }
    Ok(relatives)
}

/// Notes whether the index now holds a key.
pub(crate) fn note(
    index: SourceTableId,
    key: &[u8],
    is_held: bool,
    tables: &mut dyn SourceTables,
) -> Result<()> {
    let Some(family) = family_of(key) else {
        return Ok(());
    };
    let members = members(index, &family, tables)?;
    if members.iter().any(|member| member == key) == is_held {
        return Ok(());
    }
    let others = members.iter().map(Vec::as_slice).filter(|it| *it != key);
    let mut list = Vec::new();
    for member in others.chain(is_held.then_some(key)) {
        list.extend((member.len() as u32).to_be_bytes());
        list.extend_from_slice(member);
    }
    match list.is_empty() {
        true => tables.remove(lists(index), &family),
        false => tables.put(lists(index), &family, &list),
    }
}

pub(crate) fn clear(index: SourceTableId, tables: &mut dyn SourceTables) -> Result<()> {
    tables.clear(lists(index))
}
