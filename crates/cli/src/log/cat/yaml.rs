//! Rows as YAML documents, with values in flow style and lines folded where Tarantool folds them.

use sluicedb_xlog::msgpack::{Cursor, Token};
use sluicedb_xlog::{Row, ext};

use super::record::{self, Decoded};
use super::text::{extension_text, put, put_base64, put_float, put_int};

/// A line is folded at the first chance after this column.
const WIDTH: usize = 80;
const INDENT: usize = 2;
/// Deeper values are not indented further, or each of their items would take a long line.
const INDENT_MAX: usize = 64;
/// YAML limits the length of a key that has no `?` before it.
const SIMPLE_KEY_BYTES: usize = 128;

pub(super) fn write_row(out: &mut Vec<u8>, row: &Row<'_>) -> Decoded {
    out.extend_from_slice(b"---\nHEADER:\n");
    record::header(row, |name, value| {
        out.extend_from_slice(b"  ");
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b": ");
        value.put(out);
        out.push(b'\n');
    });
    if row.body.is_empty() {
        return Ok(());
    }
    out.extend_from_slice(b"BODY:");
    let body_start = out.len();
    record::body(row, |name, bytes| {
        let mut flow = Flow { out, origin: 0 };
        flow.new_line(INDENT);
        name.put(flow.out);
        flow.out.extend_from_slice(b": ");
        flow.value(&mut Cursor::new(bytes), 2 * INDENT, true)
    })?;
    if out.len() == body_start {
        out.extend_from_slice(b" {}");
    }
    out.push(b'\n');
    Ok(())
}

struct Flow<'a> {
    out: &'a mut Vec<u8>,
    /// Where the line would start in `out` if each of its characters took one byte.
    origin: usize,
}

impl Flow<'_> {
    /// Writes a value whose further lines get `indent`. It recurses no deeper than the reader's
    /// nesting limit.
    fn value(&mut self, cursor: &mut Cursor<'_>, indent: usize, may_fold: bool) -> Decoded {
        let inner = INDENT_MAX.min(indent + INDENT);
        match cursor.read_token()? {
            Token::Nil => self.out.extend_from_slice(b"null"),
            Token::Bool(value) => put(self.out, value),
            Token::Uint(value) => put_int(self.out, value),
            Token::Int(value) => put_int(self.out, value),
            Token::F32(value) => put_float(self.out, value.into()),
            Token::F64(value) => put_float(self.out, value),
            Token::Str(bytes) => match str::from_utf8(bytes) {
                Ok(text) => self.string(text, indent, may_fold),
                Err(_) => self.binary(bytes),
            },
            Token::Bin(bytes) => self.binary(bytes),
            Token::Ext(code, payload) => self.extension(code, payload),
            Token::Array(len) => {
                self.out.push(b'[');
                for index in 0..len {
                    self.start_item(index, indent);
                    self.value(cursor, inner, true)?;
                }
                self.out.push(b']');
            }
            Token::Map(len) => {
                self.out.push(b'{');
                for index in 0..len {
                    self.start_item(index, indent);
                    if is_simple_key(*cursor)? {
                        self.value(cursor, inner, false)?;
                    } else {
                        self.out.extend_from_slice(b"? ");
                        self.value(cursor, inner, true)?;
                        self.out.push(b' ');
                    }
                    self.out.extend_from_slice(b": ");
                    self.value(cursor, inner, true)?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }

    fn is_past_width(&self) -> bool {
        self.out.len() - self.origin > WIDTH
    }

    fn new_line(&mut self, indent: usize) {
        self.out.push(b'\n');
        self.origin = self.out.len();
        self.out.resize(self.origin + indent, b' ');
    }

    fn start_item(&mut self, index: u32, indent: usize) {
        if index > 0 {
            self.out.push(b',');
        }
        if self.is_past_width() {
            self.new_line(indent);
        } else if index > 0 {
            self.out.push(b' ');
        }
    }

    fn character(&mut self, character: char) {
        let mut bytes = [0; 4];
        let bytes = character.encode_utf8(&mut bytes).as_bytes();
        self.out.extend_from_slice(bytes);
        self.origin += bytes.len() - 1;
    }

    fn binary(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(b"!!binary ");
        put_base64(self.out, bytes);
        if bytes.is_empty() {
            self.out.extend_from_slice(b"''");
        }
    }

    fn extension(&mut self, code: i8, payload: &[u8]) {
        match extension_text(code, payload) {
            Some(text) if matches!(code, ext::DECIMAL | ext::UUID) => put(self.out, text),
            Some(text) => put(self.out, format_args!("'{text}'")),
            None => {
                put(self.out, format_args!("{{'$ext': {code}, '$binary': "));
                self.binary(payload);
                self.out.push(b'}');
            }
        }
    }

    /// A string is always quoted, so that none is read back as a number, a boolean or null.
    fn string(&mut self, text: &str, indent: usize, may_fold: bool) {
        let is_one_word = |byte: u8| byte.is_ascii_graphic() && byte != b'\'';
        if text.bytes().all(is_one_word) {
            self.out.push(b'\'');
            self.out.extend_from_slice(text.as_bytes());
            self.out.push(b'\'');
        } else if text.chars().all(is_printable) && !text.contains(" \n") && !text.contains("\n ") {
            self.single_quoted(text, indent, may_fold);
        } else {
            self.double_quoted(text, indent, may_fold);
        }
    }

    /// Whether a line break may stand for the space at `index`.
    fn folds_at(&self, text: &str, index: usize) -> bool {
        self.is_past_width() && index > 0 && index + 1 < text.len() && !text[..index].ends_with(' ')
    }

    fn single_quoted(&mut self, text: &str, indent: usize, may_fold: bool) {
        self.out.push(b'\'');
        for (index, character) in text.char_indices() {
            let is_repeated = || text[index + 1..].starts_with(character);
            match character {
                ' ' if may_fold && self.folds_at(text, index) && !is_repeated() => {
                    self.new_line(indent);
                }
                // A reader drops the first of a run of line breaks.
                '\n' => {
                    self.out.push(b'\n');
                    if !is_repeated() {
                        self.new_line(indent);
                    }
                }
                '\'' => self.out.extend_from_slice(b"''"),
                _ => self.character(character),
            }
        }
        self.out.push(b'\'');
    }

    fn double_quoted(&mut self, text: &str, indent: usize, may_fold: bool) {
        self.out.push(b'"');
        for (index, character) in text.char_indices() {
            if character == ' ' && may_fold && self.folds_at(text, index) {
                self.new_line(indent);
                if text[index + 1..].starts_with(' ') {
                    self.out.push(b'\\');
                }
            } else if let Some(letter) = escape_letter(character) {
                self.out.extend_from_slice(&[b'\\', letter]);
            } else if is_printable(character) {
                self.character(character);
            } else {
                match u32::from(character) {
                    code @ ..0x100 => put(self.out, format_args!("\\x{code:02X}")),
                    code @ ..0x1_0000 => put(self.out, format_args!("\\u{code:04X}")),
                    code => put(self.out, format_args!("\\U{code:08X}")),
                }
            }
        }
        self.out.push(b'"');
    }
}

fn is_simple_key(mut cursor: Cursor<'_>) -> Decoded<bool> {
    Ok(match cursor.read_token()? {
        Token::Str(bytes) => bytes.len() <= SIMPLE_KEY_BYTES && !bytes.contains(&b'\n'),
        Token::Bin(_) | Token::Ext(..) | Token::Array(_) | Token::Map(_) => false,
        _ => true,
    })
}

fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn escape_letter(character: char) -> Option<u8> {
    Some(match character {
        '\0' => b'0',
        '\x07' => b'a',
        '\x08' => b'b',
        '\t' => b't',
        '\n' => b'n',
        '\x0b' => b'v',
        '\x0c' => b'f',
        '\r' => b'r',
        '\x1b' => b'e',
        '"' => b'"',
        '\\' => b'\\',
        '\u{85}' => b'N',
        '\u{2028}' => b'L',
        '\u{2029}' => b'P',
        _ => return None,
    })
}
