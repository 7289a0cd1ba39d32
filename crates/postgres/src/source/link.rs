//! A source while it is connected: it starts, copies, and keeps up with the catalog.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use sluicedb_connector::{Error, Gauge, Result, SourceTables};

use super::catalog::{self, Published};
use super::changes::Mapping;
use super::copy::Copy;
use super::options::Settings;
use super::pgoutput::Described;
use super::server::{Server, Slot, Snapshot, connect_for_replication, has_gone_back, log_end};
use super::state::State;
use super::stream::Stream;
use crate::connection::Connection;
use crate::lsn::Lsn;

/// The catalog is read this often, but for at most a two-hundredth of the time.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Link {
    pub(super) settings: Settings,
    pub(super) plain: Connection,
    pub(super) server: Server,
    /// The slot's connection, until it becomes the stream.
    replication: Option<Connection>,
    pub(super) stream: Option<Stream>,
    pub(super) copy: Option<Copy>,
    /// For the copy that is about to start.
    snapshot: Option<(Connection, Snapshot)>,
    pub(super) state: State,
    /// All that commits before this has been applied.
    pub(super) position: Lsn,
    /// Where the transaction that is being applied commits, and whether any of it has been.
    pub(super) transaction: Option<(Lsn, bool)>,
    /// By member, its columns in the stream and how they are read, once that is needed.
    pub(super) described: HashMap<u32, (Vec<Described>, Option<Mapping>)>,
    /// The catalog was read when the log had got at least this far.
    pub(super) checked_from: Lsn,
    pub(super) check_at: Instant,
    /// The furthest that the server's log is known to go.
    pub(super) log_end: Lsn,
    pub(super) has_unshown_changes: bool,
    pub(super) warnings: Vec<String>,
    /// By the name of a member, how many of its changes could not be applied.
    pub(super) misfits: BTreeMap<String, u64>,
}

impl Link {
    /// Goes on from `offset`, or else begins the first copy.
    pub(super) fn open(
        settings: &Settings,
        (mut plain, server): (Connection, Server),
        offset: Option<Lsn>,
        tables: &mut dyn SourceTables,
    ) -> Result<Self> {
        let (replication, system) = connect_for_replication(settings, &mut plain)?;
        let mut link = Self {
            settings: settings.clone(),
            warnings: server.warnings.clone(),
            plain,
            server,
            replication: Some(replication),
            stream: None,
            copy: None,
            snapshot: None,
            misfits: BTreeMap::new(),
            state: State::default(),
            position: offset.unwrap_or_default(),
            transaction: None,
            described: HashMap::new(),
            checked_from: Lsn::default(),
            check_at: Instant::now(),
            log_end: Lsn::default(),
            has_unshown_changes: false,
        };
        if offset.is_none() || !link.resume(&system, tables)? {
            link.begin(system, offset.is_some(), tables)?;
        }
        Ok(link)
    }

    /// False if the slot no longer has what is needed, through nobody's fault.
    fn resume(&mut self, system: &str, tables: &mut dyn SourceTables) -> Result<bool> {
        let (setup, name) = (&self.settings.login.setup, &self.settings.slot);
        if !setup.is_durable {
            // A temporary slot has gone with its connection.
            return Ok(false);
        }
        self.state = State::load(tables)?;
        let slot = Slot::find_idle(&mut self.plain, name)?;
        slot.iter()
            .for_each(|own| setup.show(Gauge::RetainedBytes(own.retained_bytes)));
        let cause = match slot {
            _ if self.state.system != system => {
                "the url leads to another server than before".to_owned()
            }
            None => {
                format!(
                    "its slot {name} is gone, as after a failover, a restore or pg_drop_replication_slot"
                )
            }
            Some(slot) if slot.is_lost => format!(
                "the server has removed log that its slot {name} needs, to stay within max_slot_wal_keep_size"
            ),
            Some(_) if has_gone_back(&mut self.plain, self.position)? => {
                // Or it would be read again, once the new log has grown past the offset.
                Slot::drop_if_exists(&mut self.plain, name)?;
                "the server's log ends before what has been read of it, as after a restore"
                    .to_owned()
            }
            // This database is an older copy. The server would go on from the slot without a word.
            Some(slot) => return Ok(slot.confirmed <= Some(self.position)),
        };
        match self.state.is_shown {
            true => Err(Error::Stopped(format!(
                "{cause}; copy the tables afresh with ALTER SOURCE {} RESYNC",
                setup.name
            ))),
            false => Ok(false),
        }
    }

    fn begin(
        &mut self,
        system: String,
        has_tables: bool,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        // All that can be refused is, before the server keeps any log for it.
        let published = catalog::read(&mut self.plain, &self.settings, &self.server, !has_tables)?;
        published
            .obstacles
            .into_values()
            .try_for_each(|cause| Err(Error::Stopped(cause)))?;
        self.state = State::default();
        self.state.system = system;
        Slot::drop_if_exists(&mut self.plain, &self.settings.slot)?;
        let (replication, setup) = (
            self.replication.as_mut().expect("it has just been opened"),
            &self.settings.login.setup,
        );
        setup.show(Gauge::Copying(0, 0.0));
        let snapshot = Snapshot::of_new_slot(replication, &self.settings.slot, !setup.is_durable)?;
        self.position = snapshot.point;
        if has_tables {
            tables.start_afresh()?;
        }
        self.copy_under(&snapshot, tables)
    }

    /// It lasts as long as its connection, and has waited for the server's open transactions.
    fn take_snapshot(&mut self) -> Result<(Connection, Snapshot)> {
        let (mut connection, _) = connect_for_replication(&self.settings, &mut self.plain)?;
        let name = format!("{}_copy", self.settings.slot);
        Slot::drop_if_exists(&mut self.plain, &name)?;
        let snapshot = Snapshot::of_new_slot(&mut connection, &name, true)?;
        Ok((connection, snapshot))
    }

    /// Starts to copy the members that have no copy, under a snapshot of their own.
    pub(super) fn start_copy(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let (_connection, snapshot) = self
            .snapshot
            .take()
            .map_or_else(|| self.take_snapshot(), Ok)?;
        self.copy_under(&snapshot, tables)
    }

    fn copy_under(&mut self, snapshot: &Snapshot, tables: &mut dyn SourceTables) -> Result<()> {
        let mut first = self.settings.login.connect()?;
        snapshot.enter(&mut first)?;
        let mut published = catalog::read(&mut first, &self.settings, &self.server, false)?;
        let (sizes, obstacles) = (
            std::mem::take(&mut published.sizes),
            std::mem::take(&mut published.obstacles),
        );
        self.adopt(published, snapshot.point, tables)?;
        let mut members = Vec::new();
        for (oid, own) in self
            .state
            .members
            .iter()
            .filter(|(_, own)| own.copied_at.is_none())
        {
            obstacles
                .get(oid)
                .map_or(Ok(()), |cause| Err(Error::Stopped(cause.clone())))?;
            members.push((own.member.clone(), sizes.get(oid).copied()));
        }
        self.copy = Some(Copy::start(
            &self.settings,
            &self.server,
            snapshot,
            first,
            members,
        )?);
        Ok(())
    }

    /// Takes one step of the copy that is running.
    pub(super) fn advance_copy(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let Some(copy) = self.copy.as_mut().filter(|own| !own.is_done()) else {
            self.copy = None;
            // A table that was rewritten meanwhile has looked empty to the snapshot, and one that was
            // truncated does until the stream has told that.
            self.check(tables)?;
            self.hold_until(self.log_end, tables)?;
            return Ok(());
        };
        self.settings.login.setup.check_open()?;
        if let Some((member, scales)) = copy.advance(tables)? {
            self.state.note_copy(member, copy.point, scales);
            self.state.save(tables)?;
        }
        self.settings.login.setup.show(copy.gauge());
        if Instant::now() >= self.check_at {
            self.check_at = Instant::now() + CHECK_INTERVAL;
            self.look_at_slot()?;
        }
        Ok(())
    }

    pub(super) fn stream(&mut self) -> Result<&mut Stream> {
        if let Some(connection) = self.replication.take() {
            self.stream = Some(Stream::start(connection, &self.settings, self.position)?);
        }
        self.stream
            .as_mut()
            .ok_or_else(|| Error::Interrupted("the stream has not started".to_owned()))
    }

    fn look_at_slot(&mut self) -> Result<()> {
        let slot = Slot::find(&mut self.plain, &self.settings.slot)?;
        slot.inspect(|own| {
            self.settings
                .login
                .setup
                .show(Gauge::RetainedBytes(own.retained_bytes))
        });
        Ok(())
    }

    /// Follows the catalog as it is now, which may be ahead of the stream.
    pub(super) fn check(&mut self, tables: &mut dyn SourceTables) -> Result<()> {
        let (started, before) = (Instant::now(), log_end(&mut self.plain)?);
        let published = catalog::read(&mut self.plain, &self.settings, &self.server, false)?;
        self.log_end = log_end(&mut self.plain)?;
        self.look_at_slot()?;
        (self.checked_from, self.check_at) = (
            before,
            Instant::now() + CHECK_INTERVAL.max(200 * started.elapsed()),
        );
        if self.state.would_lack_copies(&published.members) {
            // Before any rows go, since from then on the engine waits for this source alone.
            self.snapshot = None;
            self.snapshot = Some(self.take_snapshot()?);
        }
        match self.state.is_as(&published.members) {
            true => self.warnings = [&self.server.warnings[..], &published.warnings].concat(),
            false => self.adopt(published, self.log_end, tables)?,
        }
        Ok(())
    }

    fn adopt(
        &mut self,
        published: Published,
        seen_at: Lsn,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        self.warnings = [&self.server.warnings[..], &published.warnings].concat();
        self.described.values_mut().for_each(|own| own.1 = None);
        self.has_unshown_changes = true;
        match self.state.adopt(tables, published.members, seen_at)? {
            true => self.hold_until(seen_at, tables),
            false => self.state.save(tables),
        }
    }

    fn hold_until(&mut self, place: Lsn, tables: &mut dyn SourceTables) -> Result<()> {
        self.state.whole_from = self.state.whole_from.max(place);
        self.state.save(tables)
    }
}
