//! The options by which files are read.

use std::path::Path;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Options, Result};
use sluicedb_expr::TimeZone;

use crate::cells::{DateOrder, Decimal};

/// Those of a source and of `COPY`.
pub(crate) const READING: [&str; 11] = [
    "format",
    "header",
    "delimiter",
    "quote",
    "null",
    "trim",
    "decimal",
    "date_order",
    "time_zone",
    "encoding",
    "on_error",
];

/// Each stored piece says how it was read, so these can change for what is still to come.
pub(crate) const ADJUSTABLE: &[&str] = &[
    "null",
    "trim",
    "decimal",
    "date_order",
    "time_zone",
    "on_error",
    "complete",
    "retain",
    "interval_seconds",
];

const COMPRESSED: [&str; 5] = ["gz", "zst", "zstd", "bz2", "xz"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    Csv,
    Ndjson,
    Parquet,
}

impl Format {
    pub(crate) fn chosen(options: &Options) -> Result<Option<Self>> {
        use Format::*;
        let names = [
            ("csv", Csv),
            ("tsv", Csv),
            ("ndjson", Ndjson),
            ("jsonl", Ndjson),
            ("json", Ndjson),
            ("parquet", Parquet),
        ];
        options.choose("format", &names)
    }

    /// By its ending, before that of a compression.
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut endings = name.rsplit('.').skip_while(|own| COMPRESSED.contains(own));
        match endings.next()? {
            "csv" | "tsv" | "tab" | "psv" => Some(Self::Csv),
            "ndjson" | "jsonl" | "json" => Some(Self::Ndjson),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}

/// What a file was called before it was compressed, if its name says that it was.
pub(crate) fn uncompressed_name(path: &str) -> Option<&str> {
    let (name, ending) = path.rsplit_once('.')?;
    COMPRESSED.contains(&ending).then_some(name)
}

/// Whether a file's name says that it is CSV or Parquet.
pub fn names_a_table(path: &Path) -> bool {
    matches!(Format::of_name(path), Some(Format::Csv | Format::Parquet))
}

/// What is not given is found out from each file.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub(crate) format: Option<Format>,
    pub(crate) header: Option<bool>,
    pub(crate) delimiter: Option<u8>,
    /// None if nothing is quoted.
    pub(crate) quote: Option<u8>,
    pub(crate) null: Option<String>,
    pub(crate) trim: Option<bool>,
    pub(crate) decimal: Option<Decimal>,
    pub(crate) date_order: Option<DateOrder>,
    pub(crate) zone: TimeZone,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) skips_bad_rows: bool,
    /// Whether the end of a file also ends its last line.
    pub(crate) is_complete: bool,
    /// Whether the user has listed the columns.
    pub(crate) is_declared: bool,
}

impl Reading {
    pub(crate) fn parse(options: &Options, is_declared: bool) -> Result<Self> {
        use DateOrder::*;
        let reading = Self {
            format: Format::chosen(options)?,
            header: options.flag("header")?,
            delimiter: options.parse("delimiter", symbol)?,
            quote: match options.get("quote") {
                Some("none") => None,
                _ => options.parse("quote", symbol)?.or(Some(b'"')),
            },
            null: options.get("null").map(str::to_owned),
            trim: options.flag("trim")?,
            decimal: options.choose("decimal", &[(".", Decimal::Point), (",", Decimal::Comma)])?,
            date_order: options
                .choose("date_order", &[("dmy", Dmy), ("mdy", Mdy), ("ymd", Ymd)])?,
            zone: (options.parse("time_zone", |name| {
                name.parse::<TimeZone>().map_err(|own| own.to_string())
            })?)
            .unwrap_or_default(),
            encoding: options.parse("encoding", |name| {
                Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
                    "it must be a name such as 'utf-8', 'utf-16' or 'windows-1252'".to_owned()
                })
            })?,
            skips_bad_rows: options.choose("on_error", &[("stop", false), ("skip", true)])?
                == Some(true),
            is_complete: options.flag("complete")? == Some(true),
            is_declared,
        };
        if reading.delimiter.is_some() && reading.delimiter == reading.quote {
            return Err(Error::Options(
                "the delimiter and the quote must differ".to_owned(),
            ));
        }
        Ok(reading)
    }
}

fn symbol(text: &str) -> std::result::Result<u8, String> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'\n' | b'\r') && !byte.is_ascii_alphanumeric() => Ok(byte),
        _ => Err("it must be one ASCII character that is no letter, digit or line end".to_owned()),
    }
}
