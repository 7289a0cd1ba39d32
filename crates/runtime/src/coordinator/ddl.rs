//! Creates, changes and drops sources and views. Each checks all it can before it changes anything.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_catalog::{DEFAULT_NAMESPACE, SYSTEM_NAMESPACE, Source, View};
use sluicedb_flow::FlowNodeId;
use sluicedb_operators::{Job, Pipeline, Plan};
use sluicedb_rows::Column;

use super::sources::SourceSlot;
use super::{Coordinator, refuse, stops};
use crate::state::Definitions;
use crate::{Error, Result};

const RESERVED_NAMESPACES: [&str; 4] = [
    DEFAULT_NAMESPACE,
    SYSTEM_NAMESPACE,
    "pg_catalog",
    "information_schema",
];

/// A view to create.
pub struct NewView {
    /// Its name.
    pub name: String,
    /// The statement that creates it.
    pub definition: String,
    /// Its columns.
    pub columns: Vec<Column>,
    /// Its query.
    pub plan: Plan,
}

/// What can be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    /// A source, with its tables.
    Source,
    /// A materialized view.
    View,
}

impl ObjectKind {
    /// Says that there is no such object.
    pub fn missing(self, name: &str) -> String {
        match self {
            Self::Source => format!("source \"{name}\" does not exist"),
            Self::View => format!("materialized view \"{name}\" does not exist"),
        }
    }
}

impl Coordinator {
    /// Returns the id of the source of that name, and whether it is new.
    pub(crate) fn create_source(
        &mut self,
        name: String,
        connector: String,
        options: BTreeMap<String, String>,
    ) -> Result<(u32, bool)> {
        if let Some(source) = self.definitions.catalog.source_named(&name) {
            return Ok((source.id, false));
        }
        if RESERVED_NAMESPACES.contains(&name.as_str()) {
            return refuse(format!(
                "\"{name}\" is a reserved namespace, and can't name a source"
            ));
        }
        let id = self.shared.new_id()?;
        self.set_source(Source {
            id,
            name,
            connector,
            options,
            tables: BTreeMap::new(),
        })?;
        Ok((id, true))
    }

    /// Changes options that hold paths, and starts the source again from its offset.
    pub(crate) fn alter_source(
        &mut self,
        name: &str,
        options: BTreeMap<String, String>,
    ) -> Result<u32> {
        let Some(source) = self.definitions.catalog.source_named(name) else {
            return refuse(ObjectKind::Source.missing(name));
        };
        let changeable = self
            .shared
            .settings
            .connector(&source.connector)?
            .path_options();
        if let Some(option) = options
            .keys()
            .find(|option| !changeable.contains(&option.as_str()))
        {
            return refuse(format!(
                "the option \"{option}\" can't be changed; only {} can",
                changeable.join(" and ")
            ));
        }
        let (id, mut source) = (source.id, Source::clone(source));
        source.options.extend(options);
        self.set_source(source)?;
        Ok(id)
    }

    fn set_source(&mut self, source: Source) -> Result<()> {
        let connector = self.shared.settings.connector(&source.connector)?;
        if let Err(error) = connector.source(&source.options.iter().collect(), None) {
            return refuse(format!("source \"{}\": {error}", source.name));
        }
        self.sources.insert(source.id, SourceSlot::new());
        let mut definitions = Definitions::clone(&self.definitions);
        definitions
            .catalog
            .sources
            .insert(source.id, Arc::new(source));
        self.redefine(definitions)?;
        self.publish(Vec::new(), Vec::new())
    }

    /// Returns false, and does nothing, if there is a view of that name.
    pub(crate) fn create_view(&mut self, new: NewView) -> Result<bool> {
        if self.definitions.catalog.view_named(&new.name).is_some() {
            return Ok(false);
        }
        let name = new.name.clone();
        let (view, job) = self
            .plan_view(new)
            .or_else(|cause| refuse(format!("can't create view \"{name}\": {cause}")))?;
        let (id, mut definitions) = (view.id, Definitions::clone(&self.definitions));
        definitions.catalog.views.insert(id, Arc::new(view));
        definitions.jobs.insert(id, Arc::new(job));
        self.redefine(definitions)?;
        self.backfill(id)?;
        Ok(true)
    }

    fn plan_view(&self, new: NewView) -> Result<(View, Job)> {
        let (id, failures_id) = (self.shared.new_id()?, self.shared.new_id()?);
        let stored = serde_json::to_string(&Job::new(
            &new.plan,
            id,
            &new.name,
            &mut self.shared.ids.lock(),
        )?)?;
        // What runs now is what every later start will read, and it must compile.
        let job: Job = serde_json::from_str(&stored)?;
        job.graph()
            .fragments()
            .iter()
            .try_for_each(|fragment| Pipeline::new(&job, fragment).map(drop))?;

        let catalog = &self.definitions.catalog;
        let reads = job
            .scans()
            .map(|(id, _)| Some((id, catalog.relation(id)?.full_name())))
            .collect::<Option<_>>();
        let reads = reads.ok_or_else(|| {
            Error::Refused(
                "it reads a system table, or something that has just been dropped".into(),
            )
        })?;
        let NewView {
            name,
            definition,
            columns,
            ..
        } = new;
        let view = View {
            id,
            name,
            definition,
            columns,
            reads,
            failures_id,
            job: stored,
            stopped: None,
        };
        stops::obstacle(catalog, &view, &job).map_or(Ok((view, job)), refuse)
    }

    /// Drops all of the named objects or none. Returns notes on what was missing or went with them.
    pub(crate) fn drop_objects(
        &mut self,
        kind: ObjectKind,
        names: &[String],
        if_exists: bool,
        cascade: bool,
    ) -> Result<Vec<String>> {
        let catalog = &self.definitions.catalog;
        let (mut ids, mut notes) = (BTreeSet::new(), Vec::new());
        for name in names {
            let id = match kind {
                ObjectKind::Source => catalog.source_named(name).map(|source| source.id),
                ObjectKind::View => catalog.view_named(name).map(|view| view.id),
            };
            match id {
                Some(id) => drop(ids.insert(id)),
                None if if_exists => notes.push(format!("{}, skipping", kind.missing(name))),
                None => return refuse(kind.missing(name)),
            }
        }
        let tables = ids
            .iter()
            .filter_map(|id| catalog.sources.get(id))
            .flat_map(|source| source.tables.values());
        let mut dependents =
            catalog.dependents(tables.map(|table| table.id).chain(ids.iter().copied()));
        dependents.retain(|view| !ids.contains(&view.id));
        if !dependents.is_empty() {
            let views: Vec<&str> = dependents.iter().map(|view| view.name.as_str()).collect();
            if !cascade {
                let (names, views) = (names.join(", "), views.join(", "));
                return refuse(format!(
                    "can't drop {names}, because these views depend on it: {views}; use CASCADE to drop them too"
                ));
            }
            notes.push(format!("also dropped these views: {}", views.join(", ")));
            ids.extend(dependents.iter().map(|view| view.id));
        }
        self.remove(ids)?;
        Ok(notes)
    }

    fn remove(&mut self, ids: BTreeSet<u32>) -> Result<()> {
        let mut definitions = Definitions::clone(&self.definitions);
        let (mut state_tables, mut offsets) = (Vec::new(), Vec::new());
        for id in ids {
            if let Some(source) = definitions.catalog.sources.remove(&id) {
                self.sources.remove(&id);
                self.shared.statuses.lock().remove(&id);
                state_tables.extend(source.tables.values().map(|table| table.id));
                offsets.push((id, None));
            }
            if let (Some(view), Some(job)) = (
                definitions.catalog.views.remove(&id),
                definitions.jobs.remove(&id),
            ) {
                state_tables.extend(job.table_ids().chain([view.failures_id]));
            }
        }
        state_tables
            .into_iter()
            .for_each(|id| self.transaction.state_clear(FlowNodeId::new(id)));
        self.redefine(definitions)?;
        self.publish(Vec::new(), offsets)
    }
}
