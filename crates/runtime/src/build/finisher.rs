//! The thread that sees each new view through to the commit that makes it ready, or drops it. It
//! also steps the filling of transactional views, which no epoch does.

use std::convert::Infallible;
use std::sync::Arc;

use crossbeam_channel::{Receiver, select};
use sluicedb_catalog::{Mode, View};

use super::Progress;
use crate::ledger::Proposal;
use crate::shared::{FAULT_CHECK, Shared};

use crate::{Cancellation, Committed, Error, Result, Transaction, failures};

pub(crate) fn run_finisher(
    shared: &Arc<Shared>,
    due: &Receiver<()>,
    closing: &Receiver<Infallible>,
) -> Result<()> {
    loop {
        let building = shared
            .ledger
            .feed
            .newest()
            .definitions
            .catalog
            .building()
            .cloned();
        let Some(view) = building else {
            select! {
                recv(due) -> _ => continue,
                recv(closing) -> _ => return Ok(()),
            }
        };
        let outcome = match see_through(shared, &view) {
            Err(cause)
                if !matches!(
                    cause,
                    Error::Fault(_) | Error::Closed(_) | Error::Unavailable(_)
                ) =>
            {
                shared.failed_builds.lock().insert(view.id, cause);
                Transaction::begin(shared, true).and_then(|own| own.abandon_view(view.id))
            }
            outcome => outcome,
        };
        match outcome {
            Err(Error::Closed(_)) => return Ok(()),
            Err(Error::Unavailable(_)) => _ = closing.recv_timeout(FAULT_CHECK),
            outcome => outcome?,
        }
    }
}

/// Does nothing further once the view has been dropped.
fn see_through(shared: &Arc<Shared>, view: &Arc<View>) -> Result<()> {
    match view.mode {
        Mode::Deferred => await_filled(shared, view)?,
        Mode::Transactional => step_until_filled(shared, view)?,
    }
    let mut transaction = Transaction::begin(shared, true)?;
    if !transaction.catalog().views.contains_key(&view.id) {
        return Ok(());
    }
    // No commit can come between this look and the switch.
    let reader = transaction.reader(&[view.id])?;
    let (definitions, snapshot) = reader.origin(view.id);
    let (catalog, view) = (&definitions.catalog, &definitions.catalog.views[&view.id]);
    if let Some(message) = &view.stopped {
        return Err(Error::Stopped(message.clone()));
    }
    // A new deferred view may start with failing rows, as it may get them later.
    if (view.mode == Mode::Transactional || view.replaces().is_some())
        && let Some(message) = failures::describe(snapshot, view)?
    {
        return Err(Error::FailingRow(message));
    }
    if let Some(old) = view.replaces().and_then(|id| catalog.views.get(&id))
        && view
            .building
            .as_ref()
            .is_some_and(|own| !own.kept.is_empty())
        && let Some(message) = old.stopped.clone().or(failures::describe(snapshot, old)?)
    {
        return Err(Error::FailingRow(format!(
            "{message}; so its state can't be kept, run the statement again"
        )));
    }
    transaction.finish_view(view.id)
}

fn await_filled(shared: &Shared, view: &View) -> Result<()> {
    let version = shared.ledger.feed.newest().version;
    shared.await_epoch(|epoch, _| {
        let is_over = |own: &Arc<View>| {
            // An unreadable progress has stopped the epochs too, and is reported there.
            own.stopped.is_some() || Progress::at(&epoch.snapshot, own).is_ok_and(|own| own.is_done)
        };
        let is_ready = epoch.covered >= version
            && epoch
                .definitions
                .catalog
                .views
                .get(&view.id)
                .is_none_or(is_over);
        is_ready.then(|| epoch.clone())
    })?;
    Ok(())
}

fn step_until_filled(shared: &Shared, view: &View) -> Result<()> {
    loop {
        let tables = shared.ledger.feed.newest();
        if !tables.definitions.catalog.views.contains_key(&view.id)
            || Progress::at(&tables.snapshot, view)?.is_done
        {
            return Ok(());
        }
        shared.ledger.commit(&Proposal::fill_step(tables), false)?;
    }
}

/// Transactional views are filled during an outage too, unless a deferred one is before them.
fn await_transactional(shared: &Shared, views: &[Arc<View>]) -> Result<()> {
    loop {
        let catalog = shared.ledger.feed.newest().definitions.catalog.clone();
        let is_awaited = |view: &Arc<View>| {
            catalog
                .views
                .get(&view.id)
                .is_some_and(|own| own.building.is_some())
        };
        let gets_on = catalog
            .building()
            .is_some_and(|own| own.mode == Mode::Transactional);
        if !(gets_on && views.iter().any(is_awaited)) {
            let failed = shared.failed_builds.lock();
            return views
                .iter()
                .find_map(|own| failed.get(&own.id).cloned())
                .map_or(Ok(()), Err);
        }
        shared.health.check()?;
        Cancellation::check_current()?;
        std::thread::sleep(FAULT_CHECK / 20);
    }
}

/// Waits until an epoch covers `version`, and some views that were being filled then are ready.
pub(crate) fn await_views(shared: &Shared, version: u64, views: &[Arc<View>]) -> Result<Committed> {
    let epoch = shared.await_epoch(|epoch, _| {
        let known = &epoch.definitions.catalog.views;
        let is_building = |view: &Arc<View>| {
            known
                .get(&view.id)
                .is_some_and(|own| own.building.is_some())
        };
        (epoch.covered >= version && !views.iter().any(is_building)).then(|| epoch.clone())
    });
    if let Err(Error::Unavailable(_)) = epoch {
        await_transactional(shared, views)?;
    }
    let epoch = epoch?;
    let mut notes = Vec::new();
    for view in views {
        let (id, name) = (view.replaces().unwrap_or(view.id), view.full_name());
        let now = epoch.definitions.catalog.views.get(&id);
        if now.is_none_or(|now| now.failures_id < view.failures_id) {
            let cancelled = || {
                Error::Refused(format!(
                    "the filling of {} \"{name}\" was cancelled",
                    view.noun()
                ))
            };
            return Err(shared
                .failed_builds
                .lock()
                .get(&view.id)
                .cloned()
                .unwrap_or_else(cancelled));
        }
        let readers = epoch
            .definitions
            .catalog
            .dependents([id])
            .into_iter()
            .map(|reader| reader.id);
        for id in [id].into_iter().chain(readers) {
            notes.extend(epoch.failure(id)?.filter(|note| !notes.contains(note)));
        }
    }
    Ok(Committed {
        version: Some(if views.is_empty() {
            version
        } else {
            epoch.covered
        }),
        notes,
        ..Committed::default()
    })
}
