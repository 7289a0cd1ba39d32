//! `/healthz`, `/metrics`, and the console with what it calls.

mod guard;
mod logins;
mod overview;
mod statements;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::extract::{Extension, State};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use sluicedb::serving::Inspect;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use self::logins::Logins;
use crate::fault::{Fault, Result};
use crate::server::{STACK_BYTES, Shared, accept};
use crate::{metrics, sqlstate};

const MOST_CONNECTIONS: usize = 500;
/// For a handshake, for the head of a request, and for its body.
const REQUEST_TIME: Duration = Duration::from_secs(30);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[rustfmt::skip]
const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../console/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../console/console.js")),
    ("/graph.js", "text/javascript; charset=utf-8", include_str!("../console/graph.js")),
    ("/results.js", "text/javascript; charset=utf-8", include_str!("../console/results.js")),
];

struct Site {
    shared: Arc<Shared>,
    logins: Logins,
}

/// Where a request comes from.
type Peer = Extension<SocketAddr>;

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let tls = shared.tls.clone().map(TlsAcceptor::from);
    let (routes, room) = (routes(shared), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
    loop {
        let (socket, peer) = accept(&listener).await;
        if let Ok(place) = room.clone().try_acquire_owned() {
            let (routes, tls) = (routes.clone(), tls.clone());
            tokio::spawn(async move {
                converse(socket, peer, tls, routes).await;
                drop(place);
            });
        }
    }
}

pub(crate) async fn converse(
    socket: TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    routes: Router,
) {
    let routes = routes.layer(Extension(peer));
    match tls {
        None => answer(socket, routes).await,
        Some(tls) => {
            if let Ok(Ok(socket)) = timeout(REQUEST_TIME, tls.accept(socket)).await {
                answer(socket, routes).await;
            }
        }
    }
}

async fn answer(socket: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    // Clients come and go as they please.
    served.await.unwrap_or_default();
}

pub(crate) fn routes(shared: Arc<Shared>) -> Router {
    let site = Arc::new(Site {
        shared,
        logins: Logins::default(),
    });
    let files = FILES
        .iter()
        .fold(Router::new(), |routes, &(path, kind, text)| {
            routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
        });
    files
        .route("/metrics", get(scrape))
        .route("/api/login", post(logins::log_in))
        .route("/api/logout", post(logins::log_out))
        .route("/api/overview", get(overview::show))
        .route("/api/sql", post(statements::run))
        .layer(middleware::from_fn_with_state(site.clone(), guard::check))
        // Probes use any name, and learn nothing.
        .route("/healthz", get(health))
        .with_state(site)
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    match site.shared.database.check_health() {
        _ if site.shared.seats.is_stopping() => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the database cannot write\n",
        ),
    }
}

async fn scrape(
    State(site): State<Arc<Site>>,
    Extension(peer): Peer,
    headers: HeaderMap,
) -> Response {
    let scraped = unblock(move || {
        logins::require_superuser(&site.shared, peer, &headers)?;
        metrics::scrape(&site.shared)
    });
    match scraped.await {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(fault) => ([(WWW_AUTHENTICATE, "Basic realm=\"SluiceDB\"")], fault).into_response(),
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let builder = thread::Builder::new().name("sluicedb-console".to_owned());
    builder
        .stack_size(STACK_BYTES)
        .spawn(work)
        .map(drop)
        .map_err(Fault::internal)
}

/// Runs what may block on a thread of its own, which no executor knows of.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    spawn(move || drop(sender.send(work())))?;
    outcome
        .await
        .map_err(|_| Fault::internal("a thread panicked"))?
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = match self.code {
            sqlstate::LOGIN_REFUSED | sqlstate::WRONG_PASSWORD => StatusCode::UNAUTHORIZED,
            sqlstate::DENIED => StatusCode::FORBIDDEN,
            sqlstate::TOO_MANY_CONNECTIONS | sqlstate::SHUTDOWN => StatusCode::SERVICE_UNAVAILABLE,
            sqlstate::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        (
            status,
            Json(json!({"error": self.message, "code": self.code})),
        )
            .into_response()
    }
}
