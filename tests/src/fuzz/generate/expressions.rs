//! Expressions of a wanted type.

use super::{Column, Field, Generator, Scope, Windows, templates};
use crate::fuzz::tree::{Dialect, Role, Sql, sql};
use crate::fuzz::types::Type;

/// The clauses of an aggregate or window function that a template leaves open.
#[derive(Default)]
pub(super) struct Call {
    pub(super) is_distinct: bool,
    /// `FILTER` and `OVER`.
    pub(super) tail: Option<Sql>,
    pub(super) is_window: bool,
}

impl Generator {
    pub(super) fn value(&mut self, of: Type, scope: &Scope, depth: usize) -> Sql {
        let body = self.bare_value(of, scope, depth);
        self.piece(Role::Value(of), body)
    }

    fn bare_value(&mut self, of: Type, scope: &Scope, depth: usize) -> Sql {
        let column = self.column(of, scope);
        if !matches!(scope.windows, Windows::None)
            && self.chance(0.7)
            && let Some(call) = self.window_call(of, scope)
        {
            return call;
        }
        if scope.group.is_some()
            && self.chance(if column.is_some() { 0.4 } else { 0.9 })
            && let Some(call) = self.aggregate(of, scope)
        {
            return call;
        }
        if depth > 0 && self.reads_left > 0 && self.chance(0.12) {
            match of {
                Type::Bool => return self.subquery_test(scope),
                Type::Json | Type::Approx => {}
                _ => return self.scalar_subquery(of, scope),
            }
        }
        let is_computed = matches!(of, Type::Approx | Type::Risky)
            || (depth > 0 && self.chance(if column.is_some() { 0.3 } else { 0.85 }));
        if !is_computed {
            let column = column.filter(|_| self.chance(0.88));
            return column.map_or_else(|| self.literal_or_null(of), |column| column.sql);
        }
        let template = match of {
            Type::Bool if self.chance(0.6) => self.pick(templates::COMPARISONS),
            _ if of.is_comparable() && self.chance(0.3) => self.pick(templates::CONDITIONALS),
            _ => self.template_for(templates::scalars(of), scope),
        };
        self.expand(
            template,
            of,
            scope,
            depth.saturating_sub(1),
            &Call::default(),
        )
    }

    fn column(&mut self, of: Type, scope: &Scope) -> Option<Column> {
        let is_fit = |column: &Column| column.of.fits(of);
        let own = self.pick_if(&[&scope.columns[..], &scope.computed].concat(), is_fit);
        match own.is_none() || self.chance(0.2) {
            true => self.pick_if(&scope.outer, is_fit).or(own),
            false => own,
        }
    }

    /// Prefers one that can use a column.
    pub(super) fn template_for(&mut self, choices: &[&'static str], scope: &Scope) -> &'static str {
        let holes: Vec<String> = (scope.columns.iter())
            .map(|column| format!("${:?}", column.of).to_lowercase())
            .chain(["$same", "$any", "(*)"].map(str::to_owned))
            .collect();
        let is_useful = |template: &&str| holes.iter().any(|hole| template.contains(hole));
        let useful = self
            .pick_if(choices, is_useful)
            .filter(|_| self.chance(0.85));
        useful.unwrap_or_else(|| self.pick(choices))
    }

    pub(super) fn expand(
        &mut self,
        template: &str,
        of: Type,
        scope: &Scope,
        depth: usize,
        call: &Call,
    ) -> Sql {
        let any = self.operand_type(scope);
        let (mut parts, mut rest) = (Vec::new(), &self.choose_within(template)[..]);
        let mut first_argument = None;
        while let Some((before, after)) = rest.split_once('$') {
            let length = after.find(|letter: char| !letter.is_ascii_lowercase());
            let (name, after) = after.split_at(length.unwrap_or(after.len()));
            let part = match name {
                "" => "$".into(),
                "same" => self.value(of, scope, depth),
                "any" => self.value(any, scope, depth),
                "literal" => self.literal_or_null(any),
                "exact" => {
                    let float = self.value(Type::Float, scope, depth);
                    sql![float, Sql::dialects("", "::text::numeric")]
                }
                "decimals" => Sql::dialects("", " + 0.00000"),
                "distinct" if call.is_distinct => self.optional("DISTINCT "),
                "order" if !call.is_window => {
                    let argument = first_argument
                        .as_ref()
                        .expect("an argument comes before its order");
                    let chance = if call.is_distinct { 0.0 } else { 0.6 };
                    let key = self.sometimes(chance, |own| {
                        sql![own.value(any, scope, 0), own.direction(), ", "]
                    });
                    sql![" ORDER BY ", key, argument, self.direction()]
                }
                "distinct" | "order" => Sql::empty(),
                "tail" => call.tail.clone().unwrap_or_else(Sql::empty),
                _ => {
                    let of = Type::named(name).expect("templates name only types");
                    let argument = self.value(of, scope, depth);
                    first_argument.get_or_insert_with(|| argument.clone());
                    argument
                }
            };
            parts.extend([before.into(), part]);
            rest = after;
        }
        parts.push(rest.into());
        Sql::list("", parts)
    }

    pub(super) fn choose_within(&mut self, mut template: &str) -> String {
        let mut text = String::new();
        while let Some((before, after)) = template.split_once('{') {
            let (choices, after) = after.split_once('}').expect("braces are closed");
            text += before;
            text += self.pick(&choices.split('|').collect::<Vec<_>>());
            template = after;
        }
        text + template
    }

    pub(super) fn operand_type(&mut self, scope: &Scope) -> Type {
        let column = self.pick_if(&scope.columns, |column| column.of.is_comparable());
        column.map_or(Type::Small, |column| column.of)
    }

    pub(super) fn aggregate(&mut self, of: Type, scope: &Scope) -> Option<Sql> {
        let mut rows = Scope::clone(scope.group.as_ref()?);
        if scope.has_grouping_sets && of == Type::Small && self.chance(0.4) {
            let keys = self.several(1, 2, |own| own.pick(&scope.columns).sql);
            return Some(sql!["grouping(", Sql::list(", ", keys), ")"]);
        }
        let choices = match self.chance(0.08) {
            true => templates::ordered_sets(of),
            false => &[],
        };
        let choices = [choices, templates::aggregates(of)]
            .into_iter()
            .find(|choices| !choices.is_empty())?;
        let template = self.template_for(choices, &rows);
        loop {
            let call = Call {
                is_distinct: self.chance(0.2),
                tail: Some(self.filter(&rows)),
                is_window: false,
            };
            let depth = self.pick(&[0, 0, 1]);
            let aggregate = self.expand(template, of, &rows, depth, &call);
            // An aggregate of only outer columns would belong to the outer query.
            let text = aggregate.text(Dialect::Ours);
            let is_used = |column: &Column| text.contains(&column.sql.text(Dialect::Ours));
            if rows.outer.is_empty() || rows.columns.iter().any(is_used) {
                return Some(aggregate);
            }
            rows.outer.clear();
        }
    }

    pub(super) fn filter(&mut self, scope: &Scope) -> Sql {
        self.sometimes(0.15, |own| {
            sql![" FILTER (WHERE ", own.condition(scope), ")"]
        })
    }

    pub(super) fn condition(&mut self, scope: &Scope) -> Sql {
        let body = if self.reads_left > 0 && self.chance(0.45) {
            self.subquery_test(scope)
        } else if self.chance(0.7) {
            let (template, depth) = (self.pick(templates::COMPARISONS), self.pick(&[0, 1, 1]));
            self.expand(template, Type::Bool, scope, depth, &Call::default())
        } else {
            self.bare_value(Type::Bool, scope, 2)
        };
        self.piece(Role::Value(Type::Bool), body)
    }

    /// A condition that a key or an index could answer.
    pub(super) fn lookup(&mut self, columns: &[Column]) -> Sql {
        let Some(Column { sql, of }) = self.pick_if(columns, |column| column.of.is_comparable())
        else {
            return "true".into();
        };
        let (one, other) = (self.literal(of), self.literal(of));
        match self.between(0, 7) {
            0 => sql![sql, " IS NULL"],
            1 => sql![sql, " BETWEEN ", one, " AND ", other],
            2 => sql![sql, " IN (", one, ", ", other, ")"],
            3 | 4 => sql![sql, self.pick(&[" < ", " <= ", " > ", " >= "]), one],
            _ => sql![sql, " = ", one],
        }
    }

    /// Compares a column of each side, mostly for equality.
    pub(super) fn link(&mut self, left: &[Column], right: &[Column]) -> Sql {
        let has_partner = |own: &Column| right.iter().any(|other| own.of.compares_with(other.of));
        let Some(one) = self.pick_if(left, has_partner) else {
            return "true".into();
        };
        let other = self.pick_if(right, |other| one.of.compares_with(other.of));
        let operator = match self.between(0, 9) {
            0 | 1 => " IS NOT DISTINCT FROM ",
            2 | 3 => self.pick(&[" < ", " <= ", " > ", " <> "]),
            _ => " = ",
        };
        let body = sql![
            "(",
            one.sql,
            operator,
            other.expect("it has a partner").sql,
            ")"
        ];
        self.piece(Role::Value(Type::Bool), body)
    }

    fn subquery_test(&mut self, scope: &Scope) -> Sql {
        let of = self.operand_type(scope);
        let (field, outer) = (self.field(of), self.correlation(scope));
        if self.chance(0.1) {
            let fields = [field, self.field(Type::Small)];
            let row = fields
                .iter()
                .map(|field| field.tie(self.value(field.of, scope, 0)));
            let (row, test) = (Sql::list(", ", row), self.pick(&[") IN (", ") NOT IN ("]));
            return sql!["((", row, test, self.subquery(&fields, &outer), "))"];
        }
        let query = self.subquery(&[field], &outer);
        let test = self
            .choose_within("{EXISTS|NOT EXISTS|IN|NOT IN|= ANY|<> ALL|< ANY|>= ALL|= ALL|<> ANY}");
        match test.ends_with("EXISTS") {
            true => sql!["(", test, " (", query, "))"],
            false => sql!["(", self.value(of, scope, 0), " ", test, " (", query, "))"],
        }
    }

    fn scalar_subquery(&mut self, of: Type, scope: &Scope) -> Sql {
        let outer = self.correlation(scope);
        if matches!(of, Type::Ints | Type::Texts) && self.chance(0.5) {
            let field = self.field(if of == Type::Ints {
                Type::Int
            } else {
                Type::Text
            });
            let rows = sql!["(", self.query(&[field], &outer), ") ", self.name("r")];
            return sql![
                "ARRAY(SELECT * FROM ",
                rows,
                " ORDER BY 1",
                self.direction(),
                ")"
            ];
        }
        let query = if of == Type::Risky {
            let field = self.field(Type::Small);
            self.subquery(&[field], &outer)
        } else {
            let field = self.field(of);
            self.one_row(field, &outer)
        };
        sql!["(", query, ")"]
    }

    /// Our parser takes no subquery that begins with a parenthesis.
    fn subquery(&mut self, fields: &[Field], outer: &[Column]) -> Sql {
        let query = self.query(fields, outer);
        match query.text(Dialect::Ours).starts_with('(') {
            true => {
                let wrapped = sql!["SELECT * FROM (", query, ") ", self.name("r")];
                self.piece(Role::Query, wrapped)
            }
            false => query,
        }
    }

    fn correlation(&mut self, scope: &Scope) -> Vec<Column> {
        if self.chance(0.7) {
            scope.visible()
        } else {
            Vec::new()
        }
    }
}
