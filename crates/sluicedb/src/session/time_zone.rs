//! A connection's time zone, which its planner holds. As in PostgreSQL, a rollback undoes a change.

use std::sync::Arc;

use sluicedb_expr::TimeZone;
use sluicedb_sql::Planner;

use super::Session;
use crate::Done;
use crate::rows::Batches;

impl Session {
    pub(super) fn planner(&self) -> Arc<Planner> {
        let of_block = self.block.as_ref().and_then(|block| block.planner.as_ref());
        of_block.unwrap_or(&self.planner).clone()
    }

    pub(super) fn set_time_zone(&mut self, zone: TimeZone) -> Done {
        let planner = Arc::new(self.backend.planner.in_zone(zone));
        match &mut self.block {
            Some(block) => block.planner = Some(planner),
            None => self.planner = planner,
        }
        Done::new("SET", Vec::new())
    }

    pub(super) fn show_time_zone(&self) -> Batches {
        Batches::of_lines("TimeZone", self.planner().time_zone().to_string().lines())
    }
}
