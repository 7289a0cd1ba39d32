//! Creates materialized views. They are filled when the transaction commits.

use std::sync::Arc;

use sluicedb_catalog::{Mode, Name, View};
use sluicedb_operators::{Job, Pipeline, Plan};
use sluicedb_rows::Column;

use super::{Transaction, name_is_taken};
use crate::Result;
use crate::coordinator::obstacle;
use crate::error::refuse;

/// A view to create.
pub struct NewView {
    /// Its name.
    pub name: Name,
    /// When it takes a change.
    pub mode: Mode,
    /// The statement that creates it.
    pub definition: String,
    /// Its columns.
    pub columns: Vec<Column>,
    /// Its query.
    pub plan: Plan,
}

impl Transaction {
    /// The outcome of creating a view, if that is decided by its name alone.
    pub fn view_exists(&self, name: &Name, if_not_exists: bool) -> Option<Result<Vec<String>>> {
        name_is_taken(&self.definitions.catalog, name, if_not_exists)
    }

    /// Creates a view.
    pub fn create_view(&mut self, new: NewView, if_not_exists: bool) -> Result<Vec<String>> {
        if let Some(outcome) = self.view_exists(&new.name, if_not_exists) {
            return outcome;
        }
        let name = new.name.clone();
        let (view, job) = (self.plan_view(new))
            .or_else(|cause| refuse(format!("can't create view \"{name}\": {cause}")))?;
        self.edit(|_, draft| {
            draft.add_view(Arc::new(view), Arc::new(job));
            Ok(Vec::new())
        })
    }

    fn plan_view(&self, new: NewView) -> Result<(View, Job)> {
        let (id, failures_id) = (self.shared.new_id()?, self.shared.new_id()?);
        let job = Job::new(&new.plan, id, &new.name.name, &mut self.shared.ids.lock())?;
        let stored = serde_json::to_string(&job)?;
        // What runs now is what every later start will read, and it must compile.
        let job: Job = serde_json::from_str(&stored)?;
        for fragment in job.graph().fragments() {
            Pipeline::new(&job, fragment, None)?;
        }
        let catalog = &self.definitions.catalog;
        let read = |(id, _): (u32, &[Column])| match catalog.relation(id) {
            None => refuse("it reads a system table"),
            Some(relation) if relation.is_deferred() && new.mode == Mode::Transactional => {
                refuse(format!(
                    "a transactional view can read only tables and transactional views, and \"{}\" changes apart from commits; \
                     use mode = 'deferred'",
                    relation.full_name()
                ))
            }
            Some(relation) => Ok((id, relation.full_name())),
        };
        let view = View {
            id,
            reads: job.scans().map(read).collect::<Result<_>>()?,
            namespace: new.name.namespace().to_owned(),
            name: new.name.name,
            mode: new.mode,
            definition: new.definition,
            columns: new.columns,
            key: job.unique_key().to_vec(),
            failures_id,
            job: stored,
            stopped: None,
        };
        obstacle(catalog, &view, &job).map_or(Ok((view, job)), refuse)
    }
}
