//! Serves the view `revenue` as server-sent events, one event for each commit.

use std::convert::Infallible;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value, json};
use sluicedb::{Database, Subscription};

pub(crate) const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS orders (id BIGSERIAL PRIMARY KEY, country TEXT, amount INTEGER);
    CREATE MATERIALIZED VIEW IF NOT EXISTS revenue WITH (mode = 'transactional') AS
        SELECT country, sum(amount) AS total FROM orders GROUP BY country;";

pub(crate) fn router(database: Database) -> Router {
    Router::new()
        .route("/revenue", get(revenue))
        .with_state(database)
}

/// A `snapshot` event replaces what the client holds, and a `change` event adds to it. The id of
/// each is its version, which a browser sends back when it connects again.
async fn revenue(
    State(database): State<Database>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, (StatusCode, String)> {
    let last_seen = (headers.get("last-event-id")).and_then(|id| id.to_str().ok()?.parse().ok());
    let subscription = (subscribe(&database, last_seen).await)
        .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    let events = stream::try_unfold(subscription, next_version).map(|event| {
        Ok(event.unwrap_or_else(|error| Event::default().event("failure").data(error.to_string())))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

async fn subscribe(database: &Database, last_seen: Option<u64>) -> sluicedb::Result<Subscription> {
    let mut connection = database.connect_async();
    if let Some(version) = last_seen {
        let resume = format!("SUBSCRIBE TO revenue AFTER {version}");
        // A version that is no longer retained is refused, and the client starts over.
        if let Ok(resumed) = connection.subscribe(resume).await {
            return Ok(resumed);
        }
    }
    connection.subscribe("SUBSCRIBE TO revenue").await
}

/// Gathers a whole version, so that a client that is cut off never holds half of one.
async fn next_version(
    mut subscription: Subscription,
) -> sluicedb::Result<Option<(Event, Subscription)>> {
    let mut changes = Vec::new();
    while let Some(update) = subscription.try_next().await? {
        for (row, diff) in update.deserialize::<Map<String, Value>>()? {
            changes.push(json!({ "diff": diff, "row": row }));
        }
        if update.is_last() {
            let event = Event::default()
                .event(if update.is_initial() {
                    "snapshot"
                } else {
                    "change"
                })
                .id(update.version().to_string())
                .data(Value::from(changes).to_string());
            return Ok(Some((event, subscription)));
        }
    }
    Ok(None)
}
