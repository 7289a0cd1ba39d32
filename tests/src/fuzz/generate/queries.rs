//! Queries with wanted columns.

use std::rc::Rc;

use rand::seq::SliceRandom;

use super::relations::Relation;
use super::{Column, Field, Generator, Scope, TableKind, Windows, columns_of, names};
use crate::fuzz::tree::{Dialect, Role, Sql, sql};
use crate::fuzz::types::Type;

impl Generator {
    pub(super) fn outermost_query(&mut self) -> Sql {
        if !self.is_large && self.chance(0.25) {
            return self.layered_query();
        }
        self.reads_left = match self.is_large {
            true => self.pick(&[1, 1, 1, 2]),
            false => self.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 5]),
        };
        let mut fields = self.fields(1, 3);
        let last = match self.between(0, 9) {
            0 => Type::Approx,
            1 => Type::Risky,
            _ => return self.query(&fields, &[]),
        };
        fields.push(self.field(last));
        let body = match self.between(0, 9) {
            0..=3 => self.grouped(&fields, &[]),
            4 | 5 if last == Type::Approx => self.windowed(&fields, &[]),
            _ => self.plain("", &fields, &[]),
        };
        self.piece(Role::Query, body)
    }

    pub(super) fn query(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let body = match self.between(0, 29) {
            0..=5 => self.grouped(fields, outer),
            6..=8 if self.reads_left > 1 => self.set_operation(fields, outer),
            9 | 10 if self.reads_left > 1 => self.with(fields, outer),
            11..=14 if self.reads_left > 0 => self.windowed(fields, outer),
            15 if self.reads_left > 0 => self.first_of_groups(fields, outer),
            16 | 17 => self.plain("DISTINCT ", fields, outer),
            18 => return self.distinct_on(fields, outer),
            19 if self.chance(0.3) => {
                let scope = Scope::new(Vec::new(), outer);
                sql!["SELECT ", self.select_list(fields, &scope)]
            }
            _ => self.plain("", fields, outer),
        };
        let query = self.piece(Role::Query, body);
        if !self.chance(0.17) {
            return query;
        }
        let limit = self.choose_within(
            "{| LIMIT 1| LIMIT 2| LIMIT 3| LIMIT 0| LIMIT 2 OFFSET 1| OFFSET 2| FETCH FIRST 4 ROWS ONLY}",
        );
        let body = sql![query, self.total_order(fields), self.optional(limit)];
        self.piece(Role::SortedQuery, body)
    }

    /// A query that gives one row at most.
    pub(super) fn one_row(&mut self, field: Field, outer: &[Column]) -> Sql {
        let fields = [field];
        if self.chance(0.3) || super::templates::aggregates(fields[0].of).is_empty() {
            let query = self.plain("", &fields, outer);
            let limit = self.pick(&[" LIMIT 1", " LIMIT 1", " LIMIT 1 OFFSET 1"]);
            return sql![query, self.total_order(&fields), limit];
        }
        let (from, rows) = self.filtered_rows(outer);
        let scope = Scope {
            group: Some(Rc::new(rows)),
            ..Scope::new(Vec::new(), outer)
        };
        let call = self
            .aggregate(fields[0].of, &scope)
            .expect("the type has aggregates");
        let call = self.piece(Role::Value(fields[0].of), call);
        let having = self.sometimes(0.1, |own| sql![" HAVING ", own.condition(&scope)]);
        self.piece(Role::Query, sql!["SELECT ", call, from, having])
    }

    pub(super) fn total_order(&mut self, fields: &[Field]) -> Sql {
        let mut fields = fields.to_vec();
        fields.shuffle(&mut self.random);
        self.order_by(&fields)
    }

    fn order_by(&mut self, fields: &[Field]) -> Sql {
        let keys = fields
            .iter()
            .map(|field| field.tie(sql![&field.name, self.direction()]));
        sql![" ORDER BY ", Sql::list(", ", keys)]
    }

    fn select_list(&mut self, fields: &[Field], scope: &Scope) -> Sql {
        let item = |field: &Field| {
            let depth = self.pick(&[1, 1, 2]);
            field.tie(sql![
                self.value(field.of, scope, depth),
                " AS ",
                &field.name
            ])
        };
        Sql::list(", ", fields.iter().map(item))
    }

    /// `FROM` and `WHERE`.
    fn filtered_rows(&mut self, outer: &[Column]) -> (Sql, Scope) {
        // Sometimes a read is kept back for a subquery.
        let kept = i32::from(self.reads_left > 1 && self.chance(0.45));
        self.reads_left -= kept;
        let Relation { sql, mut columns } = self.relation(outer);
        self.reads_left += kept;
        let (mut items, mut conditions) = (vec![sql], Vec::new());
        if self.reads_left > 0 && self.chance(0.1) {
            let other = self.relation(outer);
            conditions.push(self.link(&columns, &other.columns));
            items.push(self.optional(other.sql));
            columns.extend(other.columns);
        }
        if !outer.is_empty() && self.chance(0.7) {
            conditions.push(self.link(&columns, outer));
        }
        if self.chance(0.08) {
            conditions.push(self.lookup(&columns));
        }
        conditions.extend(self.recent(&columns));
        let scope = Scope::new(columns, outer);
        if self.chance(if kept > 0 { 0.75 } else { 0.3 }) {
            conditions.push(self.condition(&scope));
        }
        let filter = self.sometimes(if conditions.is_empty() { 0.0 } else { 1.0 }, |own| {
            let conditions = conditions
                .into_iter()
                .map(|condition| own.optional(condition));
            sql![" WHERE ", Sql::list(" AND ", conditions)]
        });
        (sql![" FROM ", Sql::list(", ", items), filter], scope)
    }

    /// Perhaps a comparison with the clock. All times in the data are far from the present.
    fn recent(&mut self, columns: &[Column]) -> Option<Sql> {
        let time = self.pick_if(columns, |column| column.of.is_moment());
        let time = time.filter(|_| self.chance(0.05))?;
        let bound = " {>|>=|<|<|<=} {now()|now() - INTERVAL '1 hour'|date_trunc('day', now())|current_date}";
        Some(sql![time.sql, self.choose_within(bound)])
    }

    fn plain(&mut self, quantifier: &str, fields: &[Field], outer: &[Column]) -> Sql {
        let (from, mut scope) = self.filtered_rows(outer);
        if self.chance(0.06) && !is_risky(fields) {
            scope.windows = Windows::ByPeers;
        }
        sql![
            "SELECT ",
            self.optional(quantifier),
            self.select_list(fields, &scope),
            from
        ]
    }

    fn distinct_on(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let (from, scope) = self.filtered_rows(outer);
        let (keys, list) = (
            names(&fields[..fields.len().div_ceil(2)]),
            self.select_list(fields, &scope),
        );
        let query = sql![
            "SELECT DISTINCT ON (",
            keys,
            ") ",
            list,
            from,
            self.order_by(fields)
        ];
        self.piece(Role::SortedQuery, query)
    }

    fn grouped(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let (from, rows) = self.filtered_rows(outer);
        let mut scope = Scope::new(Vec::new(), outer);
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 3]) {
            let is_new = |column: &Column| {
                let text = column.sql.text(Dialect::Ours);
                // The key of a `USING` may be another name for one of the sides.
                text.contains('.')
                    && scope
                        .columns
                        .iter()
                        .all(|key| key.sql.text(Dialect::Ours) != text)
            };
            let is_key = |column: &Column| column.of.is_comparable() && is_new(column);
            let is_shown = |column: &Column| fields.iter().any(|field| column.of.fits(field.of));
            let shown = self.pick_if(&rows.columns, |column| is_key(column) && is_shown(column));
            let key = shown.or_else(|| self.pick_if(&rows.columns, is_key));
            scope.columns.extend(key);
        }
        scope.has_grouping_sets = !scope.columns.is_empty() && self.chance(0.25);
        if let Some(small) = self.pick_if(&rows.columns, |column| column.of == Type::Small)
            && !scope.has_grouping_sets
            && self.chance(0.2)
        {
            let sql = sql!["(", small.sql, self.pick(&[" % 2)", " / 2)"])];
            scope.computed.push(Column { sql, ..small });
        }
        let keys = scope.columns.iter().chain(&scope.computed);
        let keys: Vec<Sql> = keys.map(|key| self.optional(&key.sql)).collect();
        let group_by = match scope.has_grouping_sets {
            true => sql![" GROUP BY ", self.grouping_sets(keys)],
            false if keys.is_empty() => Sql::empty(),
            false => self.optional(sql![" GROUP BY ", Sql::list(", ", keys)]),
        };
        scope.group = Some(Rc::new(rows));
        // `HAVING` may be applied before or after a failing value is computed.
        let chance = if is_risky(fields) { 0.0 } else { 0.25 };
        let having = self.sometimes(chance, |own| sql![" HAVING ", own.condition(&scope)]);
        let may_skip_sort = scope.has_grouping_sets && from.text(Dialect::Ours).contains(" = ");
        if self.chance(chance / 2.0) && !may_skip_sort {
            scope.windows = Windows::ByPeers;
        }
        let query = sql![
            "SELECT ",
            self.select_list(fields, &scope),
            from,
            group_by,
            having
        ];
        if scope.has_grouping_sets {
            fenced(query)
        } else {
            query
        }
    }

    pub(super) fn grouping_sets(&mut self, keys: Vec<Sql>) -> Sql {
        let all = Sql::list(", ", keys.clone());
        match self.between(0, 3) {
            0 => sql!["ROLLUP (", all, ")"],
            1 if keys.len() < 3 => sql!["CUBE (", all, ")"],
            2 if keys.len() > 1 => sql![
                &keys[0],
                ", ROLLUP (",
                Sql::list(", ", keys[1..].to_vec()),
                ")"
            ],
            _ => {
                let sets = self.several(1, 2, |own| {
                    let keys = keys.iter().filter(|_| own.chance(0.5)).cloned();
                    let set = sql![", (", Sql::list(", ", keys), ")"];
                    own.optional(set)
                });
                sql!["GROUPING SETS ((", all, ")", Sql::list("", sets), ")"]
            }
        }
    }

    fn set_operation(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        self.reads_left -= 1;
        let left = self.query(fields, outer);
        self.reads_left += 1;
        let mut others = fields.to_vec();
        for field in &mut others {
            if self.chance(0.2) {
                field.of = field.of.narrower();
            }
        }
        let operator = self.choose_within(") {UNION|UNION|INTERSECT|EXCEPT|EXCEPT}{| ALL} (");
        sql!["(", left, operator, self.query(&others, outer), ")"]
    }

    fn with(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let (own, reads_left) = (self.fields(2, 3), self.reads_left);
        self.reads_left = 1;
        let definition = fenced(self.query(&own, outer));
        self.reads_left = reads_left - 1;
        let table = self.add_table("w", own, TableKind::With);
        let body = match self.chance(0.3) {
            true => self.grouped(fields, outer),
            false => self.plain("", fields, outer),
        };
        self.tables.pop();
        let body = self.piece(Role::Query, body);
        sql!["WITH ", table.name, " AS (", definition, ") ", body]
    }

    /// Reads a subquery of few columns, so that a window can be ordered by them all.
    fn windowed(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let mut inputs = self.fields(1, 2);
        inputs.push(self.field(Type::Small));
        let Relation { sql, columns } = self.derived(&inputs, outer);
        let scope = Scope {
            windows: Windows::Any(self.total_window(&inputs, &columns)),
            ..Scope::new(columns, outer)
        };
        sql!["SELECT ", self.select_list(fields, &scope), " FROM ", sql]
    }

    /// Top-N and deduplication.
    fn first_of_groups(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let mut inputs = self.fields(2, 3);
        let Relation { sql, columns } = self.derived(&inputs, outer);
        let call = match self.pick(&["row_number", "row_number", "rank", "dense_rank"]) {
            "row_number" => sql!["row_number() OVER (", self.total_window(&inputs, &columns)],
            rank => sql![
                rank,
                "() OVER (",
                self.window_by_peers(&Scope::new(columns, outer))
            ],
        };
        let (place, alias) = (self.field(Type::Big), self.name("r"));
        let ranked = sql!["SELECT *, ", call, ") AS ", &place.name, " FROM ", sql];
        let ranked = self.piece(Role::Query, ranked);
        let bound = self.choose_within(" {= 1|= 1|<= 1|<= 2|< 3|= 2|BETWEEN 2 AND 3}");
        let filter = self.optional(sql![" WHERE ", &place.name, bound]);
        inputs.push(place);
        let list = self.select_list(fields, &Scope::new(columns_of(&alias, &inputs), outer));
        sql!["SELECT ", list, " FROM (", ranked, ") ", alias, filter]
    }
}

/// PostgreSQL 15 has two faults in grouping sets. It does not sort by a key that a condition equates
/// with a constant, though some sets have NULL for it, and it takes two columns of a subquery that
/// select the same for one key. Behind this it has forgotten both.
pub(super) fn fenced(query: Sql) -> Sql {
    sql![
        Sql::dialects("", "SELECT * FROM (SELECT * FROM ("),
        query,
        Sql::dialects("", ") whole OFFSET 0) fence")
    ]
}

fn is_risky(fields: &[Field]) -> bool {
    fields.iter().any(|field| field.of == Type::Risky)
}
