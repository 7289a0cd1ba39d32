//! The result of a `string_agg` or `array_agg`, while its values come in order.

use std::slice;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use sluicedb_expr::AggregateFunction;
use sluicedb_rows::{ColumnType, NULL_VALUE, RowEncoder, Value, write_array};

use crate::Result;

const MOST_BYTES: usize = 256 << 20;

#[derive(Default, PartialEq, Eq)]
pub(crate) enum Collection {
    #[default]
    NoRows,
    NoValues,
    /// Encoded, one after another.
    Elements(Vec<u8>),
    Text(String),
    TooLarge,
}

impl Collection {
    /// `value` is encoded, and followed by any separator.
    pub(crate) fn add(
        &mut self,
        function: AggregateFunction,
        mut value: &[u8],
        mut copies: usize,
    ) -> Result<()> {
        let fits = |has: usize, each: usize, copies: usize| {
            each.saturating_mul(copies).saturating_add(has) <= MOST_BYTES
        };
        if function == AggregateFunction::ArrayAgg {
            if let Self::NoRows | Self::NoValues = self {
                *self = Self::Elements(Vec::new());
            }
            match self {
                Self::Elements(elements) if fits(elements.len(), value.len(), copies) => {
                    (0..copies).for_each(|_| elements.extend_from_slice(value));
                }
                _ => *self = Self::TooLarge,
            }
            return Ok(());
        }
        let mut next_text = || match value {
            [] => Ok(Value::Null),
            _ => Value::read(ColumnType::Text, &mut value),
        };
        let parts = [next_text()?, next_text()?];
        let [value, separator] = parts
            .each_ref()
            .map(|part| part.as_str().unwrap_or_default());
        if let Self::NoRows | Self::NoValues = self {
            *self = Self::Text(value.to_owned());
            copies = copies.saturating_sub(1);
        }
        match (self, separator.len() + value.len()) {
            (_, 0) => {}
            (Self::Text(text), each) if fits(text.len(), each, copies) => {
                (0..copies).for_each(|_| text.extend([separator, value]));
            }
            (own, _) => *own = Self::TooLarge,
        }
        Ok(())
    }

    /// Appends the encoded result, or says why there is none.
    pub(crate) fn write(
        self,
        function: AggregateFunction,
        out: &mut Vec<u8>,
    ) -> std::result::Result<(), String> {
        match self {
            Self::TooLarge => {
                return Err(format!(
                    "the result of {function} may take at most {} MiB",
                    MOST_BYTES >> 20
                ));
            }
            Self::NoRows | Self::NoValues => out.extend_from_slice(NULL_VALUE),
            Self::Elements(elements) => write_array(&elements, out),
            Self::Text(text) => {
                let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
                RowEncoder::exact(slice::from_ref(&text)).encode(0, out);
            }
        }
        Ok(())
    }
}
