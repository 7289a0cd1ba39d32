//! Window functions.

use super::expressions::Call;
use super::{Column, Field, Generator, Scope, Windows, templates};
use crate::fuzz::tree::{Sql, sql};
use crate::fuzz::types::Type;

impl Generator {
    pub(super) fn window_call(&mut self, of: Type, scope: &Scope) -> Option<Sql> {
        let total = match &scope.windows {
            Windows::Any(window) if self.chance(0.75) => Some(window.clone()),
            _ => None,
        };
        let scope = &Scope {
            windows: Windows::None,
            ..scope.clone()
        };
        let mut aggregates = templates::aggregates(of).to_vec();
        aggregates.retain(|template| {
            of != Type::Risky && (total.is_some() || !template.contains("$order"))
        });
        let mut others = templates::ranks(of).to_vec();
        if total.is_some() && of.is_comparable() {
            others.extend(templates::positions(of));
        }
        let is_aggregate = others.is_empty() || (!aggregates.is_empty() && self.chance(0.55));
        let template = self.pick_if(if is_aggregate { &aggregates } else { &others }, |_| true)?;
        let window = match total {
            Some(window) => sql![
                window,
                self.sometimes(0.7, |own| own.frame("ROWS", &["0", "1", "2"]))
            ],
            None => self.window_by_peers(scope),
        };
        let filter = if is_aggregate {
            self.filter(&Scope {
                group: None,
                ..scope.clone()
            })
        } else {
            Sql::empty()
        };
        let call = Call {
            tail: Some(sql![filter, " OVER (", window, ")"]),
            is_window: true,
            ..Call::default()
        };
        let depth = self.pick(&[0, 0, 1]);
        Some(self.expand(template, of, scope, depth, &call))
    }

    /// A partition, and an order by all of `fields`.
    pub(super) fn total_window(&mut self, fields: &[Field], columns: &[Column]) -> Sql {
        sql![self.partition(columns), self.total_order(fields)]
    }

    pub(super) fn window_by_peers(&mut self, scope: &Scope) -> Sql {
        let partition = self.partition(&scope.columns);
        if self.chance(0.2) {
            return partition;
        }
        let of = self.operand_type(scope);
        // An offset must suit the key's type, so that is never shrunk to another.
        let offsets: &[&str] = match of {
            Type::Small | Type::Short | Type::Int | Type::Big => &["0", "1", "2"],
            Type::Price | Type::Numeric | Type::Float => &["0", "1", "1.5"],
            _ if of.is_moment() => &[
                "INTERVAL '5 seconds'",
                "INTERVAL '1 day'",
                "INTERVAL '1 month'",
            ],
            _ => &[],
        };
        let order = sql![" ORDER BY ", self.value(of, scope, 0), self.direction()];
        let frame = self.sometimes(0.6, |own| match own.chance(0.15) {
            true => own.frame("GROUPS", &["0", "1", "2"]),
            false => own.frame("RANGE", offsets),
        });
        sql![partition, self.optional(sql![order, frame])]
    }

    fn partition(&mut self, columns: &[Column]) -> Sql {
        let mut keys = Vec::new();
        for _ in 0..self.pick(&[0, 1, 1, 1, 2]) {
            let key = self.pick_if(columns, |column| column.of.is_comparable());
            keys.extend(key.map(|key| self.optional(key.sql)));
        }
        match keys.is_empty() {
            true => Sql::empty(),
            false => self.optional(sql!["PARTITION BY ", Sql::list(", ", keys)]),
        }
    }

    fn frame(&mut self, unit: &str, offsets: &[&str]) -> Sql {
        let bounds = [
            "UNBOUNDED PRECEDING",
            "PRECEDING",
            "CURRENT ROW",
            "FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let is_possible = |at: &usize| at.is_multiple_of(2) || !offsets.is_empty();
        let start = self
            .pick_if(&[0, 0, 1, 1, 1, 2, 3], is_possible)
            .unwrap_or(0);
        let end = self.pick_if(&[1, 2, 2, 3, 3, 4], |at| *at >= start && is_possible(at));
        let [start, end] = [start, end.unwrap_or(4)].map(|at| match at % 2 {
            0 => bounds[at].to_owned(),
            _ => format!("{} {}", self.pick(offsets), bounds[at]),
        });
        format!(" {unit} BETWEEN {start} AND {end}").into()
    }
}
