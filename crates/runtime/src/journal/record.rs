//! A commit on its way into the journal.

use sluicedb_catalog::Change;
use sluicedb_rows::{ColumnType, PackedRows};
use sluicedb_store::Bytes;
use sluicedb_xlog::msgpack::Token;
use sluicedb_xlog::{Dml, Request, Row, RowType};

use super::tuple::{self, put};
use super::{BLOCK_BYTES_MAX, DEFINITIONS, FIRST_RELATION, NOTES, REPLACEMENTS, WEIGHTS, invert};
use crate::{Error, Result};

/// The most that a row's type, replica, LSN, time and place in its transaction take.
const ROW_HEADER_BYTES_MAX: usize = 33;

/// Room for a commit of a few small rows.
const USUAL_BYTES: usize = 256;

/// All that one commit changes.
#[derive(Default)]
pub(crate) struct Record<'a> {
    pub(crate) definitions: &'a [Change],
    /// Each relation's id and types, with its weighted rows in their exact encoding.
    pub(crate) rows: Vec<(u32, &'a [ColumnType], &'a PackedRows)>,
    /// The engine's own keys, with their values or none if they are gone.
    pub(crate) notes: &'a [(Bytes, Option<Bytes>)],
    /// What hooks stored in place of the rows that a view computed.
    pub(crate) replacements: &'a [(u32, Vec<u8>, Vec<u8>)],
}

/// The rows of a commit, which has no version yet. There is at least one.
pub(crate) struct Encoded {
    bodies: Vec<u8>,
    /// Each row's type, and where its body ends.
    ends: Vec<(RowType, u32)>,
}

/// Encodes a commit, which may take up to 2 GiB in the journal.
pub(crate) fn encode(record: &Record<'_>) -> Result<Encoded> {
    encode_within(record, BLOCK_BYTES_MAX)
}

pub(super) fn encode_within(record: &Record<'_>, limit: usize) -> Result<Encoded> {
    let mut encoder = Encoder {
        encoded: Encoded {
            bodies: Vec::with_capacity(USUAL_BYTES),
            ends: Vec::new(),
        },
        tuple: Vec::with_capacity(USUAL_BYTES),
        limit,
    };
    for change in record.definitions {
        encoder.definition(change)?;
    }
    for &(relation, types, rows) in &record.rows {
        let space = FIRST_RELATION.checked_add(relation).ok_or_else(|| {
            Error::TooLarge(format!("the journal has no space for the id {relation}"))
        })?;
        for (row, weight) in rows.iter() {
            encoder.row(space, types, row, weight)?;
        }
    }
    for (key, value) in record.notes {
        encoder.fields(
            NOTES,
            &[
                Token::Bin(key),
                value.as_deref().map_or(Token::Nil, Token::Bin),
            ],
        )?;
    }
    for (view, computed, outcome) in record.replacements {
        let view = Token::Uint((*view).into());
        encoder.fields(
            REPLACEMENTS,
            &[view, Token::Bin(computed), Token::Bin(outcome)],
        )?;
    }
    if encoder.encoded.ends.is_empty() {
        encoder.encoded.ends.push((RowType::NOP, 0));
    }
    Ok(encoder.encoded)
}

impl Encoded {
    /// How far the commit moves the version.
    pub(crate) fn row_count(&self) -> u64 {
        self.ends.len() as u64
    }

    /// The most bytes that it takes in a block.
    pub(super) fn size(&self) -> usize {
        self.bodies.len() + self.ends.len() * ROW_HEADER_BYTES_MAX
    }

    pub(super) fn rows(&self, timestamp: f64) -> impl Iterator<Item = Row<'_>> + Clone {
        self.ends.iter().scan(0, move |start, &(row_type, end)| {
            let start = std::mem::replace(start, end);
            let mut row = Row::new(row_type, &self.bodies[start as usize..end as usize]);
            row.timestamp = timestamp;
            Some(row)
        })
    }
}

struct Encoder {
    encoded: Encoded,
    /// The tuple of the row being added.
    tuple: Vec<u8>,
    limit: usize,
}

impl Encoder {
    fn definition(&mut self, change: &Change) -> Result<()> {
        let hidden;
        let json = match &change.json {
            None => Token::Nil,
            Some(json) if change.may_hold_secret() => {
                hidden = invert(json.as_bytes());
                Token::Bin(&hidden)
            }
            Some(json) => Token::Str(json.as_bytes()),
        };
        let kind = change.kind.to_string();
        self.fields(
            DEFINITIONS,
            &[
                Token::Str(kind.as_bytes()),
                Token::Uint(change.id.into()),
                json,
            ],
        )
    }

    fn row(&mut self, space: u32, types: &[ColumnType], row: &[u8], weight: i64) -> Result<()> {
        if weight.unsigned_abs() != 1 {
            if weight == 0 {
                return Ok(());
            }
            self.fields(WEIGHTS, &[Token::Int(weight)])?;
        }
        tuple::write(types, row, &mut self.tuple)?;
        self.finish_row(space, |tuple| match weight {
            ..0 => Request::Delete { key: tuple },
            _ => Request::Insert { tuple },
        })
    }

    fn fields(&mut self, space: u32, fields: &[Token<'_>]) -> Result<()> {
        put(&mut self.tuple, Token::Array(fields.len() as u32));
        fields.iter().for_each(|&field| put(&mut self.tuple, field));
        self.finish_row(space, |tuple| Request::Replace { tuple })
    }

    fn finish_row(&mut self, space: u32, request: impl FnOnce(&[u8]) -> Request<'_>) -> Result<()> {
        let Encoded { bodies, ends } = &mut self.encoded;
        let row_type = Dml::new(space, request(&self.tuple))
            .encode(bodies)
            .row_type;
        ends.push((row_type, bodies.len() as u32));
        self.tuple.clear();
        if self.encoded.size() > self.limit {
            return Err(Error::TooLarge(format!(
                "the transaction takes more than the limit of {} MiB in the journal; commit it in parts",
                self.limit >> 20
            )));
        }
        Ok(())
    }
}
