//! The source, which reads a publication through a replication slot.

mod catalog;
mod changes;
mod copy;
mod follow;
mod link;
mod options;
mod pgoutput;
mod rows;
mod server;
mod sought;
mod state;
mod stream;
mod types;

pub(crate) use self::sought::stored_keys;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use sluicedb_connector::{Error, Offset, Progress, Result, Setup, Source, SourceTables};

use self::follow::Round;
use self::link::Link;
use self::options::Settings;
use self::server::{Server, Slot};
use crate::connection::{Connection, literal};
use crate::lsn::Lsn;

/// While nothing that is published changes, the offset moves this often, and the slot with it.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct SlotSource {
    settings: Settings,
    /// From the first `mark` until the first `read`.
    opened: Option<(Connection, Server)>,
    link: Option<Link>,
    offset: Option<Lsn>,
    offset_moved_at: Instant,
    mark: Lsn,
    wants_check: bool,
}

impl SlotSource {
    pub(crate) fn new(setup: &Setup, offset: Option<Offset>) -> Result<Self> {
        let foreign = || Error::Stopped("its stored offset is no LSN".to_owned());
        Ok(Self {
            settings: Settings::parse(setup)?,
            opened: None,
            link: None,
            offset: offset
                .map(|own| Lsn::of_offset(&own).ok_or_else(foreign))
                .transpose()?,
            offset_moved_at: Instant::now(),
            mark: Lsn::default(),
            wants_check: false,
        })
    }
}

/// Drops the slot of a source that has been dropped.
pub(crate) fn release(setup: &Setup) -> Result<()> {
    let settings = Settings::parse(setup)?;
    let dropped = settings
        .login
        .connect()
        .and_then(|mut own| Slot::drop_if_exists(&mut own, &settings.slot));
    dropped.or_else(|cause| match setup.is_durable {
        true => Err(Error::Stopped(format!(
            "its slot could not be dropped ({cause}). The server keeps its log until you run SELECT pg_drop_replication_slot({})",
            literal(&settings.slot)
        ))),
        false => Ok(()),
    })
}

#[async_trait]
impl Source for SlotSource {
    async fn mark(&mut self) -> Result<()> {
        let (connection, server) = match &mut self.link {
            Some(link) => (&mut link.plain, &link.server),
            None => {
                let mut connection = self.settings.login.connect()?;
                let server = Server::inspect(&mut connection)?;
                let (connection, server) = self.opened.insert((connection, server));
                (connection, &*server)
            }
        };
        (self.mark, self.wants_check) = (server.mark(connection)?, true);
        Ok(())
    }

    async fn mark_arrived(&mut self) -> Result<()> {
        self.wants_check |= self
            .link
            .as_ref()
            .is_some_and(|own| own.check_at <= Instant::now());
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        let link = match (self.opened.take(), &mut self.link) {
            (Some(opened), link) => {
                link.insert(Link::open(&self.settings, opened, self.offset, tables)?)
            }
            (None, link) => link
                .as_mut()
                .ok_or_else(|| Error::Engine("no mark has been made".to_owned()))?,
        };
        let mut round = Round {
            mark: self.mark,
            wants_check: self.wants_check,
            has_rows: false,
        };
        let progress = link.read(tables, &mut round).map_err(|cause| match cause {
            Error::Stopped(_) if link.state.is_shown => Error::Stopped(format!(
                "{cause}. If it does not go on once that is mended, run ALTER SOURCE {} RESYNC",
                self.settings.login.setup.name
            )),
            _ => cause,
        })?;
        if round.has_rows || self.wants_check || self.offset_moved_at.elapsed() >= IDLE_INTERVAL {
            (self.offset, self.offset_moved_at) = (Some(link.position), Instant::now());
        }
        self.wants_check = round.wants_check;
        Ok(progress)
    }

    async fn wait(&mut self) {
        let Some((link, stream)) = self
            .link
            .as_ref()
            .and_then(|own| Some((own, own.stream.as_ref()?)))
        else {
            return;
        };
        let until = match self.offset == Some(link.position) {
            true => link.check_at,
            false => link.check_at.min(self.offset_moved_at + IDLE_INTERVAL),
        };
        let _ = tokio::time::timeout_at(until.into(), stream.wait()).await;
    }

    fn offset(&self) -> Option<Offset> {
        self.offset.map(Lsn::to_offset)
    }

    fn lag_bytes(&self) -> u64 {
        self.link.as_ref().map_or(0, |own| {
            own.log_end.max(self.mark).0.saturating_sub(own.position.0)
        })
    }

    fn warnings(&self) -> Vec<String> {
        let Some(link) = &self.link else {
            return Vec::new();
        };
        // Once may be a change of its columns.
        let repeated = link.misfits.iter().filter(|(_, count)| **count > 1);
        let repeated = repeated.map(|(name, count)| format!(
            "{name} has been copied again {count} times, since changes lacked what is needed to apply them; run ALTER TABLE {name} REPLICA IDENTITY FULL"
        ));
        link.warnings.iter().cloned().chain(repeated).collect()
    }
}
