use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;
use sluicedb_store::Store;

use crate::coordinator::{Command, Coordinator, Inbox};
use crate::shared::{Shared, Thread};
use crate::{Error, NewView, ObjectKind, Result, Settings, SourceStatus, State};

/// The running sources and views of one store. Its methods block, and return once what they did is
/// durable and visible. Dropping it closes it.
pub struct Engine {
    shared: Arc<Shared>,
    commands: Sender<Command>,
    running: Mutex<Option<(Sender<Infallible>, Thread)>>,
}

impl Engine {
    /// Starts every source from its stored offset. No state is read until it is needed.
    pub fn open(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let shared = Arc::new(Shared::new(store, settings)?);
        let ((commands, received), (open, closing)) = (bounded(0), bounded(0));
        let owned = (
            Inbox {
                commands: received,
                closing,
            },
            Coordinator::new(shared.clone())?,
        );
        let thread = shared.spawn("sluice-epochs", owned, |(inbox, coordinator)| {
            coordinator.run(inbox)
        })?;
        Ok(Self {
            shared,
            commands,
            running: Mutex::new(Some((open, thread))),
        })
    }

    /// The settings that it runs with.
    pub fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// The newest published state.
    pub fn state(&self) -> Arc<State> {
        self.shared.state()
    }

    /// How a source is doing.
    pub fn source_status(&self, source: u32) -> SourceStatus {
        let mut status = self
            .shared
            .statuses
            .lock()
            .get(&source)
            .cloned()
            .unwrap_or_default();
        status.error = self
            .shared
            .fault()
            .map(|fault| fault.to_string())
            .or(status.error);
        status
    }

    /// Creates a source, and reads what its input holds, so that its tables exist on return.
    ///
    /// A source that stops after it has read something is kept, and the cause is among the notes
    /// that are returned. One that reads nothing, or whose options prove wrong, is not.
    pub fn create_source(
        &self,
        name: &str,
        connector: &str,
        options: BTreeMap<String, String>,
        if_not_exists: bool,
    ) -> Result<Vec<String>> {
        let (own_name, connector) = (name.to_owned(), connector.to_owned());
        let (id, is_new) = self
            .change(move |coordinator| coordinator.create_source(own_name, connector, options))?;
        let mut notes = if is_new {
            Vec::new()
        } else {
            already_exists(format!("source \"{name}\""), if_not_exists)?
        };
        match self.catch_up(Some(id)) {
            Ok(()) => notes.extend(self.source_status(id).warnings),
            Err(fault @ Error::Fault(_)) => return Err(fault),
            Err(error)
                if is_new
                    && (matches!(error, Error::Refused(_))
                        || self.state().offset(id)?.is_none()) =>
            {
                self.drop_objects(ObjectKind::Source, vec![name.to_owned()], true, true)?;
                return Err(error);
            }
            Err(error) => notes.push(error.to_string()),
        }
        Ok(notes)
    }

    /// Points a source at other files and reads what they hold. If it stops, the note says why.
    pub fn alter_source(
        &self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<Vec<String>> {
        let name = name.to_owned();
        let id = self.change(move |coordinator| coordinator.alter_source(&name, options))?;
        match self.catch_up(Some(id)) {
            Err(fault @ Error::Fault(_)) => Err(fault),
            Err(error) => Ok(vec![error.to_string()]),
            Ok(()) => Ok(self.source_status(id).warnings),
        }
    }

    /// Creates a view and fills it.
    pub fn create_view(&self, view: NewView, if_not_exists: bool) -> Result<Vec<String>> {
        let name = view.name.clone();
        match self.change(move |coordinator| coordinator.create_view(view))? {
            true => Ok(self.failure_of(&name)?.into_iter().collect()),
            false => Self::view_exists(&name, if_not_exists),
        }
    }

    /// The outcome of creating a view whose name is taken.
    pub fn view_exists(name: &str, if_not_exists: bool) -> Result<Vec<String>> {
        already_exists(format!("materialized view \"{name}\""), if_not_exists)
    }

    /// Drops all of the named objects or none, and frees their state.
    pub fn drop_objects(
        &self,
        kind: ObjectKind,
        names: Vec<String>,
        if_exists: bool,
        cascade: bool,
    ) -> Result<Vec<String>> {
        self.change(move |coordinator| coordinator.drop_objects(kind, &names, if_exists, cascade))
    }

    /// Returns once all that the sources hold now is durably in every view. Stopped sources are
    /// tried again. Fails if a source or view is stopped, but only after the others have caught up.
    pub fn flush(&self) -> Result<()> {
        self.catch_up(None)
    }

    /// Ends all threads, and reports a fault if there was one. What is published stays readable.
    pub fn close(&self) -> Result<()> {
        drop(self.running.lock().take());
        self.shared.fault().map_or(Ok(()), Err)
    }

    fn failure_of(&self, view: &str) -> Result<Option<String>> {
        let state = self.state();
        state
            .catalog()
            .view_named(view)
            .map_or(Ok(None), |view| state.failure(view.id))
    }

    fn catch_up(&self, only: Option<u32>) -> Result<()> {
        self.ask(move |coordinator, reply| {
            coordinator.flush(only, reply);
            Ok(())
        })
    }

    fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Coordinator) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(move |coordinator, reply| match change(coordinator) {
            Err(fault @ Error::Fault(_)) => Err(fault),
            outcome => coordinator.when_published(move || reply.send(outcome).unwrap_or_default()),
        })
    }

    fn ask<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Coordinator, Sender<Result<T>>) -> Result<()> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = bounded(1);
        let sent = self
            .commands
            .send(Box::new(move |coordinator| command(coordinator, reply)));
        sent.ok()
            .and_then(|()| answer.recv().ok())
            .unwrap_or_else(|| {
                // Only a failure leaves a request unanswered. Once the threads have ended, its cause is known.
                self.close()?;
                Err(self.shared.gone())
            })
    }
}

fn already_exists(object: String, is_expected: bool) -> Result<Vec<String>> {
    match is_expected {
        true => Ok(vec![format!("{object} already exists, skipping")]),
        false => Err(Error::Refused(format!("{object} already exists"))),
    }
}
