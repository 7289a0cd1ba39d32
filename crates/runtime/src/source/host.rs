//! What a running source may ask of the engine, from any of its threads.

use std::sync::{Arc, Weak};

use sluicedb_connector::{Gauge, Host, Offset};
use sluicedb_rows::ChangeBatch;
use tokio::sync::watch;

use super::Ticket;
use crate::shared::Shared;

pub(super) struct SourceHost {
    /// A connector may keep its setup, and must not keep the database open by that.
    shared: Weak<Shared>,
    source: u32,
    connector: String,
    requests: watch::Receiver<Ticket>,
}

impl SourceHost {
    pub(super) fn new(
        shared: &Arc<Shared>,
        source: &sluicedb_catalog::Source,
        requests: watch::Receiver<Ticket>,
    ) -> Self {
        Self {
            shared: Arc::downgrade(shared),
            source: source.id,
            connector: source.connector.clone(),
            requests,
        }
    }
}

impl Host for SourceHost {
    fn is_closing(&self) -> bool {
        self.requests.has_changed().is_err()
    }

    fn durable_offset(&self) -> Option<Offset> {
        let state = self.shared.upgrade()?.state();
        let source = state.definitions.catalog.sources.get(&self.source)?;
        // Until a resync has ended, the stored offset is of another reading of the input.
        let is_current = source.resyncs_asked == source.resyncs_done;
        state.offset(self.source).ok()?.filter(|_| is_current)
    }

    fn helpers(&self) -> usize {
        let count =
            |shared: Arc<Shared>| Some(shared.cluster.as_ref()?.others() * shared.settings.workers);
        self.shared.upgrade().and_then(count).unwrap_or_default()
    }

    fn run_errand(&self, helper: usize, errand: Vec<u8>) -> Option<ChangeBatch> {
        let shared = self.shared.upgrade()?;
        shared
            .cluster
            .as_ref()?
            .run_errand(helper, &self.connector, errand)
    }

    fn show(&self, gauge: Gauge) {
        let Some(shared) = self.shared.upgrade().filter(|_| !self.is_closing()) else {
            return;
        };
        let mut statuses = shared.statuses.lock();
        let status = statuses.entry(self.source).or_default();
        match gauge {
            Gauge::RetainedBytes(bytes) => status.retained_bytes = Some(bytes),
            Gauge::Copying(rows, fraction) => status.copying = Some((rows, fraction)),
            _ => status.copying = None,
        }
    }
}
