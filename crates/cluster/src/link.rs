//! A connection between two members. A message is its length in 8 bytes, and then its bincode.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Roster};

/// Beyond this, memory is taken only as the bytes come.
const RESERVED_BYTES_MAX: u64 = 64 << 20;

/// A connection whose other end has proved itself. Clones share it.
#[derive(Clone)]
pub struct Link {
    pub(crate) socket: Arc<TcpStream>,
    pub(crate) roster: Arc<Roster>,
    pub(crate) peer: usize,
}

impl Link {
    /// The member at the other end.
    pub fn peer(&self) -> usize {
        self.peer
    }

    /// Sends one message.
    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let length = bincode::serialized_size(message).map_err(io::Error::other)?;
        let mut frame = Vec::with_capacity(length as usize + size_of::<u64>());
        frame.extend(length.to_be_bytes());
        bincode::serialize_into(&mut frame, message).map_err(io::Error::other)?;
        self.write_all(&frame)
    }

    /// Waits for one message.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        let (mut length, mut frame) = (Vec::new(), Vec::new());
        self.read_more(&mut length, size_of::<u64>() as u64)?;
        self.read_more(&mut frame, number(&length))?;
        bincode::deserialize(&frame).map_err(io::Error::other)
    }

    /// How long a read or a write may make no progress. At first there is no limit.
    pub fn set_patience(&self, patience: Option<Duration>) -> io::Result<()> {
        self.socket.set_read_timeout(patience)?;
        self.socket.set_write_timeout(patience)
    }

    /// Fails whatever waits on it, at both ends.
    pub fn close(&self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Says what a failure of the link means.
    pub fn explain(&self, cause: &io::Error) -> Error {
        explain(&self.roster.name(self.peer), cause)
    }

    pub(crate) fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        self.roster.traffic[self.peer]
            .sent
            .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        (&*self.socket).write_all(bytes)
    }

    pub(crate) fn read_more(&self, bytes: &mut Vec<u8>, count: u64) -> io::Result<()> {
        bytes.reserve(count.min(RESERVED_BYTES_MAX) as usize);
        let read = (&*self.socket).take(count).read_to_end(bytes)? as u64;
        self.roster.traffic[self.peer]
            .received
            .fetch_add(read, Ordering::Relaxed);
        match read == count {
            true => Ok(()),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}

/// Reads big-endian bytes.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub(crate) fn explain(member: &str, cause: &io::Error) -> Error {
    Error(match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("{member} does not answer"),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            format!("{member} has closed its connection")
        }
        _ => format!("{member} can't be reached: {cause}"),
    })
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.socket, &other.socket)
    }
}
