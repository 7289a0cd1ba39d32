//! What the console shows of sources, relations and the flow between them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Extension, State};
use axum::http::HeaderMap;
use serde_json::{Value, json};
use sluicedb::serving::Inspect;
use sluicedb_catalog::{Holder, Relation};
use sluicedb_sql::quoted;

use super::{Peer, Site, unblock};
use crate::fault::Result;
use crate::session::Session;

const SOURCES: &str = "SELECT name, connector, \"offset\", lag_bytes, error FROM system.sources";
const VIEW_ERRORS: &str = "SELECT namespace, name, error FROM system.views";

type Source = (String, String, Option<String>, i64, Option<String>);

pub(super) async fn show(
    State(site): State<Arc<Site>>,
    Extension(peer): Peer,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let user = site.logins.user(&site.shared, peer, &headers)?;
    unblock(move || {
        let (database, ticket) = (&site.shared.database, site.shared.seats.enter(None)?);
        let connection = &mut Session::open(&site.shared, &ticket, &user, &[])?.connection;
        let sources = connection.query_as::<Source>(SOURCES, ())?.into_iter();
        let sources = sources.map(|(name, connector, offset, lag, error)| {
            json!({"name": name, "connector": connector, "offset": offset, "lag": lag, "error": error})
        });
        let errors = connection.query_as::<(String, String, Option<String>)>(VIEW_ERRORS, ())?;
        let errors: HashMap<_, _> = errors.iter().map(|own| ((&own.0[..], &own.1[..]), &own.2)).collect();
        let seen = database.catalog()?.seen_by(user.id);
        let describe = |own: Relation<'_>| {
            let flows = match own.holder {
                Holder::View(_) => database.flows(own.id)?,
                _ => Vec::new(),
            };
            let fragments = flows.into_iter().map(|mut flow| {
                flow.relations.retain(|&id| seen.relation(id).is_some());
                json!({
                    "id": flow.id, "operators": flow.operators, "relations": flow.relations,
                    "upstream": flow.upstream, "rows": flow.rows_in,
                })
            });
            let error = errors.get(&(own.namespace, own.name)).and_then(|own| own.as_deref());
            Ok(json!({
                "id": own.id, "name": own.full_name(), "kind": own.kind().to_string(),
                "sql": format!("{}.{}", quoted(own.namespace), quoted(own.name)),
                "error": error.or(own.stopped), "fragments": fragments.collect::<Vec<_>>(),
            }))
        };
        Ok(Json(json!({
            "user": user.name,
            "sources": sources.collect::<Vec<_>>(),
            "relations": seen.relations().map(describe).collect::<Result<Vec<_>>>()?,
        })))
    })
    .await
}
