//! `session()` as an operator.

use datafusion::logical_expr::Expr;
use sluicedb_operators::{Operator, Plan, Session};

use super::emit::{Emitted, Emitter, Limit};
use crate::Result;
use crate::lists::position_in;
use crate::session_bounds::{END, START};
use crate::tree::{Id, Ids, Node, Window, constant_count, window_call};

/// The window that the binder makes of `session()`.
pub(super) struct SessionWindow<'a> {
    pub(super) time: &'a Expr,
    gap_micros: &'a Expr,
    start: Id,
    pub(super) end: Id,
    window: &'a Window,
}

impl<'a> SessionWindow<'a> {
    /// None for any other window.
    pub(super) fn of(window: &'a Window) -> Option<Self> {
        let find = |name: &str| {
            window.calls.iter().find_map(|(id, call)| {
                let call = window_call(call)
                    .ok()
                    .filter(|own| own.fun.name() == name)?;
                Some((*id, &call.params.args))
            })
        };
        let ((start, arguments), (end, _)) = (find(START)?, find(END)?);
        Some(Self {
            time: &arguments[0],
            gap_micros: &arguments[1],
            start,
            end,
            window,
        })
    }
}

impl Emitter<'_> {
    pub(super) fn sessions(
        &self,
        input: &Node,
        session: &SessionWindow<'_>,
        needed: &Ids,
        limit: Option<&Limit>,
    ) -> Result<Emitted> {
        if !needed.contains(&session.start) && !needed.contains(&session.end) {
            return self.emit(input, needed);
        }
        let mut values = vec![session.time.clone()];
        for id in needed & &session.window.carried {
            position_in(&mut values, id.expr());
        }
        let groups = session.window.groups.iter();
        let operator = Operator::Session(Session {
            partition_by: groups
                .map(|key| position_in(&mut values, key.clone()))
                .collect(),
            gap_micros: constant_count("session()", session.gap_micros, self.columns)?.unwrap_or(0),
        });
        let input = self.project(input, &values)?;
        let mut layout: Vec<_> = values.iter().map(Id::of_expr).collect();
        layout.splice(1..1, [Some(session.start), Some(session.end)]);
        let plan = Plan {
            operator,
            types: [&[input.types[0]; 2], &input.types[..]].concat(),
            inputs: vec![input],
        };
        let plan = self.expiring(plan, &[limit.map(|(_, bound)| (0, bound))])?;
        Ok(Emitted { plan, layout })
    }
}
