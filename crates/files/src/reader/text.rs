//! Cuts the text of a file into pieces, and checks that what was read before is still there.

use std::fs::File;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::{Columns, Place, Sniffed};
use crate::layout::{Layout, Shape};
use crate::listing::Stamp;
use crate::options::{Format, Reading};
use crate::stream::{End, Opened, Stream};
use crate::{csv, json};

const PIECE_BYTES: u64 = 1 << 20;
const MOST_RECORD_BYTES: usize = 64 << 20;
/// A file that has only grown is checked by so many bytes at each end of what was read, once that is
/// more than a piece.
const END_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Place {
    /// Moves past some text.
    pub(super) fn pass(&mut self, bytes: &[u8], line_end: u8) {
        if bytes.is_empty() {
            return;
        }
        let look = |bytes: &[u8]| (bytes.len() as u64, xxh3_64(bytes));
        if self.position == 0 {
            self.ends[0] = look(&bytes[..bytes.len().min(END_BYTES)]);
        }
        self.ends[1] = look(&bytes[bytes.len().saturating_sub(END_BYTES)..]);
        self.position += bytes.len() as u64;
        self.lines += memchr::memchr_iter(line_end, bytes).count() as u64;
        self.checksum = crc32c::crc32c_append(self.checksum as u32, bytes).into();
    }
}

pub(super) struct TextFile {
    stream: Stream,
    /// What is left of a plain file, as it was when it was found.
    left: u64,
    /// Read, and not yet in a piece.
    held: Vec<u8>,
    end: Option<End>,
    /// Whether the end of the stream also ends its last line.
    is_complete: bool,
}

impl TextFile {
    /// None if the file no longer has what was read from it.
    pub(super) fn open(
        file: File,
        stamp: Stamp,
        place: &Place,
        reading: &Reading,
    ) -> Result<Option<Self>, String> {
        let open = || {
            let Opened {
                stream,
                is_compressed,
            } = match Stream::open(file, reading.encoding) {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                    return Ok((place.position == 0).then(Self::cut_short));
                }
                opened => opened?,
            };
            let mut text = Self {
                left: if let Stream::Plain(_) = stream {
                    stamp.length
                } else {
                    u64::MAX
                },
                stream,
                held: Vec::new(),
                end: None,
                is_complete: reading.is_complete || is_compressed,
            };
            let Some(last) = text.skip_to(place, stamp)? else {
                return Ok(None);
            };
            text.fill()?;
            // A last line that was taken for whole must not turn out to go on.
            let is_object = last == b'}'
                && place
                    .layout
                    .as_ref()
                    .is_some_and(|own| own.shape == Shape::Ndjson);
            let is_end = |own: &u8| matches!(own, b'\n' | b'\r');
            Ok(
                (is_object || is_end(&last) || text.held.first().is_none_or(is_end))
                    .then_some(text),
            )
        };
        open().map_err(|cause: io::Error| cause.to_string())
    }

    fn cut_short() -> Self {
        Self {
            stream: Stream::Converted(Box::new(io::empty())),
            left: 0,
            held: Vec::new(),
            end: Some(End::CutShort),
            is_complete: false,
        }
    }

    pub(super) fn can_seek(&self) -> bool {
        matches!(self.stream, Stream::Plain(_))
    }

    fn take(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stream.read_into(&mut bytes, length)?;
        Ok(bytes)
    }

    /// Gives the last byte before the place, if all is as it was read.
    fn skip_to(&mut self, place: &Place, stamp: Stamp) -> io::Result<Option<u8>> {
        let Some(left) = self.left.checked_sub(place.position) else {
            return Ok(None);
        };
        self.left = left;
        let has_only_grown = stamp == place.stamp
            || stamp.inode == place.stamp.inode && stamp.length > place.stamp.length;
        if self.can_seek() && has_only_grown && place.position > PIECE_BYTES {
            let [(first_length, first), (last_length, last)] = place.ends;
            let is_same = xxh3_64(&self.take(first_length)?) == first;
            self.stream
                .skip(place.position - first_length - last_length)?;
            let end = self.take(last_length)?;
            return Ok(end
                .last()
                .copied()
                .filter(|_| is_same && xxh3_64(&end) == last));
        }
        let (mut unread, mut checksum, mut last) = (place.position, 0, b'\n');
        while unread > 0 {
            let bytes = self.take(unread.min(PIECE_BYTES))?;
            let Some(&end) = bytes.last() else {
                return Ok(None);
            };
            last = end;
            (unread, checksum) = (
                unread - bytes.len() as u64,
                crc32c::crc32c_append(checksum, &bytes),
            );
        }
        Ok((u64::from(checksum) == place.checksum).then_some(last))
    }

    /// Reads as much again as it holds, so that a long record is not searched over and over.
    fn fill(&mut self) -> io::Result<()> {
        if self.end.is_none() {
            let most = PIECE_BYTES.max(self.held.len() as u64).min(self.left);
            self.end = self.stream.read_into(&mut self.held, most)?;
            self.left -= most;
            self.end = self.end.or((self.left == 0).then_some(End::Whole));
        }
        Ok(())
    }

    fn has_all(&self) -> bool {
        self.is_complete && self.end == Some(End::Whole)
    }

    fn fill_long_record(&mut self) -> Result<(), String> {
        if self.held.len() > MOST_RECORD_BYTES {
            let start = String::from_utf8_lossy(&self.held[..60]).into_owned();
            return Err(format!(
                "the row that starts with {start:?} has more than {MOST_RECORD_BYTES} bytes, or a quote that is not closed"
            ));
        }
        self.fill().map_err(|cause| cause.to_string())
    }

    /// Moves to where the rows start. None while there is too little to tell.
    pub(super) fn sniff(
        &mut self,
        format: Option<Format>,
        reading: &Reading,
        columns: &Columns,
        place: &mut Place,
    ) -> Result<Option<Sniffed>, String> {
        loop {
            let text = self
                .held
                .strip_prefix(BYTE_ORDER_MARK)
                .unwrap_or(&self.held);
            let sniffed = match format {
                _ if text.trim_ascii().is_empty() => None,
                Some(Format::Ndjson) => json::sniff(text, reading, columns)?,
                None if text.trim_ascii_start().starts_with(b"{") => {
                    json::sniff(text, reading, columns)?
                }
                _ => csv::sniff(text, self.has_all(), reading, columns)?,
            };
            if let Some(sniffed) = sniffed {
                let start = self.held.len() - text.len() + sniffed.start;
                place.pass(&self.held[..start], sniffed.layout.dialect().line_end);
                self.held.drain(..start);
                return Ok(Some(sniffed));
            } else if self.end.is_some() {
                return Ok(None);
            }
            self.fill_long_record()?;
        }
    }

    /// Learns how numbers and dates are spelled from the next rows, if that is still open.
    pub(super) fn settle(&self, layout: &mut Layout) {
        let whole = &self.held[..self.whole_length(layout)];
        let values = match &layout.shape {
            _ if layout.spelling.decimal.is_some() && layout.spelling.date_order.is_some() => {
                return;
            }
            Shape::Csv(shape) => csv::sample_values(whole, layout, shape),
            _ => json::sample_values(whole, layout),
        };
        let are_commas_usual = layout.dialect().delimiter == b';';
        layout.spelling.settle(
            are_commas_usual,
            values.iter().map(|(own, text)| (*own, text.as_str())),
        );
    }

    fn whole_length(&self, layout: &Layout) -> usize {
        let whole = csv::whole_records(&self.held, layout.dialect());
        let is_object = || {
            layout.shape == Shape::Ndjson
                && self.end.is_some()
                && json::is_whole(&self.held[whole..])
        };
        if self.has_all() || is_object() {
            self.held.len()
        } else {
            whole
        }
    }

    /// None at the end.
    pub(super) fn next_piece(&mut self, layout: &Layout) -> Result<Option<Vec<u8>>, String> {
        loop {
            if (self.held.len() as u64) < PIECE_BYTES {
                self.fill().map_err(|cause| cause.to_string())?;
            }
            match self.whole_length(layout) {
                0 if self.end.is_some() => return Ok(None),
                0 => self.fill_long_record()?,
                whole => {
                    let rest = self.held.split_off(whole);
                    return Ok(Some(std::mem::replace(&mut self.held, rest)));
                }
            }
        }
    }

    /// Why nothing of it can be read yet, unless it is empty.
    pub(super) fn why_unsniffed(&self) -> Option<String> {
        let has_text = !self.has_all() && self.held.iter().any(u8::is_ascii_alphanumeric);
        (self.why_waiting(1)).or_else(|| has_text.then(|| "it has no whole row yet".to_owned()))
    }

    /// Why what it holds, from this line on, is not read.
    pub(super) fn why_waiting(&self, line: u64) -> Option<String> {
        let rest = self
            .held
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&self.held);
        let (line, has_lines) = (format!("line {line}"), rest.contains(&b'\n'));
        match self.end {
            Some(End::CutShort) => {
                Some("its compressed data is cut short, or still being written".to_owned())
            }
            _ if rest.trim_ascii().is_empty() || self.has_all() => None,
            _ if has_lines && !rest.contains(&b'"') => None,
            _ => Some(format!(
                "{line} {}, so it is not read until the rest has been written; if the file is whole, set complete = true",
                if has_lines {
                    "has a quote that is not closed"
                } else {
                    "has no line end"
                }
            )),
        }
    }
}
