//! The formulas of archives' computed columns: SQL expressions that never fail.

use std::ops::Range;
use std::sync::Arc;
use std::{panic, thread};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, DurationMicrosecondArray, RecordBatch, TimestampMicrosecondArray,
    new_null_array,
};
use datafusion::arrow::compute::{cast, concat};
use datafusion::arrow::datatypes::{
    DataType, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, Schema,
    TimestampMicrosecondType,
};
use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use datafusion::sql::sqlparser::keywords::ALL_KEYWORDS;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use sluicedb_rows::{ChangeBatch, ColumnType};

use crate::calendar::MICROS_PER_DAY;
use crate::planning::prepare_node;
use crate::value::column_type_of;
use crate::{Error, Evaluator, Expr, Postgres, Result, assign, session_builder, type_name};

const BYTES_MAX: usize = 8192;
const NESTING_MAX: usize = 100;
const STACK_BYTES: usize = 256 << 20;

/// The years 1 to 9999, in microseconds.
const TIMES: Range<i128> = -719_162 * MICROS_PER_DAY..2_932_897 * MICROS_PER_DAY;

/// An expression over the columns of a row. It gives NULL wherever it fails, or has no finite value
/// of its result's type.
#[derive(Debug)]
pub struct Formula {
    evaluator: Evaluator,
    inputs: Vec<ColumnType>,
    result: ColumnType,
}

impl Formula {
    /// Numbers and booleans stand in for each other as results: a fraction is cut off, and all but
    /// zero is true.
    pub fn new(text: &str, columns: &Schema, result: &DataType) -> Result<Self> {
        thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            let planner = builder.spawn_scoped(scope, || Self::plan(text, columns, result));
            let planner = planner.map_err(|e| Error::new(format!("cannot start a thread: {e}")))?;
            planner
                .join()
                .unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }

    fn plan(text: &str, columns: &Schema, result: &DataType) -> Result<Self> {
        let dialect = Postgres::for_text(text);
        let mut parser = Parser::new(&dialect)
            .with_recursion_limit(NESTING_MAX)
            .with_tokens_with_locations(tokens(text)?);
        let expr = parser.parse_expr();
        let expr = expr.and_then(|own| parser.expect_token(&Token::EOF).map(|_| own));
        let mut expr = expr.map_err(datafusion::error::DataFusionError::from)?;
        prepare_node(&mut expr, &[])?;

        let (mut inputs, mut fields) = (Vec::new(), Vec::new());
        for field in columns.fields() {
            let own = match field.data_type() {
                DataType::Duration(_) => ColumnType::Interval,
                // An overflow would pass in silence.
                DataType::Int32 => ColumnType::BigInt,
                other => column_type_of(other)?,
            };
            fields.push((**field).clone().with_data_type(own.to_arrow()));
            inputs.push(own);
        }
        let schema = DFSchema::try_from(Schema::new(fields))?;
        let expr = ExprWithAlias { expr, alias: None };
        let expr = session_builder()
            .build()
            .create_logical_expr_from_sql_expr(expr, &schema);
        let expr = expr.map_err(|error| match error.find_root() {
            datafusion::error::DataFusionError::SchemaError(cause, _)
                if let datafusion::common::SchemaError::FieldNotFound { field, .. } = &**cause =>
            {
                Error::invalid(format!("column \"{}\" does not exist", field.flat_name()))
            }
            _ => error.into(),
        })?;
        let expr = Expr::with_arguments(&expr, &schema, &mut |place| place + 1)?;
        let all = [&[ColumnType::TimestampTz], &inputs[..]].concat();
        let (own, result) = (expr.compile(&all)?.1, column_type_of(result)?);
        let is_number = |own: ColumnType| own == ColumnType::Boolean || own.to_arrow().is_numeric();
        let is_time = matches!(
            own,
            ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz
        );
        if !(if is_number(result) {
            is_number(own)
        } else {
            is_time
        }) {
            let (own, result) = (type_name(own), type_name(result));
            return Err(Error::invalid(format!("it gives {own}, not {result}")));
        }
        let evaluator = Evaluator::new(&[expr], &all)?;
        Ok(Self {
            evaluator,
            inputs,
            result,
        })
    }

    /// A value for each row. `now` is in microseconds since 1970.
    pub fn evaluate(&self, rows: &RecordBatch, now: i64) -> ArrayRef {
        let nulls = |count: usize| new_null_array(&self.result.to_arrow(), count);
        let compute = || -> Result<ArrayRef> {
            let now = TimestampMicrosecondArray::from(vec![now]).with_timezone(ColumnType::UTC);
            let inputs = rows.columns().iter().zip(&self.inputs);
            let inputs = inputs.map(|(array, own)| match array.as_primitive_opt() {
                Some(lengths) => Ok(intervals(lengths)),
                None => cast(array, &own.to_arrow()),
            });
            let batch =
                ChangeBatch::new(inputs.collect::<Result<_, _>>()?, vec![1; rows.num_rows()]);
            let mut parts = Vec::new();
            for part in self.evaluator.compute_parts(&[Arc::new(now)], &batch) {
                parts.push(part.map_or_else(|| Ok(nulls(1)), |own| self.converted(own))?);
            }
            Ok(concat(
                &parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(),
            )?)
        };
        let values = (rows.num_rows() > 0).then(compute).and_then(Result::ok);
        values.unwrap_or_else(|| nulls(rows.num_rows()))
    }

    fn converted(&self, mut values: ArrayRef) -> Result<ArrayRef> {
        let wanted = self.result.to_arrow();
        if self.result == ColumnType::TimestampTz {
            let times = cast(&values, &ColumnType::Timestamp.to_arrow())?;
            let times = (times.as_primitive::<TimestampMicrosecondType>())
                .unary_opt::<_, TimestampMicrosecondType>(|own| {
                    TIMES.contains(&own.into()).then_some(own)
                });
            return Ok(Arc::new(times.with_data_type(wanted)));
        }
        let own = values.data_type();
        if own.is_floating() || (own.is_numeric() && !wanted.is_integer()) {
            let floats = assign(&values, ColumnType::Double)?;
            let floats = floats.as_primitive::<Float64Type>();
            values =
                Arc::new(floats.unary_opt::<_, Float64Type>(|own| own.is_finite().then_some(own)));
        }
        Ok(cast(&values, &wanted)?)
    }

    /// The text with each name replaced by what `rename` gives for it, if anything. The parts of a
    /// dotted name are passed together.
    pub fn renamed(text: &str, rename: &mut dyn FnMut(&str) -> Option<String>) -> Result<String> {
        let tokens = tokens(text)?;
        let (mut characters, mut at) = (text.chars(), Location::new(1, 1));
        let mut written_until = |end: Location| {
            let mut written = String::new();
            while at < end
                && let Some(character) = characters.next()
            {
                written.push(character);
                at = match character {
                    '\n' => Location::new(at.line + 1, 1),
                    _ => Location::new(at.line, at.column + 1),
                };
            }
            written
        };
        let (mut out, mut rest) = (String::new(), &tokens[..]);
        while !rest.is_empty() {
            let (path, length) = dotted_name(rest);
            let (name, after) = rest.split_at(length.max(1));
            let written = written_until(name[name.len() - 1].span.end);
            let next = after
                .iter()
                .find(|own| !matches!(own.token, Token::Whitespace(_)));
            let is_column = length > 0 && next.is_none_or(|own| own.token != Token::LParen);
            out += &match is_column.then(|| rename(&path)).flatten() {
                Some(new) if new.eq_ignore_ascii_case(&written) || is_plain(&new) => new,
                Some(new) => format!("\"{}\"", new.replace('"', "\"\"")),
                None => written,
            };
            rest = after;
        }
        Ok(out.trim().to_owned())
    }
}

/// Lengths of time as intervals, with their whole days as days.
pub fn intervals(lengths: &DurationMicrosecondArray) -> ArrayRef {
    const DAY: i64 = MICROS_PER_DAY as i64;
    let interval = |own: i64| IntervalMonthDayNano::new(0, (own / DAY) as i32, own % DAY * 1000);
    Arc::new(lengths.unary::<_, IntervalMonthDayNanoType>(interval))
}

fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > BYTES_MAX {
        return Err(Error::invalid(format!(
            "it is longer than {BYTES_MAX} bytes"
        )));
    }
    let tokens = Tokenizer::new(&Postgres::for_text(text), text).tokenize_with_location();
    tokens.map_err(|error| Error::invalid(format!("syntax error: {error}")))
}

/// The words that begin the tokens, joined by their dots, and the number of those tokens.
fn dotted_name(tokens: &[TokenWithSpan]) -> (String, usize) {
    let (mut parts, mut place) = (Vec::new(), 0);
    while let Some(Token::Word(word)) = tokens.get(place).map(|own| &own.token) {
        parts.push(word.value.as_str());
        place += 2;
        if tokens
            .get(place - 1)
            .is_none_or(|own| own.token != Token::Period)
        {
            break;
        }
    }
    (parts.join("."), place.saturating_sub(1))
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|own: char| own.is_ascii_lowercase())
        && name
            .bytes()
            .all(|own| matches!(own, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && ALL_KEYWORDS
            .binary_search(&name.to_ascii_uppercase().as_str())
            .is_err()
}
