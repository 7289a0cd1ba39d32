//! The life of a source: load or restore, then follow.

mod apply;
mod follow;

use std::time::Duration;

use async_trait::async_trait;
use sluicedb_connector::{Error, Offset, Progress, Result, Source, SourceTables};
use sluicedb_xlog::{Reader, VClock};

use self::apply::Applier;
use self::follow::Log;
use crate::journal::{Journal, cluster_of};
use crate::options::Settings;
use crate::replay::Replay;
use crate::state::{RowMark, SourceState};
use crate::trouble::unreadable;

const PAUSE_MIN: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(100);

pub(crate) struct JournalSource {
    settings: Settings,
    /// The offset that the source was made with.
    start: Option<VClock>,
    /// `None` until the first `read`.
    applier: Option<Applier>,
    log: Option<Log>,
    /// The state as it is in the tables.
    saved: Option<SourceState>,
    /// Trouble that was met after some transactions, which were handed over first.
    failure: Option<Error>,
    must_check_selection: bool,
    has_reached_mark: bool,
    lag_bytes: u64,
    pause: Duration,
}

impl JournalSource {
    pub(crate) fn new(settings: Settings, offset: Option<Offset>) -> Result<Self> {
        let start = offset.map(|offset| match offset {
            Offset::VClock(clock) if clock.keys().all(|id| *id < VClock::REPLICAS) => {
                Ok(clock.into_iter().collect())
            }
            other => Err(Error::Options(format!(
                "{other} is not a position in a Tarantool journal"
            ))),
        });
        Ok(Self {
            settings,
            must_check_selection: start.is_none(),
            start: start.transpose()?,
            applier: None,
            log: None,
            saved: None,
            failure: None,
            has_reached_mark: false,
            lag_bytes: 0,
            pause: PAUSE_MIN,
        })
    }

    fn load_snapshot(&self, tables: &mut dyn SourceTables) -> Result<Applier> {
        let journal = Journal::open(&self.settings)?;
        let snapshot = journal.first_snapshot(self.settings.until.as_ref())?;
        let mut replay = Replay::new(self.settings.selection.clone());
        replay.load(
            &mut Reader::open(&snapshot.path).map_err(unreadable)?,
            tables,
        )?;
        let state = SourceState {
            cluster: cluster_of(snapshot)?,
            instance: snapshot.header.instance,
            is_joining: false,
            last_row: None,
            is_finished: false,
        };
        let position = snapshot.header.vclock.clone();
        Ok(Applier::new(
            replay,
            state,
            position,
            self.settings.until.clone(),
        ))
    }

    fn advance(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        let applier = match (&mut self.applier, &self.start) {
            (Some(applier), _) => applier,
            (None, None) => {
                self.applier = Some(self.load_snapshot(tables)?);
                return Ok(Progress::Behind);
            }
            (None, Some(start)) => {
                let state = self.saved.insert(SourceState::load(tables)?).clone();
                let mut replay = Replay::new(self.settings.selection.clone());
                replay.restore(tables)?;
                let until = self.settings.until.clone();
                self.applier
                    .insert(Applier::new(replay, state, start.clone(), until))
            }
        };
        applier.has_applied = false;
        match follow::read(&mut self.log, &self.settings, applier, tables)? {
            Ok(progress) => {
                if applier.has_applied {
                    self.pause = PAUSE_MIN;
                }
                Ok(progress)
            }
            Err(failure) if applier.has_applied => {
                self.failure = Some(failure);
                Ok(Progress::Behind)
            }
            Err(failure) => Err(failure),
        }
    }
}

#[async_trait]
impl Source for JournalSource {
    async fn mark(&mut self) -> Result<()> {
        if let Some(log) = &mut self.log {
            log.mark();
        }
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let progress = self.advance(tables)?;
        if let Some(applier) = &self.applier {
            if progress != Progress::Behind && std::mem::take(&mut self.must_check_selection) {
                applier.replay.check_selection()?;
            }
            if self.saved.as_ref() != Some(&applier.state) {
                self.saved.insert(applier.state.clone()).save(tables)?;
            }
        }
        self.has_reached_mark = progress == Progress::Reached;
        self.lag_bytes = match &self.log {
            Some(log) if progress == Progress::Behind => log.lag_bytes(),
            _ => 0,
        };
        Ok(progress)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.1).min(PAUSE_MAX);
    }

    fn offset(&self) -> Option<Offset> {
        let position = (self.applier.as_ref().map(Applier::offset)).or(self.start.as_ref())?;
        Some(Offset::VClock(position.iter().collect()))
    }

    fn lag_bytes(&self) -> u64 {
        self.lag_bytes
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let (Some(applier), Some(log), true) = (&self.applier, &self.log, self.has_reached_mark)
        else {
            return warnings;
        };
        let Settings { dir, snap_dir, .. } = &self.settings;
        if !log.has_file() && (!applier.position.is_empty() || dir != snap_dir) {
            warnings.push(format!(
                "{} holds no .xlog file, so the tables will not change until one appears there. \
                 The option dir must be Tarantool's wal_dir, and snap_dir its memtx_dir",
                dir.display()
            ));
        }
        if let Some(until) = applier.unreached_until() {
            let time = applier.state.last_row.and_then(RowMark::time);
            warnings.push(format!(
                "the log has not reached \"until\", {until}: it ends at {}{}. The source follows \
                 it until it gets there",
                applier.position,
                time.map_or(String::new(), |time| format!(
                    ", with a last change at {time}"
                ))
            ));
        }
        warnings
    }
}
