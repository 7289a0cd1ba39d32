//! What a prepared statement is given each time that it runs.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Int32Array, Int64Array, TimestampMicrosecondArray,
};
use sluicedb_expr::{TimeZone, assign_in_zone, assigned_type, is_assignable, type_name};
use sluicedb_rows::{ChangeBatch, ColumnType};
use tokio::runtime::Handle;

use crate::{Error, Relations, Result};

/// What one run of a statement reads.
#[derive(Clone)]
pub struct Inputs {
    /// The relations as they were at the statement's start.
    pub relations: Arc<dyn Relations>,
    /// `$1` and so on, of one element each. They are cast as by assignment, and text is parsed.
    pub parameters: Vec<ArrayRef>,
    /// The value of `now()`.
    pub now_micros: i64,
    /// Where DataFusion runs. A blocking call must leave it a worker thread.
    pub runtime: Handle,
}

impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Inputs");
        fields.field("now_micros", &self.now_micros);
        fields.finish_non_exhaustive()
    }
}

/// [`Inputs`] once they are checked.
#[derive(Clone)]
pub(crate) struct Context {
    /// None once the statement has read all that it needs.
    pub(crate) relations: Option<Arc<dyn Relations>>,
    /// The time of `now()`, then the parameters in their types.
    pub(crate) arguments: Arc<[ArrayRef]>,
    pub(crate) runtime: Handle,
    /// The rows that `ON CONFLICT` or `RETURNING` is computed over.
    pub(crate) given: Vec<ChangeBatch>,
}

impl Context {
    pub(crate) fn new(inputs: Inputs, types: &[ColumnType]) -> Result<Self> {
        Ok(Self {
            arguments: inputs.arguments(types)?,
            relations: Some(inputs.relations),
            runtime: inputs.runtime,
            given: Vec::new(),
        })
    }
}

impl Inputs {
    /// With the parameters in their types, where a zone has a say in that.
    pub(crate) fn in_zone(mut self, types: &[ColumnType], zone: TimeZone) -> Result<Self> {
        if zone != TimeZone::UTC {
            for ((value, &wanted), number) in self.parameters.iter_mut().zip(types).zip(1..) {
                *value = parameter(number, value, wanted, zone)?;
            }
        }
        Ok(self)
    }

    pub(crate) fn arguments(&self, types: &[ColumnType]) -> Result<Arc<[ArrayRef]>> {
        if self.parameters.len() != types.len() {
            return Err(Error::invalid(format!(
                "wrong number of parameters: the statement takes {}, but got {}",
                types.len(),
                self.parameters.len()
            )));
        }
        let mut arguments = Vec::with_capacity(1 + types.len());
        arguments.push(time_argument(self.now_micros));
        for (value, &wanted) in self.parameters.iter().zip(types) {
            arguments.push(parameter(arguments.len(), value, wanted, TimeZone::UTC)?);
        }
        Ok(arguments.into())
    }
}

pub(crate) fn time_argument(micros: i64) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(vec![micros]).with_timezone(ColumnType::UTC))
}

/// The types of the arguments of a statement with such parameters.
pub(crate) fn argument_types(parameters: &[ColumnType]) -> Vec<ColumnType> {
    [&[ColumnType::TimestampTz], parameters].concat()
}

/// Most keys come from a client as digits, which need none of the general cast.
fn plain_integer(value: &ArrayRef, wanted: ColumnType) -> Option<ArrayRef> {
    let text = value.as_string_opt::<i32>()?.iter().next()??;
    Some(match wanted {
        ColumnType::Integer => Arc::new(Int32Array::from_value(text.parse().ok()?, 1)),
        ColumnType::BigInt => Arc::new(Int64Array::from_value(text.parse().ok()?, 1)),
        _ => return None,
    })
}

fn parameter(
    number: usize,
    value: &ArrayRef,
    wanted: ColumnType,
    zone: TimeZone,
) -> Result<ArrayRef> {
    if value.len() != 1 {
        let message = format!("parameter ${number} has {} values, not one", value.len());
        return Err(Error::invalid(message));
    }
    if let Some(key) = plain_integer(value, wanted) {
        return Ok(key);
    }
    let own = assigned_type(value.data_type())?;
    if own.element().unwrap_or(own) != ColumnType::Text && !is_assignable(own, wanted) {
        let (own, wanted) = (type_name(own), type_name(wanted));
        return Err(Error::invalid(format!(
            "parameter ${number} of type {own} cannot be coerced to the expected type {wanted}"
        )));
    }
    assign_in_zone(value, wanted, zone)
        .map_err(|cause| Error::Execution(format!("parameter ${number}: {cause}")))
}
