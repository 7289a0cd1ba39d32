//! The database's side of a backup.

use std::path::Path;
use std::time::SystemTime;

use sluicedb_runtime::{Checkpoint, Hold};
use sluicedb_store::{Inspection, Snapshot};

use super::parts::{self, Cutter, Header, Taker};
use crate::backend::{Backend, Opened};
use crate::{Error, Result, archives, directory};

/// A database at one moment.
pub(super) struct Origin {
    archives: Option<archives::Checkpoint>,
    engine: Checkpoint,
    time: SystemTime,
}

/// The store of tables, whose lock keeps openers away from all the rest.
pub(super) fn lock_stopped(data: &Path) -> Result<sluicedb_store::Result<Inspection>> {
    Opened::finish_closing(data);
    directory::require_whole(data)?;
    match Inspection::open(data.join(directory::TABLES)) {
        Err(sluicedb_store::Error::InUse { .. }) => Err(Error::storage(format_args!(
            "the database in {} is open; stop it first, or else back it up through its server's URL",
            data.display()
        ))),
        other => Ok(other),
    }
}

/// Returns a warning if it fails, as on a full disk. The backup is whole all the same.
pub(super) fn set_hold(hold: &Hold, version: u64) -> Option<String> {
    let cause = hold.set(version).err()?;
    Some(format!(
        "the database can't keep its next commits for this backup, so those up to the next point can't be restored one by one: {cause}"
    ))
}

impl Origin {
    pub(super) fn of_running(backend: &Backend) -> Result<Self> {
        let (engine, archives) = backend.archives.checkpoint()?;
        Ok(Self {
            archives,
            engine,
            time: SystemTime::now(),
        })
    }

    pub(super) fn of_stopped(data: &Path) -> Result<Self> {
        let tables = lock_stopped(data)?.map_err(Error::storage)?;
        let epochs = Inspection::open(data.join(directory::EPOCHS)).map_err(Error::storage)?;
        let journal = data.join(directory::JOURNAL);
        let engine = Checkpoint::of_stopped(tables.snapshot(), epochs.snapshot(), &journal)
            .map_err(Error::of_engine)?;
        if engine.missing_members().map_err(Error::of_engine)? > 0 {
            return Err(Error::invalid(format_args!(
                "the views of {} lie on a cluster; start it, and back it up through the URL of process 0",
                data.display()
            )));
        }
        let catalog = engine.catalog().map_err(Error::of_engine)?;
        archives::Checkpoint::check_ledger(data, &catalog, engine.version)?;
        Ok(Self {
            archives: archives::Checkpoint::of_stopped(data)?,
            engine,
            time: SystemTime::now(),
        })
    }

    /// Sends all parts to the backup `id`, whose last point has the version `after`.
    pub(super) fn send(&self, id: &str, after: Option<u64>, take: Taker<'_>) -> Result<()> {
        let header = self.header(id, after)?;
        let json = serde_json::to_vec(&header).map_err(Error::storage)?;
        take(parts::HEADER, &json)?;
        if header.follows.is_none() {
            // There is no older hold to keep the next commits until the receipt comes, which also warns.
            self.hold(id, header.version)?;
        }
        let after = header
            .follows
            .map_or(header.start, |own| own.min(header.start));
        Cutter::send(parts::JOURNAL, take, |out| {
            self.engine
                .export_journal(after, out)
                .map_err(Error::of_engine)
        })?;
        send_store(directory::TABLES, &self.engine.tables, take)?;
        send_store(directory::EPOCHS, &self.engine.epochs, take)?;
        let Some(archives) = &self.archives else {
            return Ok(());
        };
        send_store(
            Path::new(archives::DIRECTORY).join(archives::MANIFEST),
            archives.manifest(),
            take,
        )?;
        archives.files()?.try_for_each(|file| match file? {
            (path, Some(contents)) => Cutter::send(&parts::name(parts::FILE, path), take, |out| {
                out.push(&contents)
            }),
            (path, None) => take(&parts::name(parts::FOLDER, path), &[]),
        })
    }

    /// Keeps the commits after `version` for the next point. Returns a warning if it can't.
    pub(super) fn hold(&self, id: &str, version: u64) -> Result<Option<String>> {
        Ok(set_hold(
            &self.engine.hold(id).map_err(Error::of_engine)?,
            version,
        ))
    }

    fn header(&self, id: &str, after: Option<u64>) -> Result<Header> {
        let hold = self.engine.hold(id).map_err(Error::of_engine)?;
        // The hold also shows that this is the copy of the database which made that point.
        let follows =
            after.filter(|&own| hold.version() == after && self.engine.reaches_back_to(own));
        let mut warnings = Vec::new();
        if let Some(archives) = &self.archives {
            let catalog = self.engine.catalog().map_err(Error::of_engine)?;
            warnings.extend(archives.on_servers(&catalog).map(|name| {
                format!("the rows of \"{name}\" are on a PostgreSQL server, and not in this backup")
            }));
        }
        Ok(Header {
            format: parts::FORMAT,
            database: self.engine.database.to_string(),
            time: self.time,
            version: self.engine.version,
            start: self.engine.start,
            follows,
            warnings,
        })
    }
}

fn send_store(path: impl AsRef<Path>, snapshot: &Snapshot, take: Taker<'_>) -> Result<()> {
    Cutter::send(&parts::name(parts::STORE, path), take, |out| {
        out.push_entries(snapshot)
    })
}
