//! From a client's first bytes to its session.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use pgwire::messages::response::SslResponse;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey,
};
use sluicedb_catalog::Identity;

use super::frontend::{MOST_OTHER_BYTES, Reader};
use super::stream::Stream;
use crate::fault::{Fault, Result};
use crate::login::{Attempt, MECHANISM};
use crate::seats::Ticket;
use crate::server::Shared;
use crate::session::Session;
use crate::{DATABASE, sqlstate};

const CANCEL_REQUEST: i32 = 80_877_102;
const TLS_REQUEST: i32 = 80_877_103;
const GSS_REQUEST: i32 = 80_877_104;
const VERSION: i32 = 3 << 16;

#[derive(Default)]
struct Greeting {
    user: String,
    database: String,
    settings: Vec<(String, String)>,
    /// Extensions of the protocol, of which none is known.
    extensions: Vec<String>,
}

/// None if the client only came to cancel a statement.
pub(super) fn log_in(
    stream: &mut Stream,
    peer: SocketAddr,
    shared: &Arc<Shared>,
    ticket: &Ticket,
) -> Result<Option<Session>> {
    let Some(greeting) = negotiate(stream, shared)? else {
        return Ok(None);
    };
    if shared.tls.is_some() && !stream.is_encrypted() && !peer.ip().is_loopback() {
        let message = "this server takes only TLS from other machines; set sslmode=require";
        return Err(Fault::fatal(sqlstate::LOGIN_REFUSED, message));
    }
    let user = authenticate(stream, &Attempt::new(shared, peer.ip(), &greeting.user)?)?;
    // Clients fall back on the last two by themselves.
    if !["", DATABASE, "postgres", &greeting.user].contains(&greeting.database.as_str()) {
        let asked = greeting.database;
        let message = format!("database \"{asked}\" does not exist; the only one is {DATABASE}");
        return Err(Fault::fatal(sqlstate::NO_SUCH_DATABASE, message));
    }
    let session = Session::open(shared, ticket, &user, &greeting.settings)?;
    stream.send(&Authentication::Ok)?;
    let seat = &ticket.seat;
    stream.send(&BackendKeyData::new(seat.id, SecretKey::I32(seat.secret)))?;
    tracing::debug!(%peer, id = seat.id, user = ?user.name, tls = stream.is_encrypted(), "connected");
    Ok(Some(session))
}

fn negotiate(stream: &mut Stream, shared: &Shared) -> Result<Option<Greeting>> {
    let mut asked = Vec::new();
    loop {
        let message = stream.read_first(MOST_OTHER_BYTES)?;
        let mut reader = Reader(&message);
        match reader.i32()? {
            CANCEL_REQUEST => {
                shared.seats.cancel(reader.i32()?, reader.i32()?);
                return Ok(None);
            }
            request @ (TLS_REQUEST | GSS_REQUEST) if !asked.contains(&request) => {
                asked.push(request);
                let config = shared.tls.clone().filter(|_| request == TLS_REQUEST);
                stream.send(
                    &config
                        .as_ref()
                        .map_or(SslResponse::Refuse, |_| SslResponse::Accept),
                )?;
                stream.flush()?;
                config.map(|own| stream.encrypt(own)).transpose()?;
            }
            version if version >> 16 == VERSION >> 16 => {
                let mut greeting = Greeting::read(reader)?;
                if version != VERSION || !greeting.extensions.is_empty() {
                    let extensions = std::mem::take(&mut greeting.extensions);
                    stream.send(&NegotiateProtocolVersion::new(VERSION, extensions))?;
                }
                return Ok(Some(greeting));
            }
            version => {
                let (major, minor) = (version >> 16, version & 0xffff);
                let message = format!("unsupported protocol {major}.{minor}: the server has 3.0");
                return Err(Fault::fatal(sqlstate::UNSUPPORTED, message));
            }
        }
    }
}

impl Greeting {
    fn read(mut reader: Reader) -> Result<Self> {
        let mut greeting = Self::default();
        while let name = reader.text()?
            && !name.is_empty()
        {
            let value = reader.text()?.to_owned();
            match name {
                "user" => greeting.user = value,
                "database" => greeting.database = value,
                "options" => greeting.settings.extend(settings_in(&value)?),
                "replication" if matches!(value.as_str(), "false" | "off" | "no" | "0") => {}
                "replication" => {
                    return Err(Fault::fatal(
                        sqlstate::UNSUPPORTED,
                        "replication is not supported",
                    ));
                }
                // psql passes on the terminal's locale. It gets UTF-8, and is told so.
                "client_encoding" if value == "auto" => {}
                _ if name.starts_with("_pq_.") => greeting.extensions.push(name.to_owned()),
                _ => greeting.settings.push((name.to_owned(), value)),
            }
        }
        match greeting.user.is_empty() {
            true => Err(Fault::fatal(
                sqlstate::LOGIN_REFUSED,
                "no user name was given",
            )),
            false => Ok(greeting),
        }
    }
}

/// Reads `-c name=value` and `--name=value`, where a backslash keeps a space.
fn settings_in(options: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut characters) = (vec![String::new()], options.chars());
    while let Some(character) = characters.next() {
        let kept = match character {
            '\\' => characters.next(),
            _ => Some(character).filter(|own| !own.is_whitespace()),
        };
        match (kept, words.last_mut()) {
            (Some(kept), Some(word)) => word.push(kept),
            _ => words.push(String::new()),
        }
    }
    let setting = |word: &String| {
        let bare = (word.strip_prefix("--").or(word.strip_prefix("-c"))).unwrap_or(word);
        let wrong = || Fault::fatal(sqlstate::SYNTAX, "options must have the form -c name=value");
        let (name, value) = bare.split_once('=').ok_or_else(wrong)?;
        Ok((name.replace('-', "_"), value.to_owned()))
    };
    let words = words
        .iter()
        .filter(|word| !matches!(word.as_str(), "" | "-c"));
    words.map(setting).collect()
}

fn authenticate(stream: &mut Stream, attempt: &Attempt) -> Result<Arc<Identity>> {
    if let Some(user) = attempt.trusted() {
        return Ok(user);
    }
    let first = ask(stream, &Authentication::SASL(vec![MECHANISM.to_owned()]))?;
    let mut first = Reader(&first);
    if first.text()? != MECHANISM {
        return Err(Fault::protocol(
            "the client chose a mechanism that was not offered",
        ));
    }
    let (challenge, answer) = attempt.challenge(first.value()?.unwrap_or_default())?;
    let last = ask(stream, &Authentication::SASLContinue(answer.into()))?;
    let (user, signature) = attempt.judge(&challenge, &last)?;
    stream.send(&Authentication::SASLFinal(signature.into()))?;
    Ok(user)
}

fn ask(stream: &mut Stream, question: &Authentication) -> Result<Bytes> {
    stream.send(question)?;
    stream.flush()?;
    let (_, body) = stream.read(|kind| match kind {
        b'p' => Ok(MOST_OTHER_BYTES),
        b'X' => Err(Fault::gone()),
        _ => Err(Fault::protocol("expected a SASL response")),
    })?;
    Ok(body)
}
