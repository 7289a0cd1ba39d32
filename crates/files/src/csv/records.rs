//! Cuts text into records and fields. The `csv` crate can't tell `""` from an empty field, or report
//! a stray quote.
//!
//! A quote counts only at the start of a field, perhaps after spaces. Inside, it is doubled.

use std::ops::Range;

use memchr::{memchr, memrchr};

use crate::layout::Dialect;

pub(super) const UNCLOSED: &str =
    "a quote is not closed; if quotes are plain text in this file, set quote = 'none'";
const STRAY: &str =
    "text follows a closing quote; a quote inside quotes must be doubled, unless quote = 'none'";

/// By its place in its record, without its quotes.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    start: usize,
    end: usize,
    pub(super) is_quoted: bool,
    has_doubled_quotes: bool,
}

impl Field {
    #[inline]
    pub(super) fn raw<'a>(&self, record: &'a str) -> &'a str {
        &record[self.start..self.end]
    }

    #[inline]
    pub(super) fn value<'a>(
        &self,
        record: &'a str,
        dialect: Dialect,
        scratch: &'a mut String,
    ) -> &'a str {
        let (Some(quote), true) = (dialect.quote.map(char::from), self.has_doubled_quotes) else {
            return self.raw(record);
        };
        *scratch = self
            .raw(record)
            .replace(&format!("{quote}{quote}"), quote.encode_utf8(&mut [0; 4]));
        scratch
    }
}

pub(crate) struct Record {
    /// With its line end.
    pub(super) range: Range<usize>,
    pub(super) fault: Option<&'static str>,
}

pub(crate) struct Records<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    next: usize,
    /// The first quote that may open a field. There is none before it.
    next_quote: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        let mut records = Self {
            bytes,
            dialect,
            next: 0,
            next_quote: 0,
        };
        records.find_quote();
        records
    }

    fn find_quote(&mut self) {
        let rest = &self.bytes[self.next..];
        let found = self.dialect.quote.and_then(|quote| memchr(quote, rest));
        self.next_quote = self.next + found.unwrap_or(rest.len());
    }

    #[inline]
    pub(super) fn next(&mut self, fields: &mut Vec<Field>) -> Option<Record> {
        let (start, rest) = (self.next, &self.bytes[self.next..]);
        if rest.is_empty() {
            return None;
        }
        fields.clear();
        let line = &rest[..memchr(self.dialect.line_end, rest).unwrap_or(rest.len())];
        let (length, fault) = if start + line.len() <= self.next_quote {
            split_plain(
                line.strip_suffix(b"\r").unwrap_or(line),
                self.dialect.delimiter,
                fields,
            );
            (line.len(), None)
        } else {
            split_quoted(rest, self.dialect, fields)
        };
        self.next = self.bytes.len().min(start + length + 1);
        if self.next > self.next_quote {
            self.find_quote();
        }
        Some(Record {
            range: start..self.next,
            fault,
        })
    }
}

#[inline]
fn bare(start: usize, end: usize) -> Field {
    Field {
        start,
        end,
        is_quoted: false,
        has_doubled_quotes: false,
    }
}

/// Looks at eight bytes at a time, since fields are too short for `memchr` to pay.
#[inline]
fn split_plain(line: &[u8], delimiter: u8, fields: &mut Vec<Field>) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let (pattern, mut start) = (u64::from_ne_bytes([delimiter; 8]), 0);
    let mut cut = |at: usize| fields.push(bare(std::mem::replace(&mut start, at + 1), at));
    let (words, tail) = line.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let differs = u64::from_le_bytes(*word) ^ pattern;
        let mut matches = !(((differs & LOW_BITS) + LOW_BITS) | differs | LOW_BITS);
        while matches != 0 {
            cut(8 * number + matches.trailing_zeros() as usize / 8);
            matches &= matches - 1;
        }
    }
    (line.len() - tail.len()..line.len())
        .filter(|&at| line[at] == delimiter)
        .for_each(&mut cut);
    cut(line.len());
}

/// Returns the record's length without its line end.
fn split_quoted(
    rest: &[u8],
    dialect: Dialect,
    fields: &mut Vec<Field>,
) -> (usize, Option<&'static str>) {
    let (mut start, mut fault) = (0, None);
    loop {
        let spaces = rest[start..]
            .iter()
            .take_while(|&&own| own == b' ' && own != dialect.delimiter);
        let (first, mut quoted) = (start + spaces.count(), None);
        if let Some(quote) = dialect.quote.filter(|quote| rest.get(first) == Some(quote)) {
            let Some((end, has_doubled_quotes)) = closing_quote(rest, first, quote) else {
                return (rest.len(), Some(UNCLOSED));
            };
            quoted = Some(Field {
                start: first + 1,
                end,
                is_quoted: true,
                has_doubled_quotes,
            });
            start = end + 1;
        }
        let is_end = |&own: &u8| own == dialect.delimiter || own == dialect.line_end;
        let end = start
            + rest[start..]
                .iter()
                .position(is_end)
                .unwrap_or(rest.len() - start);
        let is_last = rest.get(end) != Some(&dialect.delimiter);
        let has_return = is_last && rest[start..end].ends_with(b"\r");
        if quoted.is_some() && !rest[start..end].trim_ascii().is_empty() {
            fault = Some(STRAY);
        }
        fields.push(quoted.unwrap_or(bare(start, end - usize::from(has_return))));
        if is_last {
            return (end, fault);
        }
        start = end + 1;
    }
}

/// Also says whether there are doubled quotes before it.
#[inline]
fn closing_quote(bytes: &[u8], opening: usize, quote: u8) -> Option<(usize, bool)> {
    let mut from = opening + 1;
    loop {
        let at = from + memchr(quote, &bytes[from..])?;
        if bytes.get(at + 1) != Some(&quote) {
            return Some((at, from > opening + 1));
        }
        from = at + 2;
    }
}

/// The length of the records that have their line ends. The text starts with a record.
pub(crate) fn whole_records(bytes: &[u8], dialect: Dialect) -> usize {
    // From `outside` on there are no open quotes.
    let (mut whole, mut outside) = (0, 0);
    loop {
        let quote = dialect
            .quote
            .and_then(|own| Some((own, outside + memchr(own, &bytes[outside..])?)));
        let plain = &bytes[outside..quote.map_or(bytes.len(), |(_, at)| at)];
        whole = memrchr(dialect.line_end, plain).map_or(whole, |at| outside + at + 1);
        let Some((quote, at)) = quote else {
            return whole;
        };
        let before = bytes[..at]
            .iter()
            .rfind(|&&own| own != b' ' || own == dialect.delimiter);
        outside =
            match before.is_none_or(|&own| own == dialect.delimiter || own == dialect.line_end) {
                true => match closing_quote(bytes, at, quote) {
                    Some((end, _)) => end + 1,
                    None => return whole,
                },
                false => at + 1,
            };
    }
}
