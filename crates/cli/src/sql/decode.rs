//! Bytes to text: UTF-8 or UTF-16, with or without a byte order mark, and with CRLF read as LF.

use std::mem;

const NOT_UTF8: &str = "the text is not valid UTF-8; save it as UTF-8 or UTF-16";
const NOT_UTF16: &str = "the text begins as UTF-16 but is not valid UTF-16; save it as UTF-8";
const HAS_NUL: &str = "the text holds a NUL character, so it is binary or UTF-32; save it as UTF-8";

/// All of a file.
pub(crate) fn read_text(bytes: &[u8]) -> Result<String, String> {
    let (mut decoder, mut text) = (Decoder::default(), String::new());
    let decoded = [bytes, &[]]
        .iter()
        .try_for_each(|own| decoder.decode(own, &mut text));
    decoded
        .map(|()| text)
        .map_err(|fault| format!("line {}: {fault}", decoder.line()))
}

#[derive(Default)]
pub(super) struct Decoder {
    encoding: Option<Encoding>,
    /// Bytes that are not yet a whole character.
    pending: Vec<u8>,
    started: bool,
    /// Whether a CR is held back until the next character is known.
    after_return: bool,
    line_ends: usize,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

impl Decoder {
    /// The line that decoding has reached, from 1.
    pub(super) fn line(&self) -> usize {
        self.line_ends + 1
    }

    /// Adds to `text` what `bytes` complete, up to any fault. No bytes means the end of the input.
    pub(super) fn decode(&mut self, bytes: &[u8], text: &mut String) -> Result<(), &'static str> {
        let at_end = bytes.is_empty();
        self.pending.extend_from_slice(bytes);
        if self.encoding.is_none() && self.pending.len() < 2 && !at_end {
            return Ok(());
        }
        let pending = mem::take(&mut self.pending);
        // Without a mark, UTF-16 shows by the zero half of its first character.
        let encoding = *self.encoding.get_or_insert(match pending[..] {
            [0xFF, 0xFE, ..] | [_, 0, ..] => Encoding::Utf16(u16::from_le_bytes),
            [0xFE, 0xFF, ..] | [0, _, ..] => Encoding::Utf16(u16::from_be_bytes),
            _ => Encoding::Utf8,
        });
        let mut used = 0;
        let (fault, may_continue) = match encoding {
            Encoding::Utf8 => {
                let valid = pending
                    .utf8_chunks()
                    .next()
                    .map_or("", |chunk| chunk.valid());
                valid
                    .chars()
                    .try_for_each(|character| self.add(character, text))?;
                used = valid.len();
                let rest = str::from_utf8(&pending[used..]);
                (
                    NOT_UTF8,
                    rest.is_err_and(|error| error.error_len().is_none()),
                )
            }
            Encoding::Utf16(unit) => {
                let units = pending.as_chunks().0.iter().copied().map(unit);
                for character in char::decode_utf16(units).map_while(Result::ok) {
                    self.add(character, text)?;
                    used += 2 * character.len_utf16();
                }
                (NOT_UTF16, pending.len() - used < 4)
            }
        };
        self.pending = pending[used..].to_vec();
        if !self.pending.is_empty() && (at_end || !may_continue) {
            return Err(fault);
        }
        Ok(())
    }

    fn add(&mut self, character: char, text: &mut String) -> Result<(), &'static str> {
        if mem::take(&mut self.after_return) && character != '\n' {
            text.push('\r');
        }
        let is_first = !mem::replace(&mut self.started, true);
        match character {
            '\0' => return Err(HAS_NUL),
            '\u{feff}' if is_first => {}
            '\r' => self.after_return = true,
            _ => text.push(character),
        }
        self.line_ends += usize::from(character == '\n');
        Ok(())
    }
}
