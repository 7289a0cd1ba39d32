//! Statements that change definitions.

use sluicedb_catalog::Ddl;

use super::Session;
use crate::{Done, Error, Result};

impl Session {
    pub(super) fn define(&mut self, tag: &'static str, ddl: &Ddl) -> Result<Done> {
        let (planner, warden) = (self.planner(), self.warden());
        let (done, ()) = self.change(|backend, transaction| {
            warden.check(backend, &transaction.catalog(), |rights| {
                rights.check_ddl(ddl)
            })?;
            let mut ddl = ddl.clone();
            planner.check_ddl(&mut ddl).map_err(Error::of_sql)?;
            let notes = transaction.define(ddl).map_err(Error::of_engine)?;
            Ok((Done::new(tag, notes), ()))
        })?;
        Ok(done)
    }
}
