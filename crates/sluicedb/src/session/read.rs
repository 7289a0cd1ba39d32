//! Queries and subscriptions.

use sluicedb_runtime::Transaction;
use sluicedb_sql::{Query, ViewPlan};

use super::block::Block;
use super::{Session, inputs};
use crate::rows::Batches;
use crate::subscription::Feed;
use crate::update::Schemas;
use crate::{Done, Error, ErrorKind, Result, Statement, Value, relations, saved};

impl Session {
    pub(super) fn query(&mut self, statement: &Statement, values: &[Value]) -> Result<Batches> {
        let (backend, settings) = (&self.backend, self.settings().clone());
        let (accepted, seen) = (self.seen_version, &mut self.seen_version);
        let mut start = |transaction: &mut Transaction, failure| {
            let plan = statement.plan(&settings, transaction.catalog())?;
            let inputs = inputs(backend, transaction, &plan, values)?;
            *seen = accepted.max(transaction.read_version());
            Ok(match plan.planner.query_direct(&plan.prepared, &inputs) {
                Some(found) => {
                    Batches::of(&plan, found.map_err(Error::of_sql)?).expect("a query has columns")
                }
                None => Batches::spawn(backend, plan, inputs, failure),
            })
        };
        if let Some(block) = &mut self.block {
            let failure = Some(block.failure.clone());
            return block.run(&backend.engine, |transaction| start(transaction, failure));
        }
        let mut transaction = backend.engine.begin().map_err(Error::of_engine)?;
        transaction.accept_older(accepted);
        start(&mut transaction, None)
    }

    pub(super) fn subscribe(&mut self, query: &Query, after: Option<u64>) -> Result<Feed> {
        // Drivers open blocks unasked, and cursors need one.
        if self.settings.guest.is_none() {
            self.refuse_in_block("SUBSCRIBE")?;
        } else if self.block.as_ref().is_some_and(Block::has_changes) {
            return Err(Error::invalid(
                "SUBSCRIBE cannot run inside a transaction block that has written; commit first",
            ));
        }
        let planned = self.plan_subscription(query)?;
        let subscription = self.backend.engine.subscribe(&planned.plan, after);
        let subscription = subscription.map_err(Error::of_engine)?;
        let schemas = Schemas::new(&planned.columns, self.settings().time_zone());
        let (warden, named) = (self.warden(), planned.named.into());
        Ok(Feed::new(
            &self.backend,
            subscription,
            schemas,
            warden,
            named,
        ))
    }

    pub(super) fn plan_subscription(&self, query: &Query) -> Result<ViewPlan> {
        let catalog = self.backend.engine.catalog();
        let relations = relations::list(&catalog, self.settings.user())?;
        let planned = self.planner().plan_view(query, &relations);
        let planned = planned.map_err(Error::of_sql)?;
        (self.warden()).check_reads(&self.backend, &catalog, &planned.named)?;
        saved::check_plan(&catalog, &planned)?;
        Ok(planned)
    }

    pub(super) fn flush(&mut self) -> Result<Done> {
        let flushed = self.backend.engine.flush().map_err(Error::of_engine);
        let is_restricted = |user: u32| !self.catalog().is_superuser(user);
        flushed.map_err(|error| match error.kind() {
            // The cause may be about what the user may not know of.
            ErrorKind::Stopped if self.settings.user().is_some_and(is_restricted) => Error::new(
                error.kind(),
                "a source, view or sink has stopped; all others have caught up",
            ),
            _ => error,
        })?;
        Ok(Done::new("FLUSH", Vec::new()))
    }
}
