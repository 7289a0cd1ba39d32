//! Turns a file into a new file, or each file of a directory into one of a new directory.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::thread;

use sluicedb_xlog::{Directory, Ending, FileHeader, FileType, ReadOptions, Reader, Writer};

use crate::error::at;
use crate::schema::Spaces;
use crate::staging::{Staging, refuse_existing};
use crate::{Error, Progress, Report, Result, Warning, copy_raw};

/// Counts bytes for the caller's progress callback.
pub(crate) struct Meter<'a> {
    progress: Progress,
    callback: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    is_interrupted: bool,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        total_bytes: u64,
        callback: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Self {
        let progress = Progress {
            done_bytes: 0,
            total_bytes,
        };
        Self {
            progress,
            callback,
            is_interrupted: false,
        }
    }

    pub(crate) fn advance(&mut self, bytes: u64) -> Result<()> {
        self.progress.done_bytes += bytes;
        self.progress.total_bytes = self.progress.total_bytes.max(self.progress.done_bytes);
        self.is_interrupted |= (self.callback)(self.progress).is_break();
        if self.is_interrupted {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }
}

struct Metered<'a, 'b> {
    file: &'a File,
    meter: &'a mut Meter<'b>,
}

impl Read for Metered<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.meter.advance(len as u64).map_err(io::Error::other)?;
        Ok(len)
    }
}

/// What is done to each file.
pub(crate) trait Conversion {
    fn header(&self, header: &FileHeader) -> sluicedb_xlog::Result<FileHeader> {
        Ok(header.clone())
    }

    /// Returns the number of rows, if it has decoded them.
    fn contents(
        &mut self,
        source: &mut Reader<impl Read>,
        destination: &mut Writer,
    ) -> sluicedb_xlog::Result<Option<u64>>;
}

pub(crate) struct Raw;

impl Conversion for Raw {
    fn contents(
        &mut self,
        source: &mut Reader<impl Read>,
        destination: &mut Writer,
    ) -> sluicedb_xlog::Result<Option<u64>> {
        copy_raw(source, destination).map(|_| None)
    }
}

pub(crate) fn convert(
    source: &Path,
    destination: &Path,
    conversion: &mut impl Conversion,
    progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
) -> Result<Report> {
    let metadata = fs::metadata(source).map_err(at(source))?;
    refuse_existing(destination)?;
    let mut report = Report::default();
    if !metadata.is_dir() {
        let meter = &mut Meter::new(metadata.len(), progress);
        convert_file(source, destination, conversion, meter, &mut report)?;
        return Ok(report);
    }

    let directory = Directory::open(source)?;
    let entries = || directory.snapshots().iter().chain(directory.xlogs());
    if entries().next().is_none() {
        return Err(Error::NoFiles(source.to_owned()));
    }
    let meter = &mut Meter::new(entries().map(|entry| entry.size).sum(), progress);
    let staging = Staging::create(destination)?;
    for entry in entries() {
        let path = staging.path().join(entry.header.file_name());
        convert_file(&entry.path, &path, conversion, meter, &mut report)?;
    }
    if let Some(newest) = directory.snapshots().last() {
        let vinyl = Spaces::of_snapshot(&newest.path)?.vinyl;
        report
            .warnings
            .extend((!vinyl.is_empty()).then_some(Warning::Vinyl(vinyl)));
    }
    meter.advance(0)?;
    staging.publish()?;
    Ok(report)
}

pub(crate) fn convert_file(
    source: &Path,
    destination: &Path,
    conversion: &mut impl Conversion,
    meter: &mut Meter<'_>,
    report: &mut Report,
) -> Result<()> {
    let file = &File::open(source).map_err(at(source))?;
    let options =
        ReadOptions::new().threads(thread::available_parallelism().map_or(1, usize::from));
    let mut attempt = || -> sluicedb_xlog::Result<()> {
        let mut reader = options.read(Metered { file, meter })?;
        let mut writer = Writer::create(destination, &conversion.header(reader.header())?)?;
        if let Some(rows) = conversion.contents(&mut reader, &mut writer)? {
            *report.rows.get_or_insert(0) += rows;
        }
        if let Some(Ending::Torn { offset }) = reader.ending() {
            let path = source.to_owned();
            report.warnings.push(Warning::Torn { path, offset });
        }
        let written = writer.finish()?;
        report.files += 1;
        report.bytes += written.metadata().map_or(0, |metadata| metadata.len());
        if reader.header().file_type == FileType::Snap {
            // A restore may date a snapshot by this. If it fails, the copy only seems younger.
            let modified = file.metadata().and_then(|metadata| metadata.modified());
            let _ = modified.and_then(|time| written.set_modified(time));
        }
        Ok(())
    };
    match attempt() {
        Err(_) if meter.is_interrupted => Err(Error::Interrupted),
        outcome => Ok(outcome.map_err(|error| error.in_file(source))?),
    }
}
