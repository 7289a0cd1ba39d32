//! Clients on other machines. Their sockets are on loopback, and only said to be far.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ServerConfig;
use rustls::server::ResolvesServerCertUsingSni;
use sluicedb::Database;

use crate::server::Shared;
use crate::{Options, http, tls, wire};

fn far() -> SocketAddr {
    "192.0.2.1:1".parse().unwrap()
}

fn shared(tls: Option<ServerConfig>) -> Arc<Shared> {
    Shared::new(
        &Database::in_memory().unwrap(),
        Options::default(),
        tls.map(Arc::new),
    )
}

/// The server's end, with the request waiting, and the client's.
fn sockets(request: &[u8]) -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.write_all(request).unwrap();
    (listener.accept().unwrap().0, client)
}

fn greeting_of_root(shared: &Arc<Shared>) -> String {
    let (socket, mut client) = sockets(b"\0\0\0\x13\0\x03\0\0user\0root\0\0X\0\0\0\x04");
    wire::welcome(socket, far(), shared).unwrap();
    let mut answer = Vec::new();
    client.read_to_end(&mut answer).unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn root_is_asked_for_a_password_that_it_does_not_have() {
    assert!(greeting_of_root(&shared(None)).ends_with("SCRAM-SHA-256\0\0"));
}

#[test]
fn a_server_with_a_certificate_takes_nothing_unencrypted() {
    let config = tls::builder()
        .unwrap()
        .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
    assert!(greeting_of_root(&shared(Some(config))).contains("takes only TLS"));
}

#[test]
fn metrics_and_the_console_need_a_password() {
    let (shared, runtime) = (shared(None), tokio::runtime::Runtime::new().unwrap());
    let users = "CREATE USER ada PASSWORD 'pw'; CREATE USER watcher SUPERUSER PASSWORD 'pw'";
    shared.database.connect().execute_script(users).unwrap();
    let status = |head: &str, body: &str| {
        let request = format!(
            "{head}\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (socket, mut client) = sockets(request.as_bytes());
        socket.set_nonblocking(true).unwrap();
        runtime.block_on(async {
            let socket = tokio::net::TcpStream::from_std(socket).unwrap();
            http::converse(socket, far(), None, http::routes(shared.clone())).await;
        });
        let mut answer = String::new();
        client.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let scrape = |login: &str| {
        status(
            &format!(
                "GET /metrics HTTP/1.0\r\nAuthorization: Basic {}",
                BASE64_STANDARD.encode(login)
            ),
            "",
        )
    };
    assert_eq!(
        ["", "root:", "watcher:no", "ada:pw", "watcher:pw"].map(scrape),
        ["401", "401", "401", "403", "200"]
    );
    let log_in = |body: &str| status("POST /api/login HTTP/1.0", body);
    assert_eq!(
        [
            r#"{"user": "root"}"#,
            r#"{"user": "ada", "password": "pw"}"#
        ]
        .map(log_in),
        ["401", "200"]
    );
    assert_eq!(status("GET /healthz HTTP/1.0", ""), "200");
}
