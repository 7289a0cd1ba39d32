use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use sluicedb_catalog::Catalog;
use sluicedb_connector::Connector;
use sluicedb_flow::Clock;
use sluicedb_flow::hooks::Interceptors;
use sluicedb_store::Store;

use crate::{Error, Membership, Result};

/// Where an engine keeps its data.
pub struct Storage {
    /// Source copies, deferred views and offsets.
    pub epochs: Arc<dyn Store>,
    /// Definitions, our own tables and transactional views.
    pub tables: Arc<dyn Store>,
    /// The journal's directory. Without one, `tables` is synced in its place.
    pub journal: Option<PathBuf>,
}

/// How an engine runs. None of this is stored, so it may differ at the next start.
#[derive(Clone)]
pub struct Settings {
    /// The number of worker threads.
    pub workers: usize,
    /// The bytes that cached state may take.
    pub cache_bytes: u64,
    /// The bytes of input at which an epoch is cut. A transaction of twice as many is spilled.
    pub epoch_bytes: usize,
    /// The kinds of source and sink.
    pub connectors: Vec<Arc<dyn Connector>>,
    /// The bytes that one of our own transactions may write.
    pub transaction_bytes: usize,
    /// The bytes of recent changes that are kept for subscribers, of commits and of epochs each.
    pub retention_bytes: usize,
    /// The bytes that the state of all subscriptions may take.
    pub subscription_bytes: usize,
    /// The hooks.
    pub interceptors: Interceptors,
    /// Where the time comes from.
    pub clock: Clock,
    /// The other processes that compute deferred views.
    pub cluster: Option<Membership>,
}

impl Settings {
    /// The time, in microseconds since 1970.
    pub(crate) fn now_micros(&self) -> i64 {
        let since = self.clock.now().duration_since(UNIX_EPOCH);
        since.map_or(0, |since| since.as_micros() as i64)
    }

    /// Fails if a stored source could not even be read.
    pub(crate) fn check_connectors(&self, catalog: &Catalog) -> Result<()> {
        for source in catalog.sources.values() {
            if let Err(cause) = self.connector(&source.connector) {
                let name = &source.name;
                return Err(Error::Refused(format!("source \"{name}\": {cause}")));
            }
        }
        Ok(())
    }

    /// The connector of a name.
    pub fn connector(&self, name: &str) -> Result<&Arc<dyn Connector>> {
        let named = |connector: &&Arc<dyn Connector>| connector.name() == name;
        self.connectors.iter().find(named).ok_or_else(|| {
            let known: Vec<&str> = self.connectors.iter().map(|known| known.name()).collect();
            Error::Refused(match known.is_empty() {
                true => format!("unknown connector \"{name}\"; this build has no connectors"),
                false => format!(
                    "unknown connector \"{name}\"; the connectors are: {}",
                    known.join(", ")
                ),
            })
        })
    }
}
