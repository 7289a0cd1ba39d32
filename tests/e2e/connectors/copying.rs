//! `COPY … FROM` a file.

use super::folder::Folder;

#[test]
fn it_reads_what_a_source_reads_in_one_transaction() {
    let mut ours = Folder::new();
    ours.run("CREATE TABLE t (id SERIAL PRIMARY KEY, name TEXT NOT NULL, amount NUMERIC(8,2), at TIMESTAMPTZ)");
    ours.write(
        "in/a.csv",
        "\u{feff}Report\r\nAmount;Name;At\r\n1.234,50;a;04.03.2026 10:00",
    );
    ours.write("in/b.ndjson", "{\"id\": 70, \"name\": \"b\"}\n");
    ours.write("plain.csv", "c|5\nd|x\n|7\n");
    ours.run("SET TimeZone = 'Europe/Vienna'");
    assert_eq!(
        ours.db
            .execute(format!("COPY t FROM '{}/*'", ours.path("in").display()).as_str())
            .unwrap()
            .row_count(),
        2
    );
    ours.run("SET TimeZone = 'UTC'");
    assert_eq!(
        ours.text("SELECT * FROM t ORDER BY id"),
        "1,a,1234.50,2026-03-04 09:00:00+00; 70,b,-,-"
    );

    let copy = "COPY t (name, amount) FROM '~/plain.csv' WITH (FORMAT csv, DELIMITER '|'";
    ours.fails(
        &format!("{copy})"),
        &["~/plain.csv, line 2, column \"amount\""],
    );
    ours.fails(&format!("{copy}, on_error 'skip')"), &["\"name\""]);
    assert_eq!(ours.text("SELECT count(*) FROM t"), "2");
    ours.write("plain.csv", "c|5\nd|x\n");
    ours.run("BEGIN");
    ours.warns(
        &format!("{copy}, on_error = 'skip')"),
        &["skipped ~/plain.csv, line 2"],
    );
    assert_eq!(ours.text("SELECT count(*) FROM t"), "3");
    ours.run("ROLLBACK");
    ours.fails(
        "COPY t FROM '~/nope.csv'",
        &["~/nope.csv: there is no such file"],
    );
    ours.fails("COPY t (nope) FROM '~/plain.csv'", &["column \"nope\""]);
    assert_eq!(ours.text("SELECT count(*) FROM t"), "2");
}

#[test]
fn an_archive_takes_csv_too() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "ts,entity,kwh\n2026-01-01 00:00Z,m1,1.5\n");
    ours.run("CREATE ARCHIVE meters (kwh DOUBLE PRECISION);; COPY meters FROM '~/in/a.csv'");
    assert_eq!(ours.text("SELECT entity, kwh FROM meters"), "m1,1.5");
}

#[test]
fn a_default_takes_the_place_of_no_value_in_silence() {
    let mut ours = Folder::new();
    ours.run("CREATE TABLE t (id INT, qty INT DEFAULT 0)");
    ours.write("a.csv", "id,quantity\n1,5\n");
    ours.warns(
        "COPY t FROM '~/a.csv'",
        &["\"quantity\", which is left out"],
    );
    ours.write(
        "a.ndjson",
        "{\"id\":1}\n".repeat(20_001) + "{\"id\":2,\"qty\":5}\n",
    );
    ours.fails(
        "COPY t FROM '~/a.ndjson'",
        &["line 20002", "\"qty\"", "list the columns"],
    );
}
