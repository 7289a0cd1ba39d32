//! `tumble`, `hop` and `session`: a table's rows, each with the start and the end of its windows.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::IntervalMonthDayNanoType;
use datafusion::sql::sqlparser::ast::{Expr, Query, Spanned};
use sluicedb_expr::{assign, type_name};
use sluicedb_rows::ColumnType;

use super::names::path_of;
use super::scope::{Scope, find_column};
use super::table_functions::Call;
use super::{Binder, Output, Purpose, rewrite};
use crate::limits::WINDOWS_OF_A_ROW_MAX;
use crate::session_bounds::{END, START};
use crate::syntax::fold;
use crate::{Error, Result};

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Text, so that it takes the type of the time beside it.
const ORIGIN: &str = "'1970-01-01 00:00:00+00'";

const BOUNDS: [&str; 2] = ["window_start", "window_end"];

impl Binder<'_> {
    /// The query, its columns, and the name that it has without an alias.
    pub(super) fn time_windows(&mut self, call: &Call) -> Result<(Query, Vec<Output>, String)> {
        let (table, time, lengths, keys) = match (call.name.as_str(), &call.arguments[..]) {
            ("tumble", [table, time, size]) => (table, time, slice::from_ref(size), &[][..]),
            ("tumble", _) => return Err(call.misused("a table, a time column and a size")),
            ("hop", [table, time, lengths @ ..]) if lengths.len() == 2 => {
                (table, time, lengths, &[][..])
            }
            ("hop", _) => return Err(call.misused("a table, a time column, a slide and a size")),
            (_, [table, time, gap, keys @ ..]) => (table, time, slice::from_ref(gap), keys),
            _ => return Err(call.misused("a table, a time column, a gap and any key columns")),
        };
        let (input, mut outputs, name) = self.windowed_table(table, call)?;
        let scope = Scope::of(&outputs).named(None, name.clone());
        let column = |written: &Expr| {
            let path = path_of(written).ok_or_else(|| call.misused("columns by name"))?;
            find_column(slice::from_ref(&scope), path)
        };
        let (place, time) = (time.span(), column(time)?);
        let time = match time.column_type {
            Some(ColumnType::Date) => format!("CAST({} AS TIMESTAMP)", time.value),
            Some(ColumnType::Timestamp | ColumnType::TimestampTz) => time.value.to_string(),
            Some(other) => {
                let message = format!(
                    "{}() takes a timestamp or a date as its time, not {}",
                    call.name,
                    type_name(other)
                );
                return Err(Error::invalid(message).at(place));
            }
            // This changes no time, and takes the same types as the other windows do.
            None if call.name == "session" => format!(
                "date_bin(INTERVAL '1 microsecond', {}, {ORIGIN})",
                time.value
            ),
            None => time.value.to_string(),
        };
        let keys = keys.iter().map(|key| Ok(column(key)?.value.to_string()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let micros = lengths.iter().map(micros_of).collect::<Result<Vec<_>>>()?;
        // As days, a length would follow the clock changes of the time zone.
        let length = |place: usize| format!("INTERVAL '{} microseconds'", micros[place]);

        let columns = rewrite::column_list(&outputs);
        let bounds = BOUNDS.map(|own| self.output(own.to_owned()));
        let [start, end] = bounds.each_ref().map(|own| &own.unique);
        let [rows, inner, outer, opens] = [(); 4].map(|()| self.unique(&name));
        let rows = format!("first AS {rows} WHERE {time} IS NOT NULL");
        let template = match call.name.as_str() {
            "tumble" => {
                let size = length(0);
                let bin = format!("date_bin({size}, {time}, {ORIGIN})");
                format!("SELECT {columns}, {bin} AS {start}, {bin} + {size} AS {end} FROM {rows}")
            }
            "hop" => {
                if micros[1] / micros[0] > WINDOWS_OF_A_ROW_MAX {
                    return Err(Error::TooLarge(format!(
                        "hop() would put each row in more than {WINDOWS_OF_A_ROW_MAX} windows"
                    )));
                }
                let (slide, size) = (length(0), length(1));
                let earliest = format!("date_bin({slide}, {time} - {size}, {ORIGIN}) + {slide}");
                format!(
                    "SELECT {columns}, {start}, {start} + {size} AS {end} FROM (
                        SELECT {columns}, unnest(\"series array\"({earliest}, {time}, {slide})) AS {start}
                        FROM {rows}
                    ) AS {inner}"
                )
            }
            _ => {
                let gap = length(0);
                let by_time = match keys.is_empty() {
                    true => format!("ORDER BY {time}"),
                    false => format!("PARTITION BY {} ORDER BY {time}", keys.join(", ")),
                };
                let session = [keys, vec![start.to_string()]].concat().join(", ");
                let call = format!("({time}, {}) OVER ({by_time})", micros[0]);
                match self.purpose {
                    // The condition fails the rows whose session would end out of range.
                    Purpose::View => format!(
                        "SELECT {columns}, \"{START}\"{call} AS {start}, \"{END}\"{call} AS {end}
                        FROM {rows} AND {time} + {gap} IS NOT NULL"
                    ),
                    Purpose::OneOff => format!(
                        "SELECT {columns}, {start}, max({time}) OVER (PARTITION BY {session}) + {gap} AS {end} FROM (
                            SELECT {columns}, max({opens}) OVER ({by_time}) AS {start} FROM (
                                SELECT {columns},
                                    CASE WHEN lag({time}) OVER ({by_time}) + {gap} > {time} THEN NULL ELSE {time} END AS {opens}
                                FROM {rows}
                            ) AS {inner}
                        ) AS {outer}"
                    ),
                }
            }
        };
        self.add_parts(3)?;
        let mut query = rewrite::query_at(place, &template, &[], &[&input]);
        // Windows of windows hide the bounds of the first.
        let hidden = outputs
            .extract_if(.., |own| BOUNDS.contains(&&*own.name))
            .count();
        outputs.extend(bounds);
        if hidden > 0 {
            let (columns, alias) = (rewrite::column_list(&outputs), self.unique(&name));
            query = rewrite::query(
                &format!("SELECT {columns} FROM first AS {alias}"),
                &[],
                &[&query],
            );
        }
        Ok((query, outputs, name))
    }

    fn windowed_table(
        &mut self,
        table: &Expr,
        call: &Call,
    ) -> Result<(Query, Vec<Output>, String)> {
        let (mut query, name) = match (table, path_of(table)) {
            (Expr::Subquery(query), _) => ((**query).clone(), call.name.clone()),
            (_, Some(path @ [.., name])) => (rewrite::all_of_table(path), fold(name)),
            _ => return Err(call.misused("the name of a table, or a subquery, first")),
        };
        let outputs = self.query(&mut query)?;
        Ok((query, outputs, name))
    }
}

fn micros_of(length: &Expr) -> Result<i64> {
    let refused = || {
        let message = "a window's length must be a literal interval above 0, without months";
        Error::invalid(message).at(length.span())
    };
    let text = interval_text(length).ok_or_else(refused)?;
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    let value = assign(&text, ColumnType::Interval)
        .map_err(|cause| Error::invalid(cause.to_string()).at(length.span()))?;
    let value = value.as_primitive::<IntervalMonthDayNanoType>().value(0);
    let micros = i64::from(value.days).checked_mul(MICROS_PER_DAY);
    (micros.and_then(|own| own.checked_add(value.nanoseconds / 1000)))
        .filter(|&own| own > 0 && value.months == 0)
        .ok_or_else(refused)
}

fn interval_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(literal) => literal.value.clone().into_string(),
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => interval_text(inner),
        Expr::Interval(interval) if interval.last_field.is_none() => {
            let text = interval_text(&interval.value)?;
            match &interval.leading_field {
                Some(unit) => Some(format!("{} {unit}", text.trim().parse::<i64>().ok()?)),
                None => Some(text),
            }
        }
        _ => None,
    }
}
