//! Creates, replaces and explains views.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use sluicedb_runtime::{NewView, Parallelism, Transaction};
use sluicedb_sql::{CreateView, Name, Setting};

use super::Session;
use crate::backend::Backend;
use crate::rows::Batches;
use crate::{Done, Error, Result, relations};

/// What a new view takes from its connection.
#[derive(Clone, Copy)]
struct Circumstances {
    parallelism: Parallelism,
    is_in_block: bool,
}

impl Session {
    pub(super) fn set(&mut self, setting: Setting, value: Option<usize>) -> Done {
        match setting {
            Setting::Parallelism => self.parallelism.workers = value,
            Setting::MaxParallelism => self.parallelism.max = value,
        }
        Done::new("SET", Vec::new())
    }

    pub(super) fn create_view(&mut self, statement: &CreateView, sql: &str) -> Result<Done> {
        let (
            CreateView {
                name,
                if_not_exists,
                ..
            },
            circumstances,
        ) = (statement, self.circumstances());
        let (mut done, is_skipped) = self.change(|backend, transaction| {
            // Before planning, since the query of an existing view may no longer be valid.
            let skipped = transaction
                .view_exists(name, *if_not_exists)
                .filter(|_| !statement.or_replace);
            let is_skipped = skipped.is_some();
            let notes = match skipped {
                Some(notes) => notes,
                None => {
                    let view = plan(backend, transaction, statement, sql, circumstances)?;
                    transaction.create_view(view, *if_not_exists)
                }
            };
            Ok((
                Done::new("CREATE MATERIALIZED VIEW", notes.map_err(Error::of_engine)?),
                is_skipped,
            ))
        })?;
        if is_skipped && !circumstances.is_in_block {
            // A script that is run again after a crash finds its view still being filled.
            let engine = &self.backend.engine;
            let notes = engine
                .await_views(|view| view.name == name.name && view.namespace == name.namespace());
            done.warnings.extend(notes.map_err(Error::of_engine)?);
            self.seen_version = engine.statistics().version;
        }
        Ok(done)
    }

    pub(super) fn explain_new_view(&mut self, statement: &CreateView) -> Result<Batches> {
        let circumstances = Circumstances {
            is_in_block: false,
            ..self.circumstances()
        };
        self.explain(|backend, transaction| {
            let view = plan(backend, transaction, statement, "", circumstances)?;
            transaction.explain_new_view(view).map_err(Error::of_engine)
        })
    }

    pub(super) fn explain_view(&mut self, name: &Name) -> Result<Batches> {
        self.explain(|_, transaction| transaction.explain_view(name).map_err(Error::of_engine))
    }

    fn explain(
        &mut self,
        text_of: impl FnOnce(&Backend, &mut Transaction) -> Result<String>,
    ) -> Result<Batches> {
        let backend = &self.backend;
        let text = match &mut self.block {
            Some(block) => {
                block.run(&backend.engine, |transaction| text_of(backend, transaction))?
            }
            None => text_of(
                backend,
                &mut backend.engine.begin().map_err(Error::of_engine)?,
            )?,
        };
        let schema = explanation_schema();
        let lines = Arc::new(StringArray::from(text.lines().collect::<Vec<_>>()));
        let batch =
            RecordBatch::try_new(schema.clone(), vec![lines]).expect("it is one column of text");
        Ok(Batches::complete(schema, vec![batch]))
    }

    fn circumstances(&self) -> Circumstances {
        Circumstances {
            parallelism: self.parallelism,
            is_in_block: self.block.is_some(),
        }
    }
}

fn explanation_schema() -> Arc<Schema> {
    Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, true)]))
}

fn plan(
    backend: &Backend,
    transaction: &Transaction,
    statement: &CreateView,
    sql: &str,
    circumstances: Circumstances,
) -> Result<NewView> {
    let planned = backend
        .planner
        .plan_view(&statement.query, &relations::list(&transaction.catalog()));
    let planned = planned.map_err(Error::of_sql)?;
    Ok(NewView {
        name: statement.name.clone(),
        mode: statement.mode,
        definition: sql.trim().trim_end_matches(';').to_owned(),
        columns: planned.columns,
        plan: planned.plan,
        parallelism: circumstances.parallelism,
        may_replace: statement.or_replace,
        is_in_block: circumstances.is_in_block,
    })
}
