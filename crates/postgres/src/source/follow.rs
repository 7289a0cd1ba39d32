//! Applies the stream, and decides where one `read` ends.

use std::time::{Duration, Instant};

use sluicedb_connector::{Error, Gauge, Progress, Result, SourceTables};

use super::changes::Mapping;
use super::link::Link;
use super::pgoutput::{self, Message, Tuple};
use super::rows;
use super::stream::LOOK_INTERVAL;
use crate::connection::unexpected;
use crate::lsn::Lsn;

/// What has come is handed over at least this often.
const LONGEST_READ: Duration = Duration::from_millis(400);
/// The clock is looked at once in so many messages.
const MESSAGES_PER_LOOK: u32 = 64;

/// One `read`.
pub(super) struct Round {
    pub(super) mark: Lsn,
    /// Whether the catalog is to be read once the mark is reached.
    pub(super) wants_check: bool,
    /// Whether any rows have been applied.
    pub(super) has_rows: bool,
}

impl Link {
    /// Whether views may see the tables as they are.
    fn is_whole(&self) -> bool {
        self.copy.is_none()
            && self.position >= self.state.whole_from
            && self.transaction.is_none_or(|(_, is_touched)| !is_touched)
    }

    /// Until they show, the tables may be stored in any state that a restart can go on from.
    fn may_pause(&self) -> bool {
        match self.state.is_shown {
            true => self.is_whole(),
            false => self.transaction.is_none_or(|(_, is_touched)| !is_touched),
        }
    }

    pub(super) fn read(
        &mut self,
        tables: &mut dyn SourceTables,
        round: &mut Round,
    ) -> Result<Progress> {
        let (started, mut is_late, mut messages) = (Instant::now(), false, 0);
        let mut lacks_copies = self.state.lacks_copies();
        loop {
            if self.copy.is_some() || lacks_copies {
                match self.copy {
                    Some(_) => self.advance_copy(tables)?,
                    None => self.start_copy(tables)?,
                }
                (round.has_rows, lacks_copies) =
                    (true, self.copy.is_none() && self.state.lacks_copies());
                if !self.state.is_shown
                    && self.may_pause()
                    && (tables.is_full() || started.elapsed() > LONGEST_READ)
                {
                    return Ok(Progress::Behind);
                }
                continue;
            }
            let may_pause = self.may_pause();
            if self.is_whole() && (self.has_unshown_changes || !self.state.is_shown) {
                self.state.show(tables);
                self.state.save(tables)?;
                self.settings.login.setup.show(Gauge::Copied);
                (self.has_unshown_changes, round.has_rows) = (false, true);
            }
            let goal = round.mark.max(self.state.whole_from);
            let is_reached = may_pause && self.state.is_shown && self.position >= goal;
            let patience = if is_reached {
                Duration::ZERO
            } else {
                LOOK_INTERVAL
            };
            let mut message = None;
            if !may_pause || !is_late && !tables.is_full() {
                let stream = self.stream()?;
                stream.await_place(goal);
                message = stream.next(patience)?;
            }
            messages += 1;
            if message.is_none() || messages % MESSAGES_PER_LOOK == 0 {
                self.settings.login.setup.check_open()?;
                is_late = started.elapsed() > LONGEST_READ;
            }
            match message {
                Some(message) => match self.apply(&message, tables, round)? {
                    Step::Applied => {}
                    Step::Adopted => lacks_copies = self.state.lacks_copies(),
                    Step::Deferred => {
                        self.stream()?.put_back(message);
                        return Ok(Progress::Behind);
                    }
                },
                None if is_reached && !round.wants_check => return Ok(Progress::Reached),
                // Views first get all that comes before a change of the tables.
                None if is_reached && !round.has_rows => {
                    self.check(tables)?;
                    (round.wants_check, lacks_copies) = (false, self.state.lacks_copies());
                }
                None if may_pause && (is_reached || is_late || tables.is_full()) => {
                    return Ok(Progress::Behind);
                }
                None => {}
            }
        }
    }

    #[inline]
    fn apply(
        &mut self,
        message: &[u8],
        tables: &mut dyn SourceTables,
        round: &mut Round,
    ) -> Result<Step> {
        let outside = || unexpected("a change lies outside any transaction");
        match pgoutput::parse(message)? {
            Message::Keepalive { sent, .. } if self.transaction.is_none() => {
                self.position = self.position.max(sent)
            }
            Message::Keepalive { .. } | Message::Other => {}
            Message::Begin(commit) => self.transaction = Some((commit, false)),
            Message::Commit(end) => {
                (self.transaction, self.position) = (None, self.position.max(end))
            }
            Message::Relation(member, columns) => {
                // It comes again after each change of the table, which it may not show.
                let is_news = self
                    .transaction
                    .is_none_or(|(commit, _)| commit >= self.checked_from);
                if is_news && round.has_rows && self.may_pause() {
                    return Ok(Step::Deferred);
                }
                self.described.insert(member, (columns, None));
                if is_news {
                    return self.check(tables).map(|()| Step::Adopted);
                }
            }
            Message::Change {
                member,
                is_insert,
                old,
                new,
            } => {
                let (commit, _) = self.transaction.ok_or_else(outside)?;
                if self.takes(member, commit, round)
                    && !self.change(tables, (member, commit), is_insert, old, new)?
                {
                    // Whatever has happened to it, a fresh copy is right.
                    if let Some(own) = self.state.members.get_mut(&member) {
                        own.copied_at = None;
                        *self
                            .misfits
                            .entry(own.member.full_name.clone())
                            .or_default() += 1;
                    }
                    return Ok(Step::Adopted);
                }
            }
            Message::Truncate(mut members) => {
                let (commit, _) = self.transaction.ok_or_else(outside)?;
                members.retain(|&member| self.takes(member, commit, round));
                rows::clear(
                    tables,
                    members.iter().map(|own| &self.state.members[own].member),
                )?;
            }
        }
        Ok(Step::Applied)
    }

    /// Whether a member is kept, and its copy lacks a transaction. It then counts as touched.
    #[inline]
    fn takes(&mut self, member: u32, commit: Lsn, round: &mut Round) -> bool {
        let copied_at = self
            .state
            .members
            .get(&member)
            .and_then(|own| own.copied_at);
        let takes = copied_at.is_some_and(|own| own <= commit);
        if takes {
            (self.transaction, round.has_rows) = (Some((commit, true)), true);
        }
        takes
    }

    /// False if the change does not fit what is stored.
    #[inline]
    fn change(
        &mut self,
        tables: &mut dyn SourceTables,
        (member, commit): (u32, Lsn),
        is_insert: bool,
        old: Option<Tuple<'_>>,
        new: Option<Tuple<'_>>,
    ) -> Result<bool> {
        let undescribed = || -> Error { unexpected("a table has not been described") };
        let (columns, mapping) = self.described.get_mut(&member).ok_or_else(undescribed)?;
        if mapping.is_none() {
            let own = &self.state.members[&member];
            let settled = if commit < own.narrower.0 {
                own.narrower.1
            } else {
                own.member.attributes.len()
            };
            *mapping = Mapping::new(&own.member, columns, settled);
        }
        mapping
            .as_mut()
            .map_or(Ok(false), |own| own.apply(tables, is_insert, old, new))
    }
}

enum Step {
    Applied,
    /// Some members may need a copy.
    Adopted,
    /// The message is for the next `read`.
    Deferred,
}
