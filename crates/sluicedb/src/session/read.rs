//! Queries and subscriptions.

use sluicedb_runtime::Transaction;
use sluicedb_sql::Query;

use super::{Session, inputs};
use crate::rows::Batches;
use crate::subscription::Feed;
use crate::update::Schemas;
use crate::{Done, Error, Result, Statement, Value, relations};

impl Session {
    pub(super) fn query(&mut self, statement: &Statement, values: &[Value]) -> Result<Batches> {
        let backend = &self.backend;
        let (accepted, seen) = (self.seen_version, &mut self.seen_version);
        let mut start = |transaction: &mut Transaction, failure| {
            let plan = statement.plan(&backend.planner, transaction.catalog())?;
            let schema = plan.prepared.schema().expect("a query has columns");
            let inputs = inputs(backend, transaction, &plan, values)?;
            *seen = accepted.max(transaction.read_version());
            Ok(
                match backend.planner.query_direct(&plan.prepared, &inputs) {
                    Some(found) => Batches::complete(schema, found.map_err(Error::of_sql)?),
                    None => Batches::spawn(backend, plan, schema, inputs, failure),
                },
            )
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
        let (engine, planner) = (&self.backend.engine, &self.backend.planner);
        let planned = planner.plan_view(query, &relations::list(&engine.catalog()));
        let planned = planned.map_err(Error::of_sql)?;
        let subscription = engine.subscribe(&planned.plan, after);
        let subscription = subscription.map_err(Error::of_engine)?;
        let schemas = Schemas::new(&planned.columns);
        Ok(Feed::new(&self.backend, subscription, schemas))
    }

    pub(super) fn flush(&mut self) -> Result<Done> {
        self.backend.engine.flush().map_err(Error::of_engine)?;
        Ok(Done::new("FLUSH", Vec::new()))
    }
}
