//! A client's socket, with its buffers.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use rustls::{ServerConfig, ServerConnection};
use sluicedb::serving::Settings;

use crate::fault::{Fault, Result};
use crate::sqlstate;

const READ_BYTES: usize = 16 << 10;
/// Output is sent once there is this much.
const SEND_BYTES: usize = 32 << 10;
/// A buffer that has grown beyond this is given back.
const KEPT_BYTES: usize = 256 << 10;
/// Closing with input unread would reset the connection, and the client lose the last error.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// A message's type and length.
const HEADER_BYTES: usize = 5;

pub(super) struct Stream {
    socket: Arc<TcpStream>,
    tls: Option<Box<ServerConnection>>,
    input: BytesMut,
    scratch: Box<[u8]>,
    output: BytesMut,
    read_limit: Option<Duration>,
    /// It is set only before a read, since it changes twice between most.
    socket_read_limit: Option<Duration>,
    write_limit: Option<Duration>,
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

fn through<T>(
    mut socket: &TcpStream,
    tls: &mut Option<Box<ServerConnection>>,
    work: impl FnOnce(&mut dyn Duplex) -> io::Result<T>,
) -> io::Result<T> {
    match tls {
        Some(tls) => work(&mut rustls::Stream::new(&mut **tls, &mut socket)),
        None => work(&mut socket),
    }
}

fn is_timeout(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    let fields = [
        (b'S', severity),
        (b'V', severity),
        (b'C', code),
        (b'M', message),
    ];
    fields
        .map(|(kind, text)| (kind, text.replace('\0', "\u{fffd}")))
        .into()
}

fn error(fault: &Fault, severity: &str, text: &str) -> ErrorResponse {
    let mut fields = fields(severity, fault.code, &fault.message);
    fields.extend(fault.offset_in(text).map(|own| (b'P', own.to_string())));
    ErrorResponse::new(fields)
}

/// All that a client gets for whom there is no room.
pub(super) fn refusal(fault: &Fault) -> BytesMut {
    let mut bytes = BytesMut::new();
    (error(fault, "FATAL", "").encode(&mut bytes)).unwrap_or_default();
    bytes
}

impl Stream {
    pub(super) fn new(socket: Arc<TcpStream>) -> Self {
        Self {
            socket,
            tls: None,
            input: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
            output: BytesMut::new(),
            read_limit: None,
            socket_read_limit: None,
            write_limit: None,
        }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub(super) fn encrypt(&mut self, config: Arc<ServerConfig>) -> Result<()> {
        if !self.input.is_empty() {
            return Err(Fault::protocol(
                "unencrypted data came after the request for TLS",
            ));
        }
        self.tls = Some(Box::new(
            ServerConnection::new(config).map_err(Fault::internal)?,
        ));
        Ok(())
    }

    /// How long the client may stay silent, and how long it may leave its output unread.
    pub(super) fn set_limits(
        &mut self,
        read: Option<Duration>,
        write: Option<Duration>,
    ) -> Result<()> {
        self.read_limit = read;
        if std::mem::replace(&mut self.write_limit, write) != write {
            self.socket.set_write_timeout(write)?;
        }
        Ok(())
    }

    /// A first message, which has no type.
    pub(super) fn read_first(&mut self, most: usize) -> Result<Bytes> {
        self.fill(4)?;
        match self.input.get_u32() as usize {
            length if (8..=most).contains(&length) => self.take(length - 4),
            _ => Err(Fault::protocol(
                "this port takes only the PostgreSQL protocol",
            )),
        }
    }

    /// The type of the next message, which it waits for.
    pub(super) fn peek(&mut self) -> Result<u8> {
        self.fill(1)?;
        Ok(self.input[0])
    }

    /// The type and body of the next message. One that is too long is refused before it is read.
    pub(super) fn read(&mut self, most: impl Fn(u8) -> Result<usize>) -> Result<(u8, Bytes)> {
        self.fill(HEADER_BYTES)?;
        let (kind, length) = (self.input.get_u8(), self.input.get_u32() as usize);
        let most = most(kind)?;
        match length.checked_sub(4) {
            Some(length) if length <= most => Ok((kind, self.take(length)?)),
            Some(length) => Err(Fault::fatal(
                sqlstate::TOO_LARGE,
                format_args!("the message is {length} bytes long; the limit is {most}"),
            )),
            None => Err(Fault::protocol("invalid message length")),
        }
    }

    /// Fails if the client has left. It does not wait.
    pub(super) fn check_present(&mut self) -> Result<()> {
        if self.input.len() < KEPT_BYTES {
            self.socket.set_nonblocking(true)?;
            let received = self.receive();
            self.socket.set_nonblocking(false)?;
            received.or_else(|cause| {
                if is_timeout(&cause) {
                    Ok(())
                } else {
                    Err(cause)
                }
            })?;
        }
        match self.input.first() {
            Some(b'X') => Err(Fault::gone()),
            _ => Ok(()),
        }
    }

    pub(super) fn send(&mut self, message: &impl Message) -> Result<()> {
        (message.encode(&mut self.output)).map_err(|cause| Fault::internal(cause).into_fatal())?;
        self.flush_if_full()
    }

    /// Sends a message whose body is written in place. If that fails, nothing is sent.
    pub(super) fn send_with(
        &mut self,
        kind: u8,
        body: impl FnOnce(&mut BytesMut) -> Result<()>,
    ) -> Result<()> {
        let start = self.output.len();
        self.output.put_u8(kind);
        self.output.put_i32(0);
        let length = body(&mut self.output).and_then(|()| {
            i32::try_from(self.output.len() - start - 1)
                .map_err(|_| Fault::new(sqlstate::TOO_LARGE, "a row is larger than 2 GiB"))
        });
        let length = length.inspect_err(|_| self.output.truncate(start))?;
        self.output[start + 1..start + HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        self.flush_if_full()
    }

    /// `text` is what the fault's position is in.
    pub(super) fn send_error(&mut self, fault: &Fault, text: &str) -> Result<()> {
        self.send(&error(fault, "ERROR", text))?;
        self.flush()
    }

    pub(super) fn send_warning(&mut self, message: &str) -> Result<()> {
        self.send(&NoticeResponse::new(fields(
            "WARNING",
            sqlstate::WARNING,
            message,
        )))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let output = &self.output;
        through(&self.socket, &mut self.tls, |own| {
            own.write_all(output).and_then(|()| own.flush())
        })?;
        match self.output.capacity() > KEPT_BYTES {
            true => self.output = BytesMut::new(),
            false => self.output.clear(),
        }
        Ok(())
    }

    pub(super) fn close_with(mut self, fault: &Fault) {
        let limit = Some(DRAIN_TIME);
        self.output.extend_from_slice(&refusal(fault));
        if self
            .set_limits(limit, limit)
            .and_then(|()| self.flush())
            .is_ok()
            && self.socket.set_read_timeout(limit).is_ok()
        {
            let (socket, end) = (self.socket.clone(), Instant::now() + DRAIN_TIME);
            let mut scratch = std::mem::take(&mut self.scratch);
            self.close();
            while Instant::now() < end && (&*socket).read(&mut scratch).is_ok_and(|own| own > 0) {}
        }
    }

    pub(super) fn close(self) {
        if let (Some(mut tls), Ok(())) = (self.tls, self.socket.set_write_timeout(Some(DRAIN_TIME)))
        {
            tls.send_close_notify();
            tls.write_tls(&mut &*self.socket).unwrap_or_default();
        }
        self.socket.shutdown(Shutdown::Write).unwrap_or_default();
    }

    fn flush_if_full(&mut self) -> Result<()> {
        match self.output.len() >= SEND_BYTES {
            true => self.flush(),
            false => Ok(()),
        }
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        self.fill(length)?;
        let body = self.input.split_to(length).freeze();
        if length > KEPT_BYTES {
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(body)
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        while self.input.len() < wanted {
            self.receive().map_err(|cause| match self.read_limit {
                Some(limit) if is_timeout(&cause) => Fault::fatal(
                    sqlstate::IDLE_TIMEOUT,
                    format_args!(
                        "terminating connection, which was idle for {} with a transaction or cursor open",
                        Settings::limit_text(limit)
                    ),
                ),
                _ => cause.into(),
            })?;
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.socket_read_limit, self.read_limit) != self.read_limit {
            self.socket.set_read_timeout(self.read_limit)?;
        }
        let scratch = &mut self.scratch;
        match through(&self.socket, &mut self.tls, |own| own.read(scratch)) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.input.extend_from_slice(&scratch[..length]),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }
}
