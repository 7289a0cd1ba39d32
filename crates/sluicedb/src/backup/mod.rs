//! Backs a database up, restores it, and checks stored data.
//!
//! A backup is a directory of *points*. Each is the whole database at one moment, with its source
//! offsets and archives, and shares what has not changed with the others. Between two points it has
//! the commits too, so our own tables can return to any version or time from the first point on.
//!
//! ```
//! use sluicedb::{Database, backup};
//!
//! # let folder = tempfile::tempdir()?;
//! # let [data, kept, restored] = ["data", "kept", "restored"].map(|own| folder.path().join(own));
//! let database = Database::open(&data)?;
//! let mut connection = database.connect();
//! connection.execute("CREATE TABLE t (n INTEGER)")?;
//! database.back_up(&kept)?;
//!
//! connection.execute("INSERT INTO t VALUES (1)")?;
//! let before = database.statistics().version;
//! connection.execute("DROP TABLE t")?;
//! database.back_up(&kept)?;
//!
//! backup::Restore::new(&kept).until_version(before).run(&restored)?;
//! let (n,): (i32,) = Database::open(&restored)?.connect().query_one("SELECT n FROM t", ())?;
//! assert_eq!(n, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod chunks;
mod files;
mod origin;
mod parts;
mod repository;
mod restore;
pub(crate) mod served;
mod writer;

use std::path::Path;

pub use self::check::check;
use self::origin::Origin;
pub use self::restore::Restore;
use self::writer::PointWriter;
use crate::Result;
use crate::backend::Backend;

/// What a backup, a restore or a check has done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The last commit of what was written or checked.
    pub version: u64,
    /// The bytes that a backup has added to its directory, or that a restore or a check has read.
    pub bytes: u64,
    /// What is not as one might expect.
    pub warnings: Vec<String>,
}

/// Adds the stopped database in `data` to the backup in `destination`, which is created if need be.
/// No source or sink is started. For one that is open, there is [`Database::back_up`](crate::Database::back_up).
pub fn create(data: impl AsRef<Path>, destination: impl AsRef<Path>) -> Result<Report> {
    copy(
        &Origin::of_stopped(data.as_ref())?,
        PointWriter::open(destination.as_ref())?,
    )
}

pub(crate) fn of_running(backend: &Backend, destination: &Path) -> Result<Report> {
    copy(
        &Origin::of_running(backend)?,
        PointWriter::open(destination)?,
    )
}

fn copy(origin: &Origin, mut writer: PointWriter) -> Result<Report> {
    let (id, after) = (writer.id().to_owned(), writer.last_version());
    origin.send(&id, after, &mut |part, chunk| writer.take(part, chunk))?;
    let mut report = writer.finish()?;
    report.warnings.extend(origin.hold(&id, report.version)?);
    Ok(report)
}
