//! A statement as the protocol keeps it.

use std::sync::Arc;

use postgres_types::Type;
use sluicedb::serving::{self, Description, Serve};
use sluicedb::{ColumnType, Connection, Statement, Value};
use sluicedb_sql::{ClientStatement, Statement as Parsed};

use super::values::{self, Columns, type_of};
use crate::fault::{Fault, Result};
use crate::sqlstate;

#[derive(Clone, Default)]
pub(super) struct Prepared {
    /// None if the text holds none.
    pub(super) statement: Option<Statement>,
    /// What a `DECLARE` or a `COPY` reads.
    pub(super) embedded: Option<Statement>,
    /// As the client gives them.
    pub(super) parameters: Vec<Type>,
    /// As the client has been told.
    pub(super) columns: Option<Columns>,
    /// The types that the plan has given the parameters.
    planned: Vec<ColumnType>,
    pub(super) text: Arc<str>,
}

impl Prepared {
    /// Only reads the statement, whose names may not exist yet.
    pub(super) fn parse(text: &str, declared: &[Option<ColumnType>]) -> Result<Self> {
        let statement = serving::parse(text, declared)?;
        let embedded = match serving::parsed(&statement) {
            Parsed::Client(
                ClientStatement::Declare {
                    statement: inner, ..
                }
                | ClientStatement::CopyOut(inner, _),
            ) => Some(serving::parse(&inner.text, declared)?),
            _ => None,
        };
        Ok(Self {
            statement: Some(statement),
            embedded,
            text: text.into(),
            ..Self::default()
        })
    }

    /// Also plans it. `oids` are the types that the client has given, with 0 for one left open.
    pub(super) fn plan(text: &str, oids: &[u32], connection: &Connection) -> Result<Self> {
        let given = oids.iter().zip(1..).map(|(&oid, number)| {
            values::declared(oid).map_err(|fault| fault.within(format_args!("parameter ${number}")))
        });
        let given: Vec<Option<(Type, ColumnType)>> = given.collect::<Result<_>>()?;
        let exact: Vec<_> = given.iter().map(|own| Some(own.as_ref()?.1)).collect();
        // Many drivers send any string as text, whatever it stands for.
        let is_firm = |own: &ColumnType| *own != ColumnType::Text;
        let lenient: Vec<_> = exact.iter().map(|own| own.filter(is_firm)).collect();
        let attempt = |declared: &[Option<ColumnType>]| {
            let prepared = Self::parse(text, declared)?;
            Ok::<_, Fault>((prepared.describe(connection)?, prepared))
        };
        let (description, mut prepared) =
            attempt(&lenient).or_else(|fault| match lenient == exact {
                true => Err(fault),
                false => attempt(&exact).map_err(|_| fault),
            })?;
        prepared.planned.clone_from(&description.parameters);
        prepared.parameters = (prepared.planned.iter().enumerate())
            .map(|(place, &planned)| match given.get(place) {
                Some(Some((own, _))) => own.clone(),
                _ => type_of(planned),
            })
            .collect();
        if prepared.embedded.is_none() {
            prepared.columns.clone_from(&description.columns);
        }
        Ok(prepared)
    }

    pub(super) fn parsed(&self) -> Option<&Parsed> {
        self.statement.as_ref().map(serving::parsed)
    }

    /// The statement that the database runs.
    pub(super) fn innermost(&self) -> Option<&Statement> {
        self.embedded.as_ref().or(self.statement.as_ref())
    }

    /// What to run for these values under the definitions of now.
    pub(super) fn fitted(
        self: Arc<Self>,
        values: &[Value],
        connection: &Connection,
    ) -> Result<Arc<Self>> {
        let wider = |(&own, value): (&ColumnType, &Value)| values::wider_numeric(own, value);
        if self
            .planned
            .iter()
            .zip(values)
            .any(|pair| wider(pair).is_some())
        {
            let types = self.planned.iter().zip(values);
            let declared: Vec<_> = types.map(|pair| wider(pair).or(Some(*pair.0))).collect();
            let mut refitted = Self::parse(&self.text, &declared)?;
            let columns = refitted.describe(connection)?.columns.clone();
            refitted.columns = columns.filter(|_| self.columns.is_some());
            self.check_columns(refitted.columns.as_ref())?;
            return Ok(Arc::new(refitted));
        }
        if self.columns.is_some()
            && matches!(self.parsed(), Some(Parsed::Query(_) | Parsed::Write(_)))
        {
            self.check_columns(self.describe(connection)?.columns.as_ref())?;
        }
        Ok(self)
    }

    /// Fails if a result would not be what the client has been told.
    pub(super) fn check_columns(&self, actual: Option<&Columns>) -> Result<()> {
        let is_alike = |(a, b): (&(String, ColumnType), &(String, ColumnType))| {
            a.0 == b.0 && type_of(a.1) == type_of(b.1)
        };
        match (&self.columns, actual) {
            (Some(told), Some(actual))
                if !Arc::ptr_eq(told, actual)
                    && (told.len() != actual.len()
                        || !told.iter().zip(&**actual).all(is_alike)) =>
            {
                Err(Fault::new(
                    sqlstate::UNSUPPORTED,
                    "cached plan must not change result type",
                ))
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, connection: &Connection) -> Result<Arc<Description>> {
        let described = self.innermost().map(|own| connection.describe(own));
        Ok(described.transpose()?.unwrap_or_default())
    }
}
