//! Bound SQL that stands in for what DataFusion lacks or gets wrong.
//!
//! Templates hold only our own text and unique names. The user's parts go in as syntax trees.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, SelectItem, SetExpr, SetOperator, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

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

pub(super) fn coalesce(first: &Expr, second: &Expr) -> Expr {
    fill(
        "coalesce($1, $2)",
        Parser::parse_expr,
        &[first, second],
        &[],
    )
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

/// `EXISTS` as a count, which DataFusion plans in any clause.
pub(super) fn exists(subquery: &Query, negated: bool, alias: Ident) -> Expr {
    let comparison = if negated { "=" } else { ">" };
    let template = format!("((SELECT count(*) FROM first AS {alias}) {comparison} 0)");
    fill(&template, Parser::parse_expr, &[], &[subquery])
}

/// The value of a subquery's one row, as aggregates. It fails if there are more.
pub(super) fn only_row(subquery: &Query, column: &Ident, alias: &Ident) -> Expr {
    let from = format!("FROM first AS {alias}");
    let template =
        format!("\"only row\"((SELECT count(*) {from}), (SELECT first_value({column}) {from}))");
    fill(&template, Parser::parse_expr, &[], &[subquery])
}

/// The same as one grand total, for a view.
pub(super) fn only_row_at_once(subquery: &Query, column: &Ident, alias: &Ident) -> Expr {
    let template = format!("(SELECT \"only row\"(count(*), min({column})) FROM first AS {alias})");
    fill(&template, Parser::parse_expr, &[], &[subquery])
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

pub(super) fn table(name: Ident) -> TableWithJoins {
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

/// `operand [NOT] IN (subquery)`.
pub(super) struct Membership<'a> {
    pub(super) operand: &'a Expr,
    pub(super) subquery: &'a Query,
    pub(super) column: &'a Ident,
    pub(super) negated: bool,
    pub(super) in_filter: bool,
}

impl Membership<'_> {
    /// True where the answer of `IN` is, and otherwise false.
    pub(super) fn without_nulls(&self, alias: &Ident) -> Expr {
        self.fill(&self.found(alias))
    }

    /// Spells out when the answer is NULL, since DataFusion's `IN` knows only true and false.
    pub(super) fn with_nulls(&self, alias: &Ident) -> Expr {
        let column = self.column;
        let count = format!("SELECT count(*) FROM first AS {alias}");
        let found = self.found(alias);
        let template = format!(
            "CASE WHEN {found} THEN {}
                  WHEN ({count} WHERE {column} IS NULL) > 0 THEN NULL
                  WHEN ($1) IS NULL AND ({count}) > 0 THEN NULL
                  ELSE {} END",
            !self.negated, self.negated
        );
        self.fill(&template)
    }

    /// The column needs a table's name before it, or DataFusion mistakes it for one that it adds.
    fn found(&self, alias: &Ident) -> String {
        let column = self.column;
        if self.in_filter {
            format!("(($1) IN (SELECT {column} FROM first AS {alias}))")
        } else {
            format!("(SELECT count(*) FROM first AS {alias} WHERE {column} = ($1)) > 0")
        }
    }

    fn fill(&self, template: &str) -> Expr {
        fill(
            template,
            Parser::parse_expr,
            &[self.operand],
            &[self.subquery],
        )
    }
}

fn column_list(outputs: &[Output]) -> String {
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

/// Parses a template, with `values` for `$1` and `$2`, and `queries` for the tables `first` and `second`.
fn fill<T: VisitMut>(
    template: &str,
    parse: fn(&mut Parser<'static>) -> Result<T, ParserError>,
    values: &[&Expr],
    queries: &[&Query],
) -> T {
    let mut tree = Parser::new(&PostgreSqlDialect {})
        .try_with_sql(template)
        .and_then(|mut parser| parse(&mut parser))
        .expect("templates are valid SQL");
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
            *expr = self.values[usize::from(name == "$2")].clone();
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
