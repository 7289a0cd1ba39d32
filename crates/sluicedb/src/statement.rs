use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use parking_lot::RwLock;
use sluicedb_catalog::Catalog;
use sluicedb_sql::{Planner, Prepared, Relation, Statement as Parsed};

use crate::{ColumnType, Error, Result, relations, zoned};

/// What a connection can run: text, or a prepared [`Statement`].
pub trait Sql {
    /// The text.
    fn text(&self) -> &str;

    /// The same text, prepared.
    fn prepared(&self) -> Option<&Statement> {
        None
    }
}

impl Sql for str {
    fn text(&self) -> &str {
        self
    }
}

impl Sql for String {
    fn text(&self) -> &str {
        self
    }
}

impl Sql for Statement {
    fn text(&self) -> &str {
        &self.0.text
    }

    fn prepared(&self) -> Option<&Statement> {
        Some(self)
    }
}

impl<T: Sql + ?Sized> Sql for &T {
    fn text(&self) -> &str {
        T::text(self)
    }

    fn prepared(&self) -> Option<&Statement> {
        T::prepared(self)
    }
}

/// A statement that is parsed and planned once, to be run many times.
///
/// It is cheap to clone, and any connection can run it. When definitions change it is planned
/// again, so its parameters and columns may change with them.
#[derive(Clone)]
pub struct Statement(Arc<Inner>);

struct Inner {
    text: String,
    parsed: Parsed,
    /// The newest plan of a query or write.
    plan: RwLock<Option<Arc<Plan>>>,
}

pub(crate) struct Plan {
    /// Held, so that no other catalog can have its address.
    catalog: Arc<Catalog>,
    pub(crate) relations: Arc<[Relation]>,
    pub(crate) prepared: Prepared,
    /// The one that prepared it, and runs it.
    pub(crate) planner: Arc<Planner>,
}

impl Plan {
    pub(crate) fn new(
        planner: &Arc<Planner>,
        catalog: Arc<Catalog>,
        prepare: impl FnOnce(&[Relation]) -> sluicedb_sql::Result<Prepared>,
    ) -> Result<Self> {
        let relations = relations::list(&catalog);
        Ok(Self {
            catalog,
            prepared: prepare(&relations).map_err(Error::of_sql)?,
            relations,
            planner: planner.clone(),
        })
    }

    /// The columns of its result, as a connection gives them.
    pub(crate) fn schema(&self) -> Option<SchemaRef> {
        Some(zoned::schema(
            &self.prepared.schema()?,
            self.planner.time_zone(),
        ))
    }
}

impl Statement {
    /// The types of `$1`, `$2`, …, as inferred from their use.
    pub fn parameter_types(&self) -> Vec<ColumnType> {
        let plan = self.0.plan.read();
        (plan.as_ref()).map_or_else(Vec::new, |plan| plan.prepared.parameter_types().to_vec())
    }

    /// The columns of a query or of `RETURNING`. Other statements have none.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.0.plan.read().as_ref()?.schema()
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            parsed: sluicedb_sql::parse(text).map_err(Error::of_sql)?,
            text: text.to_owned(),
            plan: RwLock::default(),
        })))
    }

    pub(crate) fn parsed(&self) -> &Parsed {
        &self.0.parsed
    }

    /// The plan of a query or write under these definitions, in the planner's time zone.
    pub(crate) fn plan(&self, planner: &Arc<Planner>, catalog: Arc<Catalog>) -> Result<Arc<Plan>> {
        if let Some(plan) = &*self.0.plan.read()
            && Arc::ptr_eq(&plan.catalog, &catalog)
            && plan.planner.time_zone() == planner.time_zone()
        {
            return Ok(plan.clone());
        }
        let plan = Plan::new(planner, catalog, |relations| {
            planner.prepare(self.parsed(), relations)
        })?;
        let plan = Arc::new(plan);
        *self.0.plan.write() = Some(plan.clone());
        Ok(plan)
    }
}

/// The text is left out, since it may hold a password.
impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement")
            .field("parameter_types", &self.parameter_types())
            .field("schema", &self.schema())
            .finish_non_exhaustive()
    }
}
