use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Below those that a system gives to connections and to listeners on port 0, so that none of them
/// takes the port of a server that is down.
const PORTS: Range<u16> = 12_000..32_000;
/// Keeps processes with close ids far apart.
const PORTS_BETWEEN_PROCESSES: usize = 1_237;

/// Free addresses on loopback that no other call has had lately, for servers that must know theirs
/// before they start.
pub fn free_addresses<const COUNT: usize>() -> [SocketAddr; COUNT] {
    [(); COUNT].map(|()| {
        (PORTS.map(|_| next_address()))
            .find(|own| TcpListener::bind(own).is_ok())
            .expect("a free port on loopback")
    })
}

fn next_address() -> SocketAddr {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    let first = std::process::id() as usize * PORTS_BETWEEN_PROCESSES;
    let place = (first + TAKEN.fetch_add(1, Ordering::Relaxed)) % PORTS.len();
    (Ipv4Addr::LOCALHOST, PORTS.start + place as u16).into()
}
