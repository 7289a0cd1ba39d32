//! Reads the log, and makes sure that it continues the history that the tables hold.

use sluicedb_connector::{Progress, Result, SourceTables};
use sluicedb_xlog::{ErrorKind, FollowOptions, Follower, Position, Uuid, VClock};

use super::apply::Applier;
use crate::journal::{Journal, cluster_of};
use crate::options::Settings;
use crate::rules::Rules;
use crate::summary::Summary;
use crate::trouble::{diverged, foreign, unreadable};

/// The outer error spoils what this `read` wrote. The inner one is met between transactions.
type Outcome<T> = Result<Result<T>>;

/// Hands an error that was met between transactions to the caller.
macro_rules! between {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(failure) => return Ok(Err(failure)),
        }
    };
}

/// Reads up to the mark, and opens the log first if need be.
pub(super) fn read(
    log: &mut Option<Log>,
    settings: &Settings,
    applier: &mut Applier,
    tables: &mut dyn SourceTables,
) -> Outcome<Progress> {
    if applier.state.is_finished || applier.is_finished() {
        applier.state.is_finished = true;
        return Ok(Ok(Progress::Finished));
    }
    let open = match log {
        Some(open) => open,
        None => log.insert(Log::open(settings, applier, tables)?),
    };
    let progress = between!(open.read(settings, applier, tables)?);
    if progress.is_none() {
        *log = None;
    }
    Ok(Ok(progress.unwrap_or(Progress::Behind)))
}

pub(super) struct Log {
    follower: Follower,
    mark: Option<Position>,
    /// Where reading resumed, for as long as the directory has not been seen to get that far.
    unproven: Option<VClock>,
    /// Whether this member logged rows that are new to us before others that we had already.
    has_other_order: bool,
    /// Whether the files were identified during this `read`.
    is_fresh: bool,
    /// The rules of the writer of the file with this signature.
    rules: Option<(u64, Rules)>,
}

impl Log {
    fn open(
        settings: &Settings,
        applier: &mut Applier,
        tables: &mut dyn SourceTables,
    ) -> Result<Self> {
        applier.rewind();
        let journal = Journal::open(settings)?;
        let instance = journal.instance()?;
        let state = &mut applier.state;
        // Without a snapshot, the instance alone shows that these are our files.
        let snapshot = match journal.newest_snapshot() {
            Err(_) if instance == state.instance => None,
            snapshot => Some(snapshot?),
        };
        if let Some(snapshot) = snapshot {
            let cluster = cluster_of(snapshot)?;
            if cluster != state.cluster || cluster.is_none() && instance != state.instance {
                let name = |cluster: Option<Uuid>| cluster.unwrap_or_default();
                return Err(foreign(format!(
                    "the files in {} belong to another cluster: to replica set {} (instance \
                     {instance}), not to {} (instance {})",
                    settings.dir.display(),
                    name(cluster),
                    name(state.cluster),
                    state.instance
                )));
            }
        }
        if instance != state.instance {
            (state.instance, state.is_joining, state.last_row) = (instance, true, None);
        }
        if let Some(mark) = state.last_row
            && let Some(file) = journal.contradicts(mark)
        {
            return Err(diverged(format!(
                "the log has diverged from the rows that were read: {} holds another row under \
                 LSN {} of replica {}",
                file.display(),
                mark.lsn,
                mark.replica
            )));
        }

        let options = FollowOptions::new()
            .instance(instance)
            .snap_dir(&settings.snap_dir);
        let options = if state.is_joining {
            applier.position.set(0, 0);
            applier.replay.lose_local_spaces(tables)?;
            options.after_foreign(applier.position.clone())
        } else {
            options.after(applier.position.clone())
        };
        let is_proven = !applier.state.is_joining
            && snapshot.is_some_and(|snapshot| applier.position <= snapshot.header.vclock);
        Ok(Self {
            follower: options.open(&settings.dir).map_err(unreadable)?,
            mark: None,
            unproven: (!is_proven).then(|| applier.position.clone()),
            has_other_order: false,
            is_fresh: true,
            rules: None,
        })
    }

    /// If the end can't be found now, the next `read` looks again and reports why.
    pub(super) fn mark(&mut self) {
        self.mark = self.follower.end().ok();
    }

    pub(super) fn has_file(&self) -> bool {
        self.follower.path().is_some()
    }

    pub(super) fn lag_bytes(&self) -> u64 {
        self.follower.lag_bytes().unwrap_or(0)
    }

    /// Returns `None` if the files have been replaced, and must be identified again.
    fn read(
        &mut self,
        settings: &Settings,
        applier: &mut Applier,
        tables: &mut dyn SourceTables,
    ) -> Outcome<Option<Progress>> {
        let is_fresh = std::mem::take(&mut self.is_fresh);
        let mark = match self.mark {
            Some(mark) => mark,
            None => *self
                .mark
                .insert(between!(self.follower.end().map_err(unreadable))),
        };
        let mut is_past_mark = false;
        loop {
            if !applier.release(tables)? && !is_past_mark {
                return Ok(Ok(Some(Progress::Behind)));
            }
            if applier.is_finished() {
                applier.state.is_finished = true;
                return Ok(Ok(Some(Progress::Finished)));
            }
            if is_past_mark {
                break;
            }
            let mut found = self.follower.poll_until(mark).map(|found| found.is_some());
            if matches!(found, Ok(false)) {
                // Only a poll that finds the log's end notices missing or foreign files.
                is_past_mark = true;
                found = self.follower.poll().map(|found| found.is_some());
            }
            match found {
                Ok(true) => between!(self.pass_on(settings, applier, tables)?),
                Ok(false) => {}
                Err(error)
                    if !is_fresh && matches!(error.kind(), ErrorKind::WrongInstance { .. }) =>
                {
                    return Ok(Ok(None));
                }
                Err(error) => return Ok(Err(unreadable(error))),
            }
        }
        if !is_fresh && self.follower.path().is_some_and(|path| !path.exists()) {
            return Ok(Ok(None));
        }
        self.note_arrival(0, applier, tables)?;
        if let Some(start) = self.unproven.as_ref().filter(|_| !applier.state.is_joining) {
            return Ok(Err(diverged(format!(
                "the log in {} is behind: it ends at {}, but rows up to {start} were read",
                settings.dir.display(),
                self.follower.log_vclock()
            ))));
        }
        Ok(Ok(Some(Progress::Reached)))
    }

    /// Gives the applier the transaction that the last poll found.
    #[inline]
    fn pass_on(
        &mut self,
        settings: &Settings,
        applier: &mut Applier,
        tables: &mut dyn SourceTables,
    ) -> Outcome<()> {
        if self.unproven.is_some() || applier.state.is_joining {
            between!(self.check_continuity(settings, applier, tables)?);
        }
        let (transaction, header) = (self.follower.last_transaction()).expect("a poll found one");
        let file = self.follower.position().signature;
        let rules = match self.rules {
            Some((known, rules)) if known == file => rules,
            _ => {
                self.rules
                    .insert((file, Rules::of(header.version.as_deref())))
                    .1
            }
        };
        let summary = between!(Summary::of(&transaction));
        applier.accept(transaction, summary, rules, tables).map(Ok)
    }

    /// A log that has new rows for us must also hold all that we have applied, if only later on.
    #[cold]
    fn check_continuity(
        &mut self,
        settings: &Settings,
        applier: &mut Applier,
        tables: &mut dyn SourceTables,
    ) -> Outcome<()> {
        let (transaction, _) = self.follower.last_transaction().expect("a poll found one");
        let first_local = transaction.rows().find(|row| row.replica_id == 0);
        let unread_local =
            first_local.map_or(0, |row| self.follower.log_vclock().get(0) + 1 - row.lsn);
        self.note_arrival(unread_local, applier, tables)?;
        if let Some(start) = self.unproven.as_ref().filter(|_| !self.has_other_order) {
            let end = between!(Journal::open(settings).and_then(|journal| journal.end()));
            if !end.ge(start) {
                return Ok(Err(diverged(format!(
                    "the log in {} has diverged: it goes on to {end} without some of the rows up \
                     to {start} that were read",
                    settings.dir.display()
                ))));
            }
            self.has_other_order = true;
        }
        Ok(Ok(()))
    }

    /// Notices that the log has reached the position where reading resumed.
    fn note_arrival(
        &mut self,
        unread_local: u64,
        applier: &mut Applier,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let reached = self.follower.log_vclock();
        self.unproven.take_if(|start| *start <= *reached);
        if applier.state.is_joining && self.unproven.is_none() && applier.limbo.is_empty() {
            applier.state.is_joining = false;
            applier.position.set(0, reached.get(0) - unread_local);
            if self.has_other_order {
                // A local space may have been created while local rows were still being skipped.
                applier.replay.lose_local_spaces(tables)?;
            }
        }
        Ok(())
    }
}
