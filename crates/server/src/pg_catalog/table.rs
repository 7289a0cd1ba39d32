//! One table of either schema.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, StringArray};
use sluicedb_rows::{Column, ColumnType};
use sluicedb_sql::{BoxError, Relation};

use super::model::Model;
use super::{INFORMATION_SCHEMA, PG_CATALOG, catalog_tables, information_schema, stock};

/// Beneath those of the library's built-in tables.
pub(super) const IDS: Range<u32> = u32::MAX - 4096..u32::MAX - 2048;

/// The columns of a row that don't have their defaults.
pub(super) type Row = Vec<(&'static str, Option<String>)>;

/// A name, the columns as `name[:type][=default]`, and what gives the rows.
pub(super) type Definition = (&'static str, &'static str, fn(&Model) -> Vec<Row>);

/// `row![a = 1, b maybe = option]`.
macro_rules! row {
    ($($name:ident $($optional:ident)? = $value:expr),* $(,)?) => {
        vec![$((stringify!($name), row!(@cell $($optional)? $value))),*]
    };
    (@cell maybe $value:expr) => { $value.map(|own| own.to_string()) };
    (@cell $value:expr) => { Some($value.to_string()) };
}
pub(super) use row;

pub(super) struct Table {
    pub(super) relation: Relation,
    rows: Rows,
}

enum Rows {
    Fixed(Vec<ArrayRef>),
    /// With the default of each column.
    Computed(fn(&Model) -> Vec<Row>, Vec<Option<&'static str>>),
}

static ALL: LazyLock<Vec<Table>> = LazyLock::new(|| {
    let own = catalog_tables::ALL
        .iter()
        .map(|own| Table::computed(PG_CATALOG, own));
    let standard = information_schema::ALL
        .iter()
        .map(|own| Table::computed(INFORMATION_SCHEMA, own));
    let stock = stock::tables().iter().map(|(name, columns, arrays)| Table {
        relation: Relation::new(0, PG_CATALOG, name, columns.clone()),
        rows: Rows::Fixed(arrays.clone()),
    });
    let mut all: Vec<Table> = own.chain(standard).chain(stock).collect();
    (all.iter_mut().zip(IDS)).for_each(|(table, id)| table.relation.id = id);
    all
});

impl Table {
    pub(super) fn all() -> &'static [Self] {
        &ALL
    }

    pub(super) fn with_id(id: u32) -> &'static Self {
        &ALL[(id - IDS.start) as usize]
    }

    pub(super) fn named(namespace: &str, name: &str) -> Option<&'static Self> {
        ALL.iter()
            .find(|own| own.relation.namespace == namespace && own.relation.name == name)
    }

    fn computed(namespace: &str, &(name, shape, rows): &Definition) -> Self {
        let (columns, defaults) = (shape.split_whitespace().zip(0..))
            .map(|(column, id)| {
                let (column, default) = column
                    .split_once('=')
                    .map_or((column, None), |(a, b)| (a, Some(b)));
                let (name, own) = column.split_once(':').unwrap_or((column, "text"));
                let own: ColumnType = own.parse().expect("shapes name our types");
                (Column::new(id, name, own), default)
            })
            .unzip();
        Self {
            relation: Relation::new(0, namespace, name, columns),
            rows: Rows::Computed(rows, defaults),
        }
    }

    pub(super) fn read(&self, model: &Model) -> Result<Vec<ArrayRef>, BoxError> {
        let (rows, defaults) = match &self.rows {
            Rows::Fixed(arrays) => return Ok(arrays.clone()),
            Rows::Computed(rows, defaults) => (rows(model), defaults),
        };
        let array = |(column, default): (&Column, &Option<&str>)| {
            let cells = rows.iter().map(|row| {
                let given = row.iter().find(|(name, _)| *name == column.name);
                given.map_or(*default, |(_, value)| value.as_deref())
            });
            let texts: ArrayRef = Arc::new(cells.collect::<StringArray>());
            Ok(sluicedb_expr::assign(&texts, column.column_type)?)
        };
        self.relation
            .columns
            .iter()
            .zip(defaults)
            .map(array)
            .collect()
    }
}
