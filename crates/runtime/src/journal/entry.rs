//! Commits on their way out of the journal.

use std::path::{Path, PathBuf};

use sluicedb_catalog::Change;
use sluicedb_rows::{ColumnType, PackedRows};
use sluicedb_store::Bytes;
use sluicedb_xlog::msgpack::{Cursor, Token};
use sluicedb_xlog::{Follower, Request, Row, RowType, Transaction};

use super::{
    DEFINITIONS, FIRST_RELATION, NOTES, REPLACEMENTS, REPLICA, WEIGHTS, damaged, invert, tuple,
    unusable, vclock,
};
use crate::{Error, Result};

/// Reads the commits after one version and up to another. The writer may go on meanwhile.
///
/// The first is found by reading its file from the start.
pub(crate) fn read(dir: &Path, after: u64, through: u64) -> Result<Entries> {
    let follower = (after < through).then(|| Follower::open(dir, vclock(after)));
    Ok(Entries {
        follower: follower.transpose().map_err(unusable)?,
        dir: dir.to_owned(),
        version: after,
        through,
    })
}

/// Commits in order, with none left out. They end after an error.
pub(crate) struct Entries {
    follower: Option<Follower>,
    dir: PathBuf,
    version: u64,
    through: u64,
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        let follower = self.follower.as_mut()?;
        let entry = match follower.poll() {
            Ok(Some(transaction)) => Entry::parse(&transaction, self.version, self.through),
            Ok(None) => Err(damaged(
                follower.path().unwrap_or(&self.dir),
                follower.position().offset,
                format_args!(
                    "it ends at version {}, before version {}",
                    self.version, self.through
                ),
            )),
            Err(error) => Err(unusable(error)),
        };
        match &entry {
            Ok(entry) if entry.version < self.through => self.version = entry.version,
            _ => self.follower = None,
        }
        Some(entry)
    }
}

/// A commit as it was [recorded](super::Record).
#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) version: u64,
    pub(crate) definitions: Vec<Change>,
    pub(crate) notes: Vec<(Bytes, Option<Bytes>)>,
    pub(crate) replacements: Vec<(u32, Vec<u8>, Vec<u8>)>,
    /// They stay tuples until the caller knows their types, which `definitions` may change.
    tuples: Vec<(u32, PackedRows)>,
    path: PathBuf,
    offset: u64,
}

impl Entry {
    /// The weighted rows of each relation that `types_of` knows.
    ///
    /// A row that was written before a column was added lacks that column.
    pub(crate) fn rows(
        &self,
        types_of: impl Fn(u32) -> Option<Vec<ColumnType>>,
    ) -> Result<Vec<(u32, PackedRows)>> {
        let (mut relations, mut row) = (Vec::new(), Vec::new());
        for (relation, tuples) in &self.tuples {
            let Some(types) = types_of(*relation) else {
                continue;
            };
            let mut rows = PackedRows::default();
            for (tuple, weight) in tuples.iter() {
                row.clear();
                tuple::read(&types, tuple, &mut row).ok_or_else(|| {
                    self.damaged(format_args!(
                        "version {} has a row that does not fit the columns of relation {relation}",
                        self.version
                    ))
                })?;
                rows.push(&row, weight);
            }
            relations.push((*relation, rows));
        }
        Ok(relations)
    }

    fn parse(transaction: &Transaction<'_>, after: u64, through: u64) -> Result<Self> {
        let mut entry = Self {
            version: after,
            path: transaction.path().map(Path::to_owned).unwrap_or_default(),
            offset: transaction.offset(),
            ..Self::default()
        };
        let mut next_weight = None;
        for row in transaction.rows() {
            entry.version += 1;
            if (row.replica_id, row.lsn) != (REPLICA, entry.version) {
                return Err(entry.damaged(format_args!(
                    "the row with LSN {} is missing",
                    entry.version
                )));
            }
            if entry.add(&row, &mut next_weight).is_none() {
                return Err(entry.damaged(format_args!(
                    "the row with LSN {} is not one that this version of SluiceDB writes",
                    row.lsn
                )));
            }
        }
        if entry.version > through {
            return Err(entry.damaged(format_args!("no commit has version {through}")));
        }
        Ok(entry)
    }

    fn add(&mut self, row: &Row<'_>, next_weight: &mut Option<i64>) -> Option<()> {
        if row.row_type == RowType::NOP {
            return Some(());
        }
        let dml = row.dml().ok()?;
        let (tuple, sign) = match dml.request {
            Request::Insert { tuple } => (tuple, 1),
            Request::Delete { key } => (key, -1),
            Request::Replace { tuple } => return self.add_fields(dml.space_id, tuple, next_weight),
            _ => return None,
        };
        let relation = dml.space_id.checked_sub(FIRST_RELATION)?;
        if self.tuples.last().is_none_or(|(last, _)| *last != relation) {
            self.tuples.push((relation, PackedRows::default()));
        }
        let (_, tuples) = self.tuples.last_mut()?;
        tuples.push(tuple, next_weight.take().unwrap_or(sign));
        Some(())
    }

    fn add_fields(
        &mut self,
        space: u32,
        tuple: &[u8],
        next_weight: &mut Option<i64>,
    ) -> Option<()> {
        let mut fields = Cursor::new(tuple);
        match (space, fields.read_array_len().ok()?) {
            (DEFINITIONS, 3) => self.definitions.push(definition(fields)?),
            (NOTES, 2) => {
                let key = Bytes::from(fields.read_bin().ok()?.to_vec());
                let value = match fields.read_token().ok()? {
                    Token::Nil => None,
                    Token::Bin(value) => Some(Bytes::from(value.to_vec())),
                    _ => return None,
                };
                self.notes.push((key, value));
            }
            (REPLACEMENTS, 3) => self.replacements.push((
                fields.read_u32().ok()?,
                fields.read_bin().ok()?.to_vec(),
                fields.read_bin().ok()?.to_vec(),
            )),
            (WEIGHTS, 1) => *next_weight = Some(fields.read_i64().ok()?),
            _ => return None,
        }
        Some(())
    }

    fn damaged(&self, cause: std::fmt::Arguments<'_>) -> Error {
        damaged(&self.path, self.offset, cause)
    }
}

fn definition(mut fields: Cursor<'_>) -> Option<Change> {
    let kind = str::from_utf8(fields.read_str().ok()?).ok()?.parse().ok()?;
    let id = fields.read_u32().ok()?;
    let json = match fields.read_token().ok()? {
        Token::Nil => None,
        Token::Str(json) => Some(json.to_vec()),
        Token::Bin(hidden) => Some(invert(hidden)),
        _ => return None,
    };
    let json = json.map(String::from_utf8).transpose().ok()?;
    Some(Change { kind, id, json })
}
