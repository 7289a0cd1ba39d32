//! The little that the pipe must know of Tarantool's system spaces.

use std::collections::BTreeSet;
use std::path::Path;

use sluicedb_xlog::msgpack::{Cursor, Kind};
use sluicedb_xlog::{DecodeError, Dml, Reader, Request};

/// `_space`, whose tuples are id, owner, name, engine, field count, options and format.
pub(crate) const SPACE: u32 = 280;
/// `_cluster`, whose tuples start with a replica id and an instance id.
pub(crate) const CLUSTER: u32 = 320;
const OPTIONS_FIELD: i64 = 5;
const SPACE_FIELDS: i64 = 7;

type Result<T, E = DecodeError> = std::result::Result<T, E>;

#[inline]
pub(crate) fn is_system(space_id: u32) -> bool {
    space_id < 512
}

/// The spaces of a snapshot that need care.
#[derive(Default)]
pub(crate) struct Spaces {
    pub(crate) vinyl: Vec<String>,
    pub(crate) synchronous: BTreeSet<u32>,
}

impl Spaces {
    pub(crate) fn of_snapshot(path: &Path) -> sluicedb_xlog::Result<Self> {
        let mut spaces = Self::default();
        let mut reader = Reader::open(path)?;
        while let Some(transaction) = reader.next_transaction()? {
            let row = transaction.first();
            match row.space_id().map_err(|cause| transaction.locate(cause))? {
                Some(SPACE) => (row.dml().and_then(|dml| spaces.add(&dml)))
                    .map_err(|cause| transaction.locate(cause))?,
                // System spaces come first.
                Some(id) if !is_system(id) => break,
                _ => {}
            }
        }
        Ok(spaces)
    }

    fn add(&mut self, dml: &Dml<'_>) -> Result<()> {
        if let Request::Insert { tuple } = dml.request {
            let space = Definition::parse(tuple)?;
            if space.engine == b"vinyl" {
                self.vinyl
                    .push(String::from_utf8_lossy(space.name).into_owned());
            }
            self.synchronous.extend(space.is_sync.then_some(space.id));
        }
        Ok(())
    }
}

struct Definition<'a> {
    id: u32,
    name: &'a [u8],
    engine: &'a [u8],
    is_sync: bool,
}

impl<'a> Definition<'a> {
    fn parse(tuple: &'a [u8]) -> Result<Self> {
        let mut fields = Cursor::new(tuple);
        fields.read_array_len()?;
        let id = fields.read_u32()?;
        fields.skip()?;
        let (name, engine) = (fields.read_str()?, fields.read_str()?);
        fields.skip()?;
        Ok(Self {
            id,
            name,
            engine,
            is_sync: says_sync(fields)?,
        })
    }
}

/// The space that a change to `_space` is about and whether it is now synchronous, if it says.
pub(crate) fn sync_change(dml: &Dml<'_>) -> Result<Option<(u32, bool)>> {
    let id_in = |key| {
        let mut key = Cursor::new(key);
        key.read_array_len().and_then(|_| key.read_u32())
    };
    match dml.request {
        Request::Insert { tuple } | Request::Replace { tuple } => {
            Definition::parse(tuple).map(|space| Some((space.id, space.is_sync)))
        }
        // With another index the request matched nothing.
        Request::Update { key, ops } if dml.index_id == 0 => {
            let id = id_in(key)?;
            Ok(sync_update(ops, dml.index_base)?.map(|is_sync| (id, is_sync)))
        }
        Request::Delete { key } if dml.index_id == 0 => Ok(Some((id_in(key)?, false))),
        _ => Ok(None),
    }
}

fn sync_update(ops: &[u8], index_base: u32) -> Result<Option<bool>> {
    let mut is_sync = None;
    let mut ops = Cursor::new(ops);
    for _ in 0..ops.read_array_len()? {
        let mut op = Cursor::new(ops.read_raw()?);
        op.read_array_len()?;
        let sets = matches!(op.read_str()?, b"=" | b"!");
        let path: &[u8] = if op.peek()? == Kind::Str {
            let path = op.read_str()?;
            let options: [&[u8]; 5] = [b"flags", b".flags", b"[6]", b"[\"flags\"]", b"['flags']"];
            match options.iter().find_map(|name| path.strip_prefix(*name)) {
                Some(rest) => rest,
                None => continue,
            }
        } else {
            let numbers = [
                OPTIONS_FIELD + i64::from(index_base),
                OPTIONS_FIELD - SPACE_FIELDS,
            ];
            if !numbers.contains(&op.read_i64()?) {
                continue;
            }
            b""
        };
        match path {
            b"" => is_sync = Some(sets && says_sync(op)?),
            b".is_sync" | b"[\"is_sync\"]" | b"['is_sync']" => {
                is_sync = Some(sets && op.read_bool()?);
            }
            _ => {}
        }
    }
    Ok(is_sync)
}

fn says_sync(mut options: Cursor<'_>) -> Result<bool> {
    // The oldest releases keep options as a string.
    if options.peek()? == Kind::Map {
        for _ in 0..options.read_map_len()? {
            if options.read_str()? == b"is_sync" {
                return options.read_bool();
            }
            options.skip()?;
        }
    }
    Ok(false)
}
