use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::SchemaRef;
use parking_lot::RwLock;
use sluicedb_catalog::{Catalog, Privilege};
use sluicedb_sql::{Planner, Prepared, Relation, Statement as Parsed};

use crate::serving::{Description, Settings, Sight};
use crate::{ColumnType, Error, Result, relations, zoned};

/// What a connection can run: text, or a prepared [`Statement`].
pub trait Sql {
    /// The text.
    fn text(&self) -> &str;

    /// The same text, prepared.
    #[doc(hidden)]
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
    pub(crate) catalog: Arc<Catalog>,
    /// Those of a server's connection, which it holds for as long as they do.
    guest_settings: Option<Arc<Settings>>,
    description: OnceLock<Arc<Description>>,
    /// Set once its user has been found to hold all that it needs in `catalog`.
    pub(crate) is_allowed: AtomicBool,
    pub(crate) prepared: Prepared,
    /// The one that prepared it, and runs it.
    pub(crate) planner: Arc<Planner>,
}

impl Plan {
    pub(crate) fn new(
        settings: &Arc<Settings>,
        catalog: Arc<Catalog>,
        prepare: impl FnOnce(Vec<Relation>) -> sluicedb_sql::Result<Prepared>,
    ) -> Result<Self> {
        let relations = relations::list(&catalog, settings.user())?;
        Ok(Self {
            catalog,
            guest_settings: settings.guest.is_some().then(|| settings.clone()),
            description: OnceLock::new(),
            is_allowed: AtomicBool::new(false),
            prepared: prepare(relations).map_err(Error::of_sql)?,
            planner: settings.planner.clone(),
        })
    }

    fn holds(&self, settings: &Arc<Settings>, catalog: &Arc<Catalog>) -> bool {
        Arc::ptr_eq(&self.catalog, catalog)
            && match &self.guest_settings {
                Some(own) => Arc::ptr_eq(own, settings),
                None => {
                    settings.guest.is_none() && self.planner.time_zone() == settings.time_zone()
                }
            }
    }

    pub(crate) fn user(&self) -> Option<u32> {
        self.guest_settings.as_ref()?.user()
    }

    /// None unless it is for a server's connection.
    pub(crate) fn sight(&self) -> Option<Sight> {
        sight(self.guest_settings.as_ref()?, &self.catalog)
    }

    pub(crate) fn description(&self) -> Arc<Description> {
        let describe = || {
            let columns = self.prepared.schema().map(|schema| {
                let names = schema.fields().iter().map(|field| field.name().clone());
                names.zip(self.prepared.column_types()).collect()
            });
            let is_archive_write = |(id, privilege): (u32, Privilege)| {
                let table = self.catalog.tables.get(&id);
                privilege != Privilege::Select && table.is_some_and(|own| own.archived().is_some())
            };
            Arc::new(Description {
                parameters: self.prepared.parameter_types().to_vec(),
                columns,
                writes_archive: self.prepared.privileges().any(is_archive_write),
            })
        };
        self.description.get_or_init(describe).clone()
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
        Self::parse_with(text, &[])
    }

    pub(crate) fn parse_with(text: &str, declared: &[Option<ColumnType>]) -> Result<Self> {
        let mut parsed = sluicedb_sql::parse(text).map_err(Error::of_sql)?;
        parsed.declare_parameters(declared);
        Ok(Self(Arc::new(Inner {
            parsed,
            text: text.to_owned(),
            plan: RwLock::default(),
        })))
    }

    pub(crate) fn parsed(&self) -> &Parsed {
        &self.0.parsed
    }

    /// The plan of a query or write under these settings and definitions.
    pub(crate) fn plan(
        &self,
        settings: &Arc<Settings>,
        catalog: Arc<Catalog>,
    ) -> Result<Arc<Plan>> {
        if let Some(plan) = &*self.0.plan.read()
            && plan.holds(settings, &catalog)
        {
            return Ok(plan.clone());
        }
        let (mut parsed, mut further) = (Cow::Borrowed(self.parsed()), Vec::new());
        if let Some((guest, sight)) = settings.guest.as_ref().zip(sight(settings, &catalog))
            && let Some(tree) = parsed.to_mut().tree_mut()
        {
            further = guest.extension.rewrite(tree, &sight)?;
        }
        let plan = Plan::new(settings, catalog, |mut relations| {
            relations.append(&mut further);
            settings.planner.prepare(&parsed, &relations)
        })?;
        let plan = Arc::new(plan);
        *self.0.plan.write() = Some(plan.clone());
        Ok(plan)
    }
}

fn sight(settings: &Arc<Settings>, catalog: &Arc<Catalog>) -> Option<Sight> {
    Some(Sight {
        user: settings.user()?,
        catalog: catalog.clone(),
        settings: settings.clone(),
    })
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
