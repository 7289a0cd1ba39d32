//! Parquet files, which are read once they are whole.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use sluicedb_expr::{TimeZone, assign_in_zone, assigned_type};
use sluicedb_rows::{Column, ColumnType};
use xxhash_rust::xxh3::xxh3_64;

use crate::cells::{Misfit, Spelling};
use crate::infer::column_names;
use crate::layout::{Layout, Shape, find_name};
use crate::options::Reading;
use crate::reader::{Columns, Sniffed};
use crate::rows::{BadRow, Parsed, Wanted, changed_column};
use crate::stream::PARQUET_MAGIC;

/// About what a piece takes once it is decoded, unless that is more rows than these.
const PIECE_BYTES: u64 = 4 << 20;
const PIECE_ROWS: u64 = 1 << 16;
const MOST_FOOTER_BYTES: u64 = 256 << 20;

pub(crate) struct ParquetFile {
    path: String,
    metadata: ArrowReaderMetadata,
    /// Of its footer, which has the place, size and statistics of all its parts.
    pub(crate) fingerprint: u64,
}

fn text(cause: impl ToString) -> String {
    cause.to_string()
}

/// The library may panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("it is damaged".to_owned()))
}

/// None if the file has no end yet.
fn footer(file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let (length, mut end) = (file.metadata()?.len(), [0; 8]);
    if length < 12 {
        return Ok(None);
    }
    file.seek(SeekFrom::Start(length - 8))?;
    file.read_exact(&mut end)?;
    let size = u64::from(u32::from_le_bytes([end[0], end[1], end[2], end[3]]));
    if end[4..] != *PARQUET_MAGIC || size + 12 > length {
        return Ok(None);
    } else if size > MOST_FOOTER_BYTES {
        return Err(io::Error::other(format!(
            "its footer has more than {MOST_FOOTER_BYTES} bytes"
        )));
    }
    let mut footer = vec![0; size as usize];
    file.seek(SeekFrom::Start(length - 8 - size))?;
    file.read_exact(&mut footer).map(|()| Some(footer))
}

impl ParquetFile {
    /// None while it is being written.
    pub(crate) fn open(path: &str, mut file: File) -> Result<Option<Self>, String> {
        let Some(footer) = footer(&mut file).map_err(text)? else {
            return Ok(None);
        };
        let load = || ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(text);
        Ok(Some(Self {
            path: path.to_owned(),
            metadata: guarded(load)?,
            fingerprint: xxh3_64(&footer),
        }))
    }

    /// Each group's rows, by their numbers in the file, and its size.
    fn groups(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        self.metadata
            .metadata()
            .row_groups()
            .iter()
            .scan(0, |next: &mut u64, group| {
                let first =
                    std::mem::replace(next, next.saturating_add(group.num_rows().max(0) as u64));
                Some((first..*next, group.total_byte_size().max(1) as u64))
            })
    }

    /// The rows of the piece that starts at one. None at the end.
    pub(crate) fn piece_at(&self, first: u64) -> Option<Range<u64>> {
        let (rows, bytes) = self.groups().find(|(rows, _)| rows.contains(&first))?;
        let count =
            ((rows.end - rows.start).saturating_mul(PIECE_BYTES) / bytes).clamp(1, PIECE_ROWS);
        Some(first..rows.end.min(first + count))
    }

    pub(crate) fn sniff(&self, reading: &Reading, columns: &Columns) -> Result<Sniffed, String> {
        let fields = self.metadata.schema().fields();
        let (names, mut warnings): (Vec<String>, _) = (
            fields.iter().map(|own| own.name().clone()).collect(),
            Vec::new(),
        );
        let mut found: Vec<(Column, usize)> = Vec::new();
        match columns {
            Columns::Unknown => {
                for (place, name) in column_names(names.into_iter())?.into_iter().enumerate() {
                    match assigned_type(fields[place].data_type()) {
                        Ok(own) => found.push((Column::new(found.len() as u32, name, own), place)),
                        Err(cause) => {
                            warnings.push(format!("its column \"{name}\" is left out: {cause}"))
                        }
                    }
                }
            }
            Columns::Known(known, may_be_absent) => {
                for (column, may_be_absent) in known.iter().zip(may_be_absent) {
                    let name = &column.name;
                    let Some(place) = find_name(&names, name)? else {
                        if *may_be_absent {
                            continue;
                        }
                        return Err(format!("it has no column \"{name}\", only {names:?}"));
                    };
                    let none = new_null_array(fields[place].data_type(), 0);
                    convert(&none, column.column_type, reading.zone)
                        .map_err(|cause| format!("column \"{name}\": {cause}"))?;
                    found.push((column.clone(), place));
                }
            }
        }
        if found.is_empty() {
            return Err("it has no column that can be read".to_owned());
        }
        let (columns, places) = found.into_iter().unzip();
        let layout = Layout {
            columns,
            shape: Shape::Parquet(places),
            defaulted: Vec::new(),
            spelling: Spelling::default(),
        };
        Ok(Sniffed {
            start: 0,
            layout,
            warnings,
        })
    }

    /// `places` are in order.
    fn read(&self, rows: Range<u64>, places: &[usize]) -> Result<RecordBatch, String> {
        let group = self
            .groups()
            .enumerate()
            .find(|(_, own)| own.0.contains(&rows.start));
        let (group, (all, _)) = group.ok_or("it has too few rows")?;
        // A handle of its own, since handles that are cloned share their place in the file.
        let mut file = File::open(&self.path).map_err(text)?;
        if footer(&mut file).map_err(text)?.map(|own| xxh3_64(&own)) != Some(self.fingerprint) {
            return Err("it has changed while it was being read".to_owned());
        }
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let (mask, count) = (
            ProjectionMask::roots(builder.parquet_schema(), places.iter().copied()),
            (rows.end - rows.start) as usize,
        );
        let builder = builder
            .with_projection(mask)
            .with_row_groups(vec![group])
            .with_batch_size(count);
        let builder = builder
            .with_offset((rows.start - all.start) as usize)
            .with_limit(count);
        let batch = builder
            .build()
            .map_err(text)?
            .next()
            .transpose()
            .map_err(text)?;
        batch
            .filter(|own| own.num_rows() == count)
            .ok_or_else(|| "it has fewer rows than its footer says".to_owned())
    }

    pub(crate) fn parse(
        &self,
        rows: Range<u64>,
        layout: &Layout,
        places: &[usize],
        wanted: Wanted<'_>,
    ) -> Result<Parsed, String> {
        let (fields, zone) = (
            self.metadata.schema().fields(),
            layout.spelling.time_zone.parse().unwrap_or_default(),
        );
        let is_used = |&(column, &place): &(&Column, &usize)| {
            let may_fail = fields
                .get(place)
                .is_none_or(|own| *own.data_type() != column.column_type.to_arrow());
            wanted.columns.iter().any(|own| own.id == column.id) || wanted.checks_all && may_fail
        };
        let mut used: Vec<(&Column, &usize)> =
            layout.columns.iter().zip(places).filter(is_used).collect();
        used.sort_by_key(|(_, place)| **place);
        let (count, mut built, mut bad) =
            ((rows.end - rows.start) as usize, Vec::new(), Vec::new());
        if !used.is_empty() {
            let batch =
                guarded(|| self.read(rows, &used.iter().map(|own| *own.1).collect::<Vec<_>>()))?;
            for ((column, _), array) in used.iter().zip(batch.columns()) {
                built.push((*column, convert_rows(array, column, zone, &mut bad)?));
            }
        }
        bad.sort_by_key(|own: &BadRow| own.row);
        bad.dedup_by_key(|own| own.row);
        let find = |wanted: &Column| {
            let found = built
                .iter()
                .find(|(own, _)| (own.id, own.column_type) == (wanted.id, wanted.column_type));
            found
                .map(|(_, array)| ArrayRef::clone(array))
                .ok_or_else(|| changed_column(wanted))
        };
        Ok(Parsed {
            rows: count,
            arrays: wanted.columns.iter().map(find).collect::<Result<_, _>>()?,
            bad,
        })
    }
}

fn convert(array: &ArrayRef, to: ColumnType, zone: TimeZone) -> Result<ArrayRef, String> {
    assign_in_zone(array, to, zone).map_err(text)
}

/// A value that fails becomes NULL, and its row bad.
fn convert_rows(
    array: &ArrayRef,
    column: &Column,
    zone: TimeZone,
    bad: &mut Vec<BadRow>,
) -> Result<ArrayRef, String> {
    convert(array, column.column_type, zone).or_else(|_| {
        let null = new_null_array(&column.column_type.to_arrow(), 1);
        let mut one = |row: usize| {
            convert(&array.slice(row, 1), column.column_type, zone).unwrap_or_else(|cause| {
                bad.push(BadRow {
                    row,
                    start: 0,
                    column: Some(column.name.clone()),
                    misfit: Misfit::Wrong(cause),
                    text: String::new(),
                });
                null.clone()
            })
        };
        let values: Vec<ArrayRef> = (0..array.len()).map(&mut one).collect();
        let values: Vec<&dyn Array> = values.iter().map(AsRef::as_ref).collect();
        arrow_select::concat::concat(&values).map_err(text)
    })
}
