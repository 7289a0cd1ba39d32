//! Follows the files of a path or pattern as they grow and come.

mod known;
mod late;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use sluicedb_connector::{
    BatchTables, Error, Gauge, Offset, Progress, Result, Setup, Source, SourceTableId, SourceTables,
};
use sluicedb_rows::{Column, Decoded};

use self::known::Known;
use self::late::LeftOut;
use crate::listing::{Found, Stamp, list};
use crate::options::{READING, Reading};
use crate::piece::batch_without;
use crate::reader::{Columns, FileReader, Opening, Step};
use crate::{file_error, stored};

/// Each key is the number of a file and a position in it.
const PIECES: SourceTableId = SourceTableId(0);
/// Looking for news takes at most a thousandth of the time, within these pauses.
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
/// An epoch has at most so many pieces, however little of them is needed.
const MOST_STEPS: usize = 256;
const MOST_WARNINGS: usize = 20;

pub(crate) struct FileSource {
    setup: Setup,
    path: PathBuf,
    reading: Reading,
    retains: bool,
    offset: Option<Offset>,
    /// Loaded by the first `read`.
    known: Option<Known>,
    /// All files at the mark, until `read` has looked at them.
    listed: Option<Vec<Found>>,
    /// Those that may have news.
    due: VecDeque<Found>,
    /// With the columns that its next step has.
    current: Option<(Box<FileReader>, Vec<Column>)>,
    /// The files that have been read as far as they go, with what they looked like.
    seen: BTreeMap<String, Stamp>,
    /// By path.
    warnings: BTreeMap<String, Vec<String>>,
    /// Comes once the rows before it have been handed over.
    failure: Option<Error>,
    pause: Duration,
    /// The rows since the mark, and the bytes that were due at it.
    counts: (u64, u64),
}

impl FileSource {
    pub(crate) fn new(setup: &Setup, offset: Option<Offset>) -> Result<Self> {
        let options = &setup.options;
        options.allow_only(&[&["path"], &READING[..], &["complete", "retain"]].concat())?;
        Ok(Self {
            setup: setup.clone(),
            path: options.require("path")?.into(),
            reading: Reading::parse(options, !setup.columns.is_empty())?,
            retains: options.flag("retain")? == Some(true),
            offset,
            known: None,
            listed: None,
            due: VecDeque::new(),
            current: None,
            seen: BTreeMap::new(),
            warnings: BTreeMap::new(),
            failure: None,
            pause: PAUSES.0,
            counts: (0, 0),
        })
    }

    fn columns(&self, known: &Known) -> Columns {
        match self.reading.is_declared {
            true => &self.setup.columns,
            false => &known.summary.columns,
        }
        .clone()
        .into()
    }

    /// Shows the table, the first time that it has columns.
    fn declare(
        &mut self,
        tables: &mut dyn BatchTables,
        known: &mut Known,
        columns: &[Column],
    ) -> Result<()> {
        if known.summary.columns.is_empty() {
            known.summary.columns = columns.to_vec();
            tables.declare(PIECES, &self.setup.name, columns.to_vec());
            known.save_summary(tables)?;
            self.offset.get_or_insert(Offset::Earliest);
        }
        Ok(())
    }

    fn plan(
        &mut self,
        tables: &mut dyn BatchTables,
        known: &mut Known,
        mut listed: Vec<Found>,
    ) -> Result<()> {
        let twins = known.take_twins(&mut listed);
        let columns = self.columns(known);
        known.follow_renames(tables, &listed, |found, place| {
            matches!(
                FileReader::open(found, place.clone(), &self.reading, &columns),
                Ok(Opening::Ready(_))
            )
        })?;
        let paths: BTreeMap<&str, Stamp> =
            listed.iter().map(|own| (&*own.path, own.stamp)).collect();
        self.seen
            .retain(|path, stamp| paths.get(path.as_str()) == Some(stamp));
        self.warnings
            .retain(|path, _| paths.contains_key(path.as_str()));
        if listed.is_empty() {
            let path = self.path.display();
            self.warnings
                .insert(String::new(), vec![format!("no file matches {path} yet")]);
        }
        for (path, other) in twins {
            let warning = format!(
                "{path}: it is taken for a copy of {other}, and passed over while that is there"
            );
            self.warnings.insert(path, vec![warning]);
        }
        self.due = listed
            .into_iter()
            .filter(|own| !self.seen.contains_key(&own.path))
            .collect();
        self.counts = (0, self.bytes_due(known));
        Ok(())
    }

    fn bytes_due(&self, known: &Known) -> u64 {
        let read = |path: &str| known.file(path).map_or(0, |own| own.place.position);
        self.due
            .iter()
            .map(|own| own.stamp.length.saturating_sub(read(&own.path)))
            .sum()
    }

    /// Takes one step, or moves on by one file. False once there is nothing more to do.
    fn advance(
        &mut self,
        tables: &mut dyn BatchTables,
        known: &mut Known,
        has_rows: &mut bool,
    ) -> Result<bool> {
        let Some(found) = self.due.front().cloned() else {
            return Ok(false);
        };
        let Some((mut reader, mut columns)) = self.current.take() else {
            self.open(&found, known)?;
            return Ok(true);
        };
        if !reader.has_ready() {
            columns = self.wanted(tables, &reader);
        }
        let step = reader.next_step(&columns, self.setup.workers)?;
        let has_place =
            step.is_some() || known.file(&found.path).is_some() && reader.place.position > 0;
        if step.is_some() {
            self.declare(tables, known, &reader.layout().columns)?;
        }
        match step {
            Some(step) => {
                self.store(tables, known, &reader, step, &columns)?;
                *has_rows = true;
            }
            None => {
                let waiting = reader
                    .why_waiting()
                    .map(|cause| format!("{}: {cause}", found.path));
                self.finish_file(
                    std::mem::take(&mut reader.warnings)
                        .into_iter()
                        .chain(waiting),
                );
            }
        }
        if has_place {
            known.save(tables, &found.path, &reader.place)?;
        }
        let is_open = self.due.front().is_some_and(|own| own.path == found.path);
        self.current = is_open.then_some((reader, columns));
        Ok(true)
    }

    fn open(&mut self, found: &Found, known: &Known) -> Result<()> {
        let place = known
            .file(&found.path)
            .map(|own| own.place.clone())
            .unwrap_or_default();
        let (was, name) = (place.stamp, &self.setup.name);
        match FileReader::open(found, place, &self.reading, &self.columns(known)) {
            Ok(Opening::Ready(mut reader)) => {
                reader.host = self.setup.host.clone();
                self.current = Some((reader, Vec::new()));
            }
            Ok(Opening::Waiting(cause)) => self.finish_file(
                cause
                    .map(|own| format!("{}: {own}", found.path))
                    .into_iter(),
            ),
            Ok(Opening::Changed) => {
                let is_shorter = found.stamp.inode == was.inode && found.stamp.length < was.length;
                let fate = if is_shorter {
                    "truncated"
                } else {
                    "replaced or changed"
                };
                return Err(file_error(
                    &found.path,
                    format_args!(
                        "it has been {fate} since it was read. Put it back, or read all files afresh with ALTER SOURCE {name} RESYNC"
                    ),
                ));
            }
            // It has gone since the mark.
            Err(_) if !std::path::Path::new(&found.path).exists() => {
                self.finish_file(None.into_iter())
            }
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    fn finish_file(&mut self, warnings: impl Iterator<Item = String>) {
        if let Some(found) = self.due.pop_front() {
            self.warnings.insert(found.path.clone(), warnings.collect());
            self.seen.insert(found.path, found.stamp);
        }
    }

    fn keeps_rows(&self, reader: &FileReader) -> bool {
        self.retains || !reader.can_seek()
    }

    fn wanted(&self, tables: &dyn BatchTables, reader: &FileReader) -> Vec<Column> {
        let mut ids = tables.columns_in_use(PIECES);
        ids.extend(
            self.setup
                .watermark
                .map(|own| self.setup.columns[own.column].id),
        );
        let columns = reader.layout().columns.iter();
        columns
            .filter(|own| self.keeps_rows(reader) || ids.contains(&own.id))
            .cloned()
            .collect()
    }

    fn store(
        &mut self,
        tables: &mut dyn BatchTables,
        known: &mut Known,
        reader: &FileReader,
        step: Step,
        columns: &[Column],
    ) -> Result<()> {
        let (parsed, path) = (step.parsed, &reader.path);
        step.rejections
            .iter()
            .try_for_each(|own| tables.reject(own))?;
        let bad = parsed.bad.iter().map(|own| own.row);
        let mut left_out = LeftOut::default();
        match self.setup.watermark {
            Some(rule) => {
                let place = columns
                    .iter()
                    .position(|own| own.id == self.setup.columns[rule.column].id);
                let times = &parsed.arrays[place.expect("it is always wanted")];
                left_out = known.summary.lateness.judge(times, rule.delay_micros, bad);
            }
            None => bad.for_each(|row| left_out.add(row)),
        }
        let batch = batch_without(parsed.arrays, parsed.rows, &left_out.0, 1);
        let stored = match self.keeps_rows(reader) {
            true => stored::kept(columns, &batch),
            false => stored::reference(stored::Reference {
                path: path.clone(),
                pattern: self.path.clone(),
                inode: reader.place.stamp.inode,
                position: step.position,
                length: step.length,
                fingerprint: step.fingerprint,
                rows: parsed.rows,
                left_out: left_out.0,
                layout: reader.layout().clone(),
            }),
        };
        self.counts.0 += batch.len() as u64;
        if !batch.is_empty() {
            let key = [known.number_of(path), step.position]
                .map(u64::to_be_bytes)
                .concat();
            let ids = columns.iter().map(|own| own.id).collect();
            let stored = stored.map_err(|cause| file_error(path, cause))?;
            tables.put_batch(PIECES, &key, &stored, Decoded { ids, batch })?;
        }
        self.offset = Some(Offset::File {
            path: path.clone(),
            position: reader.place.position,
        });
        Ok(())
    }

    fn read_known(&mut self, tables: &mut dyn BatchTables, known: &mut Known) -> Result<Progress> {
        if let Some(listed) = self.listed.take() {
            self.plan(tables, known, listed)?;
        }
        let (mut has_rows, mut progress) = (false, Progress::Behind);
        for _ in 0..MOST_STEPS {
            match self.advance(tables, known, &mut has_rows) {
                Ok(true) if !tables.is_full() => continue,
                Ok(true) => {}
                Ok(false) => progress = Progress::Reached,
                Err(cause) if has_rows && !matches!(cause, Error::Engine(_)) => {
                    self.failure = Some(cause)
                }
                Err(cause) => return Err(cause),
            }
            break;
        }
        if progress == Progress::Reached && known.summary.columns.is_empty() {
            if !self.reading.is_declared {
                let waiting: Vec<String> = self
                    .warnings()
                    .iter()
                    .map(|own| format!(" ({own})"))
                    .collect();
                let cause = format!(
                    "there is no row to infer columns from{}; list them in CREATE SOURCE",
                    waiting.concat()
                );
                return Err(file_error(&self.path, cause));
            }
            self.declare(tables, known, &self.setup.columns.clone())?;
            has_rows = true;
        }
        if has_rows && self.setup.watermark.is_some() {
            let lateness = known.summary.lateness;
            tables.set_watermark(PIECES, lateness.watermark, lateness.late_rows)?;
        }
        self.setup.show(match progress {
            Progress::Behind => Gauge::Copying(
                self.counts.0,
                1.0 - self.bytes_due(known) as f64 / self.counts.1.max(1) as f64,
            ),
            _ => Gauge::Copied,
        });
        Ok(progress)
    }
}

impl From<Vec<Column>> for Columns {
    /// Each file must have them all.
    fn from(columns: Vec<Column>) -> Self {
        match columns.len() {
            0 => Self::Unknown,
            count => Self::Known(columns, vec![false; count]),
        }
    }
}

#[async_trait]
impl Source for FileSource {
    async fn mark(&mut self) -> Result<()> {
        let started = Instant::now();
        self.listed = match list(&self.path)? {
            None if self.offset.is_none() => {
                return Err(file_error(&self.path, "there is no such file or folder"));
            }
            listed => Some(listed.unwrap_or_default()),
        };
        self.pause = (1000 * started.elapsed()).clamp(PAUSES.0, PAUSES.1);
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        self.failure.take().map_or(Ok(()), Err)?;
        let tables = tables
            .batches()
            .ok_or_else(|| Error::Engine("these tables take no batches".to_owned()))?;
        let mut known = self.known.take().map_or_else(|| Known::load(tables), Ok)?;
        let progress = self.read_known(tables, &mut known);
        self.known = Some(known);
        progress
    }

    async fn wait(&mut self) {
        tokio::time::sleep(self.pause).await;
    }

    fn offset(&self) -> Option<Offset> {
        self.offset.clone()
    }

    fn lag_bytes(&self) -> u64 {
        self.known.as_ref().map_or(0, |known| self.bytes_due(known))
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings
            .values()
            .flatten()
            .take(MOST_WARNINGS)
            .cloned()
            .collect()
    }
}
