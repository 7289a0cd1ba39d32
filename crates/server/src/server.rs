use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use sluicedb::Database;
use sluicedb::serving::Inspect;
use sluicedb_catalog::ROOT_ID;
use tokio::runtime::Runtime;

use crate::login::Gate;
use crate::metrics::Metrics;
use crate::seats::Seats;
use crate::{Options, http, tls, wire};

/// For a thread that runs statements. Pages are taken only when touched.
pub(crate) const STACK_BYTES: usize = 16 << 20;
/// After a failure to accept, such as for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Why a server could not start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

/// A running server. Dropping it ends all statements and connections, and waits for them.
pub struct Server {
    shared: Arc<Shared>,
    address: SocketAddr,
    http_address: Option<SocketAddr>,
    /// It accepts connections, and serves HTTP.
    runtime: Option<Runtime>,
    watchdog: Option<JoinHandle<()>>,
}

/// What all connections use.
pub(crate) struct Shared {
    pub(crate) database: Database,
    pub(crate) options: Options,
    pub(crate) tls: Option<Arc<rustls::ServerConfig>>,
    pub(crate) seats: Arc<Seats>,
    pub(crate) gate: Gate,
    pub(crate) metrics: Metrics,
}

impl Shared {
    pub(crate) fn new(
        database: &Database,
        options: Options,
        tls: Option<Arc<rustls::ServerConfig>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            database: database.clone(),
            seats: Seats::new(options.limits),
            options,
            tls,
            gate: Gate::new(),
            metrics: Metrics::new(),
        })
    }
}

impl Server {
    /// Starts to listen.
    pub fn start(database: &Database, options: Options) -> Result<Self, StartError> {
        check_addresses(database, &options)?;
        let tls = (options.tls.as_ref()).map(|(certificate, key)| tls::load(certificate, key));
        let tls = tls.transpose().map_err(StartError)?;
        let failed = |cause: io::Error| StartError(format!("cannot start the server: {cause}"));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("sluicedb-server")
            .enable_all()
            .build()
            .map_err(failed)?;
        let (listener, address) = bind(&runtime, options.listen)?;
        let http = options.http.map(|own| bind(&runtime, own)).transpose()?;
        let shared = Shared::new(database, options, tls);
        let seats = shared.seats.clone();
        let watchdog = thread::Builder::new().name("sluicedb-watchdog".to_owned());
        let watchdog = watchdog.spawn(move || seats.watch()).map_err(failed)?;
        runtime.spawn(wire::serve(listener, shared.clone()));
        let http_address = http.map(|(listener, address)| {
            runtime.spawn(http::serve(listener, shared.clone()));
            address
        });
        Ok(Self {
            shared,
            address,
            http_address,
            runtime: Some(runtime),
            watchdog: Some(watchdog),
        })
    }

    /// Where it takes the PostgreSQL protocol.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where it takes HTTP.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.seats.clear();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        self.watchdog.take().map(JoinHandle::join);
    }
}

fn check_addresses(database: &Database, options: &Options) -> Result<(), StartError> {
    let catalog = (database.catalog()).map_err(|cause| StartError(cause.to_string()))?;
    let is_open = (catalog.identities.get(&ROOT_ID)).is_some_and(|root| root.password.is_none());
    let mut addresses = options.http.iter().chain([&options.listen]);
    match addresses.find(|own| !own.ip().to_canonical().is_loopback()) {
        Some(address) if is_open => Err(StartError(format!(
            "cannot listen on {address} while root has no password; give it one with \
             --root-password-file or SLUICEDB_ROOT_PASSWORD, or listen on loopback"
        ))),
        _ => Ok(()),
    }
}

fn bind(
    runtime: &Runtime,
    address: SocketAddr,
) -> Result<(tokio::net::TcpListener, SocketAddr), StartError> {
    let _context = runtime.enter();
    let bound = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok((tokio::net::TcpListener::from_std(listener)?, address))
    });
    bound.map_err(|cause| StartError(format!("cannot listen on {address}: {cause}")))
}

/// The next client.
pub(crate) async fn accept(
    listener: &tokio::net::TcpListener,
) -> (tokio::net::TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                socket.set_nodelay(true).unwrap_or_default();
                return (
                    socket,
                    SocketAddr::new(peer.ip().to_canonical(), peer.port()),
                );
            }
            Err(cause) => tracing::warn!(%cause, "cannot accept a connection"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}
