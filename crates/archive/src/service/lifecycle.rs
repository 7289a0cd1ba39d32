//! From created to deleted.

use std::sync::Arc;

use super::Archives;
use super::catalog::{Archive, Progress};
use super::edit::Edit;
use super::rules::{check_columns, check_definition, results_of};
use super::shape::{Description, Shape};
use crate::backend::Change;
use crate::error::not_allowed;
use crate::time::moment;
use crate::{Definition, Error, Result, State, Transition};

const TRANSITIONS_KEPT: usize = 100;

impl Archives {
    /// Defines an archive, which has no table until it is activated. Until then it can be defined
    /// anew. The same definition again does nothing.
    pub async fn create(&self, definition: &Definition) -> Result<()> {
        self.edit(|edit| edit.create(definition)).await
    }

    /// Gives an archive its table if it has none, and lets it take inserts and answer queries.
    pub async fn activate(&self, archive: &str) -> Result<()> {
        self.provide(archive, |_| Ok(true)).await
    }

    /// Activates an archive whose table could not be made.
    pub async fn retry(&self, archive: &str) -> Result<()> {
        self.provide(archive, |edit| match edit.catalog.get(archive)?.state() {
            State::Failed => Ok(true),
            other => not_allowed(format_args!("archive \"{archive}\" is {other}, not failed")),
        })
        .await
    }

    /// Stops inserts and queries, keeps the rows, and cancels a recompute.
    pub async fn disable(&self, archive: &str) -> Result<()> {
        self.edit(|edit| {
            if edit.catalog.get(archive)?.state() != State::Disabled {
                edit.catalog.activated(archive)?;
                edit.fail_job(archive, "the rollup was disabled")?;
                edit.move_to(archive, State::Disabled, None)?;
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn ensure(&self, definition: &Definition) -> Result<()> {
        self.provide(&definition.id, |edit| {
            edit.create(definition)?;
            Ok(!edit.catalog.get(&definition.id)?.shape.has_table())
        })
        .await
    }

    /// Activates an archive if `prepare` says so, and notes if its table could not be made.
    async fn provide(
        &self,
        id: &str,
        prepare: impl Fn(&mut Edit<'_>) -> Result<bool>,
    ) -> Result<()> {
        let activation = self.edit(|edit| match prepare(edit)? {
            true => edit.activate(id),
            false => Ok(()),
        });
        let outcome = activation.await;
        if let Err(Error::Storage(reason)) = &outcome {
            let failure = self.edit(|edit| {
                if prepare(edit)? && !edit.catalog.get(id)?.shape.has_table() {
                    edit.move_to(id, State::Failed, Some(reason.clone()))?;
                }
                Ok(())
            });
            // The first error tells more, and a backend that is down can't take the note.
            failure.await.ok();
        }
        outcome
    }

    pub(super) async fn delete(&self, id: &str) -> Result<()> {
        let deletion = self.edit(|edit| {
            let Some(archive) = edit.catalog.archives.get(id) else {
                return Ok(());
            };
            if let Some(rollup) = edit.catalog.dependents(id).next() {
                return Err(Error::InUse(id.to_owned(), rollup.id().to_owned()));
            }
            if archive.shape.has_table() {
                edit.changes.push(Change::DropTable(id.to_owned()));
            }
            edit.catalog_mut(id).archives.remove(id);
            edit.audit(id, None, None);
            let history = edit.history(id);
            history.jobs.clear();
            history.generations.clear();
            Ok(())
        });
        match deletion.await {
            Err(Error::NoDatabase(_)) => Ok(()),
            other => other,
        }
    }
}

impl Edit<'_> {
    fn create(&mut self, definition: &Definition) -> Result<()> {
        let id = &definition.id;
        if let Some(known) = self.catalog.archives.get(id) {
            let mut same = known.shape.definition().clone();
            if known.shape.has_table() {
                // It may have been changed since, by a call of its own.
                same.retention_micros = definition.retention_micros;
            }
            if same == *definition {
                return Ok(());
            } else if known.shape.has_table() {
                return Err(Error::AlreadyExists(id.clone()));
            }
        }
        let shape = Shape::new(Description {
            definition: definition.clone(),
            state: State::Created,
            results: Vec::new(),
            computed: Vec::new(),
        })?;
        check_definition(&shape, &self.catalog)?;
        let archive = Archive {
            shape: Arc::new(shape),
            progress: Progress::default(),
            mending: Arc::default(),
        };
        (self.catalog_mut(id).archives).insert(id.clone(), Arc::new(archive));
        self.audit(id, Some(State::Created), None);
        Ok(())
    }

    fn activate(&mut self, id: &str) -> Result<()> {
        let mut shape = self.catalog.get(id)?.shape.clone();
        if shape.description.state == State::Activated {
            return Ok(());
        }
        if shape.rollup().is_ok() {
            let results = results_of(&shape, &self.catalog, self.now)?;
            if !shape.has_table() {
                shape = self.describe(id, |own| own.results = results)?;
                check_columns(&shape)?;
                self.start_rollup(&shape)?;
            }
        }
        if !shape.has_table() {
            self.changes.push(Change::CreateTable(shape.table.clone()));
        }
        self.move_to(id, State::Activated, None)
    }

    fn move_to(&mut self, id: &str, state: State, error: Option<String>) -> Result<()> {
        self.describe(id, |own| own.state = state)?;
        self.stamped(id)?;
        self.audit(id, Some(state), error);
        Ok(())
    }

    fn audit(&mut self, id: &str, to: Option<State>, error: Option<String>) {
        let at = moment(self.now);
        let audit = &mut self.history(id).audit;
        audit.push(Transition { at, to, error });
        audit.drain(..audit.len().saturating_sub(TRANSITIONS_KEPT));
    }
}
