//! Schemas, tables and records.

use sluicedb_archive::ColumnType;
use sluicedb_archive::backend::{StoredColumn, Table};

use super::{Schema, Statement, column, columns, quoted, type_name};

fn declared(own: &StoredColumn) -> String {
    let collation = if own.column_type == ColumnType::Text {
        " COLLATE \"C\""
    } else {
        ""
    };
    format!(
        "{} {}{collation}",
        column(&own.name),
        type_name(own.column_type)
    )
}

impl Schema {
    /// Waits for whoever else is creating it, then tells whether the schema is there.
    pub(crate) fn claim(&self) -> [Statement; 2] {
        [
            "SELECT pg_advisory_xact_lock(hashtext($1))",
            "SELECT FROM pg_namespace WHERE nspname = $1",
        ]
        .map(|text| {
            let mut statement = Statement::new(text.to_owned());
            statement.text(&self.0);
            statement
        })
    }

    /// An administrator may have made the schema for a role that can't.
    pub(crate) fn create(&self, has_schema: bool) -> String {
        let (revision, records) = (self.own("revision"), self.own("records"));
        let schema = (!has_schema).then(|| format!("CREATE SCHEMA {};", quoted(&self.0)));
        format!(
            "{} CREATE TABLE IF NOT EXISTS {revision} (value bigint NOT NULL); \
             CREATE TABLE IF NOT EXISTS {records} (key text PRIMARY KEY, value text NOT NULL); \
             INSERT INTO {revision} SELECT extract(epoch FROM clock_timestamp()) * 1000000 \
             WHERE NOT EXISTS (SELECT FROM {revision})",
            schema.unwrap_or_default()
        )
    }

    pub(crate) fn delete(&self) -> String {
        format!("DROP SCHEMA IF EXISTS {} CASCADE", quoted(&self.0))
    }

    pub(crate) fn revision(&self) -> Statement {
        Statement::new(format!("SELECT value FROM {}", self.own("revision")))
    }

    /// The revision beside each record, or beside NULLs if there is none.
    pub(crate) fn records(&self) -> Statement {
        let (revision, records) = (self.own("revision"), self.own("records"));
        Statement::new(format!(
            "SELECT v.value, r.key, r.value FROM {revision} v LEFT JOIN {records} r ON true"
        ))
    }

    /// Gives a row if it was the revision. Other commits then wait for this one.
    pub(crate) fn raise_revision(&self, from: u64) -> Statement {
        let mut statement = Statement::default();
        let (table, from) = (self.own("revision"), statement.number(from));
        statement.with(format!(
            "UPDATE {table} SET value = value + 1 WHERE value = {from} RETURNING 1"
        ))
    }

    pub(crate) fn set_record(&self, key: &str, value: Option<&str>) -> Statement {
        let mut statement = Statement::default();
        let (table, key) = (self.own("records"), statement.text(key));
        let text = match value.map(|own| statement.text(own)) {
            Some(value) => format!(
                "INSERT INTO {table} VALUES ({key}, {value}) \
                 ON CONFLICT (key) DO UPDATE SET value = excluded.value"
            ),
            None => format!("DELETE FROM {table} WHERE key = {key}"),
        };
        statement.with(text)
    }

    /// The server's own names for indexes could be those of other archives' tables.
    pub(crate) fn create_table(&self, table: &Table) -> String {
        let (id, key) = (&table.name, table.key());
        let (name, all): (String, Vec<String>) =
            (self.table(id), table.columns.iter().map(declared).collect());
        let mut script = format!(
            "CREATE TABLE {name} ({}, CONSTRAINT {} PRIMARY KEY ({})); \
             CREATE INDEX {} ON {name} (entity, {})",
            all.join(", "),
            quoted(&format!("k_{id}")),
            columns(key),
            quoted(&format!("e_{id}")),
            column(key[0]),
        );
        for (place, own) in table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, own)| own.is_indexed)
        {
            // A B-tree would refuse long texts.
            let method = if own.column_type == ColumnType::Text {
                " USING hash"
            } else {
                ""
            };
            let index = quoted(&format!("i{place}_{id}"));
            script += &format!(
                "; CREATE INDEX {index} ON {name}{method} ({})",
                column(&own.name)
            );
        }
        script
    }

    pub(crate) fn drop_table(&self, id: &str) -> String {
        format!("DROP TABLE IF EXISTS {}", self.table(id))
    }

    pub(crate) fn add_column(&self, id: &str, own: &StoredColumn) -> String {
        format!(
            "ALTER TABLE {} ADD COLUMN {}",
            self.table(id),
            declared(own)
        )
    }

    pub(crate) fn drop_column(&self, id: &str, name: &str) -> String {
        format!(
            "ALTER TABLE {} DROP COLUMN {}",
            self.table(id),
            column(name)
        )
    }

    pub(crate) fn vacuum(&self, id: &str) -> String {
        format!("VACUUM (ANALYZE) {}", self.table(id))
    }

    /// Its rows and bytes.
    pub(crate) fn size(&self, id: &str) -> Statement {
        let mut statement = Statement::default();
        let table = self.table(id);
        let name = statement.text(&table);
        statement.with(format!(
            "SELECT count(*), pg_total_relation_size({name}::regclass) FROM {table}"
        ))
    }
}
