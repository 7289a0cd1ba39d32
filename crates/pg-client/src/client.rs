use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{self, ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::Type;

use crate::Address;
use crate::socket::Socket;

/// The tag of CopyBothResponse, which `postgres-protocol` does not know.
const COPY_BOTH: u8 = b'W';
/// How long [`Client::next_event`] waits.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// What is taken for granted of a kind of server, and asked of it at login.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    /// Unless the address names one.
    pub user: &'a str,
    /// Unless the address names one.
    pub port: u16,
    /// Further settings of the session.
    pub settings: &'a [(&'a str, &'a str)],
    /// Whether a password may be sent as it is or as its MD5, if the server asks for that.
    pub allows_weak_logins: bool,
}

impl Peer<'_> {
    /// A SluiceDB server.
    pub const SLUICEDB: Self = Self {
        user: "root",
        port: 6543,
        settings: &[],
        allows_weak_logins: false,
    };
}

/// A blocking connection, which runs statements by the simple protocol.
pub struct Client {
    address: Address,
    default_port: u16,
    socket: Socket,
    input: BytesMut,
    scratch: Vec<u8>,
    /// What a request to cancel has to say.
    key: (i32, i32),
    status: Status,
    is_streaming: bool,
}

/// Where the transaction stood when the last statement ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// None is open.
    Idle,
    /// One is open.
    Active,
    /// The open one has failed.
    Aborted,
}

/// A part of the answer to a statement.
#[derive(Debug)]
pub enum Event {
    /// The names and types of the rows that follow.
    Columns(Vec<(String, Type)>),
    /// The values of a row as text.
    Row(Vec<Option<String>>),
    /// A piece of a `COPY … TO STDOUT`, or a message of a replication stream.
    Copied(Bytes),
    /// The server waits for [`Client::send_copy`], and then for [`Client::end_copy`].
    WantsCopy,
    /// A replication stream has begun.
    Streaming,
    /// A warning.
    Notice(String),
    /// The statement has ended, with this tag.
    Complete(String),
    /// The statement has failed.
    Failed(Error),
    /// Nothing has come for a while.
    Quiet,
    /// The server waits for the next statement.
    Ready,
}

/// Why a statement or the connection failed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The character of the statement that it points at, from 1.
    pub position: Option<usize>,
    /// Its SQLSTATE, if it is the server that says so.
    pub code: Option<String>,
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        let message = match cause.kind() {
            ErrorKind::UnexpectedEof => "the server has closed the connection".to_owned(),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => "the server does not answer".to_owned(),
            _ => cause.to_string(),
        };
        Self {
            message,
            position: None,
            code: None,
        }
    }
}

/// On Unix a timeout of the socket is `WouldBlock`, and `TimedOut` means that the peer is gone.
fn is_timeout(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
        || cfg!(not(unix)) && cause.kind() == ErrorKind::TimedOut
}

/// Also says whether the connection ends with it.
fn read_error(mut fields: ErrorFields<'_>) -> io::Result<(Error, bool)> {
    let (mut message, mut position, mut is_fatal) = (String::new(), None, false);
    let mut code = None;
    while let Some(field) = fields.next()? {
        let value = String::from_utf8_lossy(field.value_bytes());
        match field.type_() {
            b'M' => message = value.into_owned(),
            b'C' => code = Some(value.into_owned()),
            b'P' => position = value.parse().ok(),
            b'V' => is_fatal = value == "FATAL",
            _ => {}
        }
    }
    Ok((
        Error {
            message,
            position,
            code,
        },
        is_fatal,
    ))
}

impl Client {
    /// Connects and logs in.
    pub fn connect(address: &Address, peer: Peer<'_>) -> Result<Self, Error> {
        let mut client = Self {
            address: address.clone(),
            default_port: peer.port,
            socket: Socket::open(address, peer.port)?,
            input: BytesMut::new(),
            scratch: vec![0; 128 << 10],
            key: (0, 0),
            status: Status::Idle,
            is_streaming: false,
        };
        client.log_in(peer)?;
        client.socket.plain.set_read_timeout(Some(LOOK_INTERVAL))?;
        Ok(client)
    }

    fn log_in(&mut self, peer: Peer<'_>) -> Result<(), Error> {
        let config = self.address.config().clone();
        let user = config.get_user().unwrap_or(peer.user);
        let password = || {
            let missing = || {
                io::Error::other(
                    "the server asks for a password; set PGPASSWORD, or put it in the URL",
                )
            };
            config.get_password().ok_or_else(|| Error {
                code: Some("28P01".to_owned()),
                ..missing().into()
            })
        };
        let settings = [
            ("user", Some(user)),
            ("database", config.get_dbname()),
            ("options", config.get_options()),
            ("application_name", config.get_application_name()),
        ];
        let settings = settings
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .chain(peer.settings.iter().copied());
        self.socket
            .send(|out| frontend::startup_message(settings, out))?;
        let refusal = |message: &str| Err(io::Error::other(message).into());
        let mut exchange: Option<ScramSha256> = None;
        loop {
            match (self.receive()?, &mut exchange) {
                (Message::AuthenticationSasl(_), None) => {
                    let scram = exchange
                        .insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    self.socket.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })?;
                }
                (Message::AuthenticationMd5Password(body), None) if peer.allows_weak_logins => {
                    let hash = md5_hash(user.as_bytes(), password()?, body.salt());
                    (self.socket).send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (Message::AuthenticationCleartextPassword, None) if peer.allows_weak_logins => {
                    let password = password()?;
                    (self.socket).send(|out| frontend::password_message(password, out))?;
                }
                (Message::AuthenticationSaslContinue(body), Some(scram)) => {
                    scram.update(body.data())?;
                    self.socket
                        .send(|out| frontend::sasl_response(scram.message(), out))?;
                }
                (Message::AuthenticationSaslFinal(body), Some(scram)) => {
                    scram.finish(body.data())?;
                    exchange = None;
                }
                (Message::ErrorResponse(body), _) => return Err(read_error(body.fields())?.0),
                (Message::BackendKeyData(body), None) => {
                    self.key = (body.process_id(), body.secret_key())
                }
                (
                    Message::AuthenticationOk
                    | Message::ParameterStatus(_)
                    | Message::NoticeResponse(_),
                    None,
                ) => {}
                (Message::ReadyForQuery(_), None) => return Ok(()),
                _ => return refusal("the server does not log in by SCRAM-SHA-256"),
            }
        }
    }

    /// Sends statements. Their events have to be taken, up to [`Event::Ready`].
    pub fn send(&mut self, sql: &str) -> Result<(), Error> {
        Ok(self.socket.send(|out| frontend::query(sql, out))?)
    }

    /// After an error here, the connection is of no more use.
    pub fn next_event(&mut self) -> Result<Event, Error> {
        loop {
            let message = match self.receive() {
                Err(cause) if is_timeout(&cause) => return Ok(Event::Quiet),
                message => message?,
            };
            return Ok(match message {
                Message::RowDescription(body) => {
                    let columns = body.fields().map(|own| {
                        Ok((
                            own.name().to_owned(),
                            Type::from_oid(own.type_oid()).unwrap_or(Type::TEXT),
                        ))
                    });
                    Event::Columns(columns.collect()?)
                }
                Message::DataRow(body) => {
                    let text = |range| String::from_utf8_lossy(&body.buffer()[range]).into_owned();
                    Event::Row(body.ranges().map(|own| Ok(own.map(text))).collect()?)
                }
                Message::CopyData(body) => Event::Copied(body.into_bytes()),
                Message::CopyInResponse(_) => Event::WantsCopy,
                Message::CopyOutResponse(_) if self.is_streaming => Event::Streaming,
                Message::CommandComplete(body) => Event::Complete(body.tag()?.to_owned()),
                Message::NoticeResponse(body) => {
                    Event::Notice(read_error(body.fields())?.0.message)
                }
                Message::ErrorResponse(body) => match read_error(body.fields())? {
                    (error, true) => return Err(error),
                    (error, false) => Event::Failed(error),
                },
                Message::ReadyForQuery(body) => {
                    self.status = match body.status() {
                        b'T' => Status::Active,
                        b'E' => Status::Aborted,
                        _ => Status::Idle,
                    };
                    Event::Ready
                }
                _ => continue,
            });
        }
    }

    /// Sends a piece of a `COPY … FROM STDIN`, or a message of a replication stream. While the server
    /// takes nothing, `keeps_waiting` is asked now and then.
    pub fn send_copy(
        &mut self,
        data: &[u8],
        keeps_waiting: impl Fn() -> bool,
    ) -> Result<(), Error> {
        let mut message = BytesMut::new();
        frontend::CopyData::new(data)?.write(&mut message);
        self.socket.plain.set_write_timeout(Some(LOOK_INTERVAL))?;
        let mut rest = &message[..];
        let sent = loop {
            let step = match rest {
                [] => self.socket.stream.flush().map(|()| None),
                _ => self.socket.stream.write(rest).map(Some),
            };
            match step {
                Ok(None) => break Ok(()),
                Ok(Some(length)) => rest = &rest[length..],
                Err(cause) if is_timeout(&cause) && keeps_waiting() => {}
                Err(cause) => break Err(cause.into()),
            }
        };
        self.socket.plain.set_write_timeout(None)?;
        sent
    }

    /// Ends a `COPY … FROM STDIN`, or gives it up for a reason.
    pub fn end_copy(&mut self, failure: Option<&str>) -> Result<(), Error> {
        Ok(self.socket.send(|out| match failure {
            Some(reason) => frontend::copy_fail(reason, out),
            None => {
                frontend::copy_done(out);
                Ok(())
            }
        })?)
    }

    /// Says goodbye, so that the server logs no broken connection.
    pub fn close(&mut self) {
        let _ = self.socket.plain.set_write_timeout(Some(LOOK_INTERVAL));
        let _ = self.socket.send(|out| {
            frontend::terminate(out);
            Ok(())
        });
    }

    /// Whether a whole message has come and has not been taken.
    pub fn has_message(&self) -> bool {
        let length = self.input.get(1..5).and_then(|own| own.try_into().ok());
        length.is_some_and(|own| self.input.len() > u32::from_be_bytes(own) as usize)
    }

    /// Whether all that has come has been taken.
    pub fn is_drained(&self) -> bool {
        self.input.is_empty()
    }

    /// Where the transaction stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Asks the server to end the statement that is running.
    pub fn cancel(&self) -> Result<(), Error> {
        let mut socket = Socket::open(&self.address, self.default_port)?;
        socket.send(|out| {
            frontend::cancel_request(self.key.0, self.key.1, out);
            Ok(())
        })?;
        // Once the server has hung up, the request can no longer hit a later statement.
        socket.stream.read(&mut [0]).unwrap_or_default();
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Message> {
        loop {
            // Its body is that of CopyOutResponse.
            if let Some(tag @ &mut COPY_BOTH) = self.input.first_mut() {
                (*tag, self.is_streaming) = (backend::COPY_OUT_RESPONSE_TAG, true);
            }
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            match self.socket.stream.read(&mut self.scratch)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => self.input.extend_from_slice(&self.scratch[..length]),
            }
        }
    }
}
