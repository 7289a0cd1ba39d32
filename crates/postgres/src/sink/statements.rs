//! The SQL by which a table is kept equal to a query.

use sluicedb_connector::{Error, Result, Setup};
use sluicedb_rows::{Column, ColumnType};

use crate::connection::{identifier, literal};

/// Beside each target table: which sink writes to it, and the last version that it has.
pub(super) const POSITIONS: &str = "sluicedb_sinks";
/// The rows to remove, each with its number of copies.
const REMOVED: &str = "pg_temp.sluice_removed";
/// Unless the server knows how few those are, it scans the whole table for them.
pub(super) const COUNT_REMOVED: &str = "ANALYZE pg_temp.sluice_removed (sluice_copies)";

pub(super) struct Target {
    /// None for the first schema of the user's `search_path`.
    pub(super) schema: Option<String>,
    name: String,
    columns: Vec<Column>,
    /// The places of the columns by which a row is found quickly.
    pub(super) lookup: Vec<usize>,
    /// Whether those tell rows apart.
    is_keyed: bool,
}

impl Target {
    pub(super) fn new(setup: &Setup) -> Result<Self> {
        let wrong = |option: &str, why: &str| {
            Error::Options(format!("the option \"{option}\" is wrong: {why}"))
        };
        let (schema, name) = match setup.options.paths("table")?.as_deref() {
            None => (None, setup.name.clone()),
            Some([path]) if path.len() <= 2 => (
                (path.len() == 2).then(|| path[0].clone()),
                path[path.len() - 1].clone(),
            ),
            Some(_) => {
                return Err(wrong(
                    "table",
                    "it must be one name, perhaps after its schema",
                ));
            }
        };
        let place = |path: &Vec<String>| {
            let found = setup
                .columns
                .iter()
                .position(|own| own.name == path.join("."));
            found.ok_or_else(|| wrong("key", &format!("there is no column \"{}\"", path.join("."))))
        };
        let key = match setup.options.paths("key")? {
            Some(paths) => paths.iter().map(place).collect::<Result<_>>()?,
            None => setup.key.clone(),
        };
        let has_equality = |at: &usize| {
            let own = setup.columns[*at].column_type;
            own.element().unwrap_or(own) != ColumnType::Json
        };
        let is_keyed = !key.is_empty() && key.iter().all(has_equality);
        let first = (0..setup.columns.len())
            .find(|at| has_equality(at) && setup.columns[*at].column_type != ColumnType::Boolean);
        Ok(Self {
            schema,
            name,
            columns: setup.columns.clone(),
            lookup: if is_keyed { key } else { Vec::from_iter(first) },
            is_keyed,
        })
    }

    pub(super) fn beside(&self, name: &str) -> String {
        let schema = self.schema.as_deref().map(|own| identifier(own) + ".");
        schema.unwrap_or_default() + &identifier(name)
    }

    pub(super) fn table(&self) -> String {
        self.beside(&self.name)
    }

    /// As a value.
    pub(super) fn regclass(&self) -> String {
        format!("{}::regclass", literal(&self.table()))
    }

    fn list(
        &self,
        places: impl Iterator<Item = usize>,
        spell: impl Fn(&str) -> String,
        between: &str,
    ) -> String {
        let items: Vec<String> = places
            .map(|at| spell(&identifier(&self.columns[at].name)))
            .collect();
        items.join(between)
    }

    fn all(&self, prefix: &str) -> String {
        self.list(0..self.columns.len(), |own| format!("{prefix}{own}"), ", ")
    }

    pub(super) fn create_table(&self) -> String {
        let define =
            |own: &Column| format!("{} {}", identifier(&own.name), type_name(own.column_type));
        let (table, columns) = (
            self.table(),
            self.columns
                .iter()
                .map(define)
                .collect::<Vec<_>>()
                .join(", "),
        );
        let lookup = self.list(self.lookup.iter().copied(), str::to_owned, ", ");
        // A key may be NULL, so it can't be primary. A hash index takes text of any length.
        let index = match (
            self.is_keyed,
            self.lookup.first().map(|&at| self.columns[at].column_type),
        ) {
            (true, _) => format!("CREATE UNIQUE INDEX ON {table} ({lookup})"),
            (
                false,
                Some(
                    ColumnType::Text | ColumnType::Bytea | ColumnType::Jsonb | ColumnType::Array(_),
                ),
            ) => {
                format!("CREATE INDEX ON {table} USING hash ({lookup})")
            }
            (false, Some(_)) => format!("CREATE INDEX ON {table} ({lookup})"),
            (false, None) => String::new(),
        };
        // Without an identity, a publication of all tables would make the server refuse deletes.
        format!(
            "CREATE TABLE {table} ({columns}); ALTER TABLE {table} REPLICA IDENTITY FULL; {index}"
        )
    }

    /// It has the table's types, so a value is rounded there as it was when it was stored.
    pub(super) fn create_removed(&self) -> String {
        format!(
            "CREATE TEMPORARY TABLE sluice_removed ON COMMIT DELETE ROWS AS SELECT {}, 0::bigint AS sluice_copies FROM {} WITH NO DATA",
            self.all(""),
            self.table()
        )
    }

    pub(super) fn copy_added(&self) -> String {
        format!("COPY {} ({}) FROM STDIN", self.table(), self.all(""))
    }

    pub(super) fn copy_removed(&self) -> String {
        format!("COPY {REMOVED} FROM STDIN")
    }

    /// Deletes the removed rows that have a NULL where they are looked up, or else all the others.
    pub(super) fn delete(&self, with_nulls: bool) -> String {
        let each = |spell: fn(&str) -> String, between| {
            self.list(self.lookup.iter().copied(), spell, between)
        };
        let found = match with_nulls {
            _ if self.lookup.is_empty() => "true".to_owned(),
            false => each(|own| format!("t.{own} = r.{own}"), " AND "),
            true => format!(
                "({}) AND ({}) AND {}",
                each(|own| format!("r.{own} IS NULL"), " OR "),
                each(|own| format!("t.{own} IS NULL"), " OR "),
                each(
                    |own| format!("t.{own} IS NOT DISTINCT FROM r.{own}"),
                    " AND "
                )
            ),
        };
        let table = self.table();
        if self.is_keyed {
            return format!("DELETE FROM {table} t USING {REMOVED} r WHERE {found}");
        }
        format!(
            "DELETE FROM {table} gone USING (
                 SELECT t.tableoid AS part, t.ctid AS place, r.sluice_copies AS copies, row_number() OVER (PARTITION BY r.ctid) AS copy
                 FROM {table} t JOIN {REMOVED} r ON {found} AND ROW({})::text = ROW({})::text
             ) found WHERE gone.ctid = found.place AND gone.tableoid = found.part AND found.copy <= found.copies",
            self.all("t."),
            self.all("r.")
        )
    }
}

fn type_name(column_type: ColumnType) -> String {
    match column_type {
        ColumnType::UnsignedBigInt => "NUMERIC(20,0)".to_owned(),
        // This stands for a `numeric` of any scale.
        ColumnType::Numeric {
            precision: 38,
            scale: 10..,
        } => "NUMERIC".to_owned(),
        ColumnType::Array(element) => type_name(element.into()) + "[]",
        other => other.to_string(),
    }
}
