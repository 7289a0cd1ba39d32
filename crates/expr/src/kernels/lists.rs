//! Reads and builds columns of arrays.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray, UInt32Array};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::Field;
use sluicedb_rows::RowEncoder;

use super::Call;
use crate::value::Value;
use crate::{Error, Result};

/// The longest array that a function may make.
const ELEMENTS_MAX: usize = 10_000_000;
/// The most elements in the arrays that a function makes for one batch of rows.
const BATCH_ELEMENTS_MAX: usize = 50_000_000;

pub(crate) fn checked_length(length: usize) -> Result<usize> {
    if length > ELEMENTS_MAX {
        let message = format!("array size exceeds the maximum allowed ({ELEMENTS_MAX})");
        return Err(Error::new(message));
    }
    Ok(length)
}

pub(crate) fn check_total(elements: usize) -> Result<()> {
    if elements > BATCH_ELEMENTS_MAX {
        return Err(Error::new(format!(
            "a batch of rows has more than {BATCH_ELEMENTS_MAX} array elements in one column"
        )));
    }
    Ok(())
}

/// Arrays of the given lengths, whose elements are one after another.
pub(crate) fn assemble(
    lengths: Vec<usize>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(
        item, offsets, elements, nulls,
    )?))
}

/// A value whose type is an array.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'a> {
    value: &'a Value,
    lists: &'a ListArray,
}

impl<'a> Lists<'a> {
    pub(crate) fn of(value: &'a Value) -> Self {
        let lists = value.array.as_list();
        Self { value, lists }
    }

    /// It may hold more than the elements of these rows.
    pub(super) fn elements(self) -> &'a ArrayRef {
        self.lists.values()
    }

    /// Where a row's elements are. NULL has none.
    pub(super) fn places(self, row: usize) -> Range<usize> {
        let (offsets, index) = (self.lists.value_offsets(), self.value.index(row));
        match self.lists.is_null(index) {
            true => 0..0,
            false => offsets[index] as usize..offsets[index + 1] as usize,
        }
    }

    /// The length of each array, and just their elements: no other may make a row fail.
    pub(crate) fn packed(self) -> Result<(Vec<usize>, ArrayRef)> {
        let rows = || (0..self.lists.len()).map(|row| self.places(row));
        let places = UInt32Array::from_iter_values(rows().flatten().map(|place| place as u32));
        let lengths = rows().map(|places| places.len()).collect();
        Ok((lengths, take(self.elements(), &places, None)?))
    }
}

/// Gives values of one type as bytes that compare as they do in SQL, with NULL equal to itself.
pub(super) struct Keys<'a> {
    encoder: RowEncoder<'a>,
    key: Vec<u8>,
}

impl<'a> Keys<'a> {
    pub(super) fn of(values: &'a ArrayRef) -> Self {
        Self {
            encoder: RowEncoder::canonical(slice::from_ref(values)),
            key: Vec::new(),
        }
    }

    pub(super) fn at(&mut self, place: usize) -> &[u8] {
        self.key.clear();
        self.encoder.encode(place, &mut self.key);
        &self.key
    }
}

impl Call<'_> {
    /// `pick` adds a row's elements, each as one of the sources and a place in that.
    pub(super) fn arrays(
        &self,
        sources: &[&dyn Array],
        mut pick: impl FnMut(usize, &mut Vec<(usize, usize)>),
    ) -> Result<ArrayRef> {
        let mut picks = Vec::new();
        let lengths = self.each(|row| {
            let before = picks.len();
            pick(row, &mut picks);
            let length = checked_length(picks.len() - before)?;
            check_total(picks.len()).map(|()| length)
        })?;
        assemble(lengths, interleave(sources, &picks)?, self.nulls.clone())
    }

    /// `add` adds a row's elements, or gives false for NULL.
    pub(super) fn text_arrays<T: AsRef<str>>(
        &self,
        mut add: impl FnMut(usize, &mut Vec<Option<T>>) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let (mut texts, mut has_value) = (Vec::new(), vec![false; self.rows]);
        let lengths = self.each(|row| {
            let before = texts.len();
            has_value[row] = add(row, &mut texts)?;
            let length = checked_length(texts.len() - before)?;
            check_total(texts.len()).map(|()| length)
        })?;
        let bytes: usize = texts.iter().flatten().map(|text| text.as_ref().len()).sum();
        i32::try_from(bytes).map_err(|_| super::too_much_text())?;
        assemble(
            lengths,
            Arc::new(StringArray::from_iter(texts)),
            Some(has_value.into()),
        )
    }
}
