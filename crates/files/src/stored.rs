//! What a source stores for a piece, and how that becomes rows again.
//!
//! It is the length of a JSON [`Record`], as four bytes, then that record, and then any rows that are
//! kept: in the engine's encoding, one after another, compressed with zstd.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sluicedb_rows::{
    ChangeBatch, Column, DamagedRow, Failures, NativeFormat, PackedRows, RowDecoder, RowEncoder,
    RowFormat, value_length,
};

use crate::layout::Layout;
use crate::listing::{Stamp, list};
use crate::piece::{Extent, Piece, batch_without};
use crate::rows::{Wanted, changed_column};

const ZSTD_LEVEL: i32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    InFile(Box<Reference>),
    /// The rows follow, with these columns.
    Kept(Vec<Column>),
}

/// Where a piece lies, and how it was read.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reference {
    pub(crate) path: String,
    /// That of the source.
    pub(crate) pattern: PathBuf,
    pub(crate) inode: u64,
    pub(crate) position: u64,
    pub(crate) length: u64,
    pub(crate) fingerprint: u64,
    pub(crate) rows: usize,
    /// Those that were bad or late.
    pub(crate) left_out: Vec<Range<usize>>,
    pub(crate) layout: Layout,
}

fn store(record: &Record, rows: &[u8]) -> io::Result<Vec<u8>> {
    let record = serde_json::to_vec(record)?;
    Ok([&(record.len() as u32).to_be_bytes()[..], &record, rows].concat())
}

fn load(stored: &[u8]) -> Option<(Record, &[u8])> {
    let (length, rest) = stored.split_first_chunk()?;
    let (record, kept) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    Some((serde_json::from_slice(record).ok()?, kept))
}

/// Whether the rows are kept, or lie where they did for this process too.
pub(crate) fn can_read(stored: &[u8]) -> bool {
    load(stored).is_some_and(|(record, _)| match record {
        Record::Kept(_) => true,
        Record::InFile(own) => matches!(own.piece_in(Path::new(&own.path)), Ok(Some(_))),
    })
}

pub(crate) fn reference(reference: Reference) -> io::Result<Vec<u8>> {
    store(&Record::InFile(Box::new(reference)), &[])
}

pub(crate) fn kept(columns: &[Column], batch: &ChangeBatch) -> io::Result<Vec<u8>> {
    let (encoder, mut rows) = (RowEncoder::exact(batch.columns()), Vec::new());
    (0..batch.len()).for_each(|row| encoder.encode(row, &mut rows));
    store(
        &Record::Kept(columns.to_vec()),
        &zstd::encode_all(&rows[..], ZSTD_LEVEL)?,
    )
}

impl Reference {
    fn piece_in(&self, path: &Path) -> io::Result<Option<Piece>> {
        let (position, length, fingerprint) = (self.position, self.length, self.fingerprint);
        Extent {
            position,
            length,
            fingerprint,
        }
        .piece_in(path, &self.layout)
    }

    /// A file that was rotated is still in its folder, under another name.
    fn piece_in_renamed(&self) -> Option<Piece> {
        let mut others = fs::read_dir(Path::new(&self.path).parent()?)
            .ok()?
            .flatten();
        let is_it = |own: &fs::DirEntry| {
            own.metadata()
                .is_ok_and(|own| own.is_file() && Stamp::of(&own).inode == self.inode)
        };
        self.piece_in(&others.find(is_it)?.path()).ok()?
    }

    fn piece_in_moved(&self) -> Option<Piece> {
        let listed = list(&self.pattern).ok()??;
        let found = listed.iter().find(|own| own.stamp.inode == self.inode)?;
        self.piece_in(Path::new(&found.path)).ok()?
    }

    fn read(&self, columns: &[Column], weight: i64) -> Result<ChangeBatch, String> {
        let piece = match self.piece_in(Path::new(&self.path)) {
            Ok(Some(piece)) => piece,
            missed => self
                .piece_in_renamed()
                .or_else(|| self.piece_in_moved())
                .ok_or_else(|| match missed {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                        "it is gone".to_owned()
                    }
                    Err(cause) => cause.to_string(),
                    Ok(_) => "it has changed".to_owned(),
                })?,
        };
        let checks_all = false;
        let parsed = piece.parse(
            &self.layout,
            Wanted {
                columns,
                checks_all,
            },
        )?;
        let is_left_out = |row: usize| {
            let first = self.left_out.partition_point(|own| own.end <= row);
            self.left_out
                .get(first)
                .is_some_and(|own| own.contains(&row))
        };
        if parsed.rows != self.rows || !parsed.bad.iter().all(|own| is_left_out(own.row)) {
            return Err("its rows no longer read as they did".to_owned());
        }
        Ok(batch_without(
            parsed.arrays,
            parsed.rows,
            &self.left_out,
            weight,
        ))
    }
}

pub(crate) struct PieceFormat {
    columns: Vec<Column>,
}

impl PieceFormat {
    pub(crate) fn new(columns: &[Column]) -> Self {
        Self {
            columns: columns.to_vec(),
        }
    }

    fn read_kept(
        &self,
        stored: &[Column],
        compressed: &[u8],
        weight: i64,
    ) -> Result<Result<ChangeBatch, String>, DamagedRow> {
        let is_stored = |wanted: &&Column| {
            stored
                .iter()
                .any(|own| (own.id, own.column_type) == (wanted.id, wanted.column_type))
        };
        if let Some(changed) = self.columns.iter().find(|own| !is_stored(own)) {
            return Ok(Err(changed_column(changed)));
        }
        let bytes = zstd::decode_all(compressed).map_err(|_| DamagedRow)?;
        let (mut rest, mut rows) = (&bytes[..], PackedRows::default());
        while !rest.is_empty() {
            let length = stored.iter().try_fold(0, |length, own| {
                Ok(length + value_length(own.column_type, &rest[length..])?)
            })?;
            rows.push(rest.split_off(..length).ok_or(DamagedRow)?, weight);
        }
        let format = NativeFormat::new(stored, &self.columns).ok_or(DamagedRow)?;
        format
            .decode(&rows, 0..rows.len(), &mut Failures::default())
            .map(Ok)
    }
}

impl RowFormat for PieceFormat {
    /// The engine gives it one stored row at a time.
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow> {
        assert_eq!(range.len(), 1, "a piece is a batch of its own");
        let (record, kept) = load(rows.row(range.start)).ok_or(DamagedRow)?;
        let weight = rows.weights()[range.start];
        let read = match record {
            Record::Kept(stored) => self.read_kept(&stored, kept, weight)?,
            Record::InFile(own) => own.read(&self.columns, weight).map_err(|cause| {
                format!(
                    "the rows of {} can't be read again: {cause}. Put the file back, or run ALTER SOURCE … RESYNC; retain = true keeps a copy",
                    own.path
                )
            }),
        };
        read.or_else(|message| {
            // Rows that can't be taken back leave a result as wrong as rows that can't be added.
            failures.add(message, weight.abs());
            let types: Vec<_> = self.columns.iter().map(|own| own.column_type).collect();
            Ok(ChangeBatch::new(
                RowDecoder::new(&types).finish()?,
                Vec::new(),
            ))
        })
    }
}
