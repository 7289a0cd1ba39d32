//! `string_agg` and `array_agg` for one-off queries, in the order that views give them.

use std::sync::Arc;
use std::{iter, slice};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use sluicedb_rows::{ColumnType, DamagedRow, RowDecoder, RowEncoder};

use crate::collecting::collect;
use crate::value::{canonical_column, column_type_of};
use crate::{AggregateFunction, Error};

pub(super) fn collected(function: AggregateFunction) -> Arc<AggregateUDF> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(AggregateUDF::from(Collected {
        function,
        signature,
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Collected {
    function: AggregateFunction,
    signature: Signature,
}

impl AggregateUDFImpl for Collected {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        super::udaf::result_type(self.function, types)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format_state_name(args.name, "rows");
        Ok(vec![Arc::new(Field::new(
            name,
            DataType::LargeBinary,
            true,
        ))])
    }

    /// It is given the keys of `ORDER BY` after its arguments, and sorts for itself.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Beneficial
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let types = args
            .expr_fields
            .iter()
            .map(|own| column_type_of(own.data_type()));
        Ok(Box::new(Rows {
            function: self.function,
            types: types.collect::<crate::Result<_>>()?,
            order: args.order_bys.iter().map(|key| key.options).collect(),
            is_distinct: args.is_distinct,
            bytes: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Rows {
    function: AggregateFunction,
    types: Vec<ColumnType>,
    order: Vec<SortOptions>,
    is_distinct: bool,
    /// For each row, the key that sorts it and then its arguments, each after its length.
    bytes: Vec<u8>,
}

impl Rows {
    fn sorted_arguments(&self) -> Result<Vec<ArrayRef>, DamagedRow> {
        let mut rest = &self.bytes[..];
        let mut part = || {
            let length;
            (length, rest) = rest.split_first_chunk()?;
            rest.split_off(..usize::from_le_bytes(*length))
        };
        let mut rows: Vec<_> = iter::from_fn(|| part().zip(part())).collect();
        rows.sort_unstable();
        if self.is_distinct {
            rows.dedup_by_key(|(key, _)| *key);
        }
        let mut decoder = RowDecoder::new(&self.types);
        for (_, mut arguments) in rows {
            decoder.push(&mut arguments)?;
        }
        decoder.finish()
    }
}

impl Accumulator for Rows {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let columns: Vec<_> =
            (columns.iter().map(canonical_column)).collect::<crate::Result<_>>()?;
        let (arguments, keys) = columns.split_at(self.types.len());
        let keys: Vec<_> = keys
            .iter()
            .map(slice::from_ref)
            .map(RowEncoder::canonical)
            .collect();
        let (ties, exact) = (
            RowEncoder::canonical(arguments),
            RowEncoder::exact(arguments),
        );
        let (mut key, mut values) = (Vec::new(), Vec::new());
        for row in 0..arguments[0].len() {
            for (encoder, options) in keys.iter().zip(&self.order) {
                key.push(u8::from(encoder.has_null(row) != options.nulls_first));
                let start = key.len();
                encoder.encode(row, &mut key);
                if options.descending {
                    key[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
            ties.encode(row, &mut key);
            exact.encode(row, &mut values);
            for part in [&mut key, &mut values] {
                self.bytes.extend(part.len().to_le_bytes());
                self.bytes.append(part);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i64>().iter().flatten() {
            self.bytes.extend_from_slice(state);
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::LargeBinary(Some(self.bytes.clone()))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        // The bytes were written here, so only Arrow's offsets can fail.
        let too_large = |_| Error::new(format!("{} gives more than 2 GiB", self.function));
        let arguments = self.sorted_arguments().map_err(too_large)?;
        let all = iter::once(0..arguments[0].len());
        ScalarValue::try_from_array(&collect(self.function, &arguments, all)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }
}
