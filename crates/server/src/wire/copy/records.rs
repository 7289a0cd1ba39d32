//! Cuts the data of a `COPY`, which comes in pieces that end anywhere, into rows of fields.

use std::ops::Range;

use bytes::{Buf, BytesMut};

use super::options::{Dialect, Format};
use super::{END_MARK, ESCAPES, SIGNATURE};
use crate::fault::{Fault, Result};
use crate::sqlstate;
use crate::wire::frontend::{MOST_DATA_BYTES, Reader};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(super) fn malformed(message: impl std::fmt::Display) -> Fault {
    Fault::new(sqlstate::BAD_COPY_DATA, message)
}

/// The fields of one row, with escapes and quotes undone.
#[derive(Default)]
pub(super) struct Record {
    bytes: Vec<u8>,
    /// None for NULL.
    fields: Vec<Option<Range<usize>>>,
    /// Whether its line is empty.
    pub(super) is_blank: bool,
}

impl Record {
    pub(super) fn fields(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.fields
            .iter()
            .map(|own| own.clone().map(|range| &self.bytes[range]))
    }
}

pub(super) struct Records {
    dialect: Dialect,
    input: BytesMut,
    has_all_input: bool,
    has_started: bool,
    /// Set once the mark at the end has been read.
    has_ended: bool,
    /// How far the end of the next line has been sought, and the state there.
    scanned: usize,
    is_quoted: bool,
    /// Whether lines end with a carriage return alone.
    ends_with_return: Option<bool>,
    /// Lines before the next row. In the binary format, rows.
    passed: u64,
    /// Where the last row started, from 1.
    pub(super) line: u64,
}

impl Records {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            input: BytesMut::new(),
            has_all_input: false,
            has_started: false,
            has_ended: false,
            scanned: 0,
            is_quoted: false,
            ends_with_return: None,
            passed: 0,
            line: 1,
        }
    }

    /// Adds data. None marks the end.
    pub(super) fn push(&mut self, data: Option<&[u8]>) {
        self.has_all_input = data.is_none();
        self.input.extend_from_slice(data.unwrap_or_default());
    }

    /// Reads the next row, if all of it has come.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        record.bytes.clear();
        record.fields.clear();
        self.line = self.passed + 1;
        let is_binary = self.dialect.format == Format::Binary;
        self.has_started = self.has_started
            || if is_binary {
                self.start_binary()?
            } else {
                self.start_text()?
            };
        let found = self.has_started
            && !self.has_ended
            && if is_binary {
                self.next_binary(record)?
            } else {
                self.next_line(record)?
            };
        if found {
            return Ok(true);
        } else if self.has_ended && !self.input.iter().all(u8::is_ascii_whitespace) {
            return Err(malformed("there is data after the mark of the end"));
        } else if self.has_ended {
            self.input.clear();
        } else if self.input.len() > MOST_DATA_BYTES {
            let message =
                format_args!("the row is longer than the limit of {MOST_DATA_BYTES} bytes");
            return Err(Fault::new(sqlstate::TOO_LARGE, message));
        } else if self.has_all_input && !(self.has_started && self.input.is_empty()) {
            return Err(malformed("the data ends in the middle of a row"));
        }
        Ok(false)
    }

    fn start_text(&mut self) -> Result<bool> {
        match self.input[..] {
            _ if self.input.len() < BYTE_ORDER_MARK.len() && !self.has_all_input => {
                return Ok(false);
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, _, ..] => {
                return Err(Fault::new(
                    sqlstate::BAD_ENCODING,
                    "the data is UTF-16; save it as UTF-8",
                ));
            }
            _ if self.input.starts_with(BYTE_ORDER_MARK) => {
                self.input.advance(BYTE_ORDER_MARK.len())
            }
            _ => {}
        }
        Ok(true)
    }

    fn next_line(&mut self, record: &mut Record) -> Result<bool> {
        let Some((length, ending)) = self.find_line_end()? else {
            return Ok(false);
        };
        let line = self.input.split_to(length);
        if ending > 0 {
            let is_return = ending == 1 && self.input[0] == b'\r';
            if *self.ends_with_return.get_or_insert(is_return) != is_return {
                return Err(malformed(
                    "it ends in another way than line 1; quote or escape a carriage return",
                ));
            }
        }
        self.input.advance(ending);
        self.scanned = 0;
        self.passed += 1 + line.iter().filter(|&&own| own == b'\n').count() as u64;
        (self.has_ended, record.is_blank) = (line == END_MARK, line.is_empty());
        let mut rest = Some(&line[..]).filter(|_| !self.has_ended);
        while let Some(text) = rest {
            let start = record.bytes.len();
            let length = match self.dialect.format {
                Format::Csv => self.dialect.unquote(text, &mut record.bytes),
                _ => self.dialect.unescape(text, &mut record.bytes),
            };
            let is_null = text[..length] == *self.dialect.null.as_bytes();
            record
                .fields
                .push((!is_null).then_some(start..record.bytes.len()));
            rest = text.get(length + 1..);
        }
        Ok(!self.has_ended)
    }

    /// The length of the next line, and that of its ending.
    fn find_line_end(&mut self) -> Result<Option<(usize, usize)>> {
        let Dialect {
            format,
            quote,
            escape,
            ..
        } = self.dialect;
        while let Some(&byte) = self.input.get(self.scanned) {
            let next = self.input.get(self.scanned + 1).copied();
            if next.is_none() && !self.has_all_input && byte != b'\n' {
                return Ok(None);
            }
            let hides_next = match format {
                Format::Csv => {
                    self.is_quoted && byte == escape && [Some(quote), Some(escape)].contains(&next)
                }
                _ => byte == b'\\' && next.is_some(),
            };
            match (byte, next) {
                _ if hides_next => self.scanned += 1,
                _ if format == Format::Csv && byte == quote => self.is_quoted = !self.is_quoted,
                (b'\r', Some(b'\n')) if !self.is_quoted => return Ok(Some((self.scanned, 2))),
                (b'\r' | b'\n', _) if !self.is_quoted => return Ok(Some((self.scanned, 1))),
                _ => {}
            }
            self.scanned += 1;
        }
        if self.has_all_input && self.is_quoted {
            return Err(malformed("unterminated CSV quoted field"));
        }
        Ok((self.has_all_input && self.scanned > 0).then_some((self.scanned, 0)))
    }

    fn start_binary(&mut self) -> Result<bool> {
        let mut reader = Reader(&self.input);
        let (Ok(signature), Ok(flags), Ok(_)) =
            (reader.bytes(SIGNATURE.len()), reader.i32(), reader.value())
        else {
            return Ok(false);
        };
        // A reader has to know the upper flags, and may pass over the lower.
        if signature != SIGNATURE || flags >> 16 != 0 {
            return Err(malformed("COPY file signature not recognized"));
        }
        self.input.advance(self.input.len() - reader.0.len());
        Ok(true)
    }

    fn next_binary(&mut self, record: &mut Record) -> Result<bool> {
        let mut reader = Reader(&self.input);
        let Ok(count) = reader.i16() else {
            return Ok(false);
        };
        let Ok(fields) = (0..count)
            .map(|_| reader.value())
            .collect::<Result<Vec<_>>>()
        else {
            return Ok(false);
        };
        for field in fields {
            let start = record.bytes.len();
            record.bytes.extend_from_slice(field.unwrap_or_default());
            record.fields.push(field.map(|_| start..record.bytes.len()));
        }
        self.input.advance(self.input.len() - reader.0.len());
        (self.has_ended, self.passed) = (count == -1, self.passed + 1);
        Ok(!self.has_ended)
    }
}

impl Dialect {
    /// Reads the first field of a line in the text format, and gives its length there.
    fn unescape(&self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let mut rest = text;
        let number = |rest: &mut &[u8], radix: u32, most: usize| {
            let digits = rest
                .iter()
                .take(most)
                .map_while(|&own| char::from(own).to_digit(radix));
            let (count, sum) =
                digits.fold((0, 0), |(count, sum), own| (count + 1, sum * radix + own));
            rest.advance(count);
            sum as u8
        };
        loop {
            let (byte, length) = match *rest {
                [b'\\', b'0'..=b'7', ..] => {
                    rest.advance(1);
                    (number(&mut rest, 8, 3), 0)
                }
                [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                    rest.advance(2);
                    (number(&mut rest, 16, 2), 0)
                }
                [b'\\', next, ..] => (
                    ESCAPES
                        .iter()
                        .find(|own| own.0 == next)
                        .map_or(next, |own| own.1),
                    2,
                ),
                [byte, ..] if byte != self.delimiter => (byte, 1),
                _ => return text.len() - rest.len(),
            };
            out.push(byte);
            rest.advance(length);
        }
    }

    /// The same for CSV.
    fn unquote(&self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let (mut rest, mut is_quoted) = (text, false);
        loop {
            match *rest {
                [escape, next, ..]
                    if is_quoted
                        && escape == self.escape
                        && [self.quote, escape].contains(&next) =>
                {
                    out.push(next);
                    rest.advance(1);
                }
                [byte, ..] if byte == self.quote => is_quoted = !is_quoted,
                [byte, ..] if is_quoted || byte != self.delimiter => out.push(byte),
                _ => return text.len() - rest.len(),
            }
            rest.advance(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row as its line and its fields, which is the same wherever the data is cut.
    fn rows(format: &str, data: &[u8]) -> Result<Vec<String>, String> {
        let dialect = Dialect::of(&[("format".to_owned(), format.to_owned())].into()).unwrap();
        let read = |size: usize| {
            let (mut records, mut record) = (Records::new(dialect.clone()), Record::default());
            let mut rows = Vec::new();
            for piece in data.chunks(size).map(Some).chain([None]) {
                records.push(piece);
                while records.next(&mut record).map_err(|own| own.message)? {
                    let fields = record
                        .fields()
                        .map(|own| own.map_or("NULL".into(), String::from_utf8_lossy));
                    rows.push(format!(
                        "{}:{}",
                        records.line,
                        fields.collect::<Vec<_>>().join("|")
                    ));
                }
            }
            Ok(rows)
        };
        (2..=data.len()).for_each(|size| assert_eq!(read(size), read(1), "in pieces of {size}"));
        read(1)
    }

    #[test]
    fn reads_text() {
        let data = b"a\\tb\t\\N\t\\\\N\r\n\\101\\x42\\x\t\\\n\t\nlast\n\\.\n";
        assert_eq!(
            rows("text", data).unwrap(),
            ["1:a\tb|NULL|\\N", "2:ABx|\n|", "4:last"]
        );
        assert!(
            rows("text", b"a\n\\.\nb\n")
                .unwrap_err()
                .contains("after the mark")
        );
        assert_eq!(rows("text", b"a\rb\r").unwrap(), ["1:a", "2:b"]);
        assert!(
            rows("text", b"a\rb\nc\n")
                .unwrap_err()
                .contains("another way")
        );
        assert_eq!(rows("text", b"").unwrap(), [""; 0]);
    }

    #[test]
    fn reads_csv() {
        let data = b"\xef\xbb\xbf\"a,\"\"b\"\"\",,\"\"\r\n\"x\ny\",\"\\.\",z\n1,2,\"3\"";
        assert_eq!(
            rows("csv", data).unwrap(),
            ["1:a,\"b\"|NULL|", "2:x\ny|\\.|z", "4:1|2|3"]
        );
        assert!(
            rows("csv", b"a\n\"b\n")
                .unwrap_err()
                .contains("unterminated")
        );
        assert!(rows("csv", b"\xff\xfea\0").unwrap_err().contains("UTF-16"));
    }

    #[test]
    fn reads_binary() {
        let data = [
            SIGNATURE,
            &[0; 8],
            b"\0\x02\0\0\0\x01a\xff\xff\xff\xff\xff\xff",
        ]
        .concat();
        assert_eq!(rows("binary", &data).unwrap(), ["1:a|NULL"]);
        assert!(
            rows("binary", &data[..data.len() - 3])
                .unwrap_err()
                .contains("middle of a row")
        );
    }
}
