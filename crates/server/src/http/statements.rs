//! Runs the statements of the console's SQL box, and streams what they give as lines of JSON.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use serde::Deserialize;
use serde_json::{Value, json};
use sluicedb::{
    ColumnType, Outcome, Rows, ScriptStatement, Subscription, TextColumn, TransactionStatus,
};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Peer, Site, guard, spawn};
use crate::fault::{Fault, Result};
use crate::seats::Seat;
use crate::session::Session;
use crate::wire::{MOST_TEXT_BYTES, statements_in};

/// Of one query.
const MOST_ROWS: usize = 10_000;
/// The characters of a value that are shown.
const LONGEST_VALUE: usize = 2_000;
/// A line holds rows until it is this long.
const LINE_BYTES: usize = 64 << 10;
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Script {
    sql: String,
}

/// Ends the statements when their reader goes.
struct Listener(mpsc::Receiver<String>, Arc<Seat>);

impl Drop for Listener {
    fn drop(&mut self) {
        self.1.abandon();
    }
}

struct Run<F> {
    session: Session,
    lines: mpsc::Sender<String>,
    runtime: Handle,
    /// Fails once the login has ended.
    check_login: F,
}

pub(super) async fn run(
    State(site): State<Arc<Site>>,
    Extension(peer): Peer,
    request: Request,
) -> Result<Response> {
    let headers = request.headers().clone();
    let user = site.logins.user(&site.shared, peer, &headers)?;
    let Script { sql } = guard::body(request, MOST_TEXT_BYTES).await?;
    let (ticket, (lines, receiver)) = (site.shared.seats.enter(None)?, mpsc::channel(1));
    let run = Run {
        session: Session::open(&site.shared, &ticket, &user, &[])?,
        lines,
        runtime: Handle::current(),
        check_login: move || site.logins.user(&site.shared, peer, &headers).map(drop),
    };
    let mut listener = Listener(receiver, ticket.seat.clone());
    spawn(move || {
        run.script(&sql);
        drop(ticket);
    })?;
    let lines = futures::stream::poll_fn(move |context| {
        let listener = &mut listener;
        listener
            .0
            .poll_recv(context)
            .map(|line| line.map(Ok::<_, Infallible>))
    });
    Ok((
        [(CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(lines),
    )
        .into_response())
}

impl<F: Fn() -> Result<()>> Run<F> {
    fn script(mut self, sql: &str) {
        let run = |statement: ScriptStatement| {
            let outcome = self
                .session
                .begin_statement()
                .and_then(|()| self.statement(statement.text()));
            (self.session.seat.end(outcome))
                .map_err(|own| own.shifted((statement.line(), statement.column())))
        };
        let last = match statements_in(sql).and_then(|all| all.into_iter().try_for_each(run)) {
            Err(fault) => {
                self.session.shared.metrics.count_error(&fault);
                json!({"error": fault.message, "code": fault.code, "position": fault.offset_in(sql)})
            }
            Ok(()) if self.session.connection.transaction_status() != TransactionStatus::Idle => {
                json!({"warning": "the transaction was not committed, and has been rolled back"})
            }
            Ok(()) => return,
        };
        // Its reader may have gone.
        self.send(&last).unwrap_or_default();
    }

    fn statement(&mut self, sql: &str) -> Result<()> {
        let outcome = self.session.connection.execute(sql)?;
        if let Some(done) = outcome.done() {
            self.session.note(done);
            (done.warnings().iter())
                .try_for_each(|warning| self.send(&json!({"warning": warning})))?;
            self.send(&json!({"done": done.to_string()}))?;
        }
        match outcome {
            Outcome::Rows(rows) => self.query(rows),
            Outcome::Subscription(subscription) => self.follow(subscription),
            _ => Ok(()),
        }
    }

    fn query(&self, rows: Rows) -> Result<()> {
        self.send(&json!({"columns": columns(&rows.schema())}))?;
        let mut room = MOST_ROWS;
        for batch in rows {
            let batch = batch?;
            self.send_rows(&batch.slice(0, batch.num_rows().min(room)))?;
            let Some(left) = room.checked_sub(batch.num_rows()) else {
                return self.send(
                    &json!({"warning": format!("only the first {MOST_ROWS} rows are shown")}),
                );
            };
            room = left;
        }
        Ok(())
    }

    fn follow(&self, mut subscription: Subscription) -> Result<()> {
        self.session.seat.lift_deadline();
        self.send(&json!({"columns": columns(&subscription.schema()), "live": true}))?;
        loop {
            let update = subscription.recv_timeout(LOOK_INTERVAL)?;
            self.session
                .seat
                .check()
                .and_then(|()| (self.check_login)())?;
            if let Some(update) = update {
                self.send_rows(&update.to_batch())?;
                if update.is_last() {
                    self.send(&json!({"version": update.version()}))?;
                }
            }
        }
    }

    fn send_rows(&self, batch: &RecordBatch) -> Result<()> {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(TextColumn::new)
            .collect::<Result<_, _>>()?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|column| {
                let mut text = String::new();
                let has_value = column.write(row, &mut text);
                if let Some((end, _)) = text.char_indices().nth(LONGEST_VALUE) {
                    text.replace_range(end.., "…");
                }
                bytes += text.len() + 1;
                has_value.then_some(text)
            });
            rows.push(cells.collect::<Vec<_>>());
            if bytes >= LINE_BYTES || row + 1 == batch.num_rows() {
                self.send(&json!({"rows": std::mem::take(&mut rows)}))?;
                bytes = 0;
            }
        }
        Ok(())
    }

    /// Waits for a slow reader no longer than for any idle client.
    fn send(&self, line: &Value) -> Result<()> {
        let started = Instant::now();
        let is_patient = || {
            self.session
                .idle_time()
                .is_none_or(|most| started.elapsed() < most)
        };
        while is_patient() {
            if let Ok(place) = self.lines.try_reserve() {
                place.send(format!("{line}\n"));
                return Ok(());
            }
            self.session.seat.check()?;
            // Only for waking: the room is taken above.
            drop(
                self.runtime
                    .block_on(async { timeout(LOOK_INTERVAL, self.lines.reserve()).await }),
            );
        }
        Err(Fault::gone())
    }
}

fn columns(schema: &Schema) -> Vec<Value> {
    let describe = |field: &FieldRef| {
        let kind = match ColumnType::from_arrow(field.data_type()) {
            Some(ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz) => "time",
            _ if field.data_type().is_numeric() => "number",
            _ => "text",
        };
        json!({"name": field.name(), "kind": kind})
    };
    schema.fields().iter().map(describe).collect()
}
