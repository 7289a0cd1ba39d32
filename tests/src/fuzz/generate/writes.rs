//! Transactions.

use super::schema::DELAY_SECONDS;
use super::{Generator, Scope, Table, TableKind, columns_of, names};
use crate::fuzz::case::Transaction;
use crate::fuzz::tree::{Role, Sql, sql};
use crate::fuzz::types::Type;

impl Generator {
    pub(super) fn transaction(&mut self, is_first: bool) -> Transaction {
        let mut tables = self.tables.clone();
        tables.retain(|table| table.kind != TableKind::View);
        let mut writes = Vec::new();
        for table in &tables {
            let own = match is_first {
                true if self.is_large && table.id == tables[0].id => {
                    vec![self.insert(table, 60, 100)]
                }
                true if self.chance(0.08) => Vec::new(),
                true => vec![self.insert(table, 4, 8)],
                false => self.several(0, 3, |own| own.write(table)),
            };
            for write in own {
                writes.push(Sql::tied_to(table.id, self.optional(write)));
            }
        }
        let commits = is_first || self.chance(0.9);
        Transaction { writes, commits }
    }

    fn write(&mut self, table: &Table) -> Sql {
        self.reads_left = 0;
        let write = match self.between(0, 19) {
            _ if table.kind == TableKind::Stream => self.insert(table, 1, 3),
            0..=6 => self.insert(table, 1, 3),
            7..=13 => self.update(table),
            14..=18 => sql!["DELETE FROM ", &table.name, self.some_rows(table)],
            _ => sql![self.pick(&["DELETE FROM ", "TRUNCATE "]), &table.name],
        };
        match self.chance(0.07) {
            true => sql!["SAVEPOINT s; ", write, "; ROLLBACK TO s"],
            false => write,
        }
    }

    fn insert(&mut self, table: &Table, least: usize, most: usize) -> Sql {
        let mut rows = self.several(least, most, |own| own.row(table));
        if self.chance(0.4) {
            rows.extend(rows.last().cloned());
        }
        let rows: Vec<Sql> = rows.into_iter().map(|row| self.optional(row)).collect();
        let on_conflict = match table.kind {
            TableKind::Keyed(length) if rows.len() <= 2 && self.chance(0.6) => {
                let (key, field) = (
                    names(&table.fields[..length]),
                    self.pick(&table.fields[length..]),
                );
                let set = format!("{0} = excluded.{0}", field.name);
                self.optional(sql![" ON CONFLICT (", key, ") DO UPDATE SET ", set])
            }
            TableKind::Keyed(_) => self.optional(" ON CONFLICT DO NOTHING"),
            _ => Sql::empty(),
        };
        sql![
            "INSERT INTO ",
            &table.name,
            " VALUES ",
            Sql::list(", ", rows),
            on_conflict
        ]
    }

    fn row(&mut self, table: &Table) -> Sql {
        let mut values = Vec::new();
        for (at, field) in table.fields.iter().enumerate() {
            let value = match table.kind {
                TableKind::Stream if at == 0 => self.punctual_time(field.of),
                _ if at == 0 && self.is_large && field.of == Type::Small => {
                    self.between(0, 70).to_string().into()
                }
                TableKind::Keyed(1) if at == 0 => self.between(0, 7).to_string().into(),
                TableKind::Keyed(length) if at < length => self.literal(field.of),
                _ if self.chance(0.15) => "NULL".into(),
                _ => self.literal(field.of),
            };
            values.push(field.tie(match table.kind {
                TableKind::Stream if at == 0 => value,
                _ => self.piece(Role::Value(field.of), value),
            }));
        }
        sql!["(", Sql::list(", ", values), ")"]
    }

    /// Out of order, but never behind the watermark: PostgreSQL would keep a late row.
    fn punctual_time(&mut self, of: Type) -> Sql {
        self.clock_seconds += self.pick(&[0, 1, 2, 5, 11]);
        let seconds = self.clock_seconds + self.pick(&[0, 1, DELAY_SECONDS - 1]);
        let time = format!("2024-03-31 00:{:02}:{:02}+00", seconds / 60, seconds % 60);
        of.literal(if of == Type::Zoned {
            &time
        } else {
            time.trim_end_matches("+00")
        })
        .into()
    }

    fn update(&mut self, table: &Table) -> Sql {
        let field = self.pick(&table.fields);
        let value = match field.of {
            Type::Small if self.chance(0.5) => {
                let scope = Scope::new(columns_of(&table.name, &table.fields), &[]);
                self.value(Type::Small, &scope, 1)
            }
            of => self.literal_or_null(of),
        };
        let set = field.tie(sql![" SET ", &field.name, " = ", value]);
        field.tie(sql!["UPDATE ", &table.name, set, self.some_rows(table)])
    }

    fn some_rows(&mut self, table: &Table) -> Sql {
        let columns = columns_of(&table.name, &table.fields);
        let known = if self.chance(0.6) {
            &columns[..1]
        } else {
            &columns
        };
        let condition = self.lookup(known);
        self.optional(sql![" WHERE ", condition])
    }
}
