//! Clauses after a query in parentheses, which are that query's own: `(… LIMIT 2) ORDER BY x` sorts first.

use std::mem;

use datafusion::sql::sqlparser::ast::{LimitClause, Query, SetExpr, Values};

/// Where both have a clause of one kind, PostgreSQL fails. The outer then applies to the inner's rows.
pub(super) fn merge_clauses(outer: &mut Query) {
    let SetExpr::Query(inner) = &mut *outer.body else {
        return;
    };
    merge_clauses(inner);
    let (outer_has, inner_has) = (
        clauses_of(&outer.limit_clause),
        clauses_of(&inner.limit_clause),
    );
    let kinds = [
        (outer.with.is_some(), inner.with.is_some()),
        (outer.order_by.is_some(), inner.order_by.is_some()),
        (
            outer_has.0 || outer.fetch.is_some(),
            inner_has.0 || inner.fetch.is_some(),
        ),
        (outer_has.1, inner_has.1),
    ];
    if kinds.contains(&(true, true)) || inner.for_clause.is_some() {
        return;
    }
    outer.with = outer.with.take().or(inner.with.take());
    outer.order_by = outer.order_by.take().or(inner.order_by.take());
    outer.fetch = outer.fetch.take().or(inner.fetch.take());
    outer.locks.append(&mut inner.locks);
    match (&mut outer.limit_clause, inner.limit_clause.take()) {
        (
            Some(LimitClause::LimitOffset { limit, offset, .. }),
            Some(LimitClause::LimitOffset {
                limit: inner_limit,
                offset: inner_offset,
                ..
            }),
        ) => {
            *limit = limit.take().or(inner_limit);
            *offset = offset.take().or(inner_offset);
        }
        (own, other) => *own = own.take().or(other),
    }
    let nothing = SetExpr::Values(Values {
        explicit_row: false,
        value_keyword: false,
        rows: Vec::new(),
    });
    *outer.body = mem::replace(&mut *inner.body, nothing);
}

/// Whether it has a limit, and whether an offset.
fn clauses_of(clause: &Option<LimitClause>) -> (bool, bool) {
    match clause {
        None => (false, false),
        Some(LimitClause::LimitOffset { limit, offset, .. }) => (limit.is_some(), offset.is_some()),
        Some(LimitClause::OffsetCommaLimit { .. }) => (true, true),
    }
}
