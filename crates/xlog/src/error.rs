//! What can go wrong, and where.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use uuid::Uuid;

use crate::{FileType, VClock};

/// The result of an operation on a journal.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause, with the file and the byte offset where they are known.
// Boxed, so that a result on the path of every row stays small.
#[derive(Debug)]
pub struct Error(Box<Located>);

#[derive(Debug)]
struct Located {
    kind: ErrorKind,
    path: Option<PathBuf>,
    offset: Option<u64>,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The file or directory at fault.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The offset in the file of the block at fault.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// Names the file, unless one is named already.
    #[cold]
    #[must_use]
    pub fn in_file<'a>(mut self, path: impl Into<Option<&'a Path>>) -> Self {
        if self.0.path.is_none() {
            self.0.path = path.into().map(Path::to_owned);
        }
        self
    }

    /// Names the byte offset, unless one is named already.
    #[cold]
    #[must_use]
    pub fn at_offset(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::NotFound)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.path(), self.offset()) {
            (Some(path), Some(offset)) => write!(f, "{} at byte {offset}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(offset)) => write!(f, "at byte {offset}: ")?,
            (None, None) => {}
        }
        self.kind().fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Located {
            kind,
            path: None,
            offset: None,
        }))
    }
}

impl From<io::Error> for Error {
    #[cold]
    fn from(cause: io::Error) -> Self {
        ErrorKind::Io(cause).into()
    }
}

impl From<DecodeError> for Error {
    #[cold]
    fn from(cause: DecodeError) -> Self {
        ErrorKind::BadRow(cause).into()
    }
}

/// Adds a path to any failure.
pub(crate) trait InFile<T> {
    fn in_file<'a>(self, path: impl Into<Option<&'a Path>>) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    #[inline]
    fn in_file<'a>(self, path: impl Into<Option<&'a Path>>) -> Result<T> {
        self.map_err(|error| error.into().in_file(path))
    }
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused.
    #[error("{0}")]
    Io(io::Error),
    /// The file is empty or ends inside its header, as one does while it is being created.
    #[error("the file ends inside its header")]
    IncompleteHeader,
    /// The header is not that of a journal file in a known format.
    #[error("bad file header: {0}")]
    BadHeader(String),
    /// The file is of another type than its name or its use calls for.
    #[error("expected a file of type {expected}, found {found}")]
    WrongFileType {
        /// The type called for.
        expected: FileType,
        /// The type in the header.
        found: FileType,
    },
    /// The framing of a block is damaged.
    #[error("damaged block: {0}")]
    BadBlock(&'static str),
    /// A block's payload is not what was written.
    #[error("damaged block: its checksum is {computed:#010x}, but {stored:#010x} was written")]
    Checksum {
        /// The checksum in the block's header.
        stored: u32,
        /// The checksum of the payload.
        computed: u32,
    },
    /// A block's payload is not valid zstd.
    #[error("damaged block: cannot decompress it: {0}")]
    Decompression(&'static str),
    /// A row cannot be decoded.
    #[error("bad row: {0}")]
    BadRow(DecodeError),
    /// A size is above one of the [`Limits`](crate::Limits).
    #[error("{what} is larger than the limit of {limit} bytes")]
    TooLarge {
        /// What was measured.
        what: &'static str,
        /// The limit in force.
        limit: usize,
    },
    /// A transaction is followed by another, or by the end marker, before it commits.
    #[error("transaction {tsn} has no commit row")]
    Uncommitted {
        /// The transaction's id.
        tsn: u64,
    },
    /// The first rows of a transaction were lost to damage. Only salvage reports this.
    #[error("the first rows of transaction {tsn} are lost")]
    Headless {
        /// The transaction's id.
        tsn: u64,
    },
    /// A file that is complete or worthless, such as a snapshot, has no end marker.
    #[error("the file is cut short: it has no end marker")]
    Truncated,
    /// A row does not come after the one before it from the same replica.
    #[error("LSN {lsn} of replica {replica_id} does not come after LSN {previous}")]
    LsnOrder {
        /// The origin of the row.
        replica_id: u32,
        /// The row's LSN.
        lsn: u64,
        /// The LSN that the log had reached.
        previous: u64,
    },
    /// A file's name is not the sum of its vclock.
    #[error("the file's name does not match its vclock, whose sum is {sum}")]
    WrongName {
        /// The signature that the name should show.
        sum: u64,
    },
    /// A file was written by another instance.
    #[error("the file was written by instance {found}, not by {expected}")]
    WrongInstance {
        /// The instance asked for, or the writer of the other files.
        expected: Uuid,
        /// The writer of this file.
        found: Uuid,
    },
    /// The rows after a position are no longer in the directory.
    #[error("the logs after {wanted} are gone: what is left starts at {available}")]
    Collected {
        /// The position to go on from.
        wanted: Box<VClock>,
        /// The position of the first file that is left.
        available: Box<VClock>,
    },
    /// A file in the middle of the log is missing or cut short.
    #[error("rows are missing: the log reaches {reached}, but this file starts at {next}")]
    Gap {
        /// The position after the last row read.
        reached: Box<VClock>,
        /// The position of the next file.
        next: Box<VClock>,
    },
    /// A file names another predecessor than the file before it.
    #[error(
        "the file follows one that starts at {expected}, but the one before it starts at {found}"
    )]
    BrokenChain {
        /// The file's `PrevVClock`.
        expected: Box<VClock>,
        /// The `VClock` of the file before it.
        found: Box<VClock>,
    },
    /// The writer lost rows that were read, and has reused their LSNs.
    #[error("the log was rewound: rows up to {reached} were read, but this file starts at {next}")]
    Diverged {
        /// The position after the last row read.
        reached: Box<VClock>,
        /// The position of the next file.
        next: Box<VClock>,
    },
    /// A log that is to be continued ends before the position that it should have reached.
    #[error("the log ends at {reached}, before {wanted}")]
    Behind {
        /// The position after the log's last whole transaction.
        reached: Box<VClock>,
        /// The position asked for.
        wanted: Box<VClock>,
    },
    /// A file no longer holds blocks that were read from it.
    #[error("the file shrank to {size} bytes and lost rows that were already read")]
    Shrunk {
        /// The file's present size.
        size: u64,
    },
    /// The starting position covers some rows of a transaction but not all.
    #[error("the starting position is inside transaction {tsn}")]
    InsideTransaction {
        /// The transaction's id.
        tsn: u64,
    },
    /// A writer refused its input and wrote none of it. It can still be used.
    #[error("cannot write: {0}")]
    InvalidInput(&'static str),
    /// A write or sync failed earlier, so what the file holds is unknown.
    #[error("an earlier write failed, so nothing more can be written")]
    Poisoned,
}

/// Why some bytes are not the MessagePack value, row or extension asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end inside a value.
    #[error("the data ends inside a value")]
    UnexpectedEnd,
    /// The byte `0xc1`, which MessagePack never uses, starts a value.
    #[error("a value starts with the reserved byte 0xc1")]
    Reserved,
    /// A value is not of this kind.
    #[error("expected {0}")]
    Expected(crate::msgpack::Kind),
    /// An integer does not fit its use.
    #[error("an integer is out of range")]
    OutOfRange,
    /// Arrays and maps are nested deeper than this limit.
    #[error("values are nested more than {0} deep")]
    TooDeep(u32),
    /// A row's header or body lacks this key.
    #[error("key {0:#04x} is missing")]
    MissingKey(u8),
    /// A row's body has this key twice, which leaves its meaning in doubt.
    #[error("key {0:#04x} is repeated")]
    RepeatedKey(u8),
    /// The row's type has no body of the kind asked for.
    #[error("a row of type {0} has no such body")]
    WrongRowType(crate::RowType),
    /// The payload of an extension of this type is malformed.
    #[error("malformed value of extension type {0}")]
    BadExtension(i8),
}
