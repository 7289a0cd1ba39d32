//! Rows and their headers.

use std::{fmt, ops};

use crate::encode::Map;
use crate::msgpack::Cursor;
use crate::{DecodeError, Error, ErrorKind, VClock};

/// Tarantool holds LSNs as signed numbers.
pub(crate) const LSN_MAX: u64 = i64::MAX as u64;

mod key {
    pub(super) const TYPE: u8 = 0x00;
    pub(super) const REPLICA_ID: u8 = 0x02;
    pub(super) const LSN: u8 = 0x03;
    pub(super) const TIMESTAMP: u8 = 0x04;
    pub(super) const GROUP_ID: u8 = 0x07;
    pub(super) const TSN_OFFSET: u8 = 0x08;
    pub(super) const FLAGS: u8 = 0x09;
    pub(super) const STREAM_ID: u8 = 0x0a;
}

/// What a row does. It displays as its name, or as its number if it has none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowType(pub u32);

macro_rules! row_types {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        impl RowType {
            $($(#[$doc])* pub const $name: Self = Self($code);)*

            /// The name of the constant for this type, if there is one.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

row_types! {
    /// Adds a tuple.
    INSERT = 2,
    /// Adds or overwrites a tuple.
    REPLACE = 3,
    /// Changes the tuple with a key, if there is one.
    UPDATE = 4,
    /// Removes the tuple with a key, if there is one.
    DELETE = 5,
    /// Adds a tuple or changes the one that has its key.
    UPSERT = 9,
    /// Only advances the vclock. It has no body, and may carry a commit.
    NOP = 12,
    /// Adds the tuples of an Arrow batch.
    INSERT_ARROW = 17,
    /// Removes a range of primary keys.
    DELETE_RANGE = 18,
    /// Records the state of leader election.
    RAFT = 30,
    /// Gives the synchronous queue a new owner.
    PROMOTE = 31,
    /// Leaves the synchronous queue without an owner.
    DEMOTE = 32,
    /// Commits synchronous transactions up to an LSN.
    CONFIRM = 40,
    /// Undoes synchronous transactions from an LSN on.
    ROLLBACK = 41,
    /// Describes a vinyl run, in an `INDEX` file.
    RUN_INFO = 100,
    /// Describes a page of a vinyl run, in an `INDEX` file.
    PAGE_INFO = 101,
    /// Lists the offsets of a page's rows, in a `RUN` file.
    ROW_INDEX = 102,
}

impl RowType {
    /// Whether such a row changes a space.
    #[inline]
    pub fn is_dml(self) -> bool {
        matches!(
            self,
            Self::INSERT
                | Self::REPLACE
                | Self::UPDATE
                | Self::DELETE
                | Self::UPSERT
                | Self::INSERT_ARROW
                | Self::DELETE_RANGE
        )
    }

    /// Whether such a row decides the fate of synchronous transactions.
    #[inline]
    pub fn is_synchro(self) -> bool {
        matches!(
            self,
            Self::CONFIRM | Self::ROLLBACK | Self::PROMOTE | Self::DEMOTE
        )
    }
}

impl fmt::Display for RowType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => fmt::Display::fmt(&self.0, f),
        }
    }
}

impl fmt::Debug for RowType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The flags on the last row of a transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Flags(pub u8);

impl Flags {
    /// The row ends its transaction.
    pub const COMMIT: Self = Self(1);
    /// The transaction shares the fate of the synchronous ones before it.
    pub const WAIT_SYNC: Self = Self(2);
    /// The transaction is synchronous: a later row confirms it or rolls it back.
    pub const WAIT_ACK: Self = Self(4);

    /// Whether all of `flags` are set.
    #[inline]
    pub fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }
}

impl ops::BitOr for Flags {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A row: its decoded header, and its body as borrowed MessagePack.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// What the row does.
    pub row_type: RowType,
    /// The replica where the row was first written, below 32. It is 0 for a local row.
    pub replica_id: u32,
    /// 1 for a row that is not replicated, otherwise 0.
    pub group_id: u32,
    /// The row's number among those of its replica. In a snapshot it is only a row counter.
    pub lsn: u64,
    /// The transaction's id: the LSN of its first row that is not local, or else of its first.
    pub tsn: u64,
    /// Seconds since 1970 by the clock of the file's writer, or 0. It can go backwards.
    pub timestamp: f64,
    /// The client stream that sent the request, or 0.
    pub stream_id: u64,
    /// The flags. [`Flags::COMMIT`] is set on every last row, also where the file only implies it.
    pub flags: Flags,
    /// One MessagePack value, or nothing for a NOP.
    pub body: &'a [u8],
}

impl<'a> Row<'a> {
    /// A row that commits, with every number 0.
    #[inline]
    pub const fn new(row_type: RowType, body: &'a [u8]) -> Self {
        Self {
            row_type,
            replica_id: 0,
            group_id: 0,
            lsn: 0,
            tsn: 0,
            timestamp: 0.0,
            stream_id: 0,
            flags: Flags::COMMIT,
            body,
        }
    }

    /// The same row with another replica id and LSN, as a transaction of its own.
    #[inline]
    #[must_use]
    pub const fn at(self, replica_id: u32, lsn: u64) -> Self {
        Self {
            replica_id,
            lsn,
            tsn: lsn,
            ..self
        }
    }

    /// The same header with another body.
    #[inline]
    #[must_use]
    pub const fn with_body<'b>(&self, body: &'b [u8]) -> Row<'b> {
        Row { body, ..*self }
    }

    /// Whether the row ends its transaction.
    #[inline]
    pub fn is_commit(&self) -> bool {
        self.flags.contains(Flags::COMMIT)
    }

    /// Whether the row belongs to this instance alone and is not replicated.
    #[inline]
    pub fn is_local(&self) -> bool {
        self.group_id == 1
    }

    /// Decodes the row at the start of `bytes` and returns its length too.
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8], nesting: u32) -> Result<(Self, usize), DecodeError> {
        let mut cursor = Cursor::new(bytes).with_nesting_limit(nesting);
        let mut row = Self::new(RowType(0), &[]);
        let (mut row_type, mut tsn_offset, mut flags) = (None, None, 0);
        let mut keys_left = cursor.read_map_len()?;
        // Nearly every row of a log starts with these four keys, and they need no dispatch.
        if let [
            key::TYPE,
            code @ ..0x80,
            key::REPLICA_ID,
            id @ ..0x80,
            key::LSN,
            ref rest @ ..,
        ] = *cursor.remaining()
            && keys_left >= 4
        {
            (row_type, row.replica_id) = (Some(RowType(code.into())), id.into());
            cursor = Cursor::new(rest).with_nesting_limit(nesting);
            row.lsn = cursor.read_u64()?;
            keys_left -= 3;
            if let [key::TIMESTAMP, ref rest @ ..] = *cursor.remaining() {
                cursor = Cursor::new(rest).with_nesting_limit(nesting);
                row.timestamp = cursor.read_f64()?;
                keys_left -= 1;
            }
        }
        for _ in 0..keys_left {
            match u8::try_from(cursor.read_u64()?) {
                Ok(key::TYPE) => row_type = Some(RowType(cursor.read_u32()?)),
                Ok(key::REPLICA_ID) => row.replica_id = cursor.read_u32()?,
                Ok(key::LSN) => row.lsn = cursor.read_u64()?,
                Ok(key::TIMESTAMP) => row.timestamp = cursor.read_f64()?,
                Ok(key::GROUP_ID) => row.group_id = cursor.read_u32()?,
                Ok(key::TSN_OFFSET) => tsn_offset = Some(cursor.read_u64()?),
                Ok(key::FLAGS) => flags = cursor.read_u64()?,
                Ok(key::STREAM_ID) => row.stream_id = cursor.read_u64()?,
                _ => cursor = after_value(cursor)?,
            }
        }
        if row.replica_id >= VClock::REPLICAS || row.lsn > LSN_MAX || flags > u8::MAX.into() {
            return Err(DecodeError::OutOfRange);
        }
        row.row_type = row_type.ok_or(DecodeError::MissingKey(key::TYPE))?;
        row.tsn = row.lsn.wrapping_sub(tsn_offset.unwrap_or(0));
        row.flags = Flags(flags as u8 | u8::from(tsn_offset.is_none()));
        if row.row_type != RowType::NOP {
            row.body = cursor.read_raw()?;
        }
        Ok((row, bytes.len() - cursor.remaining().len()))
    }

    /// Checks that the row would read back as it is. Rows have no lengths, so a body that is not
    /// exactly one value would spoil those after it too.
    pub(crate) fn validate(&self, nesting: u32) -> Result<(), Error> {
        let mut body = Cursor::new(self.body).with_nesting_limit(nesting);
        if self.row_type != RowType::NOP {
            body.skip()?;
        }
        let fault = if !body.is_empty() {
            "a row's body must be one MessagePack value, and a NOP's must be empty"
        } else if self.replica_id >= VClock::REPLICAS {
            "replica ids go from 0 to 31"
        } else if self.lsn > LSN_MAX {
            "LSNs go from 0 to 2^63 - 1"
        } else {
            return Ok(());
        };
        Err(ErrorKind::InvalidInput(fault).into())
    }

    /// Appends the row as Tarantool encodes it.
    #[inline]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        fn unless_zero(header: &mut Map<'_>, key: u8, value: u64) {
            if value != 0 {
                header.uint(key, value);
            }
        }
        let header = &mut Map::start(out);
        header.uint(key::TYPE, self.row_type.0.into());
        unless_zero(header, key::REPLICA_ID, self.replica_id.into());
        unless_zero(header, key::GROUP_ID, self.group_id.into());
        unless_zero(header, key::LSN, self.lsn);
        if self.timestamp != 0.0 {
            header.float(key::TIMESTAMP, self.timestamp);
        }
        let mut flags = self.flags.0;
        if self.is_commit() && self.tsn == self.lsn {
            flags &= !Flags::COMMIT.0;
        } else {
            header.uint(key::TSN_OFFSET, self.lsn.wrapping_sub(self.tsn));
        }
        unless_zero(header, key::STREAM_ID, self.stream_id);
        unless_zero(header, key::FLAGS, flags.into());
        out.extend_from_slice(self.body);
    }
}

/// Skips the value of an unknown key, out of the way of the hot path.
#[cold]
pub(crate) fn after_value(mut cursor: Cursor<'_>) -> Result<Cursor<'_>, DecodeError> {
    cursor.skip().map(|()| cursor)
}
