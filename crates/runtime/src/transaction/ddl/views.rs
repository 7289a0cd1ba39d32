//! Creates and replaces materialized views. They are filled once the transaction has committed.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluicedb_catalog::{Building, Catalog, Mode, Name, ObjectKind, SavedQuery, View};
use sluicedb_graph::{IdAllocator, StateFit};
use sluicedb_operators::{Job, Parallelism, Pipeline, Plan};
use sluicedb_rows::Column;

use super::replace::{check_readers, with_stable_ids};
use super::{Transaction, find, name_is_taken};
use crate::coordinator::obstacle;
use crate::error::refuse;
use crate::hooks::replacement_change;
use crate::{Error, Result};

/// A view to create.
pub struct NewView {
    /// Its name.
    pub name: Name,
    /// When it takes a change. By default as the view that it replaces does, or else deferred.
    pub mode: Option<Mode>,
    /// The statement that creates it.
    pub definition: String,
    /// Its columns.
    pub columns: Vec<Column>,
    /// Its query.
    pub query: SavedQuery,
    /// The time zone in which that was planned, unless it is UTC.
    pub time_zone: Option<String>,
    /// The plan of its query.
    pub plan: Plan,
    /// How widely it may be spread.
    pub parallelism: Parallelism,
    /// Whether it takes the place of a view of its name.
    pub may_replace: bool,
    /// Whether other statements commit with it. A transactional view is then filled inside that
    /// commit, and other writers wait.
    pub is_in_block: bool,
    /// Whether it is the query of a sink.
    pub is_sink: bool,
}

pub(super) struct Planned {
    pub(super) view: View,
    pub(super) job: Job,
    fit: StateFit,
}

impl Transaction {
    /// The outcome of creating a view, if that is decided by its name alone.
    pub fn view_exists(&self, name: &Name, if_not_exists: bool) -> Option<Result<Vec<String>>> {
        name_is_taken(&self.definitions.catalog, name, if_not_exists)
    }

    /// Creates a view.
    pub fn create_view(&mut self, new: NewView, if_not_exists: bool) -> Result<Vec<String>> {
        let old = self.view_to_replace(&new)?;
        if let Some(outcome) = self
            .view_exists(&new.name, if_not_exists)
            .filter(|_| old.is_none())
        {
            return outcome;
        }
        let Planned { view, job, .. } = self.plan_view(new, old.as_deref(), None)?;
        if let Some(old) = &old {
            self.hooks
                .fire_definitions(&[replacement_change(old, &view)])?;
        }
        self.edit(|_, draft| {
            draft
                .add_view(Arc::new(view), Arc::new(job))
                .map(|()| Vec::new())
        })
    }

    /// The fragments that creating a view would give, and for a replace what it would keep.
    pub fn explain_new_view(&mut self, new: NewView) -> Result<String> {
        let old = self.view_to_replace(&new)?;
        let ids = IdAllocator::starting_at(self.shared.ids.lock().next_id());
        let Planned { view, job, fit } = self.plan_view(new, old.as_deref(), Some(ids))?;
        let fit = match old {
            Some(_) if fit.kept.is_empty() => "Rebuild everything\n".to_owned(),
            Some(_) => fit.explain(job.graph().graph()),
            None => String::new(),
        };
        Ok(self.describe(&view, &job) + &fit)
    }

    /// The fragments of a view, as they were planned when it was created.
    pub fn explain_view(&self, name: &Name) -> Result<String> {
        let Some(id) = find(&self.definitions.catalog, ObjectKind::View, name, false)? else {
            return refuse(format!("materialized view \"{name}\" does not exist"));
        };
        let view = &self.definitions.catalog.views[&id];
        Ok(self.describe(view, self.definitions.job(view)))
    }

    fn describe(&self, view: &View, job: &Job) -> String {
        view.reads
            .iter()
            .fold(job.graph().to_string(), |text, (id, then)| {
                let name = self
                    .definitions
                    .catalog
                    .relation(*id)
                    .map_or(then.clone(), |now| now.full_name());
                text.replace(&format!("Scan relation {id} ("), &format!("Scan {name} ("))
            })
    }

    fn view_to_replace(&mut self, new: &NewView) -> Result<Option<Arc<View>>> {
        if new.may_replace {
            // What can be kept depends on what the last commits did to the view.
            self.epoch_for(&[])?;
        }
        let catalog = &self.definitions.catalog;
        let id = new
            .may_replace
            .then(|| find(catalog, ObjectKind::View, &new.name, false));
        Ok(id
            .transpose()?
            .flatten()
            .map(|id| catalog.views[&id].clone()))
    }

    /// It takes its ids from `ids` if that is given, or else for good.
    pub(super) fn plan_view(
        &self,
        new: NewView,
        old: Option<&View>,
        ids: Option<IdAllocator>,
    ) -> Result<Planned> {
        let (name, verb) = (
            new.name.clone(),
            if old.is_some() { "replace" } else { "create" },
        );
        let noun = if new.is_sink { "sink" } else { "view" };
        let planned = self.choose_donor(&new, old).and_then(|donor| match ids {
            Some(mut ids) => self.plan(new, old, donor, &mut ids),
            None => self.plan(new, old, donor, &mut self.shared.ids.lock()),
        });
        planned.map_err(|cause| Error::Refused(format!("can't {verb} {noun} \"{name}\": {cause}")))
    }

    /// The job whose state may be kept, if the replace is possible at all.
    fn choose_donor(&self, new: &NewView, old: Option<&View>) -> Result<Option<&Job>> {
        let Some(old) = old else {
            return Ok(None);
        };
        let mut views = self.definitions.catalog.views.values();
        if new.is_in_block {
            refuse("that can't be done inside a transaction block")
        } else if new.mode.is_some_and(|mode| mode != old.mode) {
            refuse("its mode can't be changed")
        } else if old.building.is_some() || views.any(|view| view.replaces() == Some(old.id)) {
            refuse(format!(
                "it is still being filled; wait with FLUSH, or run CANCEL BUILD {}",
                new.name
            ))
        } else {
            // Nothing tells which operator a failing row came from.
            let is_sound = old.stopped.is_none() && self.epoch.failure(old.id)?.is_none();

            Ok(is_sound.then(|| &**self.definitions.job(old)))
        }
    }

    fn plan(
        &self,
        new: NewView,
        old: Option<&View>,
        donor: Option<&Job>,
        ids: &mut IdAllocator,
    ) -> Result<Planned> {
        let (id, failures_id, scratch_id) = (ids.allocate()?, ids.allocate()?, ids.allocate()?);
        let (job, fit) = match (&new.name.name, new.is_sink) {
            (name, true) => (
                Job::for_sink(&new.plan, id, name, ids, new.parallelism)?,
                StateFit::default(),
            ),
            (name, false) => Job::fitted(&new.plan, id, name, ids, new.parallelism, donor)?,
        };
        let stored = serde_json::to_string(&job)?;
        // What runs now is what every later start will read, and it must compile.
        let job: Job = serde_json::from_str(&stored)?;
        for fragment in job.graph().fragments() {
            Pipeline::new(&job, fragment, None)?;
        }
        let (catalog, mode) = (
            &self.definitions.catalog,
            new.mode.or(old.map(|old| old.mode)).unwrap_or_default(),
        );
        let read = |(id, _): (u32, &[Column])| Ok((id, self.name_of_input(catalog, id, mode)?));
        let building = Building {
            replaces: old.map(|old| old.id),
            kept: fit
                .kept
                .iter()
                .map(|table| table.0)
                .collect::<BTreeSet<u32>>(),
            scratch_id,
        };
        let view = View {
            id,
            reads: job.scans().map(read).collect::<Result<_>>()?,
            namespace: new.name.namespace().to_owned(),
            name: new.name.name,
            mode,
            definition: new.definition,
            columns: with_stable_ids(new.columns, old),
            key: job.unique_key().to_vec(),
            failures_id,
            job: stored,
            stopped: None,
            query: new.query,
            time_zone: new.time_zone,
            index_of: None,
            is_sink: new.is_sink,
            building: Some(building).filter(|_| !(new.is_in_block && mode == Mode::Transactional)),
        };
        check_readers(&self.definitions, &view)?;
        obstacle(catalog, &view, &job).map_or(Ok(Planned { view, job, fit }), refuse)
    }

    pub(super) fn name_of_input(&self, catalog: &Catalog, id: u32, mode: Mode) -> Result<String> {
        let Some(relation) = catalog.relation(id) else {
            return refuse("it reads a system table");
        };
        let (name, committed) = (
            relation.full_name(),
            &self.proposal.base.definitions.catalog,
        );
        if relation.is_deferred() && mode == Mode::Transactional {
            refuse(format!(
                "a transactional view can read only tables and transactional views, and \"{name}\" changes apart from commits; \
                 use mode = 'deferred'"
            ))
        } else if committed
            .views
            .get(&id)
            .is_some_and(|view| view.building.is_some())
        {
            refuse(format!(
                "view \"{name}\" is still being filled; wait with FLUSH"
            ))
        } else {
            Ok(name)
        }
    }
}
