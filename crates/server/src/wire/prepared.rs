//! A statement as the protocol keeps it.

use std::sync::Arc;

use postgres_types::Type;
use sluicedb::serving::{self, Description, Serve};
use sluicedb::{ColumnType, Connection, Statement, Value};
use sluicedb_sql::{ClientStatement, Statement as Parsed};

use super::values::{self, Columns, type_of};
use crate::fault::{Fault, Result};
use crate::sqlstate;

/// About what a word or value takes in a tree and a plan.
const WORD_BYTES: usize = 1500;

#[derive(Clone, Default)]
pub(super) struct Prepared {
    /// None if the text holds none, or it is [shelved](Self::shelved).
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
    weight: usize,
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
            weight: Self::weight_of(text),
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

    /// A query or write without its plan.
    pub(super) fn shelved(mut self) -> Self {
        (self.statement)
            .take_if(|own| matches!(serving::parsed(own), Parsed::Query(_) | Parsed::Write(_)));
        self
    }

    /// About the bytes that the tree and plan of a text take.
    pub(super) fn weight_of(text: &str) -> usize {
        let is_word = |own: char| own.is_alphanumeric() || own == '_';
        let words = text
            .split(|own| !is_word(own))
            .filter(|own| !own.is_empty());
        text.len() + words.count() * WORD_BYTES
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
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
        let fit = |((&own, value), number): ((&ColumnType, &Value), usize)| {
            values::fitting_type(own, value)
                .map_err(|fault| fault.within(format_args!("parameter ${number}")))
        };
        let types: Vec<_> =
            (self.planned.iter().zip(values).zip(1..).map(fit)).collect::<Result<_>>()?;
        if types != self.planned || self.statement.is_none() && !self.text.is_empty() {
            let declared: Vec<_> = types.into_iter().map(Some).collect();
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
