//! The types of a statement's parameters.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::tokenizer::Span;
use sluicedb_expr::{infer_parameters, type_name};
use sluicedb_rows::ColumnType;

use crate::limits::PARAMETERS_MAX;
use crate::table::Table;
use crate::{Error, Result};

/// What the binder has seen of `$1` and so on.
#[derive(Default)]
pub(crate) struct Parameters(Vec<Uses>);

#[derive(Clone, Default)]
struct Uses {
    count: usize,
    declared: Option<ColumnType>,
    /// The type of the first column that it is stored in as it is.
    column: Option<ColumnType>,
    /// Whether that counts for more than its use in expressions.
    is_column_first: bool,
    /// The type of another such column, which is not the same.
    other_column: Option<ColumnType>,
}

impl Parameters {
    pub(crate) fn declared(types: &[Option<ColumnType>]) -> Self {
        let unused = |&declared: &Option<ColumnType>| Uses {
            declared,
            ..Uses::default()
        };
        Self(types.iter().map(unused).collect())
    }

    /// Returns the parameter's number.
    pub(crate) fn note_use(&mut self, name: &str, span: Span) -> Result<usize> {
        let digits = name.strip_prefix('$');
        let number = digits.and_then(|digits| digits.parse().ok());
        let Some(number @ 1..=PARAMETERS_MAX) = number else {
            let message = format!("there is no parameter {name}; they are $1 to ${PARAMETERS_MAX}");
            return Err(Error::invalid(message).at(span));
        };
        if self.0.len() < number {
            self.0.resize(number, Uses::default());
        }
        self.0[number - 1].count += 1;
        Ok(number)
    }

    /// A parameter is stored as it is. PostgreSQL looks at the `VALUES` of an `INSERT` first.
    pub(crate) fn note_column(&mut self, number: usize, column: ColumnType, is_in_values: bool) {
        let uses = &mut self.0[number - 1];
        match uses.column {
            None => (uses.column, uses.is_column_first) = (Some(column), is_in_values),
            Some(first) if uses.is_column_first == is_in_values => {
                match common_type(first, column) {
                    Some(common) => uses.column = Some(common),
                    None => uses.other_column = Some(column),
                }
            }
            Some(_) => {}
        }
    }

    /// Finds the types. `plan` gives the statement's plans with such types as are known so far.
    pub(crate) fn settle(
        &self,
        plan: impl Fn(&[Option<ColumnType>]) -> Result<Vec<LogicalPlan>>,
    ) -> Result<Vec<ColumnType>> {
        let mut types = Vec::with_capacity(self.0.len());
        for (number, uses) in (1..).zip(&self.0) {
            if uses.declared.is_some() {
                types.push(uses.declared);
                continue;
            } else if uses.count == 0 {
                let message = format!("could not determine data type of parameter ${number}");
                return Err(Error::invalid(message));
            }
            types.push(match uses.is_column_first {
                true => uses.column_type(number)?,
                false => None,
            });
        }
        while types.contains(&None) {
            let mut found = types.clone();
            for plan in plan(&types)? {
                infer(&plan, &mut found)?;
            }
            let mut has_learnt = false;
            for (place, known) in types.iter_mut().enumerate() {
                if known.is_none() {
                    *known = match found[place] {
                        Some(found) => Some(widened(found)),
                        None => self.0[place].column_type(place + 1)?,
                    };
                    has_learnt |= known.is_some();
                }
            }
            if !has_learnt {
                break;
            }
        }
        let or_text = |known: Option<_>| known.unwrap_or(ColumnType::Text);
        Ok(types.into_iter().map(or_text).collect())
    }
}

impl Uses {
    fn column_type(&self, number: usize) -> Result<Option<ColumnType>> {
        if let Some((first, other)) = self.column.zip(self.other_column) {
            let (first, other) = (type_name(first), type_name(other));
            return Err(Error::invalid(format!(
                "inconsistent types deduced for parameter ${number}: {first} versus {other}"
            )));
        }
        Ok(match self.count {
            1 => self.column,
            _ => self.column.map(widened),
        })
    }
}

/// PostgreSQL has one type for all of `NUMERIC`.
fn common_type(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    match (a, b) {
        (ColumnType::Numeric { scale: a_scale, .. }, ColumnType::Numeric { scale, .. }) => {
            Some(if a_scale >= scale { a } else { b })
        }
        _ => (a == b).then_some(a),
    }
}

/// A `NUMERIC` parameter must not be rounded to the scale of what it is compared with or added to.
fn widened(found: ColumnType) -> ColumnType {
    if let Some(element) = found.element() {
        return ColumnType::array_of(widened(element)).unwrap_or(found);
    }
    let (ColumnType::Numeric { precision, scale }, ColumnType::Numeric { scale: plain, .. }) =
        (found, ColumnType::NUMERIC)
    else {
        return found;
    };
    let room = ColumnType::PRECISION_MAX - precision.saturating_sub(scale);
    ColumnType::Numeric {
        precision: ColumnType::PRECISION_MAX,
        scale: scale.max(plain.min(room)),
    }
}

fn infer(plan: &LogicalPlan, types: &mut [Option<ColumnType>]) -> Result<()> {
    infer_parameters(plan, types)?;
    plan.apply_with_subqueries(|plan| {
        if let LogicalPlan::TableScan(scan) = plan
            && let Some(table) = Table::of(scan)
            && let Some(series) = table.as_series()
        {
            series.infer_parameters(types)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}
