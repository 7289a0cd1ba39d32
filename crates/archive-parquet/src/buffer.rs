//! Changes that are durable, and in no run yet.
//!
//! In the store an entry is a line of JSON, followed by its rows as an Arrow stream unless those
//! have a file of their own.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use sluicedb_archive::backend::{Keys, WriteMode};
use sluicedb_archive::{Error, Result};

use crate::files::{self, BUFFER, File, Folder};
use crate::manifest::{from_json, to_json};
use crate::run::decoded_bytes;
use crate::state::Extent;

/// The store would write larger values several times over.
const INLINE_BYTES_MAX: usize = 256 << 10;

pub(crate) struct Entry {
    pub(crate) number: u64,
    pub(crate) bytes: usize,
    pub(crate) change: Buffered,
    pub(crate) file: Option<File>,
}

pub(crate) enum Buffered {
    Rows {
        rows: RecordBatch,
        mode: WriteMode,
        shape: u64,
        extent: Extent,
    },
    Erasure(Erasure),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub(crate) starts: Range<i64>,
    pub(crate) entity: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Rows {
        mode: WriteMode,
        shape: u64,
        file_checksum: Option<u32>,
    },
    Erasure(Erasure),
}

impl Buffered {
    pub(crate) fn rows(rows: RecordBatch, mode: WriteMode, shape: u64) -> Self {
        let keys = Keys::of(&rows);
        let extent = Extent::of(keys.starts, keys.ends);
        Self::Rows {
            rows,
            mode,
            shape,
            extent,
        }
    }
}

impl Entry {
    /// With its value for the store.
    pub(crate) fn new(
        number: u64,
        change: Buffered,
        folder: &Arc<Folder>,
    ) -> Result<(Self, Vec<u8>)> {
        let (mut stream, mut file) = (Vec::new(), None);
        let line = match &change {
            Buffered::Erasure(erasure) => Line::Erasure(erasure.clone()),
            &Buffered::Rows {
                ref rows,
                mode,
                shape,
                ..
            } => {
                stream.reserve(decoded_bytes(rows) * 17 / 16 + 4096);
                let mut writer = StreamWriter::try_new(&mut stream, rows.schema_ref())?;
                writer.write(rows)?;
                writer.finish()?;
                if stream.len() > INLINE_BYTES_MAX {
                    file = Some(folder.write(number, BUFFER, &stream)?);
                    folder.sync()?;
                }
                let file_checksum = file.as_ref().map(|_| crc32c::crc32c(&stream));
                Line::Rows {
                    mode,
                    shape,
                    file_checksum,
                }
            }
        };
        let mut value = to_json(&line)?;
        value.push(b'\n');
        if file.is_none() {
            value.extend(&stream);
        }
        let bytes = stream.len();
        Ok((
            Self {
                number,
                bytes,
                change,
                file,
            },
            value,
        ))
    }

    pub(crate) fn load(number: u64, value: &[u8], folder: &Arc<Folder>) -> Result<Self> {
        let mut parts = value.splitn(2, |&byte| byte == b'\n');
        let line: Line = from_json(parts.next().unwrap_or_default())?;
        let (mut stream, mut file) = (parts.next().unwrap_or_default().to_vec(), None);
        let change = match line {
            Line::Erasure(erasure) => Buffered::Erasure(erasure),
            Line::Rows {
                mode,
                shape,
                file_checksum,
            } => {
                if let Some(checksum) = file_checksum {
                    let path = &file.insert(folder.listed(number, BUFFER)).path;
                    stream = fs::read(path).map_err(files::io_error(path))?;
                    if crc32c::crc32c(&stream) != checksum {
                        return Err(files::damaged(path, "wrong checksum"));
                    }
                }
                let rows = StreamReader::try_new(&stream[..], None)?
                    .next()
                    .transpose()?;
                let empty = || Error::Damaged("a buffered write has lost its rows".to_owned());
                Buffered::rows(rows.ok_or_else(empty)?, mode, shape)
            }
        };
        let bytes = stream.len();
        Ok(Self {
            number,
            bytes,
            change,
            file,
        })
    }

    pub(crate) fn touches(&self, starts: &Range<i64>) -> bool {
        match &self.change {
            Buffered::Rows { extent, .. } => extent.touches(starts),
            Buffered::Erasure(own) => {
                own.starts.start.max(starts.start) < own.starts.end.min(starts.end)
            }
        }
    }

    /// None for an erasure.
    pub(crate) fn extent(&self) -> Option<Extent> {
        match self.change {
            Buffered::Rows { extent, .. } => Some(extent),
            Buffered::Erasure(_) => None,
        }
    }

    pub(crate) fn starts(&self) -> &[i64] {
        match &self.change {
            Buffered::Rows { rows, .. } => Keys::of(rows).starts,
            Buffered::Erasure(_) => &[],
        }
    }
}
