//! The messages of a replication stream, in version 1 of `pgoutput`'s protocol.

use sluicedb_connector::Result;

use crate::connection::unexpected;
use crate::lsn::Lsn;

pub(super) enum Message<'a> {
    /// All that commits before this place has been sent.
    Keepalive {
        sent: Lsn,
        wants_reply: bool,
    },
    /// With where its commit record starts.
    Begin(Lsn),
    /// With where its commit record ends.
    Commit(Lsn),
    Relation(u32, Vec<Described>),
    /// An insert has no old row, and a delete no new one. An update has an old row only if its key
    /// has changed, or the whole row is its identity.
    Change {
        member: u32,
        is_insert: bool,
        old: Option<Tuple<'a>>,
        new: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    /// Of origins and types.
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Described {
    pub(super) name: String,
    pub(super) type_oid: u32,
    pub(super) modifier: i32,
    /// Whether old rows have it.
    pub(super) is_identity: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    /// A TOASTed value that the update has not touched.
    Unchanged,
    Text(&'a [u8]),
}

/// Its cells have been checked.
#[derive(Clone, Copy)]
pub(super) struct Tuple<'a> {
    pub(super) width: usize,
    cells: Cursor<'a>,
}

impl<'a> Tuple<'a> {
    #[inline]
    pub(super) fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let mut cursor = self.cells;
        (0..self.width).map_while(move |_| cursor.cell())
    }
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    #[inline]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    fn number(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn lsn(&mut self) -> Option<Lsn> {
        self.take().map(u64::from_be_bytes).map(Lsn)
    }

    fn string(&mut self) -> Option<String> {
        let bytes = self.0.split_off(..=memchr::memchr(0, self.0)?)?;
        Some(String::from_utf8_lossy(&bytes[..bytes.len() - 1]).into_owned())
    }

    #[inline]
    fn cell(&mut self) -> Option<Cell<'a>> {
        match self.byte()? {
            b'n' => Some(Cell::Null),
            b'u' => Some(Cell::Unchanged),
            b't' => {
                let length = self.number()? as usize;
                self.0.split_off(..length).map(Cell::Text)
            }
            _ => None,
        }
    }

    /// The tuple that comes next, if it has one of these tags.
    #[inline]
    fn tuple(&mut self, tags: &[u8]) -> Option<Option<Tuple<'a>>> {
        if !self.0.first().is_some_and(|own| tags.contains(own)) {
            return Some(None);
        }
        self.byte()?;
        let (width, cells) = (usize::from(u16::from_be_bytes(self.take()?)), *self);
        (0..width).try_for_each(|_| self.cell().map(drop))?;
        Some(Some(Tuple { width, cells }))
    }

    fn relation(&mut self) -> Option<Message<'a>> {
        let (member, _schema, _name, _identity) =
            (self.number()?, self.string()?, self.string()?, self.byte()?);
        let count = u16::from_be_bytes(self.take()?);
        let column = |_| {
            Some(Described {
                is_identity: self.byte()? & 1 == 1,
                name: self.string()?,
                type_oid: self.number()?,
                modifier: self.number()?.cast_signed(),
            })
        };
        Some(Message::Relation(
            member,
            (0..count).map(column).collect::<Option<_>>()?,
        ))
    }

    #[inline]
    fn message(&mut self) -> Option<Message<'a>> {
        match self.byte()? {
            b'k' => {
                let (sent, _time) = (self.lsn()?, self.take::<8>()?);
                let wants_reply = self.byte()? == 1;
                return Some(Message::Keepalive { sent, wants_reply });
            }
            // Two places and a time.
            b'w' => drop(self.take::<24>()?),
            _ => return None,
        }
        Some(match self.byte()? {
            b'B' => Message::Begin(self.lsn()?),
            // Flags, and where the record starts.
            b'C' => Message::Commit(self.take::<9>().and_then(|_| self.lsn())?),
            b'R' => self.relation()?,
            kind @ (b'I' | b'U' | b'D') => {
                let (member, old, new) = (self.number()?, self.tuple(b"KO")?, self.tuple(b"N")?);
                let is_whole = matches!(
                    (kind, old, new),
                    (b'I', None, Some(_)) | (b'U', _, Some(_)) | (b'D', Some(_), None)
                );
                let is_insert = kind == b'I';
                is_whole.then_some(Message::Change {
                    member,
                    is_insert,
                    old,
                    new,
                })?
            }
            b'T' => {
                let (count, _options) = (self.number()?, self.byte()?);
                Message::Truncate((0..count).map(|_| self.number()).collect::<Option<_>>()?)
            }
            b'O' | b'Y' => Message::Other,
            _ => return None,
        })
    }
}

#[inline]
pub(super) fn parse(bytes: &[u8]) -> Result<Message<'_>> {
    Cursor(bytes)
        .message()
        .ok_or_else(|| unexpected("a message of the stream can't be read"))
}

/// Tells the server what has come, and what it need not keep any more.
pub(super) fn status(
    received: Lsn,
    durable: Lsn,
    micros_since_2000: i64,
    wants_reply: bool,
) -> Vec<u8> {
    let places = [received, durable, durable].map(|own| own.0.to_be_bytes());
    [
        b"r",
        &places.concat()[..],
        &micros_since_2000.to_be_bytes(),
        &[wants_reply.into()],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_is_cut_short_is_an_error() {
        let update = [
            b"w",
            &[0; 24][..],
            b"U\0\0\0\x07K\0\x01t\0\0\0\x011N\0\x02t\0\0\0\x0242u",
        ]
        .concat();
        let Ok(Message::Change {
            member: 7,
            old: Some(old),
            new: Some(new),
            ..
        }) = parse(&update)
        else {
            panic!("another message");
        };
        assert!(matches!(
            old.cells().collect::<Vec<_>>()[..],
            [Cell::Text(b"1")]
        ));
        assert!(matches!(
            new.cells().collect::<Vec<_>>()[..],
            [Cell::Text(b"42"), Cell::Unchanged]
        ));
        assert!((0..update.len()).all(|length| parse(&update[..length]).is_err()));
    }
}
