//! Random nests of joins, subqueries and groups, to try the moving of conditions and columns.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub(super) struct Generator {
    random: StdRng,
    aliases: usize,
    /// Whether to use what only one-off queries can.
    pub(super) one_off: bool,
    /// Whether to nest subqueries, and correlate them anywhere, as only views can.
    pub(super) nested: bool,
    /// The columns of the queries around the present one.
    outer: Vec<String>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        Self {
            random,
            aliases: 0,
            one_off: false,
            nested: false,
            outer: Vec::new(),
        }
    }

    /// A query with the integer columns `x` and `y`.
    pub(super) fn query(&mut self, depth: usize) -> String {
        let (mut from, columns) = self.table(depth);
        let is_filtered = self.random.random_bool(0.6);
        if is_filtered {
            from += &format!(" WHERE {}", self.condition(&columns));
            if self.one_off && self.random.random_bool(0.4) {
                from += &format!(
                    " {} {}",
                    self.pick(&["AND", "OR"]),
                    self.subquery_test(&columns)
                );
            }
        }
        let (x, y) = (self.value(&columns), self.value(&columns));
        if self.nested && depth > 0 && self.random.random_bool(0.5) {
            let test = self.nested_test(&columns, depth - 1);
            match (self.pick(&["", "AND", "OR"]), is_filtered) {
                ("", _) => return format!("SELECT ({test})::int AS x, {y} AS y FROM {from}"),
                (word, true) => from += &format!(" {word} {test}"),
                (_, false) => from += &format!(" WHERE {test}"),
            }
        }
        let function = self.pick(&["count(", "sum(", "min(", "max(", "count(DISTINCT "]);
        let total = format!("{function}{y})::int");
        match self.random.random_range(0..8) {
            0 => format!("SELECT {x} AS x, {total} AS y FROM {from} GROUP BY 1"),
            1 => format!("SELECT count(*)::int AS x, {total} AS y FROM {from}"),
            2 => format!("SELECT DISTINCT {x} AS x, {y} AS y FROM {from}"),
            3 if self.one_off => {
                let op = self.pick(&["UNION", "EXCEPT", "INTERSECT"]);
                let (all, other) = (self.pick(&["", "ALL"]), self.query(0));
                format!("SELECT {x} AS x, {y} AS y FROM {from} {op} {all} ({other})")
            }
            3 if self.nested => {
                let op = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
                format!(
                    "SELECT {x} AS x, {y} AS y FROM {from} {op} ({})",
                    self.query(0)
                )
            }
            4 if self.nested => {
                let (key, other) = (&columns[0], self.pick(&columns[1..]));
                let sets = match self.random.random_range(0..3) {
                    0 => format!("ROLLUP ({key}, {other})"),
                    1 => format!("{other}, CUBE ({key})"),
                    _ => format!("GROUPING SETS (({key}), ({key}), ({other}, {key}), ())"),
                };
                format!("SELECT {key} AS x, {total} AS y FROM {from} GROUP BY {sets}")
            }
            5 if self.nested => self.first_rows(&format!("SELECT {x} AS x, {y} AS y FROM {from}")),
            4 if self.one_off => {
                format!("SELECT {x} AS x, {y} AS y FROM {from} ORDER BY 1, 2 LIMIT 2")
            }
            _ => format!("SELECT {x} AS x, {y} AS y FROM {from}"),
        }
    }

    /// Rows that tie are equal, or are all kept, so there is one right answer.
    fn first_rows(&mut self, query: &str) -> String {
        let ways = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"];
        let (first, second) = (self.pick(&ways), self.pick(&ways));
        let (count, skipped) = (
            self.random.random_range(0..4),
            self.random.random_range(0..3),
        );
        let order = format!("ORDER BY x {first}, y {second}");
        let rows = match self.random.random_range(0..5) {
            0 => format!("SELECT x, y FROM ({query}) q {order} OFFSET {skipped}"),
            1 => format!("SELECT x, y FROM ({query}) q {order} LIMIT {count} OFFSET {skipped}"),
            2 => format!("SELECT DISTINCT ON (x) x, y FROM ({query}) q {order}"),
            _ => format!(
                "SELECT x, coalesce(y, 9) * 10 + n::int AS y FROM (SELECT *, {}() OVER (PARTITION BY x ORDER BY y {second}) AS n FROM ({query}) q) q WHERE n {} {count}",
                self.pick(&["row_number", "rank", "dense_rank"]),
                self.pick(&["<", "<=", "="])
            ),
        };
        format!("SELECT x, y FROM ({rows}) q")
    }

    fn nested_test(&mut self, columns: &[String], depth: usize) -> String {
        let (operand, known) = (self.value(columns), self.outer.len());
        self.outer.extend_from_slice(columns);
        let from = format!("FROM ({}) s", self.query(depth));
        self.outer.truncate(known);
        let (not, op) = (self.pick(&["", "NOT"]), self.pick(&["=", "<>", "<", ">="]));
        match self.random.random_range(0..4) {
            0 => format!("{not} EXISTS (SELECT 1 {from})"),
            1 => format!("{operand} {not} IN (SELECT s.y {from})"),
            2 => format!(
                "{not} {operand} {op} {} (SELECT s.x {from})",
                self.pick(&["ANY", "ALL"])
            ),
            _ => format!(
                "{operand} {op} (SELECT {}(s.y) {from})",
                self.pick(&["count", "max"])
            ),
        }
    }

    fn subquery_test(&mut self, outer: &[String]) -> String {
        let (mut from, inner) = self.table(0);
        if self.random.random_bool(0.5) {
            from += &format!(" WHERE {} = {}", self.pick(&inner), self.pick(outer));
        }
        let (operand, value) = (self.value(outer), self.value(&inner));
        let not = self.pick(&["", "NOT"]);
        match self.random.random_range(0..5) {
            0 => format!("{not} EXISTS (SELECT {value} FROM {from})"),
            1 => format!("{not} {operand} >= ALL (SELECT {value} FROM {from})"),
            2 => format!(
                "{operand} >= (SELECT {}({value}) FROM {from})",
                self.pick(&["count", "max"])
            ),
            _ => format!("{operand} {not} IN (SELECT {value} FROM {from})"),
        }
    }

    /// An item of `FROM`, and its columns.
    fn table(&mut self, depth: usize) -> (String, Vec<String>) {
        if depth > 0 && self.random.random_bool(0.55) {
            let ((left, mut columns), (right, others)) =
                (self.table(depth - 1), self.table(depth - 1));
            let kind = self.pick(&["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL"]);
            let key = format!("{} = {}", self.pick(&columns), self.pick(&others));
            columns.extend(others);
            let on = match self.random.random_range(0..4) {
                // PostgreSQL needs a key for a full join.
                0 if kind != "FULL" => self.condition(&columns),
                1 => key,
                _ => format!("{key} AND {}", self.condition(&columns)),
            };
            return (format!("({left} {kind} JOIN {right} ON {on})"), columns);
        }
        let source = if depth > 0 && self.random.random_bool(0.8) {
            format!("({})", self.query(depth - 1))
        } else {
            self.pick(&["a", "a", "a", "b", "b", "t", "none"])
                .to_owned()
        };
        self.aliases += 1;
        let alias = format!("r{}", self.aliases);
        let columns = vec![format!("{alias}.x"), format!("{alias}.y")];
        (format!("{source} {alias} (x, y)"), columns)
    }

    fn value(&mut self, columns: &[String]) -> String {
        let (column, mut other) = (self.pick(columns), self.pick(columns));
        if !self.outer.is_empty() && self.random.random_bool(0.3) {
            other = self.pick(&self.outer.clone());
            if self.random.random_bool(0.5) {
                return other;
            }
        }
        match self.random.random_range(0..9) {
            0 => self.random.random_range(1..4).to_string(),
            1 => format!("coalesce({column}, 2)"),
            2 => format!("({column} + {other})"),
            _ => column,
        }
    }

    fn condition(&mut self, columns: &[String]) -> String {
        let (a, b) = (self.value(columns), self.value(columns));
        match self.random.random_range(0..12) {
            0 => format!(
                "({} OR {})",
                self.condition(columns),
                self.condition(columns)
            ),
            1 => format!(
                "{} AND {}",
                self.condition(columns),
                self.condition(columns)
            ),
            2 => format!("{a} IS NULL"),
            3 => format!("{a} IS NOT NULL"),
            4 => format!("{a} NOT IN (3, 10)"),
            _ => {
                let op = self.pick(&[
                    "=",
                    "<>",
                    "<=",
                    ">=",
                    "IS NOT DISTINCT FROM",
                    "IS DISTINCT FROM",
                ]);
                format!("{a} {op} {b}")
            }
        }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }
}
