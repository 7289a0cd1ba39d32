//! Members on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, mpsc};

use sluicedb_cluster::{Door, Error, Hello, Link, Purpose, Result, Roster, Round, dial};
use sluicedb_harness::free_addresses;

const SECRET: Option<&str> = Some("sixteen bytes or more");

fn addresses<const COUNT: usize>() -> [String; COUNT] {
    free_addresses().map(|own| own.to_string())
}

fn roster(addresses: &[String], process: usize) -> Arc<Roster> {
    Arc::new(Roster::new(addresses, process, SECRET, "1.0").unwrap())
}

fn hello(database: &str) -> Hello {
    Hello {
        database: database.to_owned(),
        purpose: Purpose::Requests,
    }
}

fn open(roster: &Arc<Roster>) -> (Door, mpsc::Receiver<Result<(Hello, Link)>>) {
    let (call, calls) = mpsc::channel();
    let admit =
        |hello: &Hello| (hello.database != "shop").then(|| "it has another database".to_owned());
    (
        Door::open(roster, admit, move |own| _ = call.send(own)).unwrap(),
        calls,
    )
}

#[test]
fn a_member_that_differs_is_refused_by_name_at_both_ends() {
    let all = addresses::<3>();
    let (_door, calls) = open(&roster(&all, 1));
    for (list, secret, version, database, cause) in [
        (
            &all[..],
            Some("another secret, as long"),
            "1.0",
            "shop",
            "has another secret",
        ),
        (&all[..], None, "1.0", "shop", "has another secret"),
        (
            &all[..],
            SECRET,
            "1.1",
            "shop",
            "has version 1.0, but member 0 has 1.1",
        ),
        (&all[..2], SECRET, "1.0", "shop", "has the member list"),
        (&all[..], SECRET, "1.0", "bank", "it has another database"),
    ] {
        let caller = Arc::new(Roster::new(list, 0, secret, version).unwrap());
        let Error(said) = dial(&caller, 1, &hello(database)).err().unwrap();
        assert!(
            said.contains(cause) && (database == "bank" || said.contains(&all[1])),
            "{said}"
        );
        assert!(calls.recv().unwrap().err().unwrap().0.contains(cause));
    }
    let caller = roster(&all, 0);
    dial(&caller, 1, &hello("shop"))
        .unwrap()
        .send(&"news")
        .unwrap();
    assert_eq!(
        calls
            .recv()
            .unwrap()
            .unwrap()
            .1
            .receive::<String>()
            .unwrap(),
        "news"
    );
    assert_eq!(caller.traffic(1), [20, 0]);
}

#[test]
fn a_client_of_another_protocol_gets_only_a_nonce() {
    let all = addresses::<2>();
    let (_door, calls) = open(&roster(&all, 1));
    let (mut socket, mut answer) = (TcpStream::connect(&all[1]).unwrap(), Vec::new());
    socket.write_all(b"GET / HT").unwrap();
    assert_eq!(socket.read_to_end(&mut answer).unwrap(), 24);
    assert!(calls.recv().unwrap().err().unwrap().0.contains("no member"));
}

#[test]
fn a_wrong_list_or_secret_is_refused_at_the_start() {
    for (list, process, secret, cause) in [
        ("127.0.0.1:1,db2:1", 0, None, "db2:1 is not on loopback"),
        ("db1:1,db2:1", 0, Some("short"), "at least 16 bytes"),
        ("db1:1,DB1:1", 0, SECRET, "two members"),
        ("db1:1,db2", 0, SECRET, "a host and a port"),
        ("0.0.0.0:1", 0, SECRET, "a host and a port"),
        ("[::1]:1,localhost:2", 2, None, "no process 2"),
    ] {
        let list: Vec<_> = list.split(',').map(str::to_owned).collect();
        let Error(said) = Roster::new(&list, process, secret, "1.0").unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_silent_member_ends_the_round_and_the_others_hear_who_it_was() {
    let all = addresses::<3>();
    let [first, second, third] = [0, 1, 2].map(|process| roster(&all, process));
    let ((_door, calls), (_silent, unheard)) = (open(&second), open(&third));
    let (end, ends) = mpsc::channel();
    let rounds = [first, second].map(|own| {
        let end = end.clone();
        Round::new(&own, move |cause| end.send(cause.0.clone()).unwrap())
    });
    rounds[0].dial(1, "shop", Purpose::Pulse(7)).unwrap();
    let (hello, link) = calls.recv().unwrap().unwrap();
    rounds[1].adopt(hello.purpose, &link).unwrap();
    rounds[1].dial(2, "shop", Purpose::Pulse(7)).unwrap();
    let _kept_open = unheard.recv().unwrap();
    for cause in ends.iter().take(2) {
        assert_eq!(cause, format!("member 2 ({}) does not answer", all[2]));
    }
}
