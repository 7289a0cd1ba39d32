//! `COPY`, beside PostgreSQL's.

use super::protocol::{Pair, VALUES};
use super::raw::{message, query};
use super::{Server, assert_has};

#[test]
fn every_format_is_written_as_by_postgresql_and_read_back() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    let columns: Vec<_> = (VALUES.iter().zip(1..))
        .map(|((name, _), number)| format!("c{number} {name}"))
        .collect();
    pair.ask(&[&format!("CREATE TABLE t (id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, list NUMERIC(5,1)[], {})", columns.join(", "))]);
    for row in 0..6 {
        let cells = VALUES.map(|(_, texts)| {
            texts
                .get(row)
                .map_or("NULL".to_owned(), |own| format!("'{own}'"))
        });
        pair.ask(&[&format!(
            "INSERT INTO t OVERRIDING SYSTEM VALUE VALUES ({row}, '{{{row},NULL}}', {})",
            cells.join(", ")
        )]);
    }
    for options in [
        "",
        "(DELIMITER ':', NULL 'none', HEADER)",
        "CSV HEADER",
        "(FORMAT binary)",
        "WITH (FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '\\', NULL 'NULL')",
    ] {
        pair.theirs.copied.clear();
        pair.ask(&[&format!("COPY t TO STDOUT {options}"), "DELETE FROM t"]);
        let data = pair.theirs.copied.clone();
        pair.ask(&[&format!("COPY (SELECT id FROM t) TO STDOUT {options}")]);
        pair.both(options, |raw| {
            raw.copy_in(&format!("COPY t FROM STDIN {options}"), &data)
        });
        pair.ask(&[
            "SELECT * FROM t ORDER BY id",
            &format!("COPY t (c8) TO STDOUT {options}"),
        ]);
    }
}

#[test]
fn bad_data_stores_nothing() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&["CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT DEFAULT 'none')"]);
    let many: String = (0..20_000).map(|id| format!("{id},a\n")).collect();
    for (tail, place) in [
        (
            &b"x,a\n"[..],
            "COPY t: line 20001, column \"id\": invalid input syntax",
        ),
        (
            b"-1,\"a\nb\"\n-2,a,b\n",
            "line 20003: expected 2 fields, found 3",
        ),
        (
            b"-1,\xe4\n",
            "line 20001, column \"name\": invalid byte sequence",
        ),
        (b"-1,\"a\n", "line 20001: unterminated"),
        (b"7,a\n", "key (id)=(7) already exists"),
    ] {
        pair.both(place, |raw| {
            raw.copy_in("COPY t FROM STDIN CSV", &[many.as_bytes(), tail].concat())
        });
        assert_has(&pair.ours.error, place);
    }
    let given_up = [
        query("COPY t FROM STDIN"),
        message(b'd', &[b"1\ta\n"]),
        message(b'f', &[b"no\0"]),
    ];
    pair.both("giving up", |raw| raw.exchange(&given_up));
    pair.both("a header", |raw| {
        raw.copy_in(
            "COPY t FROM STDIN (FORMAT csv, HEADER match)",
            b"name,id\n1,2\n",
        )
    });
    pair.both("defaults", |raw| {
        raw.copy_in("COPY t (id) FROM STDIN", b"1\n\\.\n")
    });
    pair.ask(&[
        "COPY t (none) FROM STDIN",
        "COPY none FROM STDIN",
        "COPY t (name) TO STDOUT",
        "SELECT * FROM t",
    ]);
}

#[test]
fn an_archive_takes_a_file_as_a_spreadsheet_saves_it() {
    let server = Server::start();
    let mut client = server.root();
    client.run("CREATE ARCHIVE meters (kwh DOUBLE PRECISION)");
    let data = "\u{feff}ts;entity;kwh\r\n2026-01-01 00:00Z;a;1.5\r\n\r\n2026-01-01 01:00Z;a;2\r\n";
    let copy = "COPY meters FROM STDIN (FORMAT csv, DELIMITER ';', HEADER match)";
    assert_eq!(client.copy_in(copy, data.as_bytes()), "G C(COPY 2) Z(I)");
    client.copy_in(
        "COPY meters FROM STDIN CSV HEADER",
        b"ts,kWh,entity\n2026-01-02,7,8\n",
    );
    assert_has(
        &client.error,
        "list them after the table's name, as (ts, kwh, entity)",
    );
    assert_eq!(client.run("SELECT sum(kwh) FROM meters"), "3.5");
    assert_eq!(
        client.copy_in("COPY meters FROM STDIN CSV HEADER", b"\n2026-01-02,a,1\n"),
        "G E(22P04) Z(I)"
    );
}
