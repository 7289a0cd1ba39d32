//! Keeps other web sites from using a visitor's browser against the server.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{REQUEST_TIME, Site};
use crate::fault::{Fault, Result};
use crate::sqlstate;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const ALWAYS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) async fn check(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match check_headers(request.headers(), &site.shared.options.allowed_hosts) {
        Ok(()) => next.run(request).await,
        Err(fault) => fault.into_response(),
    };
    (response.headers_mut())
        .extend(ALWAYS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn check_headers(headers: &HeaderMap, allowed: &[String]) -> Result<()> {
    let text = |name: HeaderName| {
        headers
            .get(name)
            .map(|own| own.to_str().unwrap_or_default())
    };
    let host = text(header::HOST).unwrap_or_default();
    // Another site can point a name of its own at this address, but can't be an address itself.
    let is_known = host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host();
        let mut names = allowed.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|own| own.eq_ignore_ascii_case(name))
    });
    let is_own = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, own)| own.eq_ignore_ascii_case(host))
    };
    if !is_known {
        Err(Fault::new(
            sqlstate::DENIED,
            "the server does not go by this name; allow it with --allow-host",
        ))
    } else if !text(header::ORIGIN).is_none_or(is_own) {
        Err(Fault::new(
            sqlstate::DENIED,
            "requests from other origins are refused",
        ))
    } else {
        Ok(())
    }
}

/// The JSON of a request, which no form of another site can send.
pub(super) async fn body<T: DeserializeOwned>(request: Request, most_bytes: usize) -> Result<T> {
    let wrong = |message: &str| Fault::new(sqlstate::BAD_OPTION, message);
    let kind = request.headers().get(header::CONTENT_TYPE);
    if !kind.is_some_and(|own| own.as_bytes().starts_with(b"application/json")) {
        return Err(wrong("the request must be application/json"));
    }
    let read = timeout(
        REQUEST_TIME,
        axum::body::to_bytes(request.into_body(), most_bytes),
    )
    .await;
    let bytes = read
        .map_err(|_| wrong("the request took too long"))?
        .map_err(|_| {
            Fault::new(
                sqlstate::TOO_LARGE,
                format_args!("the request is longer than the limit of {most_bytes} bytes"),
            )
        })?;
    // The parser's own message may quote a password.
    serde_json::from_slice(&bytes).map_err(|_| wrong("the request is not of the expected form"))
}
