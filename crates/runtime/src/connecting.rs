//! What sources and sinks have in common: how they are set up, run and tried again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sluicedb_catalog::{Sink, Source, View};
use sluicedb_connector::{self as connector, Host, Setup, Watermark};
use tokio::runtime::Runtime;

use crate::shared::Shared;
use crate::{Cancellation, Result};

/// What has failed is tried again after this long, and then after twice as long each time.
pub(crate) const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const LONGEST_PAUSE_WHEN_INTERRUPTED: Duration = Duration::from_secs(8);

pub(crate) fn next_pause(pause: Duration, cause: &connector::Error) -> Duration {
    (2 * pause).min(match cause {
        connector::Error::Interrupted(_) => LONGEST_PAUSE_WHEN_INTERRUPTED,
        _ => LONGEST_PAUSE,
    })
}

pub(crate) fn new_identity() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}

pub(crate) fn runtime() -> Result<Runtime> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    Ok(builder.enable_all().build()?)
}

/// Ends a connector's waits at a time.
pub(crate) struct Deadline(pub(crate) Instant);

impl Host for Deadline {
    fn is_closing(&self) -> bool {
        Instant::now() >= self.0
    }
}

impl Host for Cancellation {
    fn is_closing(&self) -> bool {
        self.check().is_err()
    }
}

impl Shared {
    pub(crate) fn source_setup(&self, source: &Source, host: Option<Arc<dyn Host>>) -> Setup {
        let mut setup = Setup::new(&source.name, source.connector_options().collect());
        setup.columns.clone_from(&source.columns);
        setup.watermark = source.watermark.map(|(column, delay_micros)| Watermark {
            column,
            delay_micros,
        });
        self.completed(setup, &source.identity, host)
    }

    pub(crate) fn sink_setup(
        &self,
        view: &View,
        sink: &Sink,
        host: Option<Arc<dyn Host>>,
    ) -> Setup {
        let mut setup = Setup::new(&view.name, sink.options.iter().collect());
        setup.columns.clone_from(&view.columns);
        setup.key.clone_from(&sink.key);
        self.completed(setup, &sink.identity, host)
    }

    fn completed(&self, mut setup: Setup, identity: &str, host: Option<Arc<dyn Host>>) -> Setup {
        identity.clone_into(&mut setup.identity);
        setup.is_durable = self.ledger.feed.journal.is_some();
        (setup.workers, setup.host) = (self.settings.workers, host);
        setup
    }
}
