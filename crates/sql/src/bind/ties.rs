//! `FETCH … WITH TIES`, which keeps the rows up to a rank.

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, Fetch, Ident, OrderByKind, Query, SelectItem, SetExpr, Spanned,
};

use super::select::selected_position;
use super::{Binder, Output, refuse_any, rewrite};
use crate::{Error, Result};

impl Binder<'_> {
    /// Takes the clause out of a query that has yet to be bound, and gives its count.
    pub(super) fn take_ties(&mut self, query: &mut Query) -> Result<Option<Expr>> {
        let Some(fetch) = query.fetch.take_if(|own| own.with_ties) else {
            return Ok(None);
        };
        let span = fetch.span();
        if query.order_by.is_none() {
            return Err(
                Error::invalid("WITH TIES cannot be specified without ORDER BY clause").at(span),
            );
        }
        let Fetch {
            percent, quantity, ..
        } = fetch;
        let count = quantity.unwrap_or_else(|| rewrite::number(1));
        refuse_any(
            [
                (percent, "FETCH PERCENT"),
                (
                    query.limit_clause.is_some(),
                    "WITH TIES together with OFFSET or LIMIT",
                ),
                (
                    count.to_string().parse::<u64>().is_err(),
                    "WITH TIES with a count that is not a whole number",
                ),
            ],
            span,
        )?;
        self.add_parts(2).map(|()| Some(count))
    }

    /// The query is bound, and may select its keys after `outputs`.
    pub(super) fn with_ties(
        &mut self,
        query: &mut Query,
        outputs: &[Output],
        count: &Expr,
    ) -> Result<Query> {
        let mut keys = Vec::new();
        if let Some(OrderByKind::Expressions(order)) =
            query.order_by.as_mut().map(|own| &mut own.kind)
        {
            for key in order {
                let name = self.key_name(&mut query.body, &mut key.expr, outputs)?;
                keys.push(format!("{name}{}", key.options));
            }
        }
        let (columns, keys) = (rewrite::column_list(outputs), keys.join(", "));
        let [rank, inner, outer] = [(); 3].map(|()| self.unique("rank"));
        let template = format!(
            "SELECT {columns} FROM (
                SELECT *, CAST(rank() OVER (ORDER BY {keys}) AS BIGINT) AS {rank} FROM first AS {inner}
            ) AS {outer} WHERE {rank} <= $1 ORDER BY {rank}"
        );
        let with = query.with.take();
        Ok(Query {
            with,
            ..rewrite::query(&template, &[count], &[query])
        })
    }

    /// The column that a key is selected as, which is added if there is none.
    fn key_name(
        &mut self,
        body: &mut SetExpr,
        key: &mut Expr,
        outputs: &[Output],
    ) -> Result<Ident> {
        match (selected_position(key), body) {
            (Some(place), _) if place < outputs.len() => return Ok(outputs[place].unique.clone()),
            (Some(place), SetExpr::Select(select)) => {
                if let Some(SelectItem::ExprWithAlias { alias, .. }) = select.projection.get(place)
                {
                    return Ok(alias.clone());
                }
            }
            (None, SetExpr::Select(select)) if select.distinct != Some(Distinct::Distinct) => {
                let expr = std::mem::replace(key, rewrite::number(select.projection.len() + 1));
                let name = self.unique("key");
                select.projection.push(SelectItem::ExprWithAlias {
                    expr,
                    alias: name.clone(),
                });
                return Ok(name);
            }
            _ => {}
        }
        Err(Error::invalid("ORDER BY expressions must appear in select list").at(key.span()))
    }
}
