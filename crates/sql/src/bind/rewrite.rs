//! Bound SQL that stands in for what DataFusion lacks or gets wrong.
//!
//! Templates hold only our own text and unique names. The user's parts go in as syntax trees.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, Ident, ObjectName, Query, SelectItem, SetExpr, SetOperator, TableAlias,
    TableAliasColumnDef, TableFactor, TableFunctionArgs, TableWithJoins, Value, VisitMut,
    VisitorMut, visit_expressions,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, TokenWithSpan, Tokenizer};
use sluicedb_rows::ColumnType;

use super::Output;

pub(super) fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub(super) fn table_alias(name: Ident, columns: &[Output]) -> TableAlias {
    let column = |output: &Output| TableAliasColumnDef {
        name: output.unique.clone(),
        data_type: None,
    };
    TableAlias {
        explicit: true,
        name,
        columns: columns.iter().map(column).collect(),
        at: None,
    }
}

pub(super) fn coalesce(span: Span, first: &Expr, second: &Expr) -> Expr {
    expression_at(span, "coalesce($1, $2)", &[first, second])
}

/// `VALUES`, with unique names for its columns.
pub(super) fn named_values(values: SetExpr, alias: Ident, outputs: &[Output]) -> SetExpr {
    let columns = column_list(outputs);
    let template = format!("SELECT {columns} FROM first AS {alias} ({columns})");
    *fill(&template, Parser::parse_query, &[], &[&query_of(values)]).body
}

/// `EXCEPT ALL` or `INTERSECT ALL`: with its copies numbered, each row is distinct.
pub(super) fn counting_copies(
    op: SetOperator,
    sides: [&SetExpr; 2],
    outputs: [&[Output]; 2],
    [first, second, first_copy, second_copy, both]: [Ident; 5],
) -> SetExpr {
    let [left, right] = outputs.map(column_list);
    let template = format!(
        "SELECT {left} FROM (
            SELECT {left}, row_number() OVER (PARTITION BY {left}) AS {first_copy}
            FROM first AS {first}
            {op}
            SELECT {right}, row_number() OVER (PARTITION BY {right}) AS {second_copy}
            FROM second AS {second}
        ) AS {both}"
    );
    let [first, second] = sides.map(|side| query_of(side.clone()));
    *fill(&template, Parser::parse_query, &[], &[&first, &second]).body
}

/// The rows of `left`, in the types that it has in common with `right`.
pub(super) fn in_common_types(
    left: &SetExpr,
    right: &SetExpr,
    [first, second]: [Ident; 2],
) -> SetExpr {
    let template = format!(
        "(SELECT * FROM first AS {first} UNION ALL SELECT * FROM second AS {second} WHERE false)"
    );
    let [first, second] = [left, right].map(|side| query_of(side.clone()));
    *fill(&template, Parser::parse_query, &[], &[&first, &second]).body
}

/// The same columns, of which some are cast.
pub(crate) fn with_casts(rows: &SetExpr, columns: &[(Ident, Option<ColumnType>)]) -> SetExpr {
    let item = |(name, to): &(Ident, Option<ColumnType>)| match to {
        Some(to) => format!("CAST({name} AS {to}) AS {name}"),
        None => name.to_string(),
    };
    let items: Vec<String> = columns.iter().map(item).collect();
    let template = format!("SELECT {} FROM first AS uncast", items.join(", "));
    *fill(
        &template,
        Parser::parse_query,
        &[],
        &[&query_of(rows.clone())],
    )
    .body
}

/// The value of a subquery's one row, as a grand total. It fails if there are more.
pub(super) fn only_row(subquery: &Query, column: &Ident, alias: &Ident) -> Expr {
    let template = format!("(SELECT \"only row\"(count(*), min({column})) FROM first AS {alias})");
    fill(&template, Parser::parse_expr, &[], &[subquery])
}

/// `ARRAY(subquery)`. A window without an order takes that of its subquery.
pub(super) fn array_of(
    span: Span,
    subquery: &Query,
    column: &Ident,
    [place, inner, outer]: [Ident; 3],
) -> Expr {
    let template = format!(
        "coalesce((SELECT array_agg({column} ORDER BY {place}) FROM (
            SELECT {column}, CAST(row_number() OVER () AS BIGINT) AS {place} FROM first AS {inner}
        ) AS {outer}), '{{}}')"
    );
    fill_at(span, &template, Parser::parse_expr, &[], &[subquery])
}

/// The query under a `LIMIT` and an `OFFSET` that are not constants, and so become conditions.
pub(super) fn limited(
    query: &mut Query,
    outputs: &[Output],
    [limit, offset]: [Option<Expr>; 2],
    [place, inner, outer]: [Ident; 3],
) -> Query {
    let count = |written: Option<Expr>| match written {
        Some(count) => expression("\"row count\"(CAST($1 AS BIGINT))", &[&count]),
        None => as_bigint(&Expr::value(Value::Null)),
    };
    let (columns, with) = (column_list(outputs), query.with.take());
    let template = format!(
        "SELECT {columns} FROM (
            SELECT {columns}, CAST(row_number() OVER () AS BIGINT) AS {place} FROM first AS {inner}
        ) AS {outer}
        WHERE {place} > coalesce($2, 0) AND ({place} - coalesce($2, 0) > $1) IS NOT TRUE ORDER BY {place}"
    );
    Query {
        with,
        ..self::query(&template, &[&count(limit), &count(offset)], &[query])
    }
}

pub(super) fn as_bigint(value: &Expr) -> Expr {
    fill("CAST($1 AS BIGINT)", Parser::parse_expr, &[value], &[])
}

/// One of the columns of a query.
pub(super) fn column_of(query: &Query, column: &Ident, alias: &Ident) -> Query {
    let template = format!("SELECT {column} FROM first AS {alias}");
    *fill(&template, Parser::parse_query, &[], &[query])
}

/// `SELECT items FROM from WHERE condition`.
pub(super) fn select(
    items: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
) -> Query {
    let mut query = fill("SELECT 1", Parser::parse_query, &[], &[]);
    if let SetExpr::Select(select) = &mut *query.body {
        (select.projection, select.from, select.selection) = (items, from, condition);
    }
    *query
}

pub(super) fn derived(query: Query, alias: Ident) -> TableWithJoins {
    let relation = TableFactor::Derived {
        lateral: false,
        subquery: Box::new(query),
        alias: Some(table_alias(alias, &[])),
        sample: None,
    };
    let joins = Vec::new();
    TableWithJoins { relation, joins }
}

pub(super) fn table(name: impl Into<ObjectName>) -> TableWithJoins {
    let relation = TableFactor::Table {
        name: name.into(),
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    };
    let joins = Vec::new();
    TableWithJoins { relation, joins }
}

/// `operand [NOT] IN (subquery)`, spelling out when it is NULL. Left as it is, `IN` is true or false.
pub(super) fn membership(
    operand: &Expr,
    (subquery, column): (&Query, &Ident),
    negated: bool,
    alias: &Ident,
) -> Expr {
    let rows = format!("SELECT {column} FROM first AS {alias}");
    let template = format!(
        "CASE WHEN ($1) IN ({rows}) THEN {}
              WHEN EXISTS ({rows} WHERE {column} IS NULL) THEN NULL
              WHEN ($1) IS NULL AND EXISTS ({rows}) THEN NULL
              ELSE {negated} END",
        !negated
    );
    fill(&template, Parser::parse_expr, &[operand], &[subquery])
}

/// Whether the subquery has a row for which `test` is true, or else NULL if it is so for any.
pub(super) fn for_any_row(
    test: &Expr,
    subquery: &Query,
    null_is_false: bool,
    alias: &Ident,
) -> Expr {
    let rows = format!("SELECT 1 FROM first AS {alias}");
    let template = match null_is_false {
        true => format!("EXISTS ({rows} WHERE $1)"),
        false => format!(
            "CASE WHEN EXISTS ({rows} WHERE $1) THEN true
                  WHEN EXISTS ({rows} WHERE ($1) IS NULL) THEN NULL
                  ELSE false END"
        ),
    };
    fill(&template, Parser::parse_expr, &[test], &[subquery])
}

/// An expression of our own text, with `values` for `$1` and so on.
pub fn expression(template: &str, values: &[&Expr]) -> Expr {
    fill(template, Parser::parse_expr, values, &[])
}

/// An error in the template's own text points at `span`.
pub(super) fn expression_at(span: Span, template: &str, values: &[&Expr]) -> Expr {
    fill_at(span, template, Parser::parse_expr, values, &[])
}

pub(super) fn query(template: &str, values: &[&Expr], queries: &[&Query]) -> Query {
    *fill(template, Parser::parse_query, values, queries)
}

/// An error in the template's own text points at `span`.
pub(super) fn query_at(span: Span, template: &str, values: &[&Expr], queries: &[&Query]) -> Query {
    *fill_at(span, template, Parser::parse_query, values, queries)
}

/// `generate_series` in `FROM`.
pub(super) fn series(arguments: Vec<Expr>, with_alias: TableAlias) -> TableFactor {
    let mut factor = table(Ident::new("generate_series")).relation;
    if let TableFactor::Table { args, alias, .. } = &mut factor {
        let unnamed = |own: Expr| FunctionArg::Unnamed(own.into());
        *alias = Some(with_alias);
        *args = Some(TableFunctionArgs {
            args: arguments.into_iter().map(unnamed).collect(),
            settings: None,
        });
    }
    factor
}

/// `SELECT * FROM path`, which has yet to be bound.
pub(super) fn all_of_table(path: &[Ident]) -> Query {
    let all = SelectItem::Wildcard(Default::default());
    select(vec![all], vec![table(path.to_vec())], None)
}

/// Whether a bound expression reads no rows.
pub(super) fn is_constant(expr: &Expr) -> bool {
    let found = visit_expressions(expr, |part| match part {
        Expr::Identifier(_) | Expr::Subquery(_) | Expr::Exists { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_continue()
}

pub(super) fn column_list(outputs: &[Output]) -> String {
    let names: Vec<_> = outputs
        .iter()
        .map(|output| output.unique.to_string())
        .collect();
    names.join(", ")
}

pub(super) fn query_of(body: SetExpr) -> Query {
    let mut query = fill("SELECT 1", Parser::parse_query, &[], &[]);
    *query.body = body;
    *query
}

/// Parses a template, with `values` for `$1` and so on, and `queries` for the tables `first` and `second`.
fn fill<T: VisitMut>(
    template: &str,
    parse: fn(&mut Parser<'static>) -> Result<T, ParserError>,
    values: &[&Expr],
    queries: &[&Query],
) -> T {
    fill_at(Span::empty(), template, parse, values, queries)
}

/// A place in a template would be taken for one in the statement, so all its tokens get `span`.
fn fill_at<T: VisitMut>(
    span: Span,
    template: &str,
    parse: fn(&mut Parser<'static>) -> Result<T, ParserError>,
    values: &[&Expr],
    queries: &[&Query],
) -> T {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, template).tokenize();
    let tokens = tokens.expect("templates are valid SQL").into_iter();
    let tokens = tokens
        .map(|token| TokenWithSpan::new(token, span))
        .collect();
    let mut parser = Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens);
    let mut tree = parse(&mut parser).expect("templates are valid SQL");
    let _ = tree.visit(&mut Filler { values, queries });
    tree
}

/// Replaces on the way up, so that it never walks what it has put in.
struct Filler<'a> {
    values: &'a [&'a Expr],
    queries: &'a [&'a Query],
}

impl VisitorMut for Filler<'_> {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Value(literal) = expr
            && let Value::Placeholder(name) = &literal.value
        {
            let number: usize = name[1..].parse().expect("templates number their values");
            *expr = self.values[number - 1].clone();
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, alias, .. } = factor {
            let query = self.queries[usize::from(name.to_string() == "second")];
            *factor = TableFactor::Derived {
                lateral: false,
                subquery: Box::new(query.clone()),
                alias: alias.take(),
                sample: None,
            };
        }
        ControlFlow::Continue(())
    }
}
