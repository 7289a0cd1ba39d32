//! Tables in memory, and ways to query them.

use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use futures::TryStreamExt;
use sluicedb_expr::TextColumn;
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, Column, KeySpan};
use sluicedb_sql::{
    BoxError, CreateView, Inputs, Planner, Query, QueryStream, Relation, Relations, Result,
    Statement, ViewPlan, parse,
};
use tokio::runtime::{Builder, Runtime};

pub(crate) static PLANNER: LazyLock<Planner> = LazyLock::new(|| Planner::new(256 << 20, 2));
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap()
});

/// Name, columns and rows, with `-` for NULL.
pub(crate) const TABLES: [(&str, &str, &str); 8] = [
    ("public.a", "x integer, y integer", "1 1; - 2; 3 3"),
    ("public.b", "x integer, y integer", "1 1; - 2"),
    (
        "public.c",
        "z text, x bigint",
        "p 1; q 1; q 1; r 4; - -; 7 3",
    ),
    ("public.none", "x integer, y integer", ""),
    (
        "public.t",
        "k integer, n integer, d integer, s text",
        "1 10 2 5; 1 10 0 x; 1 7 7 12; 2 9 0 -; 2 - 3 y; 3 8 1 7; - 6 2 7; - 1 0 z; 4 5 0 w",
    ),
    (
        "public.m",
        "x numeric(5.2), w double precision",
        "1.00 0.5; 2.50 -; 3.00 4",
    ),
    (
        "shop.orders",
        "id bigint, customer bigint, total integer, note text",
        "1 1 5 n; 2 1 7 -",
    ),
    (
        "shop.USERS",
        "ID bigint, Name text, Tag text, TAG text",
        "1 ann p q",
    ),
];

pub(crate) type Rows = Vec<Vec<Option<String>>>;

pub(crate) struct Tables(pub(crate) Vec<(Relation, Vec<ArrayRef>)>);

pub(crate) fn tables() -> Arc<Tables> {
    let table = |(id, (name, columns, rows)): (u32, (&str, &str, &str))| {
        let (namespace, name) = name.split_once('.').unwrap();
        let column = |(id, text): (u32, &str)| {
            let (name, column_type) = text.split_once(' ').unwrap();
            Column::new(id, name, column_type.replace('.', ",").parse().unwrap())
        };
        let columns: Vec<_> = (0..).zip(columns.split(", ")).map(column).collect();
        let array = |column: &Column| {
            let values = rows
                .split_terminator("; ")
                .map(|row| row.split(' ').nth(column.id as usize));
            let text: StringArray = values
                .map(|value| value.filter(|value| *value != "-"))
                .collect();
            cast(&text, &column.column_type.to_arrow()).unwrap()
        };
        let arrays = columns.iter().map(array).collect();
        let relation = Relation::new(id, namespace, name, columns);
        (relation, arrays)
    };
    Arc::new(Tables((0..).zip(TABLES).map(table).collect()))
}

/// Relations that can say which they are.
pub(crate) trait Listed: Relations {
    fn list(&self) -> Vec<Relation>;
}

impl Listed for Tables {
    fn list(&self) -> Vec<Relation> {
        self.0
            .iter()
            .map(|(relation, _)| relation.clone())
            .collect()
    }
}

impl Relations for Tables {
    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        _: Option<&[KeySpan]>,
    ) -> Result<Box<dyn Iterator<Item = Result<ChangeBatch, BoxError>> + Send>, BoxError> {
        let arrays = &self.0[id as usize].1;
        let rows = arrays[0].len();
        let columns = columns
            .iter()
            .map(|column| arrays[column.id as usize].clone());
        let all = ChangeBatch::new(columns.collect(), vec![1; rows]);
        // Copies, since a slice counts as its whole buffer against the memory limit.
        let batch = move |start: usize| {
            Ok(all.take((start as u32..rows.min(start + BATCH_ROWS) as u32).collect()))
        };
        Ok(Box::new((0..rows).step_by(BATCH_ROWS).map(batch)))
    }
}

pub(crate) fn query_of(sql: &str) -> Result<Query> {
    match parse(sql)? {
        Statement::Query(query) | Statement::CreateView(CreateView { query, .. }) => Ok(query),
        other => panic!("{other:?} has no query"),
    }
}

pub(crate) fn view(sql: &str) -> Result<ViewPlan> {
    PLANNER.plan_view(&query_of(sql)?, &tables().list())
}

/// The column names and rows of a one-off query.
pub(crate) fn answer(sql: &str) -> Result<(Vec<String>, Rows)> {
    answer_with(&PLANNER, tables(), sql)
}

pub(crate) fn start(
    planner: &Planner,
    relations: Arc<dyn Listed>,
    sql: &str,
) -> Result<QueryStream> {
    let prepared = planner.prepare(&Statement::Query(query_of(sql)?), &relations.list())?;
    let inputs = Inputs {
        relations,
        parameters: Vec::new(),
        now_micros: UNIX_EPOCH.elapsed().unwrap().as_micros() as i64,
        runtime: RUNTIME.handle().clone(),
    };
    RUNTIME.block_on(planner.query(&prepared, inputs))
}

pub(crate) fn answer_with(
    planner: &Planner,
    relations: Arc<dyn Listed>,
    sql: &str,
) -> Result<(Vec<String>, Rows)> {
    let stream = start(planner, relations, sql)?;
    RUNTIME.block_on(async {
        let schema = stream.schema();
        let batches: Vec<RecordBatch> = stream.try_collect().await?;
        assert!(batches.iter().all(|batch| batch.schema() == schema));
        let names = schema.fields().iter().map(|field| field.name().clone());
        let rows = batches
            .iter()
            .flat_map(|batch| as_text(batch.columns(), batch.num_rows()));
        Ok((names.collect(), rows.collect()))
    })
}

pub(crate) fn as_text(columns: &[ArrayRef], rows: usize) -> Rows {
    let columns: Vec<_> = columns
        .iter()
        .map(|column| TextColumn::new(column).unwrap())
        .collect();
    let cell = |column: &TextColumn, row| {
        let mut text = String::new();
        column.write(row, &mut text).then_some(text)
    };
    (0..rows)
        .map(|row| columns.iter().map(|column| cell(column, row)).collect())
        .collect()
}
