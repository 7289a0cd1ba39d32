//! `sluicedb serve`: keeps a database open for clients, until it is told to stop.

use std::error::Error;
use std::io::{self, IsTerminal};
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use sluicedb::Database;
use sluicedb::serving::Inspect;
use sluicedb_server::{Limits, Options, Server};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::database::DatabaseOptions;
use crate::{cluster, room, secret, sql};

const ROOT_PASSWORD: &str = "SLUICEDB_ROOT_PASSWORD";

const HEALTH_CHECK: Duration = Duration::from_secs(1);
const FIRST_MEETING: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(
    mut_arg("data", |own| own.env("SLUICEDB_DATA").required(true).help("The directory of the database")),
    mut_arg("workers", |own| own.env("SLUICEDB_WORKERS")),
    mut_arg("memory_limit", |own| own.env("SLUICEDB_MEMORY_LIMIT"))
)]
pub(crate) struct Arguments {
    #[command(flatten)]
    database: DatabaseOptions,

    /// Run the statements in this file before listening; may be repeated
    #[arg(short, long = "file", value_name = "FILE", env = "SLUICEDB_FILE")]
    files: Vec<PathBuf>,

    /// Where to take the PostgreSQL protocol
    #[arg(long, value_name = "ADDR", env = "SLUICEDB_LISTEN", default_value = "127.0.0.1:6543", value_parser = parse_address)]
    listen: SocketAddr,

    /// Where to serve the console, /healthz and /metrics; or off
    #[arg(long, value_name = "ADDR", env = "SLUICEDB_HTTP", default_value = "127.0.0.1:6544", value_parser = parse_http)]
    http: Http,

    /// A name by which browsers may ask for the console, other than localhost; may be repeated
    #[arg(
        long,
        value_name = "NAME",
        env = "SLUICEDB_ALLOW_HOST",
        value_delimiter = ','
    )]
    allow_host: Vec<String>,

    /// A certificate chain in PEM form, for both ports
    #[arg(
        long,
        value_name = "FILE",
        env = "SLUICEDB_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// Its key in PEM form
    #[arg(
        long,
        value_name = "FILE",
        env = "SLUICEDB_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// Give root the password in this file. SLUICEDB_ROOT_PASSWORD does the same
    #[arg(long, value_name = "FILE", env = "SLUICEDB_ROOT_PASSWORD_FILE")]
    root_password_file: Option<PathBuf>,

    /// The most clients at once
    #[arg(
        long,
        value_name = "N",
        env = "SLUICEDB_MAX_CONNECTIONS",
        default_value = "1000"
    )]
    max_connections: NonZeroUsize,

    /// The longest that a statement may run, other than a subscription; 0 for no limit
    #[arg(long, value_name = "TIME", env = "SLUICEDB_STATEMENT_TIMEOUT", default_value = "1h", value_parser = parse_time)]
    statement_timeout: Duration,

    /// The longest that a client may leave a transaction, cursor or result waiting; 0 for no limit
    #[arg(long, value_name = "TIME", env = "SLUICEDB_IDLE_TIMEOUT", default_value = "10min", value_parser = parse_time)]
    idle_timeout: Duration,

    /// The longest that logging in may take
    #[arg(long, value_name = "TIME", env = "SLUICEDB_LOGIN_TIMEOUT", default_value = "30s", value_parser = parse_time)]
    login_timeout: Duration,

    /// How logs are written to standard error [default: text on a terminal, or else json]
    #[arg(long, value_name = "FORMAT", env = "SLUICEDB_LOG_FORMAT")]
    log_format: Option<LogFormat>,

    /// The least that is logged: error, warn, info or debug
    #[arg(
        long,
        value_name = "LEVEL",
        env = "SLUICEDB_LOG_LEVEL",
        default_value = "info"
    )]
    log_level: Level,

    #[command(flatten)]
    cluster: cluster::ClusterOptions,
}

#[derive(Clone, Copy)]
struct Http(Option<SocketAddr>);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.to_socket_addrs().ok();
    let found = found.and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or("write an address and a port, such as 127.0.0.1:6543 or [::]:6543")
}

fn parse_http(text: &str) -> Result<Http, &'static str> {
    (text != "off")
        .then(|| parse_address(text))
        .transpose()
        .map(Http)
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    (sluicedb_server::parse_duration(text).filter(|_| has_unit))
        .ok_or("write a number and a unit: ms, s, min, h or d")
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    start_logging(arguments);
    match serve(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging(arguments: &Arguments) {
    let usual = if io::stderr().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match arguments.log_format.unwrap_or(usual) {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Other libraries may log what clients send.
    let ours = Targets::new().with_target("sluicedb", arguments.log_level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

fn serve(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let password = secret::read(
        arguments.root_password_file.as_deref(),
        ROOT_PASSWORD,
        "root's password",
    )?;
    #[cfg(unix)]
    allow_all_files();
    let (mut builder, membership) = (
        arguments.database.builder(),
        arguments.cluster.membership()?,
    );
    if let Some(membership) = membership {
        let process = membership.roster.process();
        builder = builder.cluster(membership);
        if let Some(data) = arguments.database.data.as_deref().filter(|_| process > 0) {
            return cluster::run_member(&builder, data, await_stop()?);
        }
    }
    let mut database = builder.clone().open()?;
    if let Some(password) = password {
        set_root_password(&database, &password)?;
    }
    // Scripts need the whole cluster. Clients are let in without it, since tables do not.
    let started = Instant::now();
    while database.check_cluster().is_err()
        && (!arguments.files.is_empty() || started.elapsed() < FIRST_MEETING)
    {
        database.check_health()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    sql::run_files(&database, &arguments.files)?;
    let mut is_told_to_stop = await_stop()?;
    let has_room = || {
        arguments
            .database
            .data
            .as_deref()
            .is_some_and(room::has_room)
    };
    let mut server = listen(arguments, &database, arguments.listen, arguments.http.0)?;
    while !is_told_to_stop() {
        // Until there is room, what has been committed can still be read.
        let Some(cause) = database
            .check_health()
            .err()
            .filter(|own| room::is_lack_of_room(own) && has_room())
        else {
            continue;
        };
        tracing::warn!(%cause, "there is room on the disk again; reopening the database");
        let (address, http) = (server.address(), server.http_address());
        drop(server);
        // It reports the same cause.
        _ = database.close();
        database = loop {
            match builder.clone().open() {
                Err(cause) if room::is_lack_of_room(&cause) && !is_told_to_stop() => {}
                opened => break opened?,
            }
        };
        server = listen(arguments, &database, address, http)?;
    }
    tracing::info!("stopping");
    drop(server);
    database.close()?;
    tracing::info!("stopped");
    Ok(())
}

/// Gives what waits a moment, and says whether a signal to stop has come.
fn await_stop() -> io::Result<impl FnMut() -> bool> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let mut stop = Box::pin(runtime.block_on(async { stop_signal() })?);
    Ok(move || {
        runtime.block_on(async { tokio::time::timeout(HEALTH_CHECK, &mut stop).await.is_ok() })
    })
}

fn listen(
    arguments: &Arguments,
    database: &Database,
    listen: SocketAddr,
    http: Option<SocketAddr>,
) -> Result<Server, Box<dyn Error>> {
    let options = Options {
        listen,
        http,
        tls: arguments.tls_cert.clone().zip(arguments.tls_key.clone()),
        allowed_hosts: arguments.allow_host.clone(),
        limits: Limits {
            connections: arguments.max_connections.get(),
            statement_time: arguments.statement_timeout,
            idle_time: arguments.idle_timeout,
            login_time: arguments.login_timeout,
        },
    };
    let (server, tls) = (
        Server::start(database, options)?,
        arguments.tls_cert.is_some(),
    );
    let (address, scheme) = (server.address(), if tls { "https" } else { "http" });
    let console = server.http_address().map(|own| format!("{scheme}://{own}"));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, console, tls, "listening");
    if !tls
        && server
            .http_address()
            .into_iter()
            .chain([address])
            .any(|own| !own.ip().is_loopback())
    {
        tracing::warn!("other machines can connect, and nothing is encrypted; see --tls-cert");
    }
    Ok(server)
}

fn set_root_password(database: &Database, password: &str) -> sluicedb::Result<()> {
    let statement = format!(
        "ALTER USER root PASSWORD '{}'",
        password.replace('\'', "''")
    );
    database.connect().execute(statement).map(drop)
}

/// It catches the signals from this call on, and ends at the first.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signals = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    ];
    Ok(std::future::poll_fn(move |context| {
        match signals
            .iter_mut()
            .any(|own| own.poll_recv(context).is_ready())
        {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        }
    }))
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { tokio::signal::ctrl_c().await.unwrap_or_default() })
}

/// Each client takes a descriptor, and the usual soft limit is 1024.
#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library can't set limits")]
fn allow_all_files() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls only use the struct that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
