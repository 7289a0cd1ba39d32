//! Creates, replaces and explains views.

use std::sync::Arc;

use sluicedb_catalog::{Mode, View};
use sluicedb_expr::TimeZone;
use sluicedb_runtime::{NewPlainView, NewView, Parallelism, Transaction};
use sluicedb_sql::{CreateView, Name, Planner, Setting, Statement};

use super::{Session, Warden};
use crate::backend::Backend;
use crate::rows::Batches;
use crate::{Done, Error, Result, relations, saved};

/// What a new view takes from its connection.
pub(super) struct Circumstances {
    planner: Arc<Planner>,
    parallelism: Parallelism,
    is_in_block: bool,
    warden: Warden,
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
                    let view = plan(backend, transaction, statement, sql, &circumstances)?;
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
        if statement.or_replace && !circumstances.is_in_block {
            // The indexes of the view are filled afresh.
            let (engine, catalog) = (&self.backend.engine, self.backend.engine.catalog());
            let id = catalog.relation_named(name).map(|view| view.id);
            let filled = engine.await_views(|view| view.index_of.is_some() && view.index_of == id);
            done.warnings
                .extend(filled.err().map(|cause| cause.to_string()));
        }
        Ok(done)
    }

    /// Replaces a view by itself.
    pub(super) fn compute_again(&mut self, view: &View) -> Result<()> {
        self.change(|backend, transaction| {
            let catalog = transaction.catalog();
            let relations = relations::list(&catalog, None)?;
            let query = saved::Resolver::new(&catalog, &relations).query(&view.query);
            let planned = saved::planner_of(backend, view)?.plan_view_again(&query, &view.columns);
            let planned = planned.map_err(Error::of_sql)?;
            saved::check_plan(&catalog, &planned)?;
            let again = NewView {
                name: Name {
                    namespace: Some(view.namespace.clone()),
                    name: view.name.clone(),
                },
                mode: Some(view.mode),
                definition: view.definition.clone(),
                columns: planned.columns,
                query: view.query.clone(),
                time_zone: view.time_zone.clone(),
                plan: planned.plan,
                parallelism: Parallelism::default(),
                may_replace: true,
                is_in_block: false,
                is_sink: false,
            };
            let notes = transaction
                .create_view(again, false)
                .map_err(Error::of_engine)?;
            Ok((Done::new("CREATE MATERIALIZED VIEW", notes), ()))
        })
        .map(drop)
    }

    pub(super) fn create_plain_view(&mut self, statement: &CreateView, sql: &str) -> Result<Done> {
        let (planner, warden) = (self.planner(), self.warden());
        let (done, ()) = self.change(|backend, transaction| {
            let skipped = transaction.view_exists(&statement.name, statement.if_not_exists);
            let notes = match skipped.filter(|_| !statement.or_replace) {
                Some(notes) => notes,
                None => {
                    let catalog = transaction.catalog();
                    warden.check(backend, &catalog, |rights| rights.check_view(statement))?;
                    let relations = relations::list(&catalog, warden.0)?;
                    let query = Statement::Query(statement.query.clone());
                    let prepared = planner.prepare(&query, &relations).map_err(Error::of_sql)?;
                    warden.check_reads(backend, &catalog, prepared.named())?;
                    transaction.create_plain_view(NewPlainView {
                        name: statement.name.clone(),
                        definition: definition(sql),
                        columns: prepared.view_columns().map_err(Error::of_sql)?,
                        query: saved::save(&statement.text, prepared.named(), &relations),
                        may_replace: statement.or_replace,
                    })
                }
            };
            Ok((
                Done::new("CREATE VIEW", notes.map_err(Error::of_engine)?),
                (),
            ))
        })?;
        Ok(done)
    }

    pub(super) fn explain_new_view(&mut self, statement: &CreateView) -> Result<Batches> {
        let circumstances = Circumstances {
            is_in_block: false,
            ..self.circumstances()
        };
        self.explain(|backend, transaction| {
            let view = plan(backend, transaction, statement, "", &circumstances)?;
            transaction.explain_new_view(view).map_err(Error::of_engine)
        })
    }

    pub(super) fn explain_view(&mut self, name: &Name) -> Result<Batches> {
        self.explain(|_, transaction| transaction.explain_view(name).map_err(Error::of_engine))
    }

    fn explain(
        &mut self,
        text_of: impl FnOnce(&Arc<Backend>, &mut Transaction) -> Result<String>,
    ) -> Result<Batches> {
        Ok(Batches::of_lines("plan", self.inspect(text_of)?.lines()))
    }

    pub(super) fn circumstances(&self) -> Circumstances {
        Circumstances {
            planner: self.planner(),
            parallelism: self.parallelism,
            is_in_block: self.block.is_some(),
            warden: self.warden(),
        }
    }
}

pub(super) fn plan(
    backend: &Backend,
    transaction: &Transaction,
    statement: &CreateView,
    sql: &str,
    circumstances: &Circumstances,
) -> Result<NewView> {
    let (catalog, planner) = (transaction.catalog(), &circumstances.planner);
    let warden = circumstances.warden;
    warden.check(backend, &catalog, |rights| rights.check_view(statement))?;
    let relations = relations::list(&catalog, warden.0)?;
    let planned = planner
        .plan_view(&statement.query, &relations)
        .map_err(Error::of_sql)?;
    warden.check_reads(backend, &catalog, &planned.named)?;
    let old = (catalog.relation_named(&statement.name)).and_then(|own| catalog.views.get(&own.id));
    if statement.mode.or(old.map(|own| own.mode)) == Some(Mode::Transactional) {
        let read = || planned.scans().into_iter().map(|(id, _)| id);
        warden.check(backend, &catalog, |rights| {
            rights.check_transactional(read())
        })?;
    }
    saved::check_plan(&catalog, &planned)?;
    let zone = planner.time_zone();
    Ok(NewView {
        name: statement.name.clone(),
        mode: statement.mode,
        definition: definition(sql),
        columns: planned.columns,
        query: saved::save(&statement.text, &planned.named, &relations),
        time_zone: (zone != TimeZone::UTC).then(|| zone.to_string()),
        plan: planned.plan,
        parallelism: circumstances.parallelism,
        may_replace: statement.or_replace,
        is_in_block: circumstances.is_in_block,
        is_sink: false,
    })
}

fn definition(sql: &str) -> String {
    sql.trim().trim_end_matches(';').to_owned()
}
