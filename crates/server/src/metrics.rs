//! What `/metrics` shows.

use std::fmt::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use sluicedb::Database;
use sluicedb::serving::Inspect;

use crate::fault::{Fault, Result};
use crate::server::Shared;

const SOURCES: &str =
    "SELECT name, lag_bytes, error IS NOT NULL, retained_bytes FROM system.sources";
const SINKS: &str = "SELECT name, lag_bytes, error IS NOT NULL FROM system.sinks";
const VIEWS: &str =
    "SELECT namespace, name, error IS NOT NULL FROM system.views WHERE mode <> 'ordinary'";
const WATERMARKS: &str = "SELECT namespace, name, late_rows FROM system.watermarks UNION ALL \
                          SELECT 'public', name, late_rows FROM system.sources WHERE late_rows IS NOT NULL";
const STATE: &str = "SELECT namespace, view, sum(state_rows)::BIGINT, sum(state_bytes)::BIGINT \
                     FROM system.fragments GROUP BY 1, 2";
/// Measuring state reads all of it, so it gets at most this share of a core.
const MEASURING_SHARE: u32 = 50;
/// After this a scrape makes do with the last measure.
const MEASURING_WAIT: Duration = Duration::from_secs(2);

/// The encoder writes a label as it is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Escaped(String);

impl EncodeLabelValue for Escaped {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> fmt::Result {
        let text = self.0.replace('\\', "\\\\").replace('"', "\\\"");
        encoder.write_str(&text.replace('\n', "\\n"))
    }
}

type Labels = Vec<(&'static str, Escaped)>;

fn of_relation(namespace: &str, name: &str) -> Labels {
    let label = |text: &str| Escaped(text.to_owned());
    vec![("namespace", label(namespace)), ("name", label(name))]
}

pub(crate) struct Metrics {
    statements: Counter,
    errors: Family<Labels, Counter>,
    failed_logins: Counter,
    commit_seconds: Histogram,
    state: Arc<(Mutex<Measure>, Condvar)>,
}

#[derive(Default)]
struct Measure {
    /// The namespace, name, rows and bytes of each view.
    views: Vec<(String, String, i64, i64)>,
    is_running: bool,
    good_until: Option<Instant>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        Self {
            statements: Counter::default(),
            errors: Family::default(),
            failed_logins: Counter::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_125, 2.0, 17)),
            state: Arc::default(),
        }
    }

    pub(crate) fn count_statement(&self) {
        self.statements.inc();
    }

    pub(crate) fn count_error(&self, fault: &Fault) {
        let labels = vec![("sqlstate", Escaped(fault.code.to_owned()))];
        self.errors.get_or_create(&labels).inc();
    }

    pub(crate) fn count_failed_login(&self) {
        self.failed_logins.inc();
    }

    pub(crate) fn count_commit(&self, latency: Duration) {
        self.commit_seconds.observe(latency.as_secs_f64());
    }

    fn measure_state(&self, database: &Database) -> Vec<(String, String, i64, i64)> {
        let (mut measure, started) = (self.state.0.lock(), Instant::now());
        if !measure.is_running && measure.good_until.is_none_or(|end| end < started) {
            let (state, mut connection) = (self.state.clone(), database.connect());
            let spawned = thread::Builder::new().spawn(move || {
                let views = connection.query_as(STATE, ());
                *state.0.lock() = Measure {
                    views: views.unwrap_or_default(),
                    is_running: false,
                    good_until: Some(started + started.elapsed() * MEASURING_SHARE),
                };
                state.1.notify_all();
            });
            measure.is_running = spawned.is_ok();
        }
        (self.state.1).wait_while_for(&mut measure, |own| own.is_running, MEASURING_WAIT);
        measure.views.clone()
    }
}

/// All metrics in the OpenMetrics text format. It may block.
pub(crate) fn scrape(shared: &Shared) -> Result<String> {
    let (own, database) = (&shared.metrics, &shared.database);
    let mut registry = Registry::with_prefix("sluicedb");
    registry.register(
        "statements",
        "Statements that clients have run",
        own.statements.clone(),
    );
    registry.register("errors", "Errors that clients have got", own.errors.clone());
    registry.register(
        "failed_logins",
        "Logins that were refused",
        own.failed_logins.clone(),
    );
    let help = "How long clients' commits took";
    registry.register("commit_duration_seconds", help, own.commit_seconds.clone());
    let statistics = database.statistics();
    for (name, help, count) in [
        (
            "commits",
            "Commits that wrote something",
            statistics.commits,
        ),
        ("journal_syncs", "Syncs of the journal", statistics.syncs),
        (
            "rows_read",
            "Rows that statements have read",
            statistics.rows_read,
        ),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    for (name, help, value) in [
        (
            "connections",
            "Clients that are logged in",
            shared.seats.admitted() as u64,
        ),
        (
            "healthy",
            "Whether it can write",
            database.check_health().is_ok().into(),
        ),
        (
            "views_lag_versions",
            "How far deferred views trail commits",
            database.views_behind()?,
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value.cast_signed()));
    }
    // The counts above are of most use just when the tables can't be read.
    if let Err(fault) = add_objects(&mut registry, shared) {
        tracing::warn!(
            code = fault.code,
            "cannot read the metrics of sources and views"
        );
    }
    let mut out = String::new();
    text::encode(&mut out, &registry).map_err(Fault::internal)?;
    Ok(out)
}

fn add_objects(registry: &mut Registry, shared: &Shared) -> Result<()> {
    let (database, mut connection) = (&shared.database, shared.database.connect());
    let mut gauges = |name: &str, help: &str| {
        let family = Family::<Labels, Gauge>::default();
        registry.register(name, help, family.clone());
        move |labels: &Labels, value: i64| _ = family.get_or_create(labels).set(value)
    };
    let lag = gauges(
        "source_lag_bytes",
        "Of a source's log, seen and not yet read",
    );
    let stopped = gauges("source_error", "Whether a source has an error");
    let retained = gauges(
        "source_retained_bytes",
        "Of its log, what a server keeps for a source",
    );
    let sources = connection.query_as::<(String, i64, bool, Option<i64>)>(SOURCES, ())?;
    for (name, bytes, has_error, retained_bytes) in sources {
        let labels = vec![("name", Escaped(name))];
        lag(&labels, bytes);
        stopped(&labels, has_error.into());
        retained_bytes.inspect(|bytes| retained(&labels, *bytes));
    }
    let lag = gauges("sink_lag_bytes", "The changes that are kept for a sink");
    let stopped = gauges("sink_error", "Whether a sink has an error");
    for (name, bytes, has_error) in connection.query_as::<(String, i64, bool)>(SINKS, ())? {
        let labels = vec![("name", Escaped(name))];
        lag(&labels, bytes);
        stopped(&labels, has_error.into());
    }
    let failing = gauges(
        "view_error",
        "Whether a view has stopped, or has a failing row",
    );
    for (namespace, name, has_error) in connection.query_as::<(String, String, bool)>(VIEWS, ())? {
        failing(&of_relation(&namespace, &name), has_error.into());
    }
    let late = gauges("late_rows", "Rows that a table's watermark has dropped");
    for (namespace, name, rows) in connection.query_as::<(String, String, i64)>(WATERMARKS, ())? {
        late(&of_relation(&namespace, &name), rows);
    }
    let state_rows = gauges("view_state_rows", "Entries of a view's state");
    let state_bytes = gauges("view_state_bytes", "The size of a view's state");
    for (namespace, name, rows, bytes) in shared.metrics.measure_state(database) {
        state_rows(&of_relation(&namespace, &name), rows);
        state_bytes(&of_relation(&namespace, &name), bytes);
    }
    let rows_in = Family::<Labels, Counter>::default();
    for view in database.catalog()?.named_views() {
        let flows = database.flows(view.id)?;
        let scanning = flows.iter().filter(|own| !own.relations.is_empty());
        (rows_in.get_or_create(&of_relation(&view.namespace, &view.name)))
            .inc_by(scanning.map(|own| own.rows_in).sum());
    }
    registry.register("view_input_rows", "Changes that a view has taken", rows_in);
    Ok(())
}
