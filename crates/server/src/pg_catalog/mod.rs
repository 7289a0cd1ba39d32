//! `pg_catalog` and `information_schema`, as far as clients and their tools read them.
//!
//! The tables are computed from the definitions that the user may know of. The functions are
//! spelled out in plain SQL before a statement is planned, with the definitions as constants, so
//! the planner knows nothing of them and no view can come to depend on them.

mod casts;
mod catalog_tables;
mod functions;
mod idioms;
mod information_schema;
mod model;
mod privileges;
mod references;
mod rewrite;
mod spelling;
mod stock;
mod table;

use datafusion::arrow::array::ArrayRef;
use sluicedb::serving::{Extension, Sight};
use sluicedb_sql::{BoxError, Relation, Tree};

use self::model::Model;
use self::table::Table;

const PG_CATALOG: &str = "pg_catalog";
const INFORMATION_SCHEMA: &str = "information_schema";

pub(crate) struct PgCatalog {
    connection: i32,
}

impl PgCatalog {
    pub(crate) fn new(connection: i32) -> Self {
        Self { connection }
    }
}

impl Extension for PgCatalog {
    fn owns(&self, id: u32) -> bool {
        table::IDS.contains(&id)
    }

    fn read(&self, id: u32, sight: &Sight) -> Result<Vec<ArrayRef>, BoxError> {
        Table::with_id(id).read(&Model::new(sight))
    }

    fn rewrite(&self, tree: Tree<'_>, sight: &Sight) -> sluicedb::Result<Vec<Relation>> {
        match tree {
            Tree::Query(query) => rewrite::apply(query, sight, self.connection),
            Tree::Write(statement) => rewrite::apply(statement, sight, self.connection),
        }
    }
}
