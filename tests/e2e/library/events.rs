//! The example that serves a view as server-sent events.

#[path = "../../examples/sse/app.rs"]
mod app;

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use serde_json::{Value, json};
use sluicedb::Database;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::PATIENCE;

struct Client(BufReader<TcpStream>);

impl Client {
    /// HTTP/1.0 gets the events without chunks around them.
    fn connect(address: SocketAddr, last_seen: Option<u64>) -> Self {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let header = last_seen.map_or(String::new(), |id| format!("Last-Event-ID: {id}\r\n"));
        write!(stream, "GET /revenue HTTP/1.0\r\n{header}\r\n").unwrap();
        let mut client = Self(BufReader::new(stream));
        let head = client.paragraph();
        assert!(head[0].ends_with("200 OK"), "{head:?}");
        assert!(head.contains(&"content-type: text/event-stream".to_owned()));
        client
    }

    /// Without the comments that keep the connection alive.
    fn paragraph(&mut self) -> Vec<String> {
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let lines = lines.filter(|line| !line.starts_with(':'));
        (lines.skip_while(String::is_empty))
            .take_while(|line| !line.is_empty())
            .collect()
    }

    #[track_caller]
    fn expect(&mut self, event: &str, id: u64, changes: &[(i64, i64)]) {
        let lines = self.paragraph();
        assert_eq!(lines[..2], [format!("event: {event}"), format!("id: {id}")]);
        let data: Value = serde_json::from_str(&lines[2]["data: ".len()..]).unwrap();
        let change =
            |&(diff, total)| json!({"diff": diff, "row": {"country": "AT", "total": total}});
        assert_eq!(data, changes.iter().map(change).collect::<Value>());
    }
}

#[test]
fn a_client_gets_a_snapshot_then_changes_and_resumes() {
    let database = Database::in_memory().unwrap();
    let mut connection = database.connect();
    connection.execute_script(app::SCHEMA).unwrap();
    let mut order = |amount: i32| {
        let insert = "INSERT INTO orders (country, amount) VALUES ('AT', $1)";
        connection
            .execute_with(insert, [amount])
            .unwrap()
            .version()
            .unwrap()
    };
    let runtime = Runtime::new().unwrap();
    let listener = runtime
        .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app::router(database.clone())).into_future());

    let (unretained, first) = (order(4), order(6));
    let mut client = Client::connect(address, None);
    client.expect("snapshot", first, &[(1, 10)]);
    let seen = order(5);
    client.expect("change", seen, &[(-1, 10), (1, 15)]);
    drop(client);

    let (missed, last) = (order(1), order(2));
    let mut resumed = Client::connect(address, Some(seen));
    resumed.expect("change", missed, &[(-1, 15), (1, 16)]);
    resumed.expect("change", last, &[(-1, 16), (1, 18)]);
    Client::connect(address, Some(unretained)).expect("snapshot", last, &[(1, 18)]);

    database.close().unwrap();
    assert_eq!(resumed.paragraph(), [""; 0]);
}
