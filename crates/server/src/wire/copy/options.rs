//! The options of a `COPY`, with PostgreSQL's defaults.

use sluicedb_sql::CopyOptions;

use crate::fault::{Fault, Result};
use crate::sqlstate;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Absent,
    Present,
    /// It must name the columns.
    Matching,
}

#[derive(Clone)]
pub(super) struct Dialect {
    pub(super) format: Format,
    pub(super) header: Header,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) quote: u8,
    pub(super) escape: u8,
}

fn wrong(message: impl std::fmt::Display) -> Fault {
    Fault::new(sqlstate::BAD_OPTION, message)
}

impl Dialect {
    pub(super) fn of(options: &CopyOptions) -> Result<Self> {
        let word = |name: &str| options.get(name).map(|own| own.to_lowercase());
        let (format, allowed): (_, &[&str]) = match word("format").as_deref() {
            None | Some("text") => (Format::Text, &["header", "delimiter", "null"]),
            Some("csv") => (
                Format::Csv,
                &["header", "delimiter", "null", "quote", "escape"],
            ),
            Some("binary") => (Format::Binary, &[]),
            Some(_) => return Err(wrong("the format of COPY must be text, csv or binary")),
        };
        let is_known = |name: &str| {
            ["format", "freeze", "encoding"].contains(&name) || allowed.contains(&name)
        };
        if let Some(name) = options.keys().find(|name| !is_known(name)) {
            return Err(wrong(format_args!(
                "COPY in this format has no option \"{name}\""
            )));
        } else if word("encoding")
            .is_some_and(|own| !matches!(&own[..], "utf8" | "utf-8" | "unicode"))
        {
            let message = "COPY in an encoding other than UTF8 is not supported";
            return Err(Fault::new(sqlstate::UNSUPPORTED, message));
        }
        let byte = |name: &str, default: u8| match options.get(name).map(String::as_bytes) {
            None => Ok(default),
            Some(&[byte]) if !b"\r\n".contains(&byte) => Ok(byte),
            Some(_) => Err(wrong(format_args!(
                "the {name} of COPY must be one byte, and end no line"
            ))),
        };
        let (is_csv, quote) = (format == Format::Csv, byte("quote", b'"')?);
        let dialect = Self {
            format,
            header: match word("header").as_deref() {
                None | Some("false" | "off" | "0") => Header::Absent,
                Some("true" | "on" | "1") => Header::Present,
                Some("match") => Header::Matching,
                Some(_) => return Err(wrong("the header of COPY must be true, false or match")),
            },
            delimiter: byte("delimiter", if is_csv { b',' } else { b'\t' })?,
            null: options
                .get("null")
                .map_or(if is_csv { "" } else { "\\N" }, String::as_str)
                .to_owned(),
            quote,
            escape: byte("escape", quote)?,
        };
        dialect.check().map(|()| dialect)
    }

    /// Refuses a choice with which some rows could be read in two ways.
    fn check(&self) -> Result<()> {
        let (is_csv, delimiter) = (self.format == Format::Csv, self.delimiter);
        let is_taken = match is_csv {
            true => delimiter == self.quote,
            false => matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9'),
        };
        let is_special =
            |own: u8| [delimiter, b'\r', b'\n'].contains(&own) || is_csv && own == self.quote;
        if is_taken {
            Err(wrong(format_args!(
                "the delimiter of COPY cannot be \"{}\"",
                char::from(delimiter)
            )))
        } else if self.null.bytes().any(is_special) {
            Err(wrong(
                "the null of COPY cannot hold a delimiter, a quote or the end of a line",
            ))
        } else {
            Ok(())
        }
    }
}
