//! Spells out the windows of a `WINDOW` clause where they are used.
//!
//! DataFusion ignores the window that another builds on, and knows the names only in the select list.

use std::mem;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, Select, WindowSpec,
    WindowType,
};

use super::aggregates::{calls_in, refuse_windows};
use crate::syntax::fold;
use crate::{Error, Result};

/// The query has yet to be bound. Gives the definitions that no call has taken.
pub(super) fn spell_out(select: &mut Select, order: &mut [OrderByExpr]) -> Result<Vec<WindowSpec>> {
    refuse_windows(&mut select.named_window, "window definitions")?;
    let mut windows = Windows::default();
    for NamedWindowDefinition(name, definition) in mem::take(&mut select.named_window) {
        if windows.find(&name).is_ok() {
            return Err(fault(&name, "is already defined"));
        }
        let window = match definition {
            NamedWindowExpr::NamedWindow(other) => windows.find(&other)?.clone(),
            NamedWindowExpr::WindowSpec(own) => windows.complete(own)?,
        };
        windows.0.push((fold(&name), window));
    }
    let (mut outcome, mut used) = (Ok(()), Vec::new());
    let mut visit = |call: &mut Expr| {
        if let (Expr::Function(call), Ok(())) = (call, &outcome)
            && let Some(over) = &mut call.over
        {
            used.extend(match &*over {
                WindowType::NamedWindow(name) => Some(fold(name)),
                WindowType::WindowSpec(own) => own.window_name.as_ref().map(fold),
            });
            let window = match &*over {
                WindowType::NamedWindow(name) => windows.find(name).cloned(),
                WindowType::WindowSpec(own) => windows.complete(own.clone()),
            };
            outcome = window.map(|window| *over = WindowType::WindowSpec(window));
        }
    };
    calls_in(&mut select.projection, &mut visit);
    calls_in(&mut select.distinct, &mut visit);
    order.iter_mut().for_each(|key| calls_in(key, &mut visit));
    let unused = (windows.0.into_iter()).filter(|(name, _)| !used.contains(name));
    outcome.map(|()| unused.map(|(_, window)| window).collect())
}

#[derive(Default)]
struct Windows(Vec<(String, WindowSpec)>);

impl Windows {
    fn find(&self, name: &Ident) -> Result<&WindowSpec> {
        let found = self.0.iter().find(|(own, _)| *own == fold(name));
        (found.map(|(_, window)| window)).ok_or_else(|| fault(name, "does not exist"))
    }

    /// A window may add an order and a frame to the one that it names.
    fn complete(&self, mut window: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = window.window_name.take() else {
            return Ok(window);
        };
        let base = self.find(&name)?;
        if !window.partition_by.is_empty() {
            return Err(fault(&name, "can't be given another PARTITION BY clause"));
        }
        if !window.order_by.is_empty() && !base.order_by.is_empty() {
            return Err(fault(&name, "can't be given another ORDER BY clause"));
        }
        if base.window_frame.is_some() {
            return Err(fault(
                &name,
                "has a frame clause, so name it without parentheses",
            ));
        }
        window.partition_by.clone_from(&base.partition_by);
        window.order_by.extend_from_slice(&base.order_by);
        Ok(window)
    }
}

fn fault(name: &Ident, what: &str) -> Error {
    Error::invalid(format!("window \"{}\" {what}", fold(name))).at(name.span)
}
