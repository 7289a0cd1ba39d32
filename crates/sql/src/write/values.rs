//! A column of `VALUES`. Its literals are converted together, a type at a time.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::interleave;
use sluicedb_expr::TimeZone;
use sluicedb_rows::ColumnType;

use super::fill::{Fill, FillPlanner, Filler, literals, repeated};
use crate::Result;
use crate::bind::Cell;

pub(super) struct ValuesColumn {
    /// Each with the number of rows that it is for.
    fills: Vec<(Fill, usize)>,
    /// For each row, its fill and its place among that fill's rows. Empty if there is one fill.
    order: Vec<(usize, usize)>,
}

/// Cells of one kind share a fill.
#[derive(PartialEq, Eq, Hash)]
enum Kind {
    Default,
    Literal(Option<ColumnType>),
    Parameter(usize),
    Output(usize),
}

impl ValuesColumn {
    pub(super) fn new(planner: &FillPlanner, place: usize, cells: &[Cell]) -> Result<Self> {
        if let [cell] = cells {
            return Ok(Self {
                fills: vec![(planner.fill(place, cell)?, 1)],
                order: Vec::new(),
            });
        }
        let (mut numbers, mut groups) = (HashMap::new(), Vec::<Vec<&Cell>>::new());
        let mut order = Vec::with_capacity(cells.len());
        for cell in cells {
            let kind = match *cell {
                Cell::Default => Kind::Default,
                Cell::Literal(ref literal) => Kind::Literal(literal.own_type),
                Cell::Parameter(number) => Kind::Parameter(number),
                Cell::Output(position) | Cell::UnknownOutput(position) => Kind::Output(position),
            };
            let group = *numbers.entry(kind).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            order.push((group, groups[group].len()));
            groups[group].push(cell);
        }
        let fill = |group: &Vec<&Cell>| {
            let Cell::Literal(first) = group[0] else {
                return Ok((planner.fill(place, group[0])?, group.len()));
            };
            let texts = group.iter().map(|cell| match cell {
                Cell::Literal(literal) => literal.text.as_deref(),
                _ => unreachable!("a group is of one kind"),
            });
            let values = literals(
                texts,
                first.own_type,
                &planner.table.columns[place],
                TimeZone::of(planner.session),
            )?;
            Ok((Fill::Constant(values), group.len()))
        };
        Ok(Self {
            fills: groups.iter().map(fill).collect::<Result<_>>()?,
            order: if groups.len() > 1 { order } else { Vec::new() },
        })
    }

    /// `computed` is the one row of the statement's query.
    pub(super) fn values(
        &self,
        filler: &mut Filler,
        place: usize,
        computed: &[ArrayRef],
    ) -> Result<ArrayRef> {
        let mut values = |(fill, count): &(Fill, usize)| {
            repeated(filler.values(place, fill, computed, *count)?, *count)
        };
        if let [only] = &self.fills[..] {
            return values(only);
        }
        let parts = self.fills.iter().map(values).collect::<Result<Vec<_>>>()?;
        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&parts, &self.order).map_err(sluicedb_expr::Error::from)?)
    }
}
