//! Time-series archives on a PostgreSQL server.
//!
//! A tenant is the schema `sluice_<tenant>`, and an archive is its table `a_<id>`, which other
//! programs may read. Queries and rollups are computed in the server.
//!
//! **Promise:** each batch is one transaction. Values are always bound and names always quoted, and
//! no error shows the password. Several processes may use the same archives at once.
//!
//! ```no_run
//! use sluicedb_archive_postgres::archive::{Column, ColumnType, Definition, Repository};
//! use sluicedb_archive_postgres::PostgresArchives;
//!
//! # async fn example() -> sluicedb_archive::Result<()> {
//! let server = PostgresArchives::new("postgresql://sluice@localhost/metrics")?;
//! let archives = server.tenant("acme")?;
//! archives.ensure_database_created().await?;
//! let meters = Definition::raw("meters").column(Column::new("kwh", ColumnType::Double));
//! archives.ensure_archive_created(&meters).await?;
//! # Ok(()) }
//! ```
//!
//! Calls need a tokio runtime with its I/O and time drivers.

mod backend;
mod commit;
mod dialect;
mod pool;
mod values;

use std::fmt;
use std::sync::Arc;

/// The operations on archives, and all their types.
pub use sluicedb_archive as archive;
use sluicedb_archive::backend::check_id;
use sluicedb_archive::{Archives, Result};

use self::backend::Tenant;
use self::pool::Pool;

/// The archives of all tenants in one PostgreSQL database. Clones share their connections.
#[derive(Clone)]
pub struct PostgresArchives(Arc<Pool>);

impl PostgresArchives {
    /// Takes a URL or a list of `key=value`, as libpq does, and connects when there is a need to.
    ///
    /// Without a password, that in `PGPASSWORD` is used. `sslmode=verify-full` checks the server's
    /// certificate against the system's roots, or those in `SSL_CERT_FILE`.
    pub fn new(connection: &str) -> Result<Self> {
        Ok(Self(Arc::new(Pool::new(connection)?)))
    }

    /// The archives of one tenant.
    pub fn tenant(&self, name: &str) -> Result<Archives> {
        check_id("the name of a tenant", name)?;
        Ok(Archives::new(Tenant::new(self.0.clone(), name)))
    }
}

impl fmt::Debug for PostgresArchives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresArchives").finish_non_exhaustive()
    }
}
