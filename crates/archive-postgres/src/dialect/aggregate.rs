//! Aggregates. An inner query gives each row its `Bin`, from 1, its `Weight` there, and whether the
//! bin is its `Own` or one that it is carried into.

use sluicedb_archive::backend::{Aggregate, Carry, Measure, MeasureKind};
use sluicedb_archive::{ColumnType, Condition, Error, Result};
use tokio_postgres::types::Type;

use super::{Schema, Statement, column, fetched, type_name};
use crate::values;

const MICROSECOND: &str = "interval '1 microsecond'";

fn micros_between(start: &str, end: &str) -> String {
    format!("(extract(epoch FROM {end} - {start}) * 1000000)::bigint")
}

impl Schema {
    /// It gives one row more than is allowed, if there are that many.
    /// The server refuses a float that overflows, so `may_overflow` adds them as decimals, slowly.
    pub(crate) fn aggregate(&self, plan: &Aggregate, may_overflow: bool) -> Result<Statement> {
        let mut statement = Statement::default();
        let edges: Vec<_> = plan.edges.iter().map(|&own| values::time(own)).collect();
        let edges = statement.bind(edges, Type::TIMESTAMPTZ_ARRAY);
        let binned = match plan.carry {
            Some(carry) => self.carried(&mut statement, plan, &edges, carry)?,
            None => self.whole(&mut statement, plan, &edges)?,
        };
        let (mut keys, mut results) = (r#""Bin""#.to_owned(), r#""Bin"::bigint - 1"#.to_owned());
        for name in &plan.groups {
            keys += &format!(", {}", column(name));
            let column_type = plan.selection.table.column(name)?.column_type;
            results += &format!(", {}", fetched(&column(name), column_type));
        }
        let mut ranks = String::new();
        for (place, measure) in plan.measures.iter().enumerate() {
            let rank = format!(r#""Rank{place}""#);
            if let MeasureKind::First(guard) | MeasureKind::Last(guard) = &measure.kind {
                let counts = guard
                    .as_ref()
                    .map_or(r#""Own""#.to_owned(), |own| format!("{} > 0", column(own)));
                let way = if matches!(measure.kind, MeasureKind::First(_)) {
                    ""
                } else {
                    " DESC"
                };
                let key = plan.selection.table.key().join(&format!("{way}, "));
                ranks += &format!(
                    ", CASE WHEN {counts} THEN row_number() OVER \
                     (PARTITION BY {keys}, {counts} ORDER BY {key}{way}) END AS {rank}"
                );
            }
            let result = match unbounded(measure).filter(|_| may_overflow) {
                Some(sum) => sum,
                None => statement.measured(plan, measure, &rank)?,
            };
            let result = format!("({result})::{}", type_name(measure.result));
            results += &format!(", {}", fetched(&result, measure.result));
        }
        let limit = statement.number(plan.rows_max + 1);
        Ok(statement.with(format!(
            "SELECT {results} FROM (SELECT *{ranks} FROM ({binned}) b) r GROUP BY {keys} LIMIT {limit}"
        )))
    }

    fn whole(&self, statement: &mut Statement, plan: &Aggregate, edges: &str) -> Result<String> {
        let table = &plan.selection.table;
        let (start, end) = (table.key()[0], table.key()[usize::from(table.is_windowed)]);
        Ok(format!(
            r#"SELECT * FROM (
                SELECT *, width_bucket({start}, {edges}) AS "Bin", {} AS "Weight", true AS "Own"
                FROM {} WHERE {}
            ) t WHERE "Bin" > 0 AND {end} <= ({edges})["Bin" + 1]"#,
            micros_between(start, end),
            self.table(&table.name),
            statement.selected(&plan.selection)?,
        ))
    }

    /// The opening values are looked up in the index, entity by entity, however long the look-back.
    fn carried(
        &self,
        statement: &mut Statement,
        plan: &Aggregate,
        edges: &str,
        carry: Carry,
    ) -> Result<String> {
        let (table, selected) = (
            self.table(&plan.selection.table.name),
            statement.selected(&plan.selection)?,
        );
        let bins = plan.edges.len() - 1;
        let (first, last) = (
            statement.time(plan.edges[0]),
            statement.time(plan.edges[bins]),
        );
        let reach = match carry.reach {
            Some(reach) => format!(", ts + {} * {MICROSECOND}", statement.number(reach)),
            None => String::new(),
        };
        let weight = micros_between(
            &format!(r#"greatest(ts, ({edges})["Bin"])"#),
            &format!(r#"least("Until", ({edges})["Bin" + 1])"#),
        );
        Ok(format!(
            r#"WITH RECURSIVE "Entities" ("Id") AS (
                SELECT min(entity) FROM {table}
                UNION ALL
                SELECT (SELECT min(entity) FROM {table} WHERE entity > "Id")
                FROM "Entities" WHERE "Id" IS NOT NULL
            ), "Rows" AS (
                SELECT * FROM {table} WHERE {selected} AND ts >= {first} AND ts < {last}
                UNION ALL
                SELECT o.* FROM "Entities", LATERAL (
                    SELECT * FROM {table} WHERE entity = "Id" AND {selected} AND ts < {first}
                    ORDER BY ts DESC LIMIT 1
                ) o
            )
            SELECT *, {weight} AS "Weight", ts >= ({edges})["Bin"] AS "Own" FROM (
                SELECT *, coalesce(lead(ts) OVER (PARTITION BY entity ORDER BY ts), {last}) AS "Until"
                FROM "Rows"
            ) h, generate_series(
                greatest(width_bucket(ts, {edges}), 1),
                width_bucket(least("Until" - {MICROSECOND}{reach}), {edges})
            ) AS "Bin""#
        ))
    }
}

/// A sum of floats that becomes an infinity where it is too large. None for other measures.
fn unbounded(measure: &Measure) -> Option<String> {
    let value = format!("{}::text::numeric", column(&measure.column));
    let sum = match (&measure.kind, measure.result) {
        (MeasureKind::Sum, ColumnType::Double) => format!(r#"sum({value}) FILTER (WHERE "Own")"#),
        (MeasureKind::Integral, _) => format!(r#"sum({value} * "Weight")"#),
        _ => return None,
    };
    Some(format!(
        "CASE WHEN abs({sum}) > {:e} THEN sign({sum})::float8 * 'Infinity' ELSE {sum}::float8 END",
        f64::MAX
    ))
}

impl Statement {
    fn measured(&mut self, plan: &Aggregate, measure: &Measure, rank: &str) -> Result<String> {
        let name = column(&measure.column);
        let [least, greatest] = match measure.result {
            ColumnType::Boolean => ["bool_and", "bool_or"],
            _ => ["min", "max"],
        };
        let own = |function: &str| format!(r#"{function}({name}) FILTER (WHERE "Own")"#);
        let weight = |condition: String| format!(r#"sum("Weight") FILTER (WHERE {condition})"#);
        Ok(match &measure.kind {
            MeasureKind::Count => own("count"),
            MeasureKind::Sum => own("sum"),
            MeasureKind::Min => own(least),
            MeasureKind::Max => own(greatest),
            MeasureKind::First(_) | MeasureKind::Last(_) => {
                format!("{least}({name}) FILTER (WHERE {rank} = 1)")
            }
            MeasureKind::Integral => format!(r#"sum({name}::double precision * "Weight")"#),
            MeasureKind::Duration => weight(format!("{name} IS NOT NULL")),
            MeasureKind::DurationOf(state) => {
                let is_state = Condition::Equal(state.clone());
                weight(self.meets(&plan.selection.table, &measure.column, &is_state)?)
            }
            other => {
                return Err(Error::InvalidQuery(format!(
                    "this backend can't compute {other:?}"
                )));
            }
        })
    }
}
