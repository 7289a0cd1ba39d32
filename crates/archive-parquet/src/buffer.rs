//! Changes that are durable, and in no run yet.
//!
//! In the store an entry is a line of JSON, followed by its rows as an Arrow stream unless those
//! have a file of their own.

use std::fs;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use crc32c::Crc32cWriter;
use serde::{Deserialize, Serialize};
use sluicedb_archive::backend::{Keys, WriteMode};
use sluicedb_archive::{Error, Result};

use crate::encode::decoded_bytes;
use crate::files::{self, BUFFER, File, Folder};
use crate::manifest::{from_json, to_json};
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

fn write_stream(rows: &RecordBatch, out: impl Write) -> io::Result<()> {
    let written = StreamWriter::try_new(out, rows.schema_ref()).and_then(|mut writer| {
        writer.write(rows)?;
        writer.finish()
    });
    written.map_err(|error| match error {
        ArrowError::IoError(_, cause) => cause,
        other => io::Error::other(other),
    })
}

impl Entry {
    /// With its value for the store.
    pub(crate) fn new(
        number: u64,
        change: Buffered,
        folder: &Arc<Folder>,
    ) -> Result<(Self, Vec<u8>)> {
        let (mut stream, mut file, mut bytes) = (Vec::new(), None, 0);
        let line = match &change {
            Buffered::Erasure(erasure) => Line::Erasure(erasure.clone()),
            &Buffered::Rows {
                ref rows,
                mode,
                shape,
                ..
            } => {
                let mut file_checksum = None;
                if rows.columns().iter().map(decoded_bytes).sum::<usize>() > INLINE_BYTES_MAX {
                    file = Some(folder.write(number, BUFFER, |out| {
                        let mut out = Crc32cWriter::new(BufWriter::new(out));
                        write_stream(rows, &mut out)?;
                        file_checksum = Some(out.crc32c());
                        bytes = out.into_inner().into_inner()?.stream_position()? as usize;
                        Ok(())
                    })?);
                    folder.sync()?;
                } else {
                    write_stream(rows, &mut stream)?;
                    bytes = stream.len();
                }
                Line::Rows {
                    mode,
                    shape,
                    file_checksum,
                }
            }
        };
        let value = [&to_json(&line)?, &b"\n"[..], &stream].concat();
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
