//! `ARRAY(subquery)`, whose elements are in the subquery's order.

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Query, Select, SetExpr, SetOperator, SetQuantifier, TableFactor,
    TableWithJoins,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::table_functions::makes_rows;
use super::{Binder, rewrite};
use crate::{Error, Result};

impl Binder<'_> {
    /// Binds the subquery, and gives what stands for the whole.
    pub(super) fn array_subquery(&mut self, query: &mut Query, span: Span) -> Result<Expr> {
        if Order::of_query(query) == Order::Lost {
            let feature = "without ORDER BY, ARRAY of a subquery of this form";
            return Err(Error::unsupported(feature).at(span));
        }
        self.open_arrays += 1;
        let column = self.single_column(query);
        self.open_arrays -= 1;
        let (column, names) = (column?.unique, [(); 3].map(|()| self.unique("element")));
        self.add_parts(2)?;
        Ok(rewrite::array_of(span, query, &column, names))
    }
}

/// What becomes of the order in which PostgreSQL gives some rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Nobody can count on one.
    Open,
    Kept,
    Lost,
}

impl Order {
    fn of_query(query: &Query) -> Self {
        match &*query.body {
            _ if query.order_by.is_some() => Self::Kept,
            SetExpr::Select(select) => Self::of_select(select),
            SetExpr::Query(inner) => Self::of_query(inner),
            SetExpr::Values(_)
            | SetExpr::SetOperation {
                op: SetOperator::Union,
                set_quantifier: SetQuantifier::All,
                ..
            } => Self::Lost,
            _ => Self::Open,
        }
    }

    fn of_select(select: &Select) -> Self {
        let is_grouped =
            !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        if is_grouped || select.distinct.is_some() {
            Self::Open
        } else if makes_rows(&select.projection) {
            Self::Lost
        } else {
            Self::of_join(&select.from)
        }
    }

    fn of_join(from: &[TableWithJoins]) -> Self {
        let mut orders = Vec::new();
        for TableWithJoins { relation, joins } in from {
            orders.push(Self::of_factor(relation));
            orders.extend(joins.iter().map(|join| Self::of_factor(&join.relation)));
        }
        match orders[..] {
            [only] => only,
            _ if orders.iter().all(|own| *own == Self::Open) => Self::Open,
            _ => Self::Lost,
        }
    }

    fn of_factor(factor: &TableFactor) -> Self {
        match factor {
            TableFactor::Derived { subquery, .. } => Self::of_query(subquery),
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => Self::of_join(std::slice::from_ref(table_with_joins)),
            TableFactor::Table { args: None, .. } => Self::Open,
            _ => Self::Kept,
        }
    }
}
