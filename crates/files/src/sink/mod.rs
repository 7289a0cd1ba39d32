//! Writes each commit as one file of changes, named by its sink and its last version.
//!
//! A file is written under a hidden name and synced. Then the sink's position is replaced, which is the
//! commit, and then the file gets its name. So readers may take files away as soon as they see them.

mod parquet;
mod text;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use sluicedb_connector::{Error, Result, Setup, Sink};
use sluicedb_rows::{Column, ColumnType};

use crate::file_error;
use crate::options::Format;

const OWN_COLUMNS: [&str; 2] = ["sluice_version", "sluice_diff"];
const DEFAULT_INTERVAL_SECONDS: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Position {
    sink: String,
    version: u64,
}

/// One file in some format.
trait Writer: Send {
    fn write(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<File>;
}

pub(crate) struct FileSink {
    folder: PathBuf,
    /// The sink's name, as far as a file's can hold it.
    stem: String,
    identity: String,
    format: Format,
    /// Its own, and then those of the rows.
    columns: Vec<Column>,
    guards_formulas: bool,
    interval: Duration,
    /// What the position says, if it is this sink's.
    committed: Option<u64>,
    writer: Option<Box<dyn Writer>>,
}

impl FileSink {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let options = &setup.options;
        options.allow_only(&["path", "format", "interval_seconds", "spreadsheet"])?;
        if let Some(taken) = setup
            .columns
            .iter()
            .find(|own| OWN_COLUMNS.contains(&&*own.name))
        {
            return Err(Error::Options(format!(
                "the column \"{}\" has a name that the sink needs; rename it",
                taken.name
            )));
        }
        let is_safe = |own: char| own.is_alphanumeric() || own == '_';
        let escape = |own: char| {
            if is_safe(own) {
                own.to_string()
            } else {
                format!("%{:X}", own as u32)
            }
        };
        let own_columns = OWN_COLUMNS.map(|name| Column::new(0, name, ColumnType::BigInt));
        Ok(Self {
            folder: options.require("path")?.into(),
            stem: setup.name.chars().map(escape).collect(),
            identity: setup.identity.clone(),
            format: Format::chosen(options)?.unwrap_or(Format::Ndjson),
            columns: [&own_columns, &setup.columns[..]].concat(),
            guards_formulas: options.flag("spreadsheet")? == Some(true),
            interval: Duration::from_secs(
                options
                    .number("interval_seconds", 0, 86_400)?
                    .unwrap_or(DEFAULT_INTERVAL_SECONDS),
            ),
            committed: None,
            writer: None,
        })
    }

    fn hidden(&self, ending: impl std::fmt::Display) -> PathBuf {
        self.folder.join(format!(".{}.{ending}", self.stem))
    }

    fn published(&self, version: u64) -> PathBuf {
        let ending = match self.format {
            Format::Csv => "csv",
            Format::Ndjson => "ndjson",
            Format::Parquet => "parquet",
        };
        self.folder
            .join(format!("{}-{version:020}.{ending}", self.stem))
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::Interrupted(file_error(&self.folder, cause).to_string())
    }

    fn position(&self) -> io::Result<Option<Position>> {
        match fs::read(self.hidden("position")) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes?).map_err(|_| {
                io::Error::other(format!("its file .{}.position is damaged", self.stem))
            }),
        }
    }

    /// Finishes a commit that was cut short, and removes what is of no commit.
    fn recover(&mut self) -> io::Result<u64> {
        fs::create_dir_all(&self.folder)?;
        // An earlier run may have made a folder, or moved the position, and ended before its sync.
        for folder in self
            .folder
            .ancestors()
            .skip(1)
            .filter_map(|own| File::open(own).ok())
        {
            folder.sync_all().or_else(|cause| match cause.kind() {
                // A folder on another file system, which can't be synced.
                ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem => Ok(()),
                _ => Err(cause),
            })?;
        }
        self.sync_folder()?;
        let own = self.position()?.filter(|own| own.sink == self.identity);
        self.committed = own.map(|own| own.version);
        let (ready, output) = (format!(".{}.ready-", self.stem), format!("{}-", self.stem));
        let mut unpublished = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let version = |start: &str| name.strip_prefix(start)?.get(..20)?.parse::<u64>().ok();
            if version(&output).is_some() && self.committed.is_none() {
                return Err(io::Error::other(format!(
                    "it has files of another sink of this name, such as {name}; move them away, or choose another path"
                )));
            }
            unpublished.extend(version(&ready));
        }
        for version in unpublished {
            match Some(version) <= self.committed {
                true => fs::rename(self.ready(version), self.published(version))?,
                false => fs::remove_file(self.ready(version))?,
            }
        }
        // This also shows that the folder can be written to.
        File::create(self.hidden("writing"))?;
        fs::remove_file(self.hidden("writing"))?;
        Ok(self.committed.unwrap_or(0))
    }

    fn ready(&self, version: u64) -> PathBuf {
        self.hidden(format_args!("ready-{version:020}"))
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }

    fn append(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None => {
                let file = File::create(self.hidden("writing"))?;
                self.writer.insert(match self.format {
                    Format::Parquet => parquet::writer(file, &self.columns)?,
                    format => text::writer(file, format, &self.columns, self.guards_formulas)?,
                })
            }
        };
        writer.write(version, rows, diffs)
    }

    fn publish(&mut self, version: u64) -> io::Result<()> {
        let current = self.position()?.filter(|own| own.sink == self.identity);
        if current.map(|own| own.version) != self.committed {
            return Err(io::Error::other(
                "its position has been removed or changed by something else",
            ));
        }
        let has_rows = self.writer.is_some();
        if let Some(writer) = self.writer.take() {
            writer.finish()?.sync_all()?;
            fs::rename(self.hidden("writing"), self.ready(version))?;
            self.sync_folder()?;
        }
        let (mut file, sink) = (File::create(self.hidden("next"))?, self.identity.clone());
        file.write_all(&serde_json::to_vec(&Position { sink, version })?)?;
        file.sync_all()?;
        fs::rename(self.hidden("next"), self.hidden("position"))?;
        self.sync_folder()?;
        self.committed = Some(version);
        if has_rows {
            fs::rename(self.ready(version), self.published(version))?;
            self.sync_folder()?;
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn open(&mut self) -> Result<Option<u64>> {
        self.recover().map(Some).map_err(|cause| self.failed(cause))
    }

    async fn write(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> Result<()> {
        self.append(version, rows, diffs)
            .map_err(|cause| self.failed(cause))
    }

    async fn commit(&mut self, version: u64) -> Result<()> {
        self.publish(version).map_err(|cause| self.failed(cause))
    }

    fn interval(&self) -> Duration {
        self.interval
    }
}
