//! Reports in layers: groups, joins and windows over one another that pass bare columns on.
//!
//! An optimizer reasons about such columns: which are unique, equal, constant, sorted or never NULL.
//! The expressions of other queries mostly hide them from it.

use std::collections::HashSet;
use std::rc::Rc;

use rand::seq::SliceRandom;

use super::queries::fenced;
use super::relations::Relation;
use super::{Column, Field, Generator, Scope, columns_of, names};
use crate::fuzz::tree::{Dialect, Role, Sql, sql};
use crate::fuzz::types::Type;

struct Layer {
    query: Sql,
    fields: Vec<Field>,
}

impl Generator {
    pub(super) fn layered_query(&mut self) -> Sql {
        // Without reads, no condition has a subquery.
        self.reads_left = 0;
        let depth = self.pick(&[1, 2, 2, 2, 3]);
        let Layer { query, fields } = self.layer(depth);
        if self.chance(0.5) {
            return query;
        }
        let sorted = sql![query, self.total_order(&fields)];
        self.piece(Role::SortedQuery, sorted)
    }

    /// `depth` is the number of layers beneath it.
    fn layer(&mut self, depth: usize) -> Layer {
        let Relation { sql, mut columns } = self.layer_input(depth);
        columns.retain(|column| column.of.is_comparable());
        let filter = self.sometimes(0.3, |own| {
            let about = own.some_of(&columns);
            let conditions = own.several(1, 3, |own| {
                let condition = own.plain_condition(&about);
                own.optional(condition)
            });
            sql![" WHERE ", Sql::list(" AND ", conditions)]
        });
        let (rows, shape) = (Scope::new(columns, &[]), self.between(0, 9));
        let (mut shown, mut group_by) = (self.some_of(&rows.columns), Sql::empty());
        let has_sets = shape <= 4 && self.chance(0.1);
        match shape {
            0..=4 => (shown, group_by) = self.layer_groups(rows, has_sets),
            5 if !shown.is_empty() => {
                let call = self.choose_within("{rank()|dense_rank()|count(*)} OVER (");
                let sql = sql![call, self.window_by_peers(&rows), ")"];
                shown.push(Column { sql, of: Type::Big });
            }
            _ => {}
        }
        if shown.is_empty() || self.chance(0.12) {
            let (sql, of) = (self.literal_or_null(Type::Small), Type::Small);
            shown.push(Column { sql, of });
        }
        let fields: Vec<Field> = shown.iter().map(|column| self.field(column.of)).collect();
        let item =
            |(column, field): (&Column, &Field)| field.tie(sql![&column.sql, " AS ", &field.name]);
        let list = Sql::list(", ", shown.iter().zip(&fields).map(item));
        let chance = match shape {
            _ if has_sets => 0.0,
            0..=7 => 0.08,
            _ => 1.0,
        };
        let distinct = self.sometimes(chance, |_| "DISTINCT ".into());
        let query = sql!["SELECT ", distinct, list, " FROM ", sql, filter, group_by];
        let query = self.piece(Role::Query, if has_sets { fenced(query) } else { query });
        Layer { query, fields }
    }

    /// Several of these on one column may imply or contradict each other.
    fn plain_condition(&mut self, columns: &[Column]) -> Sql {
        let Some(Column { sql, of }) = self.pick_if(columns, |_| true) else {
            return "true".into();
        };
        let operator = self.choose_within(" {=|<>|<|<=|<=|>|>=|>=} ");
        match self.between(0, 9) {
            0..=2 => sql![sql, operator, self.literal_or_null(of)],
            3..=5 => sql![self.literal_or_null(of), operator, sql],
            6 => self.lookup(columns),
            7 => self.link(columns, columns),
            _ => {
                let [one, other] = [(); 2].map(|()| self.plain_condition(columns));
                sql![
                    self.pick(&["(", "(", "NOT ("]),
                    one,
                    self.pick(&[" OR ", " OR ", " AND "]),
                    other,
                    ")"
                ]
            }
        }
    }

    /// Mostly the first comes first, so that one key runs through all layers.
    fn some_of(&mut self, columns: &[Column]) -> Vec<Column> {
        let Some(first) = columns.first() else {
            return Vec::new();
        };
        let count = self.pick(&[1, 1, 2, 2, 3]);
        let mut picked = self.several(count, count, |own| own.pick(columns));
        if self.chance(0.75) {
            picked[0] = first.clone();
        }
        picked
    }

    /// What is selected, and the `GROUP BY`.
    fn layer_groups(&mut self, rows: Scope, has_sets: bool) -> (Vec<Column>, Sql) {
        let mut keys = self.some_of(&rows.columns);
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(key.sql.text(Dialect::Ours)));
        let written: Vec<Sql> = keys.iter().map(|key| self.optional(&key.sql)).collect();
        let group_by = match written.len() {
            0 => Sql::empty(),
            _ if has_sets => sql![" GROUP BY ", self.grouping_sets(written)],
            _ => sql![" GROUP BY ", Sql::list(", ", written)],
        };
        keys.retain(|_| self.chance(0.85));
        let scope = Scope {
            group: Some(Rc::new(rows)),
            ..Scope::default()
        };
        if keys.is_empty() || self.chance(0.6) {
            let of = self.pick(&[Type::Big, Type::Small]);
            keys.extend(self.aggregate(of, &scope).map(|sql| Column { sql, of }));
        }
        (keys, group_by)
    }

    fn layer_input(&mut self, depth: usize) -> Relation {
        let mut input = self.layer_beneath(depth);
        if depth > 0 && self.chance(0.55) {
            let other_depth = self.pick(&[0, 0, 1]);
            let other = self.layer_beneath(other_depth);
            let columns = [&input.columns[..], &other.columns].concat();
            let Relation { sql, .. } = match self.chance(0.6) {
                true => self.joined(input, other, &[]),
                false => self.joined(other, input, &[]),
            };
            input = Relation { sql, columns };
        }
        input.sql = self.piece(Role::Relation, input.sql);
        input
    }

    fn layer_beneath(&mut self, depth: usize) -> Relation {
        let Some(depth) = depth.checked_sub(1) else {
            let mut table = self.stored();
            table.columns.shuffle(&mut self.random);
            return table;
        };
        let Layer { query, mut fields } = self.layer(depth);
        let query = match self.between(0, 15) {
            0 => {
                let limit = self.pick(&["", " LIMIT 3", " LIMIT 2 OFFSET 1"]);
                let sorted = sql![query, self.total_order(&fields), limit];
                self.piece(Role::SortedQuery, sorted)
            }
            1 => {
                let (columns, [one, other]) = (names(&fields), [(); 2].map(|()| self.name("r")));
                let operator = self.choose_within(" {UNION|UNION ALL|UNION ALL|INTERSECT} ");
                let side = |alias| sql!["SELECT ", &columns, " FROM (", &query, ") ", alias];
                sql![side(one), operator, side(other)]
            }
            2 => {
                let (copy, alias) = (self.field(Type::Small), self.name("r"));
                let list = sql![names(&fields), ", unnest(ARRAY[2, 1, 2]) AS ", &copy.name];
                fields.push(copy);
                sql!["SELECT ", list, " FROM (", query, ") ", alias]
            }
            _ => query,
        };
        let alias = self.name("r");
        Relation {
            columns: columns_of(&alias, &fields),
            sql: sql!["(", query, ") ", alias],
        }
    }
}
