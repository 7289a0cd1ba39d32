//! Encodes typed bodies, with their keys in Tarantool's order.

use crate::body::key;
use crate::msgpack::put_uint;
use crate::{Dml, Request, Row, RowType, Synchro};

impl Request<'_> {
    /// The type of a row that holds this request.
    pub fn row_type(&self) -> RowType {
        match self {
            Self::Insert { .. } => RowType::INSERT,
            Self::Replace { .. } => RowType::REPLACE,
            Self::Update { .. } => RowType::UPDATE,
            Self::Delete { .. } => RowType::DELETE,
            Self::Upsert { .. } => RowType::UPSERT,
            Self::DeleteRange { .. } => RowType::DELETE_RANGE,
            Self::InsertArrow { .. } => RowType::INSERT_ARROW,
        }
    }
}

impl<'a> Dml<'a> {
    /// A request on a space's primary index, with fields numbered from 0.
    pub fn new(space_id: u32, request: Request<'a>) -> Self {
        Self {
            space_id,
            index_id: 0,
            index_base: 0,
            request,
            old_tuple: None,
            new_tuple: None,
        }
    }

    /// Appends the body to `out`, and returns a [new](Row::new) row that has it.
    pub fn encode<'b>(&self, out: &'b mut Vec<u8>) -> Row<'b> {
        let mut map = Map::start(out);
        map.uint(key::SPACE_ID, self.space_id.into());
        for (key, number) in [
            (key::INDEX_ID, self.index_id),
            (key::INDEX_BASE, self.index_base),
        ] {
            if number != 0 {
                map.uint(key, number.into());
            }
        }
        match self.request {
            Request::Insert { tuple } | Request::Replace { tuple } => map.raw(key::TUPLE, tuple),
            Request::Update { key, ops } => map.raw(key::KEY, key).raw(key::TUPLE, ops),
            Request::Delete { key } => map.raw(key::KEY, key),
            Request::Upsert { tuple, ops } => map.raw(key::OPS, ops).raw(key::TUPLE, tuple),
            Request::DeleteRange { begin, end } => {
                map.raw(key::BEGIN_KEY, begin).raw(key::END_KEY, end)
            }
            Request::InsertArrow { batch } => map.raw(key::ARROW, batch),
        };
        for (key, tuple) in [
            (key::OLD_TUPLE, self.old_tuple),
            (key::NEW_TUPLE, self.new_tuple),
        ] {
            if let Some(tuple) = tuple {
                map.raw(key, tuple);
            }
        }
        Row::new(self.request.row_type(), map.into_bytes())
    }
}

impl Synchro<'_> {
    /// A decision on the transactions of `replica_id`, bounded by `lsn`.
    pub fn new(replica_id: u32, lsn: u64) -> Self {
        Self {
            replica_id,
            lsn,
            term: None,
            vclock: None,
        }
    }

    /// Appends the body to `out`, and returns a [new](Row::new) row of `row_type` that has it.
    pub fn encode<'b>(&self, row_type: RowType, out: &'b mut Vec<u8>) -> Row<'b> {
        let mut map = Map::start(out);
        map.uint(key::REPLICA_ID, self.replica_id.into())
            .uint(key::LSN, self.lsn);
        if let Some(term) = self.term {
            map.uint(key::TERM, term);
        }
        if let Some(vclock) = self.vclock {
            map.raw(key::VCLOCK, vclock);
        }
        Row::new(row_type, map.into_bytes())
    }
}

/// A MessagePack map of up to 15 pairs with keys below 128, which counts them as they are added.
pub(crate) struct Map<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Map<'a> {
    #[inline]
    pub(crate) fn start(out: &'a mut Vec<u8>) -> Self {
        out.push(0x80);
        Self {
            start: out.len() - 1,
            out,
        }
    }

    #[inline]
    pub(crate) fn uint(&mut self, key: u8, value: u64) -> &mut Self {
        put_uint(self.key(key), value);
        self
    }

    #[inline]
    pub(crate) fn float(&mut self, key: u8, value: f64) -> &mut Self {
        self.key(key).push(0xcb);
        self.out.extend_from_slice(&value.to_be_bytes());
        self
    }

    #[inline]
    fn raw(&mut self, key: u8, value: &[u8]) -> &mut Self {
        self.key(key).extend_from_slice(value);
        self
    }

    #[inline]
    fn key(&mut self, key: u8) -> &mut Vec<u8> {
        self.out[self.start] += 1;
        self.out.push(key);
        self.out
    }

    fn into_bytes(self) -> &'a [u8] {
        &self.out[self.start..]
    }
}
