//! `min` and `max` of floats, intervals and arrays, in the order of the row encoding as views have them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use sluicedb_rows::RowEncoder;

use crate::AggregateFunction;
use crate::value::{canonical_column, column_type_of};

pub(super) fn extreme(function: AggregateFunction) -> Arc<AggregateUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(AggregateUDF::from(Extreme {
        function,
        signature,
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Extreme {
    function: AggregateFunction,
    signature: Signature,
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(column_type_of(&types[0])?.to_arrow())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Best {
            is_max: self.function == AggregateFunction::Max,
            value: ScalarValue::try_new_null(args.return_field.data_type())?,
            key: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Best {
    is_max: bool,
    value: ScalarValue,
    /// The encoded value; empty while there is none.
    key: Vec<u8>,
}

impl Accumulator for Best {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let column = [canonical_column(&values[0])?];
        let (encoder, mut key) = (RowEncoder::exact(&column), Vec::new());
        for row in (0..column[0].len()).filter(|&row| column[0].is_valid(row)) {
            key.clear();
            encoder.encode(row, &mut key);
            if self.key.is_empty() || (key > self.key) == self.is_max {
                std::mem::swap(&mut key, &mut self.key);
                self.value = ScalarValue::try_from_array(&column[0], row)?.compacted();
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.key.capacity()
    }
}
