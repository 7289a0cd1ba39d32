//! What a session does only for a server.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::arrow::datatypes::Schema;
use sluicedb_catalog::{Catalog, Name, Privilege};
use sluicedb_sql::Statement as Parsed;

use super::Session;
use crate::access::{HIDDEN_CAUSE, Rights};
use crate::backend::Backend;
use crate::serving::{Description, Guest, Target};
use crate::statement::Plan;
use crate::update::Schemas;
use crate::{ColumnType, Error, Result, Statement, relations};

/// Checks the rights of a connection's user.
#[derive(Clone, Copy)]
pub(crate) struct Warden(pub(super) Option<u32>);

impl Warden {
    /// Under the statement's own catalog, and under the newest, so that a `REVOKE` holds at once.
    pub(crate) fn check(
        self,
        backend: &Backend,
        catalog: &Arc<Catalog>,
        check: impl Fn(Rights<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(user) = self.0 else {
            return Ok(());
        };
        let newest = backend.engine.catalog();
        let under = |catalog: &Catalog| Rights::of(catalog, user)?.map_or(Ok(()), &check);
        under(&newest)?;
        match Arc::ptr_eq(catalog, &newest) {
            true => Ok(()),
            false => under(catalog),
        }
    }

    pub(super) fn check_plan(self, backend: &Backend, plan: &Plan) -> Result<()> {
        // Under its own catalog the answer can't change.
        let is_newest = || Arc::ptr_eq(&plan.catalog, &backend.engine.catalog());
        if self.0.is_none() || plan.is_allowed.load(Ordering::Relaxed) && is_newest() {
            return Ok(());
        }
        self.check(backend, &plan.catalog, |rights| {
            rights.require_all(plan.prepared.privileges())
        })?;
        plan.is_allowed.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn check_reads(
        self,
        backend: &Backend,
        catalog: &Arc<Catalog>,
        named: &[u32],
    ) -> Result<()> {
        self.check(backend, catalog, |rights| {
            rights.require_all(named.iter().map(|&id| (id, Privilege::Select)))
        })
    }
}

impl Session {
    pub(super) fn warden(&self) -> Warden {
        Warden(self.settings.user())
    }

    pub(crate) fn admit(
        &mut self,
        guest: Guest,
        facts: &[(&str, String)],
        wishes: &[(String, String)],
    ) -> Result<()> {
        self.settings = Arc::new(self.settings.for_guest(guest, facts, wishes)?);
        Ok(())
    }

    /// Fails the open block, as an error of its own would.
    pub(crate) fn abort(&self) {
        self.block.iter().for_each(|block| block.failure.set());
    }

    pub(crate) fn check_active(&self) -> Result<()> {
        (self.block.as_ref()).map_or(Ok(()), |block| block.check_active())
    }

    /// The definitions that the next statement will see. It takes no snapshot.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        let own = self.block.as_ref().and_then(|block| block.catalog());
        own.unwrap_or_else(|| self.backend.engine.catalog())
    }

    pub(crate) fn describe(&self, statement: &Statement) -> Result<Arc<Description>> {
        let parsed = statement.parsed();
        if !super::ends_failure(parsed) {
            self.check_active()?;
        }
        let schema = match parsed {
            Parsed::Query(_) | Parsed::Write(_) => {
                let plan = statement.plan(self.settings(), self.catalog())?;
                self.warden().check_plan(&self.backend, &plan)?;
                return Ok(plan.description());
            }
            Parsed::Subscribe { query, .. } => {
                let planned = self.plan_subscription(query)?;
                Schemas::new(&planned.columns, self.settings().time_zone()).shown
            }
            Parsed::Backup { .. } => crate::backup::served::schema(),
            Parsed::Show(name) => self.show(name.as_deref())?.schema,
            Parsed::ExplainNewView(_) | Parsed::ExplainView(_) => {
                return Ok(Description::of([("plan".to_owned(), ColumnType::Text)]));
            }
            _ => return Ok(Arc::default()),
        };
        Ok(Description::of(schema.fields().iter().map(|field| {
            let own = ColumnType::from_arrow(field.data_type());
            (field.name().clone(), own.unwrap_or(ColumnType::Text))
        })))
    }

    /// Whether the open block has changed what a statement can see only after a commit.
    pub(crate) fn needs_commit(&self, statement: &Statement) -> bool {
        let Some(transaction) = self.block.as_ref().and_then(|block| block.transaction()) else {
            return false;
        };
        match statement.parsed() {
            Parsed::Subscribe { .. } => transaction.has_changes(),
            Parsed::Query(_) | Parsed::Write(_) => (statement
                .plan(self.settings(), transaction.catalog()))
            .is_ok_and(|plan| transaction.is_ahead_of(plan.prepared.reads())),
            _ => false,
        }
    }

    /// Why a view refuses a write may quote rows that the writer can't read.
    pub(super) fn censor(&self, error: Error) -> Error {
        let (catalog, message) = (self.catalog(), error.to_string());
        let mut views = catalog
            .views
            .values()
            .filter(|view| message.starts_with(&view.refusal()));
        match views.find(|view| {
            self.warden()
                .check_reads(&self.backend, &catalog, &[view.id])
                .is_err()
        }) {
            Some(view) => Error::new(
                error.kind(),
                format_args!("{}: {HIDDEN_CAUSE}", view.refusal()),
            ),
            None => error,
        }
    }

    /// The table that rows are about to be appended to.
    pub(crate) fn target(&self, name: &Name) -> Result<Target> {
        self.check_active()?;
        self.check_writable()?;
        let (catalog, planner) = (self.catalog(), self.planner());
        let relations = relations::list(&catalog, self.settings.user())?;
        let append = planner.prepare_append(name, &Schema::empty(), false, &relations);
        let needed: Vec<_> = append.map_err(Error::of_sql)?.privileges().collect();
        (self.warden()).check(&self.backend, &catalog, |rights| {
            rights.require_all(needed.clone())
        })?;
        Ok(catalog.tables[&needed[0].0].clone())
    }
}
