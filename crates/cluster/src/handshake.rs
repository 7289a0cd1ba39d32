//! How a link begins. This stays the same in all releases, so that they can name each other's versions.
//!
//! | From | Bytes |
//! |---|---|
//! | The dialled | [`MAGIC`] and a nonce |
//! | The dialler | The same, and its proof: HMAC-SHA-256 of its role and both nonces, keyed by the secret |
//! | The dialled | Its own proof, or zeros if the first was wrong. So a stranger learns nothing to guess at |
//! | The dialler | A [`Greeting`] in JSON, after its length in 4 bytes |
//! | The dialled | `null`, or why it refuses, in the same form |

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use socket2::{SockRef, TcpKeepalive};

use crate::link::explain;
use crate::{Error, Link, Result, Roster, SILENCE};

const MAGIC: [u8; 8] = *b"SluiceCl";
const JSON_BYTES_MAX: u64 = 1 << 20;

type Nonce = [u8; 16];
type Proof = [u8; 32];

/// What a link is for. The numbers are those of rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Begins a round, and then carries its steps.
    Orders(u64),
    /// Makes epochs durable.
    Commits(u64),
    /// Heartbeats.
    Pulse(u64),
    /// timely's own messages.
    Dataflow(u64),
    /// Requests that need no round.
    Requests,
}

/// What a dialler says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The id of its database.
    pub database: String,
    /// What it wants.
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    addresses: Vec<String>,
    from: usize,
    to: usize,
    /// Read only if the versions are the same.
    hello: serde_json::Value,
}

/// Connects to a member.
pub fn dial(roster: &Arc<Roster>, peer: usize, hello: &Hello) -> Result<Link> {
    let name = roster.name(peer);
    let attempt = || {
        let mut socket = connect(&roster.addresses[peer])?;
        prepare(&socket)?;
        let Some(theirs) = read_nonce(&mut socket)? else {
            return Ok(Err(format!(
                "what listens as {name} is no member of a cluster"
            )));
        };
        let nonces = [theirs, new_nonce()];
        socket.write_all(
            &[
                &MAGIC[..],
                &nonces[1],
                &proof(roster, "dialler", nonces).finalize().into_bytes(),
            ]
            .concat(),
        )?;
        if !is_proved(&mut socket, proof(roster, "dialled", nonces))? {
            return Ok(Err(format!("{name} has another secret")));
        }
        let greeting = Greeting {
            version: roster.version.clone(),
            addresses: roster.addresses.clone(),
            from: roster.process(),
            to: peer,
            hello: serde_json::to_value(hello)?,
        };
        write_json(&mut socket, &greeting)?;
        match read_json(&mut socket)? {
            Some(refusal) => Ok(Err(refusal)),
            None => finish(socket, roster, peer).map(Ok),
        }
    };
    attempt()
        .map_err(|cause| explain(&name, &cause))?
        .map_err(Error)
}

/// `admit` may give a reason to refuse. The inner error is a refusal, and the outer one a caller who left.
pub(crate) fn answer(
    roster: &Arc<Roster>,
    mut socket: TcpStream,
    admit: &dyn Fn(&Hello) -> Option<String>,
) -> io::Result<Result<(Hello, Link)>> {
    let (caller, own) = (socket.peer_addr()?.ip(), new_nonce());
    prepare(&socket)?;
    socket.write_all(&[&MAGIC[..], &own].concat())?;
    let Some(theirs) = read_nonce(&mut socket)? else {
        return Ok(Err(Error(format!(
            "a caller from {caller} is no member of a cluster"
        ))));
    };
    if !is_proved(&mut socket, proof(roster, "dialler", [own, theirs]))? {
        socket.write_all(&Proof::default())?;
        return Ok(Err(Error(format!(
            "a caller from {caller} has another secret"
        ))));
    }
    socket.write_all(
        &proof(roster, "dialled", [own, theirs])
            .finalize()
            .into_bytes(),
    )?;
    let greeting: Greeting = read_json(&mut socket)?;
    let verdict = compare(roster, &greeting).and_then(|hello| admit(&hello).map_or(Ok(hello), Err));
    write_json(&mut socket, &verdict.as_ref().err())?;
    Ok(match verdict {
        Ok(hello) => Ok((hello, finish(socket, roster, greeting.from)?)),
        Err(refusal) => Err(Error(refusal)),
    })
}

fn compare(roster: &Roster, greeting: &Greeting) -> std::result::Result<Hello, String> {
    let (own, from, to) = (roster.name(roster.process()), greeting.from, greeting.to);
    if greeting.version != roster.version {
        return Err(format!(
            "{own} has version {}, but member {from} has {}",
            roster.version, greeting.version
        ));
    }
    if greeting.addresses != roster.addresses {
        let [ours, theirs] = [&roster.addresses, &greeting.addresses].map(|own| own.join(","));
        return Err(format!(
            "{own} has the member list {ours}, but member {from} has {theirs}"
        ));
    }
    if to != roster.process() || from >= to {
        return Err(format!("{own} was dialled by member {from} as member {to}"));
    }
    Hello::deserialize(&greeting.hello)
        .map_err(|cause| format!("{own} can't understand member {from}: {cause}"))
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for candidate in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, SILENCE));
    }
    outcome
}

fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    // For a link without heartbeats, whose other end has gone while it was cut off.
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(10 * SILENCE))?;
    socket.set_read_timeout(Some(SILENCE))?;
    socket.set_write_timeout(Some(SILENCE))
}

fn finish(socket: TcpStream, roster: &Arc<Roster>, peer: usize) -> io::Result<Link> {
    let link = Link {
        socket: Arc::new(socket),
        roster: roster.clone(),
        peer,
    };
    link.set_patience(None).map(|()| link)
}

fn new_nonce() -> Nonce {
    uuid::Uuid::new_v4().into_bytes()
}

fn read_nonce(socket: &mut TcpStream) -> io::Result<Option<Nonce>> {
    let (mut magic, mut nonce) = (MAGIC, Nonce::default());
    socket.read_exact(&mut magic)?;
    if magic != MAGIC {
        return Ok(None);
    }
    socket.read_exact(&mut nonce).map(|()| Some(nonce))
}

fn proof(roster: &Roster, role: &str, nonces: [Nonce; 2]) -> Hmac<Sha256> {
    let keyed = Hmac::<Sha256>::new_from_slice(&roster.secret).expect("any key will do");
    keyed.chain_update(role).chain_update(nonces.as_flattened())
}

fn is_proved(socket: &mut TcpStream, expected: Hmac<Sha256>) -> io::Result<bool> {
    let mut given = Proof::default();
    socket.read_exact(&mut given)?;
    Ok(expected.verify_slice(&given).is_ok())
}

fn write_json(socket: &mut TcpStream, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    socket.write_all(&[&(json.len() as u32).to_be_bytes()[..], &json].concat())
}

fn read_json<T: DeserializeOwned>(socket: &mut TcpStream) -> io::Result<T> {
    let (mut length, mut json) = ([0; 4], Vec::new());
    socket.read_exact(&mut length)?;
    let length = u64::from(u32::from_be_bytes(length));
    socket
        .take(length.min(JSON_BYTES_MAX))
        .read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
