//! Logins to the console. Its page holds a token, so a browser sends nothing by itself.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Extension, Request, State};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use sluicedb::serving::Inspect;
use sluicedb_catalog::{Identity, ROOT};

use super::{Peer, Site, guard, unblock};
use crate::fault::{Fault, Result};
use crate::login::{self, Attempt};
use crate::server::Shared;
use crate::sqlstate;

const LIFE: Duration = Duration::from_secs(12 * 3600);
/// A further one ends the user's oldest.
const MOST_OF_A_USER: usize = 100;
const MOST_REQUEST_BYTES: usize = 10_000;

/// By token: the user as it was then, and when the login ends.
#[derive(Default)]
pub(super) struct Logins(Mutex<HashMap<String, (Arc<Identity>, Instant)>>);

#[derive(Deserialize)]
struct Credentials {
    user: String,
    #[serde(default)]
    password: String,
}

fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, rest) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(rest)
}

impl Logins {
    fn add(&self, user: Arc<Identity>) -> String {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let mut ends: Vec<_> = all
            .values()
            .filter(|own| own.0.id == user.id)
            .map(|own| own.1)
            .collect();
        ends.sort_unstable();
        let oldest = ends
            .iter()
            .nth_back(MOST_OF_A_USER - 1)
            .copied()
            .unwrap_or(now);
        all.retain(|_, (own, end)| {
            *end > if own.id == user.id {
                oldest.max(now)
            } else {
                now
            }
        });
        let token = BASE64_STANDARD.encode(login::random::<33>());
        all.insert(token.clone(), (user, now + LIFE));
        token
    }

    /// A login holds until its time is up, or its user's password changes.
    pub(super) fn user(
        &self,
        shared: &Shared,
        peer: SocketAddr,
        headers: &HeaderMap,
    ) -> Result<Arc<Identity>> {
        let found =
            authorization(headers, "Bearer").and_then(|token| self.0.lock().get(token).cloned());
        let catalog = shared.database.catalog()?;
        let user = found
            .filter(|(_, end)| Instant::now() < *end)
            .and_then(|(then, _)| {
                let now = catalog.identities.get(&then.id)?;
                let has_proof = now.password.is_some() || login::is_trusted(now, peer.ip());
                (now.enabled && now.password == then.password && has_proof).then(|| now.clone())
            });
        user.ok_or_else(|| Fault::fatal(sqlstate::LOGIN_REFUSED, "log in first"))
    }
}

pub(super) async fn log_in(
    State(site): State<Arc<Site>>,
    Extension(peer): Peer,
    request: Request,
) -> Result<Json<Value>> {
    let Credentials { user, password } = guard::body(request, MOST_REQUEST_BYTES).await?;
    unblock(move || {
        let attempt = Attempt::new(&site.shared, peer.ip(), &user)?;
        // The page tries this once, to learn whether it has to ask.
        if password.is_empty() && attempt.trusted().is_none() {
            return Err(Fault::new(sqlstate::LOGIN_REFUSED, "a password is needed"));
        }
        let token = site.logins.add(attempt.with_password(&password)?);
        Ok(Json(json!({"token": token, "user": user})))
    })
    .await
}

pub(super) async fn log_out(State(site): State<Arc<Site>>, headers: HeaderMap) -> Json<Value> {
    authorization(&headers, "Bearer").map(|token| site.logins.0.lock().remove(token));
    Json(json!({}))
}

/// Where root needs no password, nobody does.
pub(super) fn require_superuser(
    shared: &Shared,
    peer: SocketAddr,
    headers: &HeaderMap,
) -> Result<()> {
    if Attempt::new(shared, peer.ip(), ROOT)?.trusted().is_some() {
        return Ok(());
    }
    let given = authorization(headers, "Basic").and_then(|own| BASE64_STANDARD.decode(own).ok());
    let given = given
        .and_then(|own| String::from_utf8(own).ok())
        .unwrap_or_default();
    let refusal = |code| Fault::new(code, "this takes a superuser's name and password");
    let (user, password) = given
        .split_once(':')
        .ok_or_else(|| refusal(sqlstate::LOGIN_REFUSED))?;
    match Attempt::new(shared, peer.ip(), user)?
        .with_password(password)?
        .superuser
    {
        true => Ok(()),
        false => Err(refusal(sqlstate::DENIED)),
    }
}
