//! Queries and subscriptions.

use sluicedb_runtime::Transaction;
use sluicedb_sql::Query;

use super::{Session, inputs};
use crate::rows::Batches;
use crate::subscription::Feed;
use crate::update::Schemas;
use crate::{Done, Error, Result, Statement, Value, relations, saved};

impl Session {
    pub(super) fn query(&mut self, statement: &Statement, values: &[Value]) -> Result<Batches> {
        let (backend, planner) = (&self.backend, self.planner());
        let (accepted, seen) = (self.seen_version, &mut self.seen_version);
        let mut start = |transaction: &mut Transaction, failure| {
            let plan = statement.plan(&planner, transaction.catalog())?;

            let inputs = inputs(backend, transaction, &plan, values)?;
            *seen = accepted.max(transaction.read_version());
            Ok(match planner.query_direct(&plan.prepared, &inputs) {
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
        self.refuse_in_block("SUBSCRIBE")?;
        let (engine, planner) = (&self.backend.engine, self.planner());
        let catalog = engine.catalog();
        let planned = planner.plan_view(query, &relations::list(&catalog));
        let planned = planned.map_err(Error::of_sql)?;
        saved::check_plan(&catalog, &planned)?;
        let subscription = engine.subscribe(&planned.plan, after);
        let subscription = subscription.map_err(Error::of_engine)?;
        let schemas = Schemas::new(&planned.columns, planner.time_zone());
        Ok(Feed::new(&self.backend, subscription, schemas))
    }

    pub(super) fn flush(&mut self) -> Result<Done> {
        self.backend.engine.flush().map_err(Error::of_engine)?;
        Ok(Done::new("FLUSH", Vec::new()))
    }
}
