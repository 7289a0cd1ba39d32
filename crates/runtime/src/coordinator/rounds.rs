//! In a cluster, each round has a coordinator of its own, which starts from the last published epoch.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;

use super::{Coordinator, Inbox};
use crate::cluster::{Cluster, Team};
use crate::health::catch_panic;
use crate::shared::Shared;
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(250);

pub(crate) fn run_rounds(
    shared: &Arc<Shared>,
    cluster: &Arc<Cluster>,
    inbox: &Inbox,
) -> Result<()> {
    let mut logged = String::new();
    loop {
        let mut coordinator = None;
        let outcome = catch_panic(|| {
            let team = Team::form(shared, cluster)?;
            let coordinator = coordinator.insert(Coordinator::new(shared.clone(), team.clone())?);
            cluster.end_outage(team.as_deref());
            tracing::info!(members = cluster.marker().members, "the cluster is whole");
            logged.clear();
            shared.blame_outage(coordinator.run(inbox))
        });
        let cause = match outcome {
            Err(Error::Unavailable(cause)) => cause,
            Err(Error::Closed(_)) | Ok(()) => return Ok(()),
            // The fault is what ends a step that workers are in.
            Err(fault) => return shared.health.insist(|| Err(fault)),
        };
        cluster.begin_outage(&cause);
        if cause != logged {
            tracing::warn!(%cause, "the cluster stands still");
            logged = cause;
        }
        drop(coordinator);
        shared.health.fault().map_or(Ok(()), Err)?;
        shared.store.discard_staged()?;
        shared.set_busy(false);
        shared.ledger.feed.rewind();
        if inbox.closing.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
            return Ok(());
        }
    }
}
