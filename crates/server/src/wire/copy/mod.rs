//! `COPY` between a client and the database, in PostgreSQL's three formats.

mod export;
mod import;
mod options;
mod records;
mod staging;

/// How the binary format starts.
const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// The line that may end the other formats.
const END_MARK: &[u8] = b"\\.";
/// The letters that stand for control characters after a backslash.
const ESCAPES: [(u8, u8); 6] = [
    (b'b', 8),
    (b't', 9),
    (b'n', 10),
    (b'v', 11),
    (b'f', 12),
    (b'r', 13),
];
