//! Questions about a journal's files that are asked when a source starts or resumes.

use std::path::Path;

use sluicedb_connector::{Error, Result};
use sluicedb_pipe::Until;
use sluicedb_xlog::{Directory, Entry, Reader, Request, Uuid, VClock};

use crate::options::Settings;
use crate::schema;
use crate::state::RowMark;
use crate::trouble::{foreign, unreadable};
use crate::tuple::cursor;

pub(crate) struct Journal {
    logs: Directory,
    snapshots: Directory,
}

impl Journal {
    pub(crate) fn open(settings: &Settings) -> Result<Self> {
        let snapshots = Directory::open_readable(&settings.snap_dir).map_err(unreadable)?;
        let logs = Directory::open_readable(&settings.dir).map_err(unreadable)?;
        if let (Some(of_logs), Some(of_snapshots)) = (logs.instance(), snapshots.instance())
            && of_logs != of_snapshots
        {
            return Err(foreign(format!(
                "the files in {} are those of instance {of_logs}, but the snapshots in {} are \
                 those of instance {of_snapshots}",
                logs.path().display(),
                snapshots.path().display()
            )));
        }
        Ok(Self { logs, snapshots })
    }

    pub(crate) fn instance(&self) -> Result<Uuid> {
        (self.logs.instance().or(self.snapshots.instance())).ok_or_else(|| {
            foreign(format!(
                "{} holds no .xlog or .snap file",
                self.logs.path().display()
            ))
        })
    }

    pub(crate) fn newest_snapshot(&self) -> Result<&Entry> {
        self.snapshots.snapshots().last().ok_or_else(|| {
            Error::Stopped(format!(
                "{} holds no snapshot (.snap file). Set snap_dir to Tarantool's memtx_dir, or run \
                 box.snapshot() in Tarantool",
                self.snapshots.path().display()
            ))
        })
    }

    /// The snapshot that a new source loads.
    pub(crate) fn first_snapshot(&self, until: Option<&Until>) -> Result<&Entry> {
        let newest = self.newest_snapshot()?;
        let Some(until) = until else {
            return Ok(newest);
        };
        let snapshots = self.snapshots.snapshots();
        let found = snapshots
            .iter()
            .rfind(|snapshot| until.is_after(snapshot, self.logs.path()));
        found.ok_or_else(|| {
            Error::Stopped(format!(
                "no snapshot in {} is known to be from before {until}: the oldest is at {}. Give \
                 a later \"until\", or restore an older snapshot and its logs",
                self.snapshots.path().display(),
                snapshots[0].header.vclock
            ))
        })
    }

    /// The position after the last row of the log.
    pub(crate) fn end(&self) -> Result<VClock> {
        let Some(last) = self.logs.xlogs().last() else {
            return Ok(VClock::new());
        };
        let mut end = last.header.vclock.clone();
        let mut reader = Reader::open(&last.path).map_err(unreadable)?;
        while let Some(row) = reader.next_row().map_err(unreadable)? {
            end.advance(&row);
        }
        Ok(end)
    }

    /// The file that holds another row under the same LSN, if that can be seen.
    pub(crate) fn contradicts(&self, mark: RowMark) -> Option<&Path> {
        let file = self.logs.locate_lsn(mark.replica, mark.lsn)?;
        let mut reader = Reader::open(&file.path).ok()?;
        while let Some(row) = reader.next_row().ok()? {
            if row.replica_id == mark.replica && row.lsn >= mark.lsn {
                return (RowMark::of(&row) != mark).then_some(&file.path);
            }
        }
        None
    }
}

/// The id of the replica set, from the first rows of a snapshot.
pub(crate) fn cluster_of(snapshot: &Entry) -> Result<Option<Uuid>> {
    let mut reader = Reader::open(&snapshot.path).map_err(unreadable)?;
    while let Some(row) = reader.next_row().map_err(unreadable)? {
        let Ok(dml) = row.dml() else { continue };
        if dml.space_id > schema::SCHEMA {
            break;
        }
        if let (schema::SCHEMA, Request::Insert { tuple }) = (dml.space_id, dml.request) {
            let mut fields = cursor(tuple);
            let key = fields.read_array_len().and_then(|_| fields.read_str());
            if let Ok(b"cluster" | b"replicaset_uuid") = key {
                return Ok((fields.read_str().ok()).and_then(|id| Uuid::try_parse_ascii(id).ok()));
            }
        }
    }
    Ok(None)
}
