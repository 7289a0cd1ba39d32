//! The walk that turns what only the catalog knows into plain SQL.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, Ident, ObjectName, Query, Select, SelectItem, TableAlias,
    TableAliasColumnDef, TableFactor, Value, Visit, VisitMut, Visitor, VisitorMut,
    visit_expressions,
};
use sluicedb::serving::{Sight, invalid};
use sluicedb::{Error, Result};
use sluicedb_sql::limits::EXPRESSION_DEPTH_MAX;
use sluicedb_sql::{Relation, column_name, expression, fold};

use super::information_schema::PLAIN_COLUMNS;
use super::model::Model;
use super::references::{self, SHOWN, show_as_name};
use super::spelling::{arguments_of, literal, parts, plain_arguments, without_schema};
use super::stock::KEYWORDS;
use super::table::Table;
use super::{INFORMATION_SCHEMA, PG_CATALOG, casts, functions, idioms};

/// About the bytes that all calls together may grow to. Many repeat their arguments.
const MOST_GROWTH: usize = 64 << 20;
/// The functions of one value that clients put in `FROM`.
const SCALARS: [&str; 6] = [
    "string_to_array",
    "current_schemas",
    "current_schema",
    "current_database",
    "current_setting",
    "version",
];

pub(super) struct Context<'a> {
    pub(super) sight: &'a Sight,
    pub(super) connection: i32,
    model: OnceCell<Model>,
    tables: Vec<&'static Relation>,
    with_queries: Vec<String>,
}

impl Context<'_> {
    pub(super) fn model(&self) -> &Model {
        self.model.get_or_init(|| Model::new(self.sight))
    }

    pub(super) fn reads(&self, table: &str) -> bool {
        self.tables.iter().any(|own| own.name == table)
    }

    /// Only such a statement is given what would not be right for every other.
    pub(super) fn reads_catalog(&self) -> bool {
        !self.tables.is_empty()
    }

    /// As in PostgreSQL, the catalog comes first, so that nobody can hide it from others.
    fn table(&self, name: &ObjectName) -> Option<&'static Relation> {
        let table = match &parts(name)[..] {
            [name] if name.starts_with("pg_") && !self.with_queries.contains(name) => {
                Table::named(PG_CATALOG, name)
            }
            [namespace, name] if [PG_CATALOG, INFORMATION_SCHEMA].contains(&&namespace[..]) => {
                Table::named(namespace, name)
            }
            _ => None,
        };
        table.map(|own| &own.relation)
    }
}

impl Visitor for Context<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let defined = query.with.iter().flat_map(|own| &own.cte_tables);
        self.with_queries
            .extend(defined.map(|own| fold(&own.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        let table = self
            .table(name)
            .filter(|new| self.tables.iter().all(|own| own.id != new.id));
        self.tables.extend(table);
        ControlFlow::Continue(())
    }
}

pub(super) fn apply(
    tree: &mut (impl Visit + VisitMut),
    sight: &Sight,
    connection: i32,
) -> Result<Vec<Relation>> {
    let mut context = Context {
        sight,
        connection,
        model: OnceCell::new(),
        tables: Vec::new(),
        with_queries: Vec::new(),
    };
    let _ = Visit::visit(&*tree, &mut context);
    let mut rewriter = Rewriter {
        context: &context,
        names: Vec::new(),
        growth: 0,
    };
    VisitMut::visit(tree, &mut rewriter)
        .break_value()
        .map_or(Ok(()), Err)?;
    let relations =
        context
            .tables
            .iter()
            .map(|&own| match Table::named(&own.namespace, PLAIN_COLUMNS) {
                Some(plain) if own.name == "columns" && context.reads("pg_attribute") => Relation {
                    id: plain.relation.id,
                    ..own.clone()
                },
                _ => own.clone(),
            });
    Ok(relations.collect())
}

struct Rewriter<'a> {
    context: &'a Context<'a>,
    /// For each open `SELECT`, the names of its items as they were written.
    names: Vec<Vec<Option<String>>>,
    growth: usize,
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let name = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) => Some(column_name(expr)),
            _ => None,
        };
        self.names
            .push(select.projection.iter().map(name).collect());
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                show_as_name(expr);
                if self.context.reads("pg_sequence") && builds_json(expr) {
                    *expr = expression("CAST($1 AS JSON)", &[expr]);
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for (item, name) in select
            .projection
            .iter_mut()
            .zip(self.names.pop().unwrap_or_default())
        {
            if let (SelectItem::UnnamedExpr(expr), Some(name)) = (&*item, name)
                && column_name(expr) != name
            {
                let (expr, alias) = (expr.clone(), Ident::with_quote('"', name));
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let Some(other) = self.table_factor(factor) {
            *factor = other;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        references::settle_operands(expr);
        if self.context.reads_catalog()
            && let Some(other) = idioms::respell(expr)
        {
            *expr = other;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(self.spelled_out(expr).and_then(|other| {
            other.map_or(Ok(()), |other| {
                self.check_size(&other).map(|()| *expr = other)
            })
        }))
    }
}

fn builds_json(expr: &Expr) -> bool {
    let found = visit_expressions(expr, |own| match own {
        Expr::Function(call) if parts(&call.name) == ["json_build_object"] => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// The first item in the `FROM` of a template that is a subquery.
fn factor_of(template: &str, values: &[&Expr]) -> Option<TableFactor> {
    let Expr::Subquery(query) = expression(template, values) else {
        return None;
    };
    Some(query.body.as_select()?.from.first()?.relation.clone())
}

fn has_parameter(expr: &Expr) -> bool {
    let found = visit_expressions(expr, |own| match own {
        Expr::Value(own) if matches!(own.value, Value::Placeholder(_)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

impl Rewriter<'_> {
    fn table_factor(&self, factor: &mut TableFactor) -> Option<TableFactor> {
        let TableFactor::Table {
            name,
            alias,
            args,
            with_ordinality,
            ..
        } = factor
        else {
            return None;
        };
        if let Some(table) = self
            .context
            .table(name)
            .filter(|own| args.is_some() == (own.name == KEYWORDS))
        {
            if name.0.len() == 1 {
                name.0
                    .splice(..0, ObjectName::from(Ident::new(&table.namespace)).0);
            }
            *args = None;
            return None;
        }
        let arguments = plain_arguments(&args.as_ref()?.args)?;
        let function = without_schema(name)?;
        let mut other = match (&function[..], &arguments[..]) {
            ("unnest", [array]) if !*with_ordinality => {
                factor_of("(SELECT 1 FROM unnest($1))", &[array])?
            }
            (scalar, _) if SCALARS.contains(&scalar) && !*with_ordinality => {
                let places: Vec<_> = (1..=arguments.len())
                    .map(|number| format!("${number}"))
                    .collect();
                let template = format!(
                    "(SELECT 1 FROM (SELECT {scalar}({})) AS {scalar})",
                    places.join(", ")
                );
                factor_of(&template, &arguments)?
            }
            _ => return None,
        };
        if let (
            TableFactor::UNNEST { alias: new, .. } | TableFactor::Derived { alias: new, .. },
            Some(alias),
        ) = (&mut other, alias)
        {
            *new = Some(with_column(alias));
        }
        Some(other)
    }

    fn spelled_out(&self, expr: &mut Expr) -> Result<Option<Expr>> {
        let context = self.context;
        Ok(match expr {
            Expr::Identifier(name) if name.quote_style.is_none() => {
                let name = ["current_schema", "current_role"]
                    .into_iter()
                    .find(|own| name.value.eq_ignore_ascii_case(own));
                return name.map_or(Ok(None), |name| functions::spell_out(context, name, &[]));
            }
            Expr::CompoundIdentifier(path) if path.len() == 3 && fold(&path[0]) == PG_CATALOG => {
                Some(Expr::CompoundIdentifier(path[1..].to_vec()))
            }
            Expr::BinaryOp {
                left,
                op: BinaryOperator::PGCustomBinaryOperator(name),
                right,
            } => {
                let known = [
                    "=", "<>", "<", "<=", ">", ">=", "~", "~*", "!~", "!~*", "||",
                ];
                let symbol = name.last().filter(|own| known.contains(&own.as_str()));
                symbol.map(|symbol| expression(&format!("$1 {symbol} $2"), &[left, right]))
            }
            Expr::Cast {
                expr, data_type, ..
            } => match casts::special_name(data_type) {
                Some(name) if casts::is_reference(&name) => {
                    Some(casts::reference(context.model(), &name, expr, false)?)
                }
                // Only in the catalog is no text padded.
                Some(name) if name.starts_with("bpchar") && !context.reads_catalog() => None,
                name => name.and_then(|name| casts::plain(expr, &name, data_type)),
            },
            Expr::Function(call) => return self.call(call),
            _ => None,
        })
    }

    fn call(&self, call: &mut Function) -> Result<Option<Expr>> {
        let (Some(name), Some(arguments)) = (without_schema(&mut call.name), arguments_of(call))
        else {
            return Ok(None);
        };
        if let (Some(kind), [value]) = (name.strip_suffix(SHOWN), &arguments[..])
            && casts::is_reference(kind.trim_start_matches("to_"))
        {
            let find = if kind.starts_with("to_") {
                casts::find
            } else {
                casts::reference
            };
            return find(
                self.context.model(),
                kind.trim_start_matches("to_"),
                value,
                true,
            )
            .map(Some);
        }
        let spelled = functions::spell_out(self.context, &name, &arguments)?;
        // A parameter has to stay in the statement, even if its value is not needed.
        let keep = |inner: Expr, argument: &&Expr| match has_parameter(argument) {
            true => expression(
                "CASE WHEN $1 IS NULL AND false THEN NULL ELSE $2 END",
                &[argument, &inner],
            ),
            false => inner,
        };
        let is_general = matches!(&name[..], "json_build_object" | "generate_subscripts");
        Ok(spelled.map(|own| {
            if is_general {
                own
            } else {
                arguments.iter().fold(own, keep)
            }
        }))
    }

    fn check_size(&mut self, expr: &Expr) -> Result<()> {
        let mut size = Size::default();
        let is_deep = expr.visit(&mut size).is_break();
        self.growth += size.bytes;
        match is_deep || self.growth > MOST_GROWTH {
            true => Err(invalid(
                "the statement is nested too deeply, or has too many calls of catalog functions",
            )),
            false => Ok(()),
        }
    }
}

/// The one column of a function is called as its alias is.
fn with_column(alias: &TableAlias) -> TableAlias {
    let mut alias = alias.clone();
    if alias.columns.is_empty() {
        let name = alias.name.clone();
        alias.columns.push(TableAliasColumnDef {
            name,
            data_type: None,
        });
    }
    alias
}

#[derive(Default)]
struct Size {
    bytes: usize,
    depth: usize,
}

impl Visitor for Size {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let text = matches!(expr, Expr::Value(_))
            .then(|| literal(expr))
            .flatten();
        self.bytes += size_of::<Expr>() + text.map_or(0, str::len);
        self.depth += 1;
        if self.depth > EXPRESSION_DEPTH_MAX {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
