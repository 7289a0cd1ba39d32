//! Finds the place of an error that no single expression has on its own, as when a condition is not
//! boolean or the sides of a `UNION` differ in type.
//!
//! The statement is planned again with NULL, which fits anywhere, for one expression after another.
//! The culprit is the innermost without which it has no error.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use datafusion::sql::sqlparser::ast::{Expr, Spanned, Value, VisitMut, VisitorMut};

use crate::{Error, Result};

/// An error must come quickly, with a place or without.
const ATTEMPTS_MAX: usize = 100;
const PATIENCE: Duration = Duration::from_secs(2);

/// Plans a syntax tree, and gives any error a place if it can. It needs a deep stack.
pub(crate) fn plan_and_point<A: VisitMut + Clone, T>(
    tree: &A,
    plan: impl Fn(Option<A>) -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    plan(None).map_err(|error| match error.lacks_position() {
        true => point(error, tree, start + PATIENCE, |changed| {
            plan(Some(changed)).map(drop)
        }),
        false => error,
    })
}

fn point<A: VisitMut + Clone>(
    mut error: Error,
    tree: &A,
    deadline: Instant,
    plan: impl Fn(A) -> Result<()>,
) -> Error {
    let (message, mut suspects) = (error.to_string(), 0..usize::MAX);
    for _ in (0..ATTEMPTS_MAX).take_while(|_| Instant::now() < deadline) {
        let (mut changed, number) = (tree.clone(), suspects.start);
        let Some(mut taken) = take(&mut changed, number).filter(|_| !suspects.is_empty()) else {
            break;
        };
        let after = number + size(&mut taken);
        match plan(changed) {
            Ok(()) => {
                error = error.at(taken.span());
                suspects = number + 1..after;
            }
            Err(same) if same.to_string() == message => suspects.start = after,
            Err(_) => suspects.start += 1,
        }
    }
    error
}

/// Puts NULL for the expression of a number. Each comes before its parts.
fn take(tree: &mut impl VisitMut, number: usize) -> Option<Box<Expr>> {
    tree.visit(&mut Countdown(number)).break_value()
}

fn size(expr: &mut Expr) -> usize {
    let mut countdown = Countdown(usize::MAX);
    let _ = expr.visit(&mut countdown);
    usize::MAX - countdown.0
}

struct Countdown(usize);

impl VisitorMut for Countdown {
    type Break = Box<Expr>;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if self.0 == 0 {
            return ControlFlow::Break(Box::new(std::mem::replace(expr, Expr::value(Value::Null))));
        }
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
