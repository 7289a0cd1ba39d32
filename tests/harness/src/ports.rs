use std::net::{Ipv4Addr, SocketAddr, TcpListener};

/// Different addresses on loopback that were free a moment ago, for servers that must know theirs
/// before they start.
pub fn free_addresses<const COUNT: usize>() -> [SocketAddr; COUNT] {
    let take = |()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind to loopback");
    ([(); COUNT].map(take)).map(|own| own.local_addr().expect("read the bound address"))
}
