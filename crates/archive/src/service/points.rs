//! Turns points into a batch.

use std::ops::Range;

use arrow_array::RecordBatch;
use chrono::{DateTime, Utc};
use hashbrown::HashMap;

use super::shape::Shape;
use crate::backend::{ENTITY, ENTITY_NAME};
use crate::error::not_allowed;
use crate::limits::POINTS_TEXT_BYTES_MAX;
use crate::{InvalidRow, Point, Problem, Result, Value, physical_name};

pub(super) trait When: Sync {
    const IS_WINDOW: bool;

    fn times(&self) -> impl Iterator<Item = DateTime<Utc>>;
}

impl When for DateTime<Utc> {
    const IS_WINDOW: bool = false;

    fn times(&self) -> impl Iterator<Item = DateTime<Utc>> {
        [*self].into_iter()
    }
}

impl When for Range<DateTime<Utc>> {
    const IS_WINDOW: bool = true;

    fn times(&self) -> impl Iterator<Item = DateTime<Utc>> {
        [self.start, self.end].into_iter()
    }
}

pub(super) struct Gathered {
    /// The points of the archive's entity type, up to the fault.
    pub(super) rows: RecordBatch,
    /// The index of each row's point.
    pub(super) places: Vec<usize>,
    /// The first value of a wrong type. A row before it may have another fault.
    pub(super) fault: Option<InvalidRow>,
}

pub(super) fn gather<W: When>(shape: &Shape, points: &[Point<W>]) -> Result<Gathered> {
    let definition = shape.definition();
    let mut names = shape.table.key()[..=usize::from(W::IS_WINDOW)].to_vec();
    names.extend([ENTITY, ENTITY_NAME]);
    let attributes = shape.plain - definition.columns.len()..shape.plain;
    let attributes = &shape.table.columns[attributes];
    let standard = names.len();
    names.extend(attributes.iter().map(|own| own.name.as_str()));

    let mut by_path: HashMap<&str, Option<usize>> = HashMap::new();
    let (mut cells, mut places, mut fault) = (Vec::new(), Vec::new(), None);
    'points: for (index, point) in points.iter().enumerate() {
        if (point.entity_type.as_ref()).is_some_and(|own| *own != definition.entity_type) {
            continue;
        }
        let start = cells.len();
        cells.extend(point.when.times().map(Value::TimestampTz));
        cells.extend([
            point.entity.as_str().into(),
            point.entity_name.as_deref().into(),
        ]);
        cells.resize(start + names.len(), Value::Null);
        for (path, value) in &point.values {
            let place = by_path.entry(path).or_insert_with(|| {
                let name = physical_name(path);
                attributes.iter().position(|own| own.name == name)
            });
            let Some(place) = *place else { continue };
            let column = &attributes[place];
            let Some(accepted) = column.column_type.accept(value) else {
                let detail = format_args!("must be of type {}, unlike {value}", column.column_type);
                fault = Some(InvalidRow::new(
                    index,
                    &column.name,
                    Problem::WrongValue,
                    detail,
                ));
                cells.truncate(start);
                break 'points;
            };
            cells[start + standard + place] = accepted;
        }
        places.push(index);
    }
    if cells
        .iter()
        .filter_map(Value::as_str)
        .map(str::len)
        .sum::<usize>()
        > POINTS_TEXT_BYTES_MAX
    {
        return not_allowed(format_args!(
            "the points hold more than {POINTS_TEXT_BYTES_MAX} bytes of text; send fewer at once"
        ));
    }
    let mut arrays = Vec::new();
    for (place, name) in names.iter().enumerate() {
        let values = cells.iter().skip(place).step_by(names.len());
        arrays.push(shape.table.column(name)?.column_type.array(values));
    }
    let rows = RecordBatch::try_new(shape.table.schema_of(&names)?, arrays)?;
    Ok(Gathered {
        rows,
        places,
        fault,
    })
}
