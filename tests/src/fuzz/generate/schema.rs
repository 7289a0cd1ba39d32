//! Tables, views that queries read, and indexes.

use super::queries::fenced;
use super::{Field, Generator, Table, TableKind};
use crate::fuzz::tree::{Sql, sql};
use crate::fuzz::types::Type;

/// How far the watermark is behind the newest row.
pub(super) const DELAY_SECONDS: u32 = 6;

impl Generator {
    pub(super) fn schema(&mut self) -> Vec<Sql> {
        self.palette = self.several(3, 4, |own| own.pick(&Type::STORED));
        let usual = self.pick(&[Type::Text, Type::Text, Type::Timestamp, Type::Price]);
        self.palette.push(usual);
        let mut statements = Vec::new();
        for _ in 0..self.between(2, 3) {
            let kinds = [
                TableKind::Keyed(1),
                TableKind::Keyed(2),
                TableKind::Heap,
                TableKind::Heap,
            ];
            let kind = self.pick(&kinds);
            statements.push(self.table(kind));
            statements.push(self.index());
        }
        if self.chance(0.3) {
            statements.push(self.table(TableKind::Stream));
        }
        for _ in 0..self.between(0, 2) {
            statements.extend(self.view());
        }
        statements
    }

    fn table(&mut self, kind: TableKind) -> Sql {
        let palette = self.palette.clone();
        let first = match kind {
            TableKind::Stream => self.pick(&[Type::Timestamp, Type::Zoned]),
            TableKind::Keyed(2) => {
                let is_key =
                    |of: &Type| of.is_comparable() && !matches!(of, Type::Ints | Type::Texts);
                self.pick_if(&palette, is_key).unwrap_or(Type::Small)
            }
            _ => Type::Small,
        };
        let mut types = vec![first, Type::Small];
        types.extend(self.several(2, 4, |own| own.pick(&palette)));
        let fields: Vec<Field> = types.into_iter().map(|of| self.field(of)).collect();
        let declare = |field: &Field| field.tie(format!("{} {}", field.name, field.of.sql()));
        let mut parts: Vec<Sql> = fields.iter().map(declare).collect();
        match kind {
            TableKind::Keyed(length) => {
                let key = Sql::list(", ", fields[..length].iter().map(|own| sql![&own.name]));
                parts.push(self.optional(sql!["PRIMARY KEY (", key, ")"]));
            }
            TableKind::Stream => {
                let time = &fields[0].name;
                let clause =
                    format!("WATERMARK FOR {time} AS {time} - INTERVAL '{DELAY_SECONDS}' SECOND");
                parts.push(fields[0].tie(self.optional(Sql::dialects(clause, ""))));
            }
            _ => {}
        }
        let Table { id, name, .. } = self.add_table("t", fields, kind);
        Sql::tied_to(
            id,
            sql!["CREATE TABLE ", name, " (", Sql::list(", ", parts), ")"],
        )
    }

    /// Perhaps an index on the newest table, which only we need.
    fn index(&mut self) -> Sql {
        let table = self.tables.last().expect("a table was made").clone();
        let mut fields = table.fields.clone();
        fields.retain(|field| field.of.is_comparable() && self.chance(0.3));
        fields.retain(|field| table.kind != TableKind::View || field.of != Type::Interval);
        if fields.is_empty() {
            return Sql::empty();
        }
        let key = Sql::list(", ", fields.iter().rev().map(|field| sql![&field.name]));
        let statement = sql![
            "CREATE INDEX ",
            self.name("i"),
            " ON ",
            &table.name,
            " (",
            key,
            ")"
        ];
        let statement = self.optional(Sql::dialects(statement, ""));
        let statement = fields
            .iter()
            .fold(statement, |inner, field| field.tie(inner));
        Sql::tied_to(table.id, statement)
    }

    fn view(&mut self) -> Vec<Sql> {
        self.reads_left = if self.is_large {
            1
        } else {
            self.pick(&[1, 1, 2])
        };
        let fields = self.fields(2, 3);
        let query = fenced(self.query(&fields, &[]));
        let Table { id, name, .. } = self.add_table("v", fields, TableKind::View);
        let ordinary = sql!["CREATE VIEW ", &name];
        if self.chance(0.5) {
            return vec![Sql::tied_to(id, sql![ordinary, " AS ", query])];
        }
        let stored = sql![
            "CREATE MATERIALIZED VIEW ",
            name,
            " WITH (mode = 'transactional')"
        ];
        let statement = sql![Sql::dialects(stored, ordinary), " AS ", query];
        vec![Sql::tied_to(id, statement), self.index()]
    }

    pub(super) fn add_table(&mut self, prefix: &str, fields: Vec<Field>, kind: TableKind) -> Table {
        let id = self.id();
        let name = format!("{prefix}{id}");
        let table = Table {
            id,
            name,
            fields,
            kind,
        };
        self.tables.push(table.clone());
        table
    }
}
