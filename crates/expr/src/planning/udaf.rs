//! The aggregates of one-off queries that are computed by the [`Totals`] that views use.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};
use sluicedb_rows::{ColumnType, DamagedRow, RowDecoder, RowEncoder};

use crate::value::{canonical_array, column_type_of};
use crate::{AggregateFunction, Error, Totals, type_name};

pub(super) fn total(function: AggregateFunction) -> Arc<AggregateUDF> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(AggregateUDF::from(Total {
        function,
        signature,
    }))
}

pub(super) fn result_type(function: AggregateFunction, types: &[DataType]) -> Result<DataType> {
    let types: Vec<_> = (types.iter().map(column_type_of)).collect::<crate::Result<_>>()?;
    match (function == AggregateFunction::StringAgg, &types[..]) {
        (true, &[own @ ColumnType::Text, ColumnType::Text]) | (false, &[own]) => {
            Ok(function.result_type(Some(own))?.to_arrow())
        }
        _ => {
            let types: Vec<_> = types.into_iter().map(type_name).collect();
            let message = format!("function {function}({}) does not exist", types.join(", "));
            Err(Error::invalid(message).into())
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Total {
    function: AggregateFunction,
    signature: Signature,
}

impl Total {
    fn groups(&self, args: &AccumulatorArgs) -> Result<Groups> {
        let argument = column_type_of(args.expr_fields[0].data_type())?;
        let totals = Totals::new(self.function, Some(argument))?;
        Ok(Groups { argument, totals })
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        result_type(self.function, types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format_state_name(args.name, "total");
        Ok(vec![Arc::new(Field::new(name, DataType::Binary, true))])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let mut groups = self.groups(&args)?;
        groups.totals.resize(1);
        let copies = args.is_distinct.then(HashMap::new);
        Ok(Box::new(OneGroup { groups, copies }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.groups(&args)?))
    }
}

#[derive(Debug)]
struct Groups {
    argument: ColumnType,
    totals: Totals,
}

impl Groups {
    fn add(&mut self, values: &ArrayRef, groups: &[u32], weights: &[i64]) -> Result<()> {
        let values = canonical_array(values.clone(), self.argument)?;
        self.totals.add(Some(&values), groups, weights);
        Ok(())
    }

    fn emit(&mut self, emit_to: EmitTo) -> Totals {
        self.totals.take_first(match emit_to {
            EmitTo::All => self.totals.groups(),
            EmitTo::First(groups) => groups,
        })
    }
}

fn finish(totals: &Totals) -> Result<ArrayRef> {
    let (values, failed) = totals.finish();
    match failed.into_iter().next() {
        Some((_, message)) => Err(Error::new(message).into()),
        None => Ok(values),
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        if u32::try_from(group_count).is_err() {
            return Err(Error::unsupported("a query with over 4 billion groups").into());
        }
        self.totals.resize(group_count);
        let weights = match filter {
            Some(filter) => filter
                .iter()
                .map(|keep| (keep == Some(true)).into())
                .collect(),
            None => vec![1; groups.len()],
        };
        let groups: Vec<_> = groups.iter().map(|&group| group as u32).collect();
        self.add(&values[0], &groups, &weights)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count);
        for (state, &group) in states[0].as_binary::<i32>().iter().zip(groups) {
            if let Some(mut state) = state {
                self.totals.merge(group, &mut state)?;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        finish(&self.emit(emit_to))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let totals = self.emit(emit_to);
        let (mut states, mut state) = (BinaryBuilder::new(), Vec::new());
        for group in 0..totals.groups() {
            state.clear();
            totals.write(group, &mut state);
            states.append_value(&state);
        }
        Ok(vec![Arc::new(states.finish())])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut each_row = Self {
            argument: self.argument,
            totals: self.totals.empty(),
        };
        let groups: Vec<_> = (0..values[0].len()).collect();
        each_row.update_batch(values, &groups, filter, groups.len())?;
        each_row.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.totals.heap_bytes()
    }
}

#[derive(Debug)]
struct OneGroup {
    groups: Groups,
    /// For `DISTINCT`: how often each encoded value is there. The total has each once.
    copies: Option<HashMap<Vec<u8>, i64>>,
}

impl OneGroup {
    fn add(&mut self, values: &ArrayRef, weight: i64) -> Result<()> {
        let mut weights = vec![weight; values.len()];
        if let Some(copies) = &mut self.copies {
            let values = canonical_array(values.clone(), self.groups.argument)?;
            let encoder = RowEncoder::canonical(slice::from_ref(&values));
            for (row, change) in weights.iter_mut().enumerate() {
                let mut key = Vec::new();
                encoder.encode(row, &mut key);
                let before = copies.remove(&key).unwrap_or(0);
                if before + weight != 0 {
                    copies.insert(key, before + weight);
                }
                *change = (before + weight).signum() - before.signum();
            }
        }
        self.groups.add(values, &vec![0; values.len()], &weights)
    }

    /// A partial state of `DISTINCT` is its values, one after another.
    fn decode(&self, mut state: &[u8]) -> Result<ArrayRef, DamagedRow> {
        let mut decoder = RowDecoder::new(&[self.groups.argument]);
        while !state.is_empty() {
            decoder.push(&mut state)?;
        }
        Ok(decoder.finish()?.remove(0))
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for mut state in states[0].as_binary::<i32>().iter().flatten() {
            if self.copies.is_some() {
                let values = self
                    .decode(state)
                    .map_err(|error| Error::new(error.to_string()))?;
                self.add(&values, 1)?;
            } else {
                self.groups.totals.merge(0, &mut state)?;
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut state = Vec::new();
        match &self.copies {
            Some(copies) => state.extend(copies.keys().flatten()),
            None => self.groups.totals.write(0, &mut state),
        }
        Ok(vec![ScalarValue::Binary(Some(state))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&finish(&self.groups.totals)?, 0)
    }

    fn size(&self) -> usize {
        const BYTES_PER_VALUE: usize = 64;
        let values = self.copies.as_ref().map_or(0, HashMap::capacity);
        size_of::<Self>() + self.groups.size() + values * BYTES_PER_VALUE
    }
}
