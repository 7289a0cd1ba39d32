//! The lines of a text, however it was saved: in UTF-8 or UTF-16, and with any line ending.

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::limits::LINE_BYTES_MAX;
use crate::{Error, Result};

const READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

pub(super) struct Lines<R> {
    reader: R,
    encoding: Option<Encoding>,
    /// What has been read and not yet decoded.
    raw: Vec<u8>,
    text: Vec<u8>,
    /// Where the next line begins in `text`.
    start: usize,
    number: u64,
    follows_return: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader,
            encoding: None,
            raw: Vec::new(),
            text: Vec::new(),
            start: 0,
            number: 0,
            follows_return: false,
        }
    }

    /// The next line that is not blank, with its number.
    pub(super) async fn next(&mut self) -> Result<Option<(u64, &str)>> {
        let mut searched = 0;
        let line = loop {
            let rest = &self.text[self.start + searched..];
            let (length, ending) = match rest.iter().position(|own| matches!(own, b'\n' | b'\r')) {
                Some(place) => (searched + place, Some(rest[place])),
                None => {
                    searched += rest.len();
                    if searched > LINE_BYTES_MAX {
                        return Err(
                            self.refuse(&format!("it has more than {LINE_BYTES_MAX} bytes"))
                        );
                    } else if self.read_more().await? {
                        continue;
                    } else if searched == 0 {
                        return Ok(None);
                    }
                    (searched, None)
                }
            };
            let line = self.start..self.start + length;
            (self.start, searched) = (line.end + usize::from(ending.is_some()), 0);
            self.number +=
                u64::from(!(self.follows_return && length == 0 && ending == Some(b'\n')));
            self.follows_return = ending == Some(b'\r');
            let content = self.text[line.clone()].trim_ascii();
            // Some editors on Windows end a file with this character.
            if !matches!(content, b"" | b"\x1a" | b"\xef\xbb\xbf") {
                break line;
            }
        };
        match str::from_utf8(&self.text[line]) {
            Ok(text) => Ok(Some((self.number, text.trim_start_matches('\u{feff}')))),
            Err(error) => Err(Error::InvalidExport(
                self.number,
                format!(
                    "byte {} is not UTF-8; save the file as UTF-8",
                    error.valid_up_to() + 1
                ),
            )),
        }
    }

    fn refuse(&self, why: &str) -> Error {
        Error::InvalidExport(self.number + 1, why.to_owned())
    }

    /// False at the end.
    async fn read_more(&mut self) -> Result<bool> {
        self.text.drain(..self.start);
        self.start = 0;
        let count = (&mut self.reader)
            .take(READ_BYTES)
            .read_to_end(&mut self.raw)
            .await?;
        let encoding = match (self.encoding, &self.raw[..]) {
            (Some(known), _) => known,
            (_, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..]) => {
                return Err(self.refuse("the file is compressed; unpack it first"));
            }
            (_, [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..]) => {
                return Err(self.refuse("the file is in UTF-32; save it as UTF-8"));
            }
            (_, [0xff, 0xfe, ..] | [1..=0x7f, 0, ..]) => Encoding::Utf16(u16::from_le_bytes),
            (_, [0xfe, 0xff, ..] | [0, 1..=0x7f, ..]) => Encoding::Utf16(u16::from_be_bytes),
            _ => Encoding::Utf8,
        };
        self.encoding = Some(encoding);
        match encoding {
            Encoding::Utf8 => self.text.append(&mut self.raw),
            Encoding::Utf16(_) if count == 0 && !self.raw.is_empty() => {
                return Err(self.refuse("the file ends inside a UTF-16 character"));
            }
            Encoding::Utf16(unit) => self.decode(unit),
        }
        Ok(count > 0)
    }

    fn decode(&mut self, unit: fn([u8; 2]) -> u16) {
        let mut units: Vec<u16> = self.raw.as_chunks().0.iter().copied().map(unit).collect();
        units.pop_if(|last| (0xd800..0xdc00).contains(last));
        self.raw.drain(..2 * units.len());
        for character in char::decode_utf16(units) {
            match character {
                Ok(own) => self.text.extend(own.encode_utf8(&mut [0; 4]).as_bytes()),
                // No UTF-8, so that its own line is refused.
                Err(_) => self.text.push(0xff),
            }
        }
    }
}
