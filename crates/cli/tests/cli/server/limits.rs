//! What a client may use, and clients that don't keep to the protocol.

use sluicedb_harness::wait_until;

use super::raw::{Raw, bind, execute, message, parse, query, sync};
use super::{Server, assert_has};

const ENDLESS: &str = "SELECT count(*) FROM generate_series(1, 1000000000000) n WHERE n % 7 = 9";

#[test]
fn connections_are_counted_and_a_superuser_still_gets_in() {
    let server = Server::with(&["--max-connections", "2"]);
    let mut root = server.root();
    root.run("CREATE USER ada PASSWORD 'pw'; CREATE TABLE t (n INTEGER); GRANT SELECT ON t TO ada");
    let mut first = Raw::connect(&server.url("ada:pw"));
    first.send(&query("SUBSCRIBE TO t"));
    first.until("D");
    let refusal = Raw::try_connect(&server.url("ada:pw")).err().unwrap();
    assert_has(
        &refusal,
        "C53300 Mtoo many connections: the server's limit is 2",
    );
    assert_has(
        &server.console(&server.token("ada", "pw"), "SELECT 1"),
        "53300",
    );
    assert_eq!(server.root().run("SELECT 1"), "1");
    drop(first);
    wait_until("the subscriber's place", || {
        Raw::try_connect(&server.url("ada:pw")).is_ok()
    });
}

#[test]
fn a_statement_runs_out_of_time_but_a_subscription_does_not() {
    let server = Server::start();
    let (mut client, mut follower) = (server.root(), server.root());
    client.run("CREATE TABLE t (n BIGINT)");
    follower.run("SET statement_timeout = '2s'");
    follower.send(&query("SUBSCRIBE TO t"));
    follower.until("D");
    client.run("SET statement_timeout = '1s'");
    let endless_write =
        "INSERT INTO t SELECT n FROM generate_series(1, 1000000000000) n WHERE n % 7 = 9";
    for sql in [
        ENDLESS,
        endless_write,
        "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 1000000) b WHERE a + b = 0",
    ] {
        assert_eq!(client.refusal(sql), "57014");
        assert_has(&client.error, "statement timeout of 1s");
    }
    server.root().run("INSERT INTO t VALUES (5)");
    assert_has(&follower.until("D"), "|1|5)");
}

#[test]
fn only_a_superuser_can_lift_the_servers_time_limit() {
    let server = Server::with(&["--statement-timeout", "3s"]);
    let mut ada = server.user("ada");
    ada.run("SET statement_timeout = 0");
    assert_eq!(ada.refusal(ENDLESS), "57014");
    assert_has(&ada.error, "timeout of 3s");
    assert_has(
        &server.console(&server.token("ada", "pw"), ENDLESS),
        "timeout of 3s",
    );
}

#[test]
fn idle_transactions_stalled_readers_and_slow_logins_are_ended() {
    let server = Server::with(&["--idle-timeout", "500ms", "--login-timeout", "5s"]);
    let (mut resting, mut idle, mut stalled) = (server.root(), server.root(), server.root());
    let mut silent = Raw::open(&server.address);
    resting.run("CREATE TABLE t (n INTEGER)");
    idle.run("BEGIN; INSERT INTO t VALUES (1)");
    stalled.send(&query(
        "SELECT repeat('x', 1000) FROM generate_series(1, 1000000000000)",
    ));
    assert_eq!(idle.until("Z"), "E(25P03) closed");
    assert_eq!(silent.until("Z"), "closed");
    wait_until("three to go", || {
        server.log().matches("disconnected").count() == 3
    });
    assert_eq!(resting.run("SELECT count(*) FROM t"), "0");
}

#[test]
fn what_is_too_large_is_refused_by_name() {
    let server = Server::start();
    let mut client = server.root();
    assert_eq!(
        client.refusal(&format!("SELECT '{}'", "x".repeat(1 << 20))),
        "54000"
    );
    assert_eq!(
        client.refusal(&format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000))),
        "54001"
    );
    assert_eq!(
        client.refusal(&format!(
            "SELECT {}'a'{}",
            "quote_ident(".repeat(40),
            ")".repeat(40)
        )),
        "54001"
    );
    assert_eq!(client.refusal(&"END;".repeat(100_001)), "54000");
    // Its plan is too large to keep.
    let long = parse(
        "long",
        &format!("SELECT $1 + 1 /* {} */", "a ".repeat(100_000)),
        &[],
    );
    assert_eq!(
        client.exchange(&[
            long,
            bind("", "long", &[b"4"], [false; 2]),
            execute("", 0),
            sync()
        ]),
        "1 2 D(5) C(SELECT 1) Z(I)"
    );
    client.run("BEGIN");
    let portals = (0..=100).map(|number| bind(&number.to_string(), "", &[], [false; 2]));
    let all: Vec<_> = [parse("", "SELECT 1", &[])]
        .into_iter()
        .chain(portals)
        .chain([sync()])
        .collect();
    assert!(client.exchange(&all).ends_with("2 E(54000) Z(E)"));
    client.send(b"Q\x7f\xff\xff\xffSELECT");
    assert_eq!(client.until("Z"), "E(54000) closed");
    assert_has(&client.error, "the limit is 16777216");
}

#[test]
fn messages_that_are_cut_or_changed_never_harm_the_server() {
    let server = Server::start();
    for (first, answer) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "E(08P01) closed"),
        (b"\0\0\0\x08\0\x02\0\0", "E(0A000) closed"),
    ] {
        let mut stranger = Raw::open(&server.address);
        stranger.send(first);
        assert_eq!(stranger.until("Z"), answer);
    }
    let mut newer = Raw::open(&server.address);
    newer.send(
        &message(
            0,
            &[b"\0\x03\0\x02user\0root\0options\0-c TimeZone=Asia/Tokyo\0\0"],
        )[1..],
    );
    let greeting = newer.until("Z");
    assert!(
        greeting.starts_with("v R K ") && greeting.contains("S(TimeZone|Asia/Tokyo)"),
        "{greeting}"
    );

    let mut client = server.root();
    let prepare = parse("s", "SELECT $1, $2", &[1231, 1186]);
    let array =
        b"\0\0\0\x01\0\0\0\0\0\0\x06\xa4\0\0\0\x01\0\0\0\x01\0\0\0\x0a\0\x01\0\0\0\0\0\0\0\x07";
    let whole = bind("", "s", &[array, &[0; 16]], [true, false]);
    let run = |client: &mut Raw, body: &[u8]| {
        client.exchange(&[message(b'B', &[body]), message(b'E', &[&[0; 5]]), sync()])
    };
    client.exchange(&[prepare, sync()]);
    assert_has(&run(&mut client, &whole[5..]), "D({7}|00:00:00)");
    for place in 5..whole.len() {
        assert_eq!(run(&mut client, &whole[5..place]), "E(08P01) Z(I)");
        for byte in [0x7f, 0x80, 0xff] {
            let answer = run(
                &mut client,
                &[&whole[5..place], &[byte], &whole[place + 1..]].concat(),
            );
            assert!(
                answer.ends_with("Z(I)") && !answer.contains("XX000"),
                "{place}: {answer} {}",
                client.error
            );
        }
    }
    assert_eq!(client.exchange(&[message(b'?', &[])]), "E(08P01) closed");
    assert!(!server.log().contains("panicked"), "{}", server.log());
}
