//! A blocking socket, encrypted if its address asks for that.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use socket2::{SockRef, TcpKeepalive};
use tokio_postgres::config::{Host, SslMode};

use crate::{Address, tls};

pub(crate) trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub(crate) struct Socket {
    pub(crate) stream: Box<dyn Duplex>,
    /// The same socket, for its options.
    pub(crate) plain: socket2::Socket,
}

/// A peer that has vanished is given up after about a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(5));

impl Socket {
    pub(crate) fn open(address: &Address, default_port: u16) -> io::Result<Self> {
        let (config, limit) = (address.config(), address.timeout());
        let port = address.port.unwrap_or(default_port);
        let host = match config.get_hosts() {
            [Host::Tcp(host)] => host,
            #[cfg(unix)]
            [Host::Unix(folder)] => {
                return Self::open_local(&folder.join(format!(".s.PGSQL.{port}")), limit);
            }
            _ => return Err(io::Error::other("the URL must name one host")),
        };
        let connect = |found: Vec<SocketAddr>| {
            let none = Err(io::Error::other("it has no address"));
            found.iter().fold(none, |last, own| {
                last.or_else(|_| TcpStream::connect_timeout(own, limit))
            })
        };
        let mut plain = ((&host[..], port)
            .to_socket_addrs()
            .and_then(|own| connect(own.collect())))
        .map_err(|cause| io::Error::other(format!("cannot connect to {host}:{port}: {cause}")))?;
        plain.set_nodelay(true)?;
        SockRef::from(&plain).set_tcp_keepalive(&KEEPALIVE)?;
        plain.set_read_timeout(Some(limit))?;
        let mut answer = *b"N";
        if config.get_ssl_mode() != SslMode::Disable {
            let mut request = BytesMut::new();
            frontend::ssl_request(&mut request);
            plain.write_all(&request)?;
            plain.read_exact(&mut answer)?;
        }
        let stream: Box<dyn Duplex> = match (&answer, config.get_ssl_mode()) {
            (b"S", _) => {
                let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
                let config = tls::config(address.verifies).map_err(io::Error::other)?;
                let session =
                    ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
                Box::new(StreamOwned::new(session, plain.try_clone()?))
            }
            (b"N", SslMode::Require) => return Err(io::Error::other("the server has no TLS")),
            (b"N", _) => Box::new(plain.try_clone()?),
            _ => {
                return Err(io::Error::other(format!(
                    "{host}:{port} is full, or is not a database"
                )));
            }
        };
        let plain = plain.into();
        Ok(Self { stream, plain })
    }

    #[cfg(unix)]
    fn open_local(path: &std::path::Path, limit: Duration) -> io::Result<Self> {
        let plain = std::os::unix::net::UnixStream::connect(path).map_err(|cause| {
            io::Error::other(format!("cannot connect to {}: {cause}", path.display()))
        })?;
        plain.set_read_timeout(Some(limit))?;
        Ok(Self {
            stream: Box::new(plain.try_clone()?),
            plain: plain.into(),
        })
    }

    pub(crate) fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.stream.write_all(&message)?;
        self.stream.flush()
    }
}
