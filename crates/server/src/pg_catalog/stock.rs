//! The tables that are the same in every database, from `datafusion-pg-catalog`'s copy of PostgreSQL's.

use std::sync::LazyLock;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_empty_array,
};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::Int32Type;
use datafusion_pg_catalog::pg_catalog::{ArrowTable, PgCatalogStaticTables};
use sluicedb_rows::{Column, ColumnType};

type Stock = (&'static str, Vec<Column>, Vec<ArrayRef>);

pub(super) const KEYWORDS: &str = "pg_get_keywords";

/// The copy has arrays as text.
const ARRAYS: [(&str, &str); 8] = [
    ("polroles", "int4[]"),
    ("stxkind", "text[]"),
    ("prattrs", "int2[]"),
    ("proargnames", "text[]"),
    ("proargmodes", "text[]"),
    ("proallargtypes", "int4[]"),
    ("setconfig", "text[]"),
    ("extconfig", "int4[]"),
];

static ALL: LazyLock<Vec<Stock>> = LazyLock::new(|| {
    let copy = PgCatalogStaticTables::try_new().expect("the tables are built in");
    macro_rules! below {
        ($limit:expr; $($name:ident)*) => {
            [$(convert(stringify!($name), &copy.$name, $limit)),*].into_iter()
        };
    }
    let empty = below!(0;
        pg_aggregate pg_cast pg_conversion pg_db_role_setting pg_default_acl pg_depend pg_description
        pg_enum pg_event_trigger pg_extension pg_foreign_data_wrapper pg_foreign_server
        pg_foreign_table pg_inherits pg_language pg_operator pg_partitioned_table pg_policy pg_proc
        pg_publication pg_publication_namespace pg_publication_rel pg_range pg_rewrite pg_shdepend
        pg_shdescription pg_statistic_ext pg_subscription pg_trigger
    );
    // Higher numbers are those of the catalog's own row types, and of the system's locales.
    let built_in =
        below!(10_000; pg_am pg_collation pg_opclass pg_tablespace pg_type pg_get_keywords);
    empty.chain(built_in).collect()
});

/// Keeps the rows whose `oid` is below a limit.
fn convert(name: &'static str, table: &ArrowTable, limit: i32) -> Stock {
    let rows = concat_batches(&table.schema(), table.data()).expect("the batches are alike");
    let integers = |name: &str| rows.column_by_name(name)?.as_primitive_opt::<Int32Type>();
    let is_kept = |row: usize| {
        limit > 0
            && integers("oid").is_none_or(|oids| oids.value(row) < limit)
            && integers("typrelid").is_none_or(|classes| classes.value(row) == 0)
    };
    let kept: BooleanArray = (0..rows.num_rows()).map(|row| Some(is_kept(row))).collect();
    let rows: RecordBatch =
        filter_record_batch(&rows, &kept).expect("there is a flag for each row");
    let fields = rows.schema_ref().fields().iter().zip(rows.columns());
    let columns = fields.zip(0..).map(|((field, array), id)| {
        let listed = ARRAYS
            .iter()
            .find(|own| own.0 == field.name())
            .and_then(|own| own.1.parse().ok());
        let own =
            (listed.or(ColumnType::from_arrow(field.data_type()))).unwrap_or(ColumnType::Text);
        let array = match array.is_empty() {
            true => new_empty_array(&own.to_arrow()),
            false => sluicedb_expr::assign(array, own).expect("the values are of their types"),
        };
        (Column::new(id, field.name(), own), array)
    });
    let (columns, arrays) = columns.unzip();
    (name, columns, arrays)
}

pub(super) fn tables() -> &'static [Stock] {
    &ALL
}

fn column(table: &str, name: &str) -> &'static ArrayRef {
    let (_, columns, arrays) = ALL.iter().find(|own| own.0 == table).expect("it is listed");
    &arrays[columns
        .iter()
        .position(|own| own.name == name)
        .expect("PostgreSQL has it")]
}

fn texts(table: &str, name: &str) -> impl Iterator<Item = &'static str> {
    column(table, name).as_string::<i32>().iter().flatten()
}

/// The words that need quotes as names.
pub(super) fn reserved_words() -> impl Iterator<Item = &'static str> {
    let words = texts(KEYWORDS, "word").zip(texts(KEYWORDS, "catcode"));
    words
        .filter(|(_, category)| *category != "U")
        .map(|(word, _)| word)
}

/// The `oid` and `typname` of each type.
pub(super) fn types() -> impl Iterator<Item = (i32, &'static str)> {
    let oids = column("pg_type", "oid")
        .as_primitive::<Int32Type>()
        .values();
    oids.iter().copied().zip(texts("pg_type", "typname"))
}

/// What SQL calls the type of a `typname`.
pub(super) fn sql_name(name: &str) -> String {
    if let Some(element) = name.strip_prefix('_') {
        return sql_name(element) + "[]";
    }
    let spelled = match name {
        "bool" => "boolean",
        "int2" => "smallint",
        "int4" => "integer",
        "int8" => "bigint",
        "float4" => "real",
        "float8" => "double precision",
        "char" => "\"char\"",
        "bpchar" => "character",
        "varchar" => "character varying",
        "varbit" => "bit varying",
        "time" => "time without time zone",
        "timetz" => "time with time zone",
        "timestamp" => "timestamp without time zone",
        "timestamptz" => "timestamp with time zone",
        _ => name,
    };
    spelled.to_owned()
}
