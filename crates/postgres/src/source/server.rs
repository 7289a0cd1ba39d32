//! What the source asks of the server beside its tables: its settings, its log and the slot.

use std::thread::sleep;
use std::time::{Duration, Instant};

use sluicedb_connector::{Error, Result};

use super::options::Settings;
use crate::connection::{Connection, Row, identifier, literal, unexpected};
use crate::lsn::Lsn;

const OLDEST_VERSION: u32 = 130_000;
/// The server takes a moment to notice that a slot's reader has gone.
const RELEASE_WAIT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(10);
const LOG_END: &str = "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";

pub(super) struct Server {
    pub(super) version: u32,
    /// The decimals of `money`.
    pub(super) money_scale: u8,
    /// How long a commit that was not waited for may stay out of the log's files.
    async_commit_delay: Duration,
    pub(super) warnings: Vec<String>,
}

fn only_row(connection: &mut Connection, sql: &str) -> Result<Row> {
    connection
        .row(sql)?
        .ok_or_else(|| unexpected("an answer has no row"))
}

impl Server {
    /// Refuses a server or user that can't replicate, with the way out.
    pub(super) fn inspect(connection: &mut Connection) -> Result<Self> {
        // Nothing of a user's can then stand in for a function of the catalog.
        connection.run("SET search_path = pg_catalog")?;
        let row = only_row(
            connection,
            "SELECT current_setting('server_version_num'), current_setting('wal_level'),
                    current_setting('max_slot_wal_keep_size', true), scale(0::money::numeric),
                    (SELECT setting FROM pg_settings WHERE name = 'wal_writer_delay'),
                    ARRAY['*', lower(current_setting('application_name'))] && regexp_split_to_array(lower(current_setting('synchronous_standby_names')), '[ ,()\"]+')",
        )?;
        let (version, level): (u32, String) = (row.get(0)?, row.get(1)?);
        if version < OLDEST_VERSION {
            return Err(Error::Stopped(
                "the server must be PostgreSQL 13 or later".to_owned(),
            ));
        } else if level != "logical" {
            return Err(Error::Stopped(format!(
                "the server's wal_level is '{level}'; run ALTER SYSTEM SET wal_level = logical, and restart it"
            )));
        }
        let unlimited = "the server's max_slot_wal_keep_size is unlimited, so its disk fills up while this source is \
            stopped; bound that with ALTER SYSTEM SET max_slot_wal_keep_size = '10GB', and SELECT pg_reload_conf()";
        let synchronous = "the server's synchronous_standby_names matches this source, so its commits may wait for it; \
            list the real standbys there by name";
        let warnings = [
            (row.text(2) == Some("-1"), unlimited),
            (row.is_true(5), synchronous),
        ];
        Ok(Self {
            version,
            money_scale: row.get(3)?,
            async_commit_delay: 3 * Duration::from_millis(row.get(4)?),
            warnings: warnings
                .iter()
                .filter(|own| own.0)
                .map(|own| own.1.to_owned())
                .collect(),
        })
    }

    /// A place in the log that all commits so far lie before, and that the stream can reach.
    pub(super) fn mark(&self, connection: &mut Connection) -> Result<Lsn> {
        let sql = format!(
            "SELECT {LOG_END}, CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END"
        );
        let (row, started) = (only_row(connection, &sql)?, Instant::now());
        let (mut flushed, mut pause): (Lsn, _) = (row.get(0)?, RETRY / 10);
        let inserted: Lsn = row.get(1).unwrap_or(flushed);
        // What is still not written by then is no commit.
        while flushed < inserted && started.elapsed() < self.async_commit_delay {
            sleep(pause);
            (flushed, pause) = (log_end(connection)?, (2 * pause).min(5 * RETRY));
        }
        Ok(flushed)
    }
}

pub(super) fn log_end(connection: &mut Connection) -> Result<Lsn> {
    only_row(connection, &format!("SELECT {LOG_END}"))?.get(0)
}

/// Whether the server has lost log that it once sent. A standby only has to replay it again.
pub(super) fn has_gone_back(connection: &mut Connection, seen: Lsn) -> Result<bool> {
    let sql = format!("SELECT NOT pg_is_in_recovery() AND {LOG_END} < '{seen}'");
    Ok(only_row(connection, &sql)?.is_true(0))
}

/// Opens a connection for replication. Also gives the number that tells this server from others.
pub(super) fn connect_for_replication(
    settings: &Settings,
    plain: &mut Connection,
) -> Result<(Connection, String)> {
    let mut connection = settings.login.connect_for_replication().or_else(|cause| {
        let row = only_row(plain, "SELECT rolsuper OR rolreplication, quote_ident(rolname) FROM pg_roles WHERE rolname = session_user")?;
        Err(match (row.is_true(0), &cause, row.get::<String>(1)?) {
            (false, Error::Stopped(_), user) => Error::Stopped(format!("{cause}; run ALTER ROLE {user} REPLICATION")),
            _ => cause,
        })
    })?;
    connection.run("SET search_path = pg_catalog")?;
    let system = only_row(&mut connection, "IDENTIFY_SYSTEM")?.get(0)?;
    Ok((connection, system))
}

pub(super) struct Slot {
    pub(super) confirmed: Option<Lsn>,
    /// Whether log that it needs has been removed.
    pub(super) is_lost: bool,
    pub(super) retained_bytes: u64,
    reader: Option<String>,
}

impl Slot {
    pub(super) fn find(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        let row = connection.row(&format!(
            "SELECT confirmed_flush_lsn, wal_status = 'lost', greatest(({LOG_END}) - restart_lsn, 0), active_pid
             FROM pg_replication_slots WHERE slot_name = {}",
            literal(name)
        ))?;
        Ok(row.map(|row| Self {
            confirmed: row.get(0).ok(),
            is_lost: row.is_true(1),
            retained_bytes: row.get(2).unwrap_or(0),
            reader: row.get(3).ok(),
        }))
    }

    /// Waits for its last reader to be gone.
    pub(super) fn find_idle(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            match Self::find(connection, name)? {
                Some(Self {
                    reader: Some(pid), ..
                }) if started.elapsed() > RELEASE_WAIT => {
                    return Err(Error::Interrupted(format!(
                        "the slot {name} is in use by the server's process {pid}; if no copy of this database is reading it, \
                         run SELECT pg_terminate_backend({pid})"
                    )));
                }
                Some(Self {
                    reader: Some(_), ..
                }) => connection.check_open().map(|()| sleep(RETRY))?,
                found => return Ok(found),
            }
        }
    }

    pub(super) fn drop_if_exists(connection: &mut Connection, name: &str) -> Result<()> {
        if Self::find_idle(connection, name)?.is_some() {
            connection.run(&format!(
                "SELECT pg_drop_replication_slot({})",
                literal(name)
            ))?;
        }
        Ok(())
    }
}

/// A state of the database, which lasts until the next command of the connection that made it.
pub(super) struct Snapshot {
    pub(super) name: String,
    /// It has just the transactions that commit before this.
    pub(super) point: Lsn,
}

impl Snapshot {
    /// Creates a slot, which waits for the transactions that are running.
    pub(super) fn of_new_slot(
        replication: &mut Connection,
        slot: &str,
        is_temporary: bool,
    ) -> Result<Self> {
        let (slot, life) = (
            identifier(slot),
            if is_temporary { " TEMPORARY" } else { "" },
        );
        let row = only_row(
            replication,
            &format!("CREATE_REPLICATION_SLOT {slot}{life} LOGICAL pgoutput EXPORT_SNAPSHOT"),
        )?;
        Ok(Self {
            point: row.get(1)?,
            name: row.get(2)?,
        })
    }

    /// Has a connection begin a transaction that sees it.
    pub(super) fn enter(&self, connection: &mut Connection) -> Result<()> {
        connection.run(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}; SET search_path = pg_catalog",
            literal(&self.name)
        ))?;
        Ok(())
    }
}
