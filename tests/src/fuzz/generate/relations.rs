//! Items of `FROM`.

use super::queries::fenced;
use super::{Column, Field, Generator, Scope, Table, TableKind, columns_of, names};
use crate::fuzz::tree::{Role, Sql, sql};
use crate::fuzz::types::Type;

pub(super) struct Relation {
    pub(super) sql: Sql,
    pub(super) columns: Vec<Column>,
}

impl Generator {
    pub(super) fn relation(&mut self, outer: &[Column]) -> Relation {
        let Relation { sql, columns } = match self.between(0, 19) {
            0..=7 if self.reads_left > 1 => self.join(outer),
            8 | 9 if self.reads_left > 1 => self.lateral_join(outer),
            10 if self.reads_left > 1 => self.join_using(outer),
            11..=13 if self.reads_left > 0 => {
                let fields = self.fields(2, 3);
                self.derived(&fields, outer)
            }
            14 if self.chance(0.5) => self.constants(outer),
            _ => self.stored(),
        };
        let sql = self.piece(Role::Relation, sql);
        Relation { sql, columns }
    }

    pub(super) fn derived(&mut self, fields: &[Field], outer: &[Column]) -> Relation {
        // Nesting uses up reads too, or it would never end.
        self.reads_left -= i32::from(self.chance(0.5));
        let (query, alias) = (self.query(fields, outer), self.name("r"));
        Relation {
            columns: columns_of(&alias, fields),
            sql: sql!["(", fenced(query), ") ", alias],
        }
    }

    pub(super) fn stored(&mut self) -> Relation {
        self.reads_left -= 1;
        let tables = self.tables.clone();
        let with = self.pick_if(&tables, |table| table.kind == TableKind::With);
        let table = with
            .filter(|_| self.chance(0.6))
            .unwrap_or_else(|| self.pick(&tables));
        let alias = self.name("r");
        let mut columns = columns_of(&alias, &table.fields);
        let is_time = |field: &Field| matches!(field.of, Type::Timestamp | Type::Zoned);
        let time = match table.kind {
            TableKind::Stream if self.chance(0.6) => Some(table.fields[0].clone()),
            TableKind::Keyed(_) | TableKind::Heap if self.chance(0.25) => {
                self.pick_if(&table.fields, is_time)
            }
            _ => None,
        };
        let Some(time) = time else {
            let unpacked = self.elements(&mut columns);
            let sql = sql![&table.name, " ", alias];
            let sql = unpacked.map_or(sql.clone(), |join| {
                let table = self.piece(Role::Relation, sql);
                sql!["(", table, join, ")"]
            });
            return Relation { sql, columns };
        };
        for name in ["window_start", "window_start", "window_end"] {
            let sql = format!("{alias}.{name}").into();
            columns.push(Column { sql, of: time.of });
        }
        let sql = sql![self.time_windows(&table, &time), " ", alias];
        Relation { sql, columns }
    }

    /// `tumble`, `hop` or `session`, which PostgreSQL has to spell out.
    fn time_windows(&mut self, table: &Table, time: &Field) -> Sql {
        let interval = |seconds: u32| format!("INTERVAL '{seconds} seconds'");
        let (name, epoch) = (&table.name, time.of.literal("epoch"));
        let (time, size) = (&time.name, interval(self.pick(&[5, 10, 12])));
        let timed = format!("(SELECT * FROM {name} WHERE {time} IS NOT NULL) timed");
        match self.between(0, 2) {
            0 => Sql::dialects(
                format!("tumble({name}, {time}, {size})"),
                format!(
                    "(SELECT *, window_start + {size} AS window_end FROM {timed},
                    date_bin({size}, {time}, {epoch}) window_start)"
                ),
            ),
            1 => {
                let slide = interval(self.pick(&[4, 5, 10]));
                Sql::dialects(
                    format!("hop({name}, {time}, {slide}, {size})"),
                    format!(
                        "(SELECT *, window_start + {size} AS window_end FROM {timed},
                        generate_series(date_bin({slide}, {time}, {epoch}), {time} - {size}, - {slide}) window_start
                        WHERE {time} < window_start + {size})"
                    ),
                )
            }
            _ => {
                let (argument, key) = match self.chance(0.7) {
                    true => (
                        format!(", {}", table.fields[1].name),
                        table.fields[1].name.as_str(),
                    ),
                    false => (String::new(), "true::int"),
                };
                Sql::dialects(
                    format!("session({name}, {time}, {size}{argument})"),
                    format!(
                        "(SELECT *, min({time}) OVER w AS window_start, max({time}) OVER w + {size} AS window_end
                        FROM (SELECT *, count(*) FILTER (WHERE is_first) OVER (PARTITION BY {key} ORDER BY {time}) AS number
                        FROM (SELECT *, {time} >= lag({time}) OVER (PARTITION BY {key} ORDER BY {time}) + {size} AS is_first
                        FROM {timed}) marked) numbered WINDOW w AS (PARTITION BY {key}, number))"
                    ),
                )
            }
        }
    }

    /// Perhaps a join with the elements of an array or a series, which it adds to `columns`.
    fn elements(&mut self, columns: &mut Vec<Column>) -> Option<Sql> {
        let is_series = self.chance(0.03);
        let source = self.pick_if(columns, |column| match column.of {
            Type::Ints | Type::Texts => true,
            of => of == Type::Small && is_series,
        });
        let Column { sql, of } = source.filter(|_| is_series || self.chance(0.35))?;
        let (call, of) = match of {
            Type::Ints => (sql!["unnest(", sql, ")"], Type::Int),
            Type::Texts => (sql!["unnest(", sql, ")"], Type::Text),
            _ => (sql!["generate_series(1, ", sql, " % 4)"], Type::Small),
        };
        let mut fields = vec![self.field(of)];
        let numbered = self.pick(&["", "", " WITH ORDINALITY"]);
        if !numbered.is_empty() {
            fields.push(self.field(Type::Big));
        }
        let alias = self.name("r");
        columns.extend(columns_of(&alias, &fields));
        let declared = Sql::list(", ", fields.iter().map(|field| sql![&field.name]));
        let elements = sql![call, numbered, " ", alias, " (", declared, ")"];
        Some(match self.chance(0.6) {
            true => sql![" CROSS JOIN ", elements],
            false => sql![" LEFT JOIN ", elements, " ON true"],
        })
    }

    fn constants(&mut self, outer: &[Column]) -> Relation {
        let (fields, alias) = (self.fields(1, 2), self.name("r"));
        let scope = Scope::new(Vec::new(), outer);
        let rows = self.several(1, 3, |own| {
            let values = fields
                .iter()
                .map(|field| field.tie(own.value(field.of, &scope, 0)));
            let row = sql!["(", Sql::list(", ", values), ")"];
            own.optional(row)
        });
        Relation {
            sql: sql![
                "(VALUES ",
                Sql::list(", ", rows),
                ") ",
                &alias,
                " (",
                names(&fields),
                ")"
            ],
            columns: columns_of(&alias, &fields),
        }
    }

    /// The left side of a join, which leaves a read for the right.
    fn left_side(&mut self, outer: &[Column]) -> Relation {
        self.reads_left -= 1;
        let left = self.relation(outer);
        self.reads_left += 1;
        left
    }

    fn join(&mut self, outer: &[Column]) -> Relation {
        let (left, right) = (self.left_side(outer), self.relation(outer));
        self.joined(left, right, outer)
    }

    pub(super) fn joined(&mut self, left: Relation, right: Relation, outer: &[Column]) -> Relation {
        let columns = [&left.columns[..], &right.columns].concat();
        let kind = self.choose_within(" {|||LEFT |LEFT |LEFT |RIGHT |FULL |FULL |CROSS }JOIN ");
        let mut conditions = Vec::new();
        if kind.contains("FULL") {
            // PostgreSQL needs an equality between the sides, so it gets one that always holds.
            let [one, other] =
                [&left, &right].map(|side| sql!["num_nulls(", &side.columns[0].sql, ") * 0"]);
            conditions.push(Sql::dialects("", sql![one, " = ", other]));
        }
        let on = match kind.contains("CROSS") {
            true => Sql::empty(),
            false => {
                conditions.extend(self.join_conditions(&left.columns, &right.columns, outer));
                sql![" ON ", Sql::list(" AND ", conditions)]
            }
        };
        let sql = sql!["(", left.sql, kind, right.sql, on, ")"];
        Relation { sql, columns }
    }

    fn join_conditions(&mut self, left: &[Column], right: &[Column], outer: &[Column]) -> Vec<Sql> {
        let scope = Scope::new([left, right].concat(), outer);
        let first = match self.chance(0.85) {
            true => self.link(left, right),
            false => self.condition(&scope),
        };
        let second = self.sometimes(0.1, |own| own.link(left, right));
        vec![
            first,
            second,
            self.sometimes(0.25, |own| own.condition(&scope)),
        ]
    }

    fn lateral_join(&mut self, outer: &[Column]) -> Relation {
        let (left, fields) = (self.left_side(outer), self.fields(1, 2));
        let right = self.derived(&fields, &[&left.columns, outer].concat());
        let kind = self.pick(&[" CROSS JOIN", " JOIN", " LEFT JOIN", " LEFT JOIN"]);
        let on = match kind {
            " CROSS JOIN" => Sql::empty(),
            _ if self.chance(0.6) => " ON true".into(),
            _ => sql![" ON ", self.link(&left.columns, &right.columns)],
        };
        Relation {
            sql: sql!["(", left.sql, kind, " LATERAL ", right.sql, on, ")"],
            columns: [left.columns, right.columns].concat(),
        }
    }

    fn join_using(&mut self, outer: &[Column]) -> Relation {
        let key = self.fields(1, 1);
        let [left, right] = [(); 2].map(|()| {
            let fields = [key.clone(), self.fields(1, 1)].concat();
            self.derived(&fields, outer)
        });
        let kind = self.choose_within(" {|LEFT |RIGHT |FULL }JOIN ");
        let sql = match self.chance(0.7) {
            true => sql![
                "(",
                left.sql,
                kind,
                right.sql,
                " USING (",
                &key[0].name,
                "))"
            ],
            false => sql!["(", left.sql, " NATURAL", kind, right.sql, ")"],
        };
        let merged = Column {
            sql: sql![&key[0].name],
            of: key[0].of,
        };
        let columns = [left.columns, right.columns, vec![merged; 2]].concat();
        Relation { sql, columns }
    }
}
