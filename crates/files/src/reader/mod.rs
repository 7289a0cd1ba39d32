//! Reads one file on from where it was left, a few pieces at a time.

mod text;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek};
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Host, Rejection, Result};
use sluicedb_rows::Column;
use xxhash_rust::xxh3::xxh3_64;

use self::text::TextFile;
use crate::cells::Misfit;
use crate::errand::Errand;
use crate::file_error;
use crate::layout::{Layout, Shape};
use crate::listing::{Found, Stamp};
use crate::options::{Format, Reading};
use crate::parquet::ParquetFile;
use crate::piece::{Extent, Piece};
use crate::rows::{BadRow, Parsed, Wanted};
use crate::stream::PARQUET_MAGIC;

/// The columns that a file is expected to have.
pub(crate) enum Columns {
    /// Each with whether a file that names its columns may lack it.
    Known(Vec<Column>, Vec<bool>),
    Unknown,
}

/// What the start of a file shows.
pub(crate) struct Sniffed {
    /// Where its rows begin.
    pub(crate) start: usize,
    pub(crate) layout: Layout,
    pub(crate) warnings: Vec<String>,
}

/// How far a file has been read. This form is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// In bytes of its text, or in rows of a Parquet file.
    pub(crate) position: u64,
    lines: u64,
    /// The CRC-32C of that text, or the fingerprint of a Parquet file.
    checksum: u64,
    /// The length and hash of its first and of its last bytes, for a quick look.
    ends: [(u64, u64); 2],
    /// Of the file when it was last opened.
    pub(crate) stamp: Stamp,
    /// None until anything has been read.
    pub(crate) layout: Option<Layout>,
}

/// A piece, and what it holds.
pub(crate) struct Step {
    pub(crate) position: u64,
    pub(crate) length: u64,
    /// Of its text, or else of its file.
    pub(crate) fingerprint: u64,
    /// Its bad rows are those that are skipped.
    pub(crate) parsed: Parsed,
    pub(crate) rejections: Vec<Rejection>,
}

enum Input {
    Text(TextFile),
    Parquet(Arc<ParquetFile>, u64),
}

pub(crate) struct FileReader {
    pub(crate) path: String,
    /// After the last step that was given.
    pub(crate) place: Place,
    layout: Layout,
    input: Input,
    reading: Reading,
    ready: VecDeque<(Piece, u64, std::result::Result<Parsed, String>)>,
    /// Comes after the rows before it.
    failure: Option<Error>,
    pub(crate) warnings: Vec<String>,
    /// It may have other members of a cluster that help.
    pub(crate) host: Option<Arc<dyn Host>>,
}

/// What came of opening a file.
pub(crate) enum Opening {
    Ready(Box<FileReader>),
    /// It shows too little yet, for this reason unless it is empty.
    Waiting(Option<String>),
    /// It no longer has what was read from it.
    Changed,
}

impl FileReader {
    /// It reads no further than the file reached when it was found.
    pub(crate) fn open(
        found: &Found,
        mut place: Place,
        reading: &Reading,
        columns: &Columns,
    ) -> Result<Opening> {
        let path = &found.path;
        let failed = |cause: String| file_error(path, cause);
        let (file, format) =
            open_file(path, reading, &place).map_err(|cause| file_error(path, cause))?;
        let (input, sniffed) = if format == Some(Format::Parquet) {
            let parquet = ParquetFile::open(path, file).map_err(failed)?;
            if place.layout.is_some()
                && parquet
                    .as_ref()
                    .is_none_or(|own| own.fingerprint != place.checksum)
            {
                return Ok(Opening::Changed);
            }
            let Some(parquet) = parquet else {
                let cause = "it is not Parquet, or its end has not been written";
                return Ok(Opening::Waiting(Some(cause.to_owned())));
            };
            place.checksum = parquet.fingerprint;
            let sniffed = place
                .layout
                .is_none()
                .then(|| parquet.sniff(reading, columns));
            (
                Input::Parquet(Arc::new(parquet), place.position),
                sniffed.transpose().map_err(failed)?,
            )
        } else {
            let Some(mut text) =
                TextFile::open(file, found.stamp, &place, reading).map_err(failed)?
            else {
                return Ok(Opening::Changed);
            };
            let mut sniffed = None;
            if place.layout.is_none() {
                sniffed = text
                    .sniff(format, reading, columns, &mut place)
                    .map_err(failed)?;
                if sniffed.is_none() {
                    return Ok(Opening::Waiting(text.why_unsniffed()));
                }
            }
            (Input::Text(text), sniffed)
        };
        let (mut layout, warnings) = match (sniffed, place.layout.take()) {
            (Some(sniffed), _) => (sniffed.layout, sniffed.warnings),
            (None, layout) => (layout.expect("it is sniffed if it has none"), Vec::new()),
        };
        layout.spelling.follow(reading);
        if let Shape::Csv(shape) = &mut layout.shape {
            shape.trims = reading.trim.unwrap_or(shape.trims);
        }
        if let Input::Text(text) = &input {
            text.settle(&mut layout);
        }
        (place.stamp, place.layout) = (found.stamp, Some(layout.clone()));
        Ok(Opening::Ready(Box::new(Self {
            path: path.clone(),
            place,
            layout,
            input,
            reading: reading.clone(),
            ready: VecDeque::new(),
            failure: None,
            host: None,
            warnings: warnings
                .iter()
                .map(|own| format!("{path}: {own}"))
                .collect(),
        })))
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether a piece can be found again by its position alone.
    pub(crate) fn can_seek(&self) -> bool {
        match &self.input {
            Input::Text(text) => text.can_seek(),
            Input::Parquet(..) => true,
        }
    }

    /// Once there are no more steps: why the end of the file is not read.
    pub(crate) fn why_waiting(&self) -> Option<String> {
        match &self.input {
            Input::Text(text) => text.why_waiting(self.place.lines + 1),
            Input::Parquet(..) => None,
        }
    }

    /// Whether the next step has been parsed already, with the columns that were wanted then.
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// None at the end. It parses up to `workers` pieces side by side.
    pub(crate) fn next_step(&mut self, columns: &[Column], workers: usize) -> Result<Option<Step>> {
        if self.ready.is_empty() && self.failure.is_none() {
            self.parse_more(columns, workers);
        }
        let Some((mut piece, mut fingerprint, parsed)) = self.ready.pop_front() else {
            return self.failure.clone().map_or(Ok(None), Err);
        };
        let mut parsed = parsed.map_err(|cause| file_error(&self.path, cause))?;
        let mut rejections = self.rejections(&piece, &parsed.bad);
        let stops = |own: &BadRow| {
            !self.reading.skips_bad_rows || matches!(own.misfit, Misfit::Ambiguous(_))
        };
        if let Some(first) = parsed.bad.iter().position(stops) {
            let (bad, failure) = (
                &parsed.bad[first],
                self.stop_at(&rejections[first], &parsed.bad[first]),
            );
            if bad.row == 0 {
                return Err(failure);
            }
            match &mut piece {
                Piece::Text(bytes) => {
                    bytes.truncate(bad.start);
                    fingerprint = xxh3_64(bytes);
                }
                Piece::Parquet(_, rows) => rows.end = rows.start + bad.row as u64,
            }
            parsed.rows = bad.row;
            parsed
                .arrays
                .iter_mut()
                .for_each(|own| *own = own.slice(0, parsed.rows));
            parsed.bad.truncate(first);
            rejections.truncate(first);
            self.ready.clear();
            self.failure = Some(failure);
        }
        let position = self.place.position;
        match &piece {
            Piece::Text(bytes) => self.place.pass(bytes, self.layout.dialect().line_end),
            Piece::Parquet(_, rows) => self.place.position = rows.end,
        }
        Ok(Some(Step {
            position,
            length: piece.len(),
            fingerprint,
            parsed,
            rejections,
        }))
    }

    fn parse_more(&mut self, columns: &[Column], workers: usize) {
        let (mut pieces, workers) = (Vec::new(), workers.max(1));
        let host = self.host.clone().filter(|_| self.can_seek());
        while pieces.len() < workers + host.as_ref().map_or(0, |own| own.helpers()) {
            let piece = match &mut self.input {
                Input::Text(text) => text
                    .next_piece(&self.layout)
                    .map(|own| own.map(Piece::Text)),
                Input::Parquet(file, next) => Ok(file.piece_at(*next).map(|rows| {
                    *next = rows.end;
                    Piece::Parquet(file.clone(), rows)
                })),
            };
            match piece {
                Ok(Some(piece)) => pieces.push(piece),
                end => {
                    self.failure = end.err().map(|cause| file_error(&self.path, cause));
                    break;
                }
            }
        }
        let (path, layout, host, checks_all) = (&self.path, &self.layout, host.as_deref(), true);
        let parse = move |(number, position, piece): (usize, u64, Piece)| {
            let fingerprint = match &piece {
                Piece::Text(bytes) => xxh3_64(bytes),
                Piece::Parquet(file, _) => file.fingerprint,
            };
            let by_helper = number
                .checked_sub(workers)
                .zip(host)
                .and_then(|(helper, host)| {
                    let extent = Extent {
                        position,
                        length: piece.len(),
                        fingerprint,
                    };
                    Errand {
                        path: path.clone(),
                        extent,
                        layout: layout.clone(),
                        columns: columns.to_vec(),
                    }
                    .send(host, helper)
                });
            let parsed = by_helper.map_or_else(
                || {
                    piece.parse(
                        layout,
                        Wanted {
                            columns,
                            checks_all,
                        },
                    )
                },
                Ok,
            );
            (piece, fingerprint, parsed)
        };
        let mut end = self.place.position;
        let mut pieces = pieces.into_iter().enumerate().map(|(number, piece)| {
            end += piece.len();
            (number, end - piece.len(), piece)
        });
        self.ready = std::thread::scope(|scope| {
            let first = pieces.next();
            let others: Vec<_> = pieces.map(|own| scope.spawn(move || parse(own))).collect();
            let others = others
                .into_iter()
                .map(|own| own.join().unwrap_or_else(|panic| resume_unwind(panic)));
            first.map(parse).into_iter().chain(others).collect()
        });
    }

    fn rejections(&self, piece: &Piece, bad: &[BadRow]) -> Vec<Rejection> {
        let (mut counted, mut lines, line_end) =
            (0, self.place.lines, self.layout.dialect().line_end);
        let mut line_of = |own: &BadRow| match piece {
            Piece::Text(bytes) => {
                lines += memchr::memchr_iter(
                    line_end,
                    &bytes[std::mem::replace(&mut counted, own.start)..own.start],
                )
                .count() as u64;
                lines + 1
            }
            Piece::Parquet(_, rows) => rows.start + own.row as u64 + 1,
        };
        let reject = |own: &BadRow| {
            let (Misfit::Wrong(cause) | Misfit::Ambiguous(cause)) = &own.misfit;
            Rejection {
                file: self.path.clone(),
                line: line_of(own),
                column: own.column.clone(),
                cause: cause.replace('\0', "\u{fffd}"),
                text: own.text.clone(),
            }
        };
        bad.iter().map(reject).collect()
    }

    fn stop_at(&self, rejection: &Rejection, bad: &BadRow) -> Error {
        let has_no_header = matches!(&self.layout.shape, Shape::Csv(own) if own.header.is_empty());
        let advice = match bad.misfit {
            Misfit::Ambiguous(_) => "",
            _ if has_no_header && rejection.line == 1 && bad.column.is_none() => {
                ". If the delimiter is another, set delimiter; or mend the row, or set on_error = 'skip'"
            }
            _ if has_no_header && rejection.line == 1 && self.reading.header.is_none() => {
                ". If that is a header with other names than the columns, set header = true"
            }
            _ if !self.reading.is_declared && bad.column.is_some() => {
                ". Its type was inferred from the first rows; list the columns, mend the row, or set on_error = 'skip'"
            }
            _ => ". Mend the row, or set on_error = 'skip'",
        };
        Error::Stopped(format!("{rejection}{advice}"))
    }
}

/// Also gives its format, if that is known without a look at its text.
fn open_file(
    path: &str,
    reading: &Reading,
    place: &Place,
) -> std::io::Result<(File, Option<Format>)> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(5).read_to_end(&mut start)?;
    file.rewind()?;
    let known = place.layout.as_ref().map(|own| match own.shape {
        Shape::Csv(_) => Format::Csv,
        Shape::Ndjson => Format::Ndjson,
        Shape::Parquet(_) => Format::Parquet,
    });
    // What follows the mark in Parquet is no printable character.
    let is_parquet = start
        .strip_prefix(PARQUET_MAGIC)
        .is_some_and(|rest| matches!(rest, [0x15 | 0x19]));
    let shown = is_parquet.then_some(Format::Parquet);
    Ok((
        file,
        known
            .or(reading.format)
            .or(shown)
            .or(Format::of_name(Path::new(path))),
    ))
}
