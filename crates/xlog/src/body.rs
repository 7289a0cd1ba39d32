//! Typed views of a row's body.

use crate::msgpack::{Cursor, Kind};
use crate::row::after_value;
use crate::{DecodeError, Row, RowType, VClock};

type Result<T> = std::result::Result<T, DecodeError>;

pub(crate) mod key {
    pub(crate) const REPLICA_ID: u8 = 0x02;
    pub(crate) const LSN: u8 = 0x03;
    pub(crate) const SPACE_ID: u8 = 0x10;
    pub(crate) const INDEX_ID: u8 = 0x11;
    pub(crate) const INDEX_BASE: u8 = 0x15;
    pub(crate) const KEY: u8 = 0x20;
    pub(crate) const TUPLE: u8 = 0x21;
    pub(crate) const VCLOCK: u8 = 0x26;
    pub(crate) const OPS: u8 = 0x28;
    pub(crate) const OLD_TUPLE: u8 = 0x2c;
    pub(crate) const NEW_TUPLE: u8 = 0x2d;
    pub(crate) const ARROW: u8 = 0x36;
    pub(crate) const BEGIN_KEY: u8 = 0x37;
    pub(crate) const END_KEY: u8 = 0x38;
    pub(crate) const TERM: u8 = 0x53;
}

const EMPTY_ARRAY: &[u8] = &[0x90];

/// The body of a row of an xlog or a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Body<'a> {
    /// A change to a space.
    Dml(Dml<'a>),
    /// A decision on synchronous transactions; the row's type says which.
    Synchro(Synchro<'a>),
    /// The state of leader election.
    Raft(Raft<'a>),
    /// Nothing.
    Nop,
    /// The MessagePack body of a row of any other type.
    Other(&'a [u8]),
}

/// A request to change a space.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dml<'a> {
    /// The space.
    pub space_id: u32,
    /// The index that the request's key is for; 0 is the primary one.
    pub index_id: u32,
    /// The number that the request's operations give to the first field.
    pub index_base: u32,
    /// What is asked.
    pub request: Request<'a>,
    /// The tuple before the change, where a WAL extension logs it.
    pub old_tuple: Option<&'a [u8]>,
    /// The tuple after the change, where a WAL extension logs it.
    pub new_tuple: Option<&'a [u8]>,
}

/// What a [`Dml`] asks. Keys, tuples and lists of operations are MessagePack arrays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Request<'a> {
    /// Adds a tuple.
    Insert {
        /// The new tuple.
        tuple: &'a [u8],
    },
    /// Adds a tuple or overwrites the one with its primary key.
    Replace {
        /// The new tuple.
        tuple: &'a [u8],
    },
    /// Changes a tuple. It is logged even if none matched.
    Update {
        /// The tuple's key in the index [`Dml::index_id`].
        key: &'a [u8],
        /// The operations.
        ops: &'a [u8],
    },
    /// Removes a tuple. It is logged even if none matched.
    Delete {
        /// The tuple's key in the index [`Dml::index_id`].
        key: &'a [u8],
    },
    /// Adds a tuple, or changes the one with its primary key.
    Upsert {
        /// The tuple to add if there is none.
        tuple: &'a [u8],
        /// The operations to apply if there is one.
        ops: &'a [u8],
    },
    /// Removes a range of primary keys.
    DeleteRange {
        /// The first key removed.
        begin: &'a [u8],
        /// The first key kept. An empty array means that there is none.
        end: &'a [u8],
    },
    /// Adds many tuples.
    InsertArrow {
        /// A MessagePack extension that holds Arrow IPC.
        batch: &'a [u8],
    },
}

/// The body of a CONFIRM, ROLLBACK, PROMOTE or DEMOTE row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Synchro<'a> {
    /// The owner of the synchronous queue.
    pub replica_id: u32,
    /// The bound of the decision, among the owner's LSNs.
    pub lsn: u64,
    /// The election term, for PROMOTE and DEMOTE.
    pub term: Option<u64>,
    pub(crate) vclock: Option<&'a [u8]>,
}

impl Synchro<'_> {
    /// The confirmed position, which some PROMOTE rows hold.
    pub fn vclock(&self) -> Option<VClock> {
        VClock::decode(self.vclock?).ok()
    }
}

/// The body of a RAFT row. A number that the row leaves out is 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Raft<'a> {
    /// The election term.
    pub term: u64,
    /// The replica voted for.
    pub vote: u32,
    /// 1 for a follower, 2 for a candidate, 3 for a leader.
    pub state: u32,
    /// The leader's replica id.
    pub leader_id: u32,
    /// Whether the instance is connected to the leader.
    pub is_leader_seen: bool,
    vclock: Option<&'a [u8]>,
}

impl Raft<'_> {
    /// A candidate's position.
    pub fn vclock(&self) -> Option<VClock> {
        VClock::decode(self.vclock?).ok()
    }
}

/// A record of a `VYLOG` file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct VylogRecord<'a> {
    /// The record's type, in vinyl's numbering.
    pub record_type: u32,
    /// The record's fields, keyed in vinyl's numbering.
    pub fields: Fields<'a>,
}

/// The pairs of a map with integer keys. Each value is MessagePack.
#[derive(Debug, Clone)]
pub struct Fields<'a> {
    cursor: Cursor<'a>,
    left: u32,
}

impl<'a> Fields<'a> {
    fn new(map: &'a [u8]) -> Result<Self> {
        let mut cursor = unlimited(map);
        let left = if map.is_empty() {
            0
        } else {
            cursor.read_map_len()?
        };
        Ok(Self { cursor, left })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u64, &'a [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let field = self
            .cursor
            .read_u64()
            .and_then(|key| Ok((key, self.cursor.read_raw()?)));
        if field.is_err() {
            self.left = 0;
        }
        Some(field)
    }
}

impl<'a> Row<'a> {
    /// Decodes the body of a row of an xlog or a snapshot, by the row's type.
    #[inline]
    pub fn decode(&self) -> Result<Body<'a>> {
        match self.row_type {
            row_type if row_type.is_dml() => self.dml().map(Body::Dml),
            row_type if row_type.is_synchro() => self.synchro().map(Body::Synchro),
            RowType::RAFT => self.raft().map(Body::Raft),
            RowType::NOP => Ok(Body::Nop),
            _ => Ok(Body::Other(self.body)),
        }
    }

    /// Decodes the body of a row that changes a space.
    #[inline]
    pub fn dml(&self) -> Result<Dml<'a>> {
        self.parse_dml(None)
    }

    /// The space that the row changes, if it is such a row. It costs less than [`Self::dml`].
    #[inline(always)]
    pub fn space_id(&self) -> Result<Option<u32>> {
        match *self.body {
            _ if !self.row_type.is_dml() => Ok(None),
            [0x81..=0x8f, key::SPACE_ID, 0xcd, high, low, ..] => {
                Ok(Some(u16::from_be_bytes([high, low]).into()))
            }
            _ => find_space_id(self.body),
        }
    }

    /// Whether [`Self::dml`] would succeed, for a row that was read.
    #[inline(always)]
    pub(crate) fn is_sound_dml(&self) -> bool {
        let is_plain_tuple = matches!(
            self.body,
            [0x82, key::SPACE_ID, 0xcd, _, _, key::TUPLE, 0x90..=0x9f, ..]
        );
        is_plain_tuple && matches!(self.row_type, RowType::INSERT | RowType::REPLACE)
            || is_dml(self.row_type, self.body)
    }

    /// Decodes the body of a CONFIRM, ROLLBACK, PROMOTE or DEMOTE row.
    pub fn synchro(&self) -> Result<Synchro<'a>> {
        self.require(self.row_type.is_synchro())?;
        let (mut replica_id, mut lsn, mut term, mut vclock) = (None, None, None, None);
        for field in self.fields()? {
            let (key, value) = field?;
            match u8::try_from(key) {
                Ok(key::REPLICA_ID) => replica_id = Some(Cursor::new(value).read_u32()?),
                Ok(key::LSN) => lsn = Some(Cursor::new(value).read_u64()?),
                Ok(key::TERM) => term = Some(Cursor::new(value).read_u64()?),
                Ok(key::VCLOCK) => vclock = Some(VClock::decode(value).and(Ok(value))?),
                _ => {}
            }
        }
        let replica_id = replica_id.ok_or(DecodeError::MissingKey(key::REPLICA_ID))?;
        if replica_id >= VClock::REPLICAS {
            return Err(DecodeError::OutOfRange);
        }
        Ok(Synchro {
            replica_id,
            lsn: lsn.ok_or(DecodeError::MissingKey(key::LSN))?,
            term,
            vclock,
        })
    }

    /// Decodes the body of a RAFT row.
    pub fn raft(&self) -> Result<Raft<'a>> {
        self.require(self.row_type == RowType::RAFT)?;
        let mut raft = Raft::default();
        for field in self.fields()? {
            let (key, value) = field?;
            let mut cursor = Cursor::new(value);
            match key {
                0 => raft.term = cursor.read_u64()?,
                1 => raft.vote = cursor.read_u32()?,
                2 => raft.state = cursor.read_u32()?,
                3 => raft.vclock = Some(VClock::decode(value).and(Ok(value))?),
                4 => raft.leader_id = cursor.read_u32()?,
                5 => raft.is_leader_seen = cursor.read_bool()?,
                _ => {}
            }
        }
        Ok(raft)
    }

    /// Decodes a statement of a `RUN` file, which names no space.
    pub fn run_statement(&self) -> Result<Request<'a>> {
        self.parse_dml(Some(0)).map(|dml| dml.request)
    }

    /// Decodes a row of a `VYLOG` file.
    pub fn vylog_record(&self) -> Result<VylogRecord<'a>> {
        let Request::Insert { tuple } = self.run_statement()? else {
            return Err(DecodeError::WrongRowType(self.row_type));
        };
        let mut cursor = Cursor::new(tuple);
        if cursor.read_array_len()? < 2 {
            return Err(DecodeError::UnexpectedEnd);
        }
        let record_type = cursor.read_u32()?;
        Ok(VylogRecord {
            record_type,
            fields: Fields::new(cursor.remaining())?,
        })
    }

    /// The keys and values of any body, in their stored order.
    pub fn fields(&self) -> Result<Fields<'a>> {
        Fields::new(self.body)
    }

    #[inline(always)]
    fn require(&self, has_such_body: bool) -> Result<()> {
        if has_such_body {
            Ok(())
        } else {
            Err(DecodeError::WrongRowType(self.row_type))
        }
    }

    #[inline(always)]
    fn parse_dml(&self, default_space_id: Option<u32>) -> Result<Dml<'a>> {
        self.require(self.row_type.is_dml())?;
        let mut cursor = unlimited(self.body);
        let (mut space_id, mut index_id, mut index_base) = (None, 0, 0);
        let (mut tuple, mut key, mut ops) = (None, None, None);
        let (mut old_tuple, mut new_tuple) = (None, None);
        let (mut begin, mut end, mut batch) = (None, None, None);
        for left in (0..cursor.read_map_len()?).rev() {
            match u8::try_from(cursor.read_u64()?) {
                // `Self::space_id` stops at the first, and the two must never differ.
                Ok(key::SPACE_ID) if space_id.is_some() => {
                    return Err(DecodeError::RepeatedKey(key::SPACE_ID));
                }
                Ok(key::SPACE_ID) => space_id = Some(cursor.read_u32()?),
                Ok(key::TUPLE) => tuple = Some(read_array(&mut cursor, left)?),
                Ok(key::KEY) => key = Some(read_array(&mut cursor, left)?),
                Ok(key::INDEX_ID) => index_id = cursor.read_u32()?,
                Ok(key::INDEX_BASE) => index_base = cursor.read_u32()?,
                Ok(key::OPS) => ops = Some(read_array(&mut cursor, left)?),
                Ok(key::OLD_TUPLE) => old_tuple = Some(read_array(&mut cursor, left)?),
                Ok(key::NEW_TUPLE) => new_tuple = Some(read_array(&mut cursor, left)?),
                Ok(key::BEGIN_KEY) => begin = Some(read_array(&mut cursor, left)?),
                Ok(key::END_KEY) => end = Some(read_array(&mut cursor, left)?),
                Ok(key::ARROW) => batch = Some(read_value(&mut cursor, left)?),
                _ => cursor = after_value(cursor)?,
            }
        }
        let tuple = tuple.ok_or(DecodeError::MissingKey(key::TUPLE));
        let key = key.ok_or(DecodeError::MissingKey(key::KEY));
        let request = match self.row_type {
            RowType::INSERT => Request::Insert { tuple: tuple? },
            RowType::REPLACE => Request::Replace { tuple: tuple? },
            // An UPDATE keeps its operations under the key of a tuple.
            RowType::UPDATE => Request::Update {
                key: key?,
                ops: tuple?,
            },
            RowType::DELETE => Request::Delete { key: key? },
            RowType::UPSERT => Request::Upsert {
                tuple: tuple?,
                ops: ops.ok_or(DecodeError::MissingKey(key::OPS))?,
            },
            RowType::DELETE_RANGE => Request::DeleteRange {
                begin: begin.unwrap_or(EMPTY_ARRAY),
                end: end.unwrap_or(EMPTY_ARRAY),
            },
            _ => Request::InsertArrow {
                batch: batch.ok_or(DecodeError::MissingKey(key::ARROW))?,
            },
        };
        let space_id = space_id.or(default_space_id);
        let space_id = space_id.ok_or(DecodeError::MissingKey(key::SPACE_ID))?;
        Ok(Dml {
            space_id,
            index_id,
            index_base,
            request,
            old_tuple,
            new_tuple,
        })
    }
}

fn find_space_id(body: &[u8]) -> Result<Option<u32>> {
    let mut cursor = unlimited(body);
    for _ in 0..cursor.read_map_len()? {
        if cursor.read_u64()? == key::SPACE_ID.into() {
            return cursor.read_u32().map(Some);
        }
        cursor = after_value(cursor)?;
    }
    Ok(None)
}

/// Takes the row's parts, so that the caller need not put the row in memory.
#[inline(never)]
fn is_dml(row_type: RowType, body: &[u8]) -> bool {
    Row::new(row_type, body).parse_dml(None).is_ok()
}

/// A cursor over a body, whose depth the reader has checked against its own limit.
#[inline(always)]
fn unlimited(body: &[u8]) -> Cursor<'_> {
    Cursor::new(body).with_nesting_limit(u32::MAX)
}

#[inline(always)]
fn read_array<'a>(cursor: &mut Cursor<'a>, pairs_left: u32) -> Result<&'a [u8]> {
    match cursor.remaining() {
        [0x90..=0x9f | 0xdc | 0xdd, ..] => read_value(cursor, pairs_left),
        _ => Err(DecodeError::Expected(Kind::Array)),
    }
}

/// A body is exactly one value, so its last field, most often the tuple, needs no second walk.
#[inline(always)]
fn read_value<'a>(cursor: &mut Cursor<'a>, pairs_left: u32) -> Result<&'a [u8]> {
    if pairs_left == 0 {
        Ok(cursor.remaining())
    } else {
        cursor.read_raw()
    }
}
