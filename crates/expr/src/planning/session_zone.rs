//! The zone of a session, which the analyzer gives to the calls that it binds.

use datafusion::common::DFSchema;
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;

use super::bind::{Binder, as_bound};
use crate::{Result, TimeZone};

impl TimeZone {
    /// A session like `base`, in this zone.
    pub fn session(self, base: &SessionState) -> SessionState {
        let mut session = base.clone();
        session.config_mut().options_mut().execution.time_zone = Some(self.to_string());
        session
    }

    /// The zone of a session.
    pub fn of(session: &SessionState) -> Self {
        Self::of_options(session.config_options())
    }

    /// The zone in which an analysed call reads its `TIMESTAMPTZ`s. UTC for anything else.
    pub fn of_call(expr: &Expr) -> Self {
        as_bound(expr).map_or(Self::UTC, |(bound, _)| bound.types.zone)
    }

    /// An expression as the analyzer of a session in this zone leaves it. Calls that have been
    /// analysed keep their own zone.
    pub fn analyse(self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        Binder(schema, self).bind(expr)
    }

    pub(super) fn of_options(options: &ConfigOptions) -> Self {
        let name = options.execution.time_zone.as_deref();
        name.and_then(|name| name.parse().ok()).unwrap_or_default()
    }
}
