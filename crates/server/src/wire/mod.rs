//! The PostgreSQL protocol, version 3.0.

mod client;
mod copy;
mod cursor;
mod execute;
mod extended;
mod frontend;
mod implicit;
mod prepared;
mod simple;
mod startup;
mod stream;
mod values;

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use tokio::net::TcpListener;

pub(crate) use self::frontend::MOST_TEXT_BYTES;
pub(crate) use self::simple::statements_in;
use self::stream::Stream;
pub(crate) use self::values::{modifier_of, size_of, type_of};
use crate::fault::{Fault, Result};
use crate::seats::Ticket;
use crate::server::{STACK_BYTES, Shared, accept};
use crate::sqlstate;

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let (socket, peer) = accept(&listener).await;
        if let Err(cause) = socket
            .into_std()
            .and_then(|own| welcome(own, peer, &shared))
        {
            tracing::warn!(%peer, %cause, "cannot serve a connection");
        }
    }
}

pub(crate) fn welcome(socket: TcpStream, peer: SocketAddr, shared: &Arc<Shared>) -> io::Result<()> {
    let socket = Arc::new(socket);
    let ticket = match shared.seats.enter(Some(socket.clone())) {
        Ok(ticket) => ticket,
        Err(fault) => return (&*socket).write_all(&stream::refusal(&fault)),
    };
    socket.set_nonblocking(false)?;
    let shared = shared.clone();
    let builder = thread::Builder::new().name("sluicedb-client".to_owned());
    builder.stack_size(STACK_BYTES).spawn(move || {
        let mut stream = Stream::new(socket);
        let talk = AssertUnwindSafe(|| converse(&mut stream, peer, &shared, &ticket));
        let ended = panic::catch_unwind(talk);
        match ended.unwrap_or_else(|_| Err(Fault::internal("the connection's thread panicked"))) {
            Err(_) if shared.seats.is_stopping() => stream.close_with(&Fault::stopping()),
            Err(fault) if fault.code != sqlstate::CONNECTION_FAILURE => {
                shared.metrics.count_error(&fault);
                // Messages may quote what the client sent, so only codes are logged.
                tracing::info!(%peer, code = fault.code, "a connection was ended");
                stream.close_with(&fault);
            }
            _ => stream.close(),
        }
        tracing::debug!(%peer, id = ticket.seat.id, "disconnected");
    })?;
    Ok(())
}

fn converse(
    stream: &mut Stream,
    peer: SocketAddr,
    shared: &Arc<Shared>,
    ticket: &Ticket,
) -> Result<()> {
    match startup::log_in(stream, peer, shared, ticket)? {
        Some(session) => client::Client::new(stream, session).run(),
        None => Ok(()),
    }
}
