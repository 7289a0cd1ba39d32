use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::Type;

use crate::Address;
use crate::socket::Socket;

const DEFAULT_USER: &str = "root";
const DEFAULT_PORT: u16 = 6543;
/// How long [`Client::next_event`] waits.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// A blocking connection to a SluiceDB server, which runs statements by the simple protocol.
pub struct Client {
    address: Address,
    socket: Socket,
    input: BytesMut,
    /// What a request to cancel has to say.
    key: (i32, i32),
    status: Status,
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
    /// A piece of a `COPY … TO STDOUT`.
    Copied(Bytes),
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
        }
    }
}

/// Also says whether the connection ends with it.
fn read_error(mut fields: ErrorFields<'_>) -> io::Result<(Error, bool)> {
    let (mut message, mut position, mut is_fatal) = (String::new(), None, false);
    while let Some(field) = fields.next()? {
        let value = String::from_utf8_lossy(field.value_bytes());
        match field.type_() {
            b'M' => message = value.into_owned(),
            b'P' => position = value.parse().ok(),
            b'V' => is_fatal = value == "FATAL",
            _ => {}
        }
    }
    Ok((Error { message, position }, is_fatal))
}

impl Client {
    /// Connects and logs in.
    pub fn connect(address: &Address) -> Result<Self, Error> {
        let mut client = Self {
            address: address.clone(),
            socket: Socket::open(address, DEFAULT_PORT)?,
            input: BytesMut::new(),
            key: (0, 0),
            status: Status::Idle,
        };
        client.log_in()?;
        client.socket.plain.set_read_timeout(Some(LOOK_INTERVAL))?;
        Ok(client)
    }

    fn log_in(&mut self) -> Result<(), Error> {
        let config = self.address.config().clone();
        let settings = [
            ("user", config.get_user().or(Some(DEFAULT_USER))),
            ("database", config.get_dbname()),
            ("options", config.get_options()),
            ("application_name", config.get_application_name()),
        ];
        let settings = settings
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        self.socket
            .send(|out| frontend::startup_message(settings, out))?;
        let refusal = |message: &str| Err(io::Error::other(message).into());
        let mut exchange: Option<ScramSha256> = None;
        loop {
            match (self.receive()?, &mut exchange) {
                (Message::AuthenticationSasl(_), None) => {
                    let Some(password) = config.get_password() else {
                        return refusal(
                            "the server asks for a password; set PGPASSWORD, or put it in the URL",
                        );
                    };
                    let scram =
                        exchange.insert(ScramSha256::new(password, ChannelBinding::unsupported()));
                    self.socket.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })?;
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
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                    ) =>
                {
                    return Ok(Event::Quiet);
                }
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
                Message::CopyInResponse(_) => {
                    self.socket.send(|out| {
                        frontend::copy_fail("it sends no data; use psql's \\copy", out)
                    })?;
                    continue;
                }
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
        let mut socket = Socket::open(&self.address, DEFAULT_PORT)?;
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
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            let mut scratch = [0; 16 << 10];
            match self.socket.stream.read(&mut scratch)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                length => self.input.extend_from_slice(&scratch[..length]),
            }
        }
    }
}
