//! How the server's values arrive.

use super::folder::Folder;
use super::upstream::{LOGICAL, upstream, upstream_with};

#[test]
fn each_type_is_the_same_from_the_copy_and_from_the_stream() {
    let settings = [
        &LOGICAL[..],
        &[
            "datestyle=SQL,DMY",
            "intervalstyle=iso_8601",
            "bytea_output=escape",
            "extra_float_digits=0",
            "timezone=Asia/Tokyo",
        ],
    ]
    .concat();
    let columns = [
        ("bool", "true", "BOOLEAN", "true"),
        ("int2", "-32768", "SMALLINT", "-32768"),
        (
            "int8",
            "-9223372036854775808",
            "BIGINT",
            "-9223372036854775808",
        ),
        ("oid", "4294967295", "BIGINT", "4294967295"),
        ("float4", "'NaN'", "REAL", "NaN"),
        ("float8", "'-Infinity'", "DOUBLE PRECISION", "-Infinity"),
        (
            "float8",
            "0.1::float8 + 0.2",
            "DOUBLE PRECISION",
            "0.30000000000000004",
        ),
        (
            "numeric",
            "12345678901234567890.123456789",
            "NUMERIC(38,10)",
            "12345678901234567890.123456789",
        ),
        (
            "numeric",
            "1 / 3.0",
            "NUMERIC(38,20)",
            "0.33333333333333333333",
        ),
        (
            "numeric",
            "1e35",
            "NUMERIC(38,2)",
            "100000000000000000000000000000000000.00",
        ),
        ("numeric(7,2)", "-1.5", "NUMERIC(7,2)", "-1.50"),
        ("numeric(3,-2)", "12345", "NUMERIC(5,0)", "12300"),
        ("money", "-1234567.89", "NUMERIC(19,2)", "-1234567.89"),
        ("price", "9.5", "NUMERIC(6,2)", "9.50"),
        ("mood", "'ok'", "TEXT", "ok"),
        ("mood[]", "'{ok,NULL}'", "TEXT[]", "{ok,NULL}"),
        ("char(5)", "'ab'", "TEXT", "ab"),
        ("varchar(9)", "E'é\\n\\\\ '", "TEXT", "é\n\\ "),
        ("bytea", "'\\x00ff5c'", "BYTEA", "\\x00ff5c"),
        (
            "uuid",
            "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
            "UUID",
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        ),
        ("date", "'0044-03-15 BC'", "DATE", "0044-03-15 BC"),
        ("time", "'24:00'", "TIME", "24:00:00"),
        (
            "timestamp",
            "'2026-03-04 05:06:07.000008'",
            "TIMESTAMP",
            "2026-03-04 05:06:07.000008",
        ),
        (
            "timestamptz",
            "'2026-03-04 05:06:07+02'",
            "TIMESTAMPTZ",
            "2026-03-04 03:06:07+00",
        ),
        (
            "interval",
            "'-1 year 2 days -00:00:03.5'",
            "INTERVAL",
            "-1 years +2 days -00:00:03.5",
        ),
        (
            "json",
            "'{\"b\": 1,  \"a\": 2}'",
            "JSON",
            "{\"b\": 1,  \"a\": 2}",
        ),
        (
            "jsonb",
            "'{\"b\": 1,  \"a\": 2}'",
            "JSONB",
            "{\"a\": 2, \"b\": 1}",
        ),
        ("int[]", "'{1,NULL}'", "INTEGER[]", "{1,NULL}"),
        ("inet", "'10.1.2.3/8'", "TEXT", "10.1.2.3/8"),
        ("int4range", "'[1,5]'", "TEXT", "[1,6)"),
    ];
    let list = |part: &dyn Fn(usize) -> String, between| {
        (0..columns.len())
            .map(part)
            .collect::<Vec<_>>()
            .join(between)
    };
    let values = list(&|at| columns[at].1.to_owned(), ", ");
    let script = format!(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN amount AS numeric(6,2); CREATE DOMAIN price AS amount CHECK (VALUE > 0);
         CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED, {});
         INSERT INTO t VALUES (1, DEFAULT, {values}); CREATE PUBLICATION p FOR ALL TABLES",
        list(&|at| format!("c{at} {}", columns[at].0), ", ")
    );
    let Some(mut pg) = upstream_with(&settings, &script) else {
        return;
    };
    let mut ours = Folder::new();
    ours.warns(
        &pg.source(""),
        &[
            "generated columns of \"public\".\"t\" are left out",
            "twice",
        ],
    );
    pg.must(&format!(
        "INSERT INTO t VALUES (2, DEFAULT, {values}); INSERT INTO t VALUES (3)"
    ));
    let (row, nulls) = (
        list(&|at| columns[at].3.to_owned(), ","),
        list(&|_| "-".to_owned(), ","),
    );
    assert_eq!(
        ours.flushed("SELECT * FROM pg.t ORDER BY id"),
        format!("1,{row}; 2,{row}; 3,{nulls}")
    );
    assert_eq!(
        ours.text("SELECT type FROM system.columns WHERE name <> 'id' ORDER BY position"),
        list(&|at| columns[at].2.to_owned(), "; ")
    );
}

#[test]
fn a_value_that_its_type_lacks_fails_only_its_readers_and_names_the_fix() {
    let Some(mut pg) = upstream(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric, at timestamp, grid int[]); INSERT INTO t VALUES (1, 1);
         CREATE PUBLICATION p FOR ALL TABLES",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&pg.source(""));
    ours.run("CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM pg.t");
    for (value, fix) in [
        ("'NaN'", "t.n DOUBLE PRECISION"),
        ("'Infinity'", "t.n DOUBLE PRECISION"),
        ("0.123456789012", "t.n NUMERIC(38,12)"),
    ] {
        pg.must(&format!("INSERT INTO t VALUES (2, {value})"));
        assert_eq!(ours.flushed("SELECT count(id) FROM pg.t"), "2");
        ours.fails(
            "SELECT * FROM total",
            &[
                "column t.n is NUMERIC(38,10)",
                &format!("columns = '{fix}'"),
            ],
        );
        pg.must("DELETE FROM t WHERE id = 2");
        assert_eq!(ours.flushed("SELECT * FROM total"), "1");
    }
    pg.must("INSERT INTO t VALUES (2, 'NaN', 'infinity', '{{1},{2}}')");
    ours.run("FLUSH;; DROP MATERIALIZED VIEW total");
    ours.fails(
        "SELECT at FROM pg.t",
        &["\"infinity\"", "columns = 't.at TEXT'"],
    );
    ours.fails("SELECT grid FROM pg.t", &["columns = 't.grid TEXT'"]);
    ours.run("ALTER SOURCE pg SET (columns = 't.n DOUBLE PRECISION, t.at TEXT, t.grid TEXT')");
    assert_eq!(
        ours.text("SELECT * FROM pg.t ORDER BY id"),
        "1,1,-,-; 2,NaN,infinity,{{1},{2}}"
    );
}

#[test]
fn a_primary_key_finds_its_rows() {
    let Some(mut server) = upstream(
        "CREATE TABLE t (n INT, s TEXT, u UUID, b BYTEA, d DATE, ts TIMESTAMP, tz TIMESTAMPTZ, PRIMARY KEY (tz, ts, d, b, u, s, n));
        INSERT INTO t SELECT -n, 'é ' || n, md5(n::text)::uuid, '\\x00ff', DATE '0099-01-01' + n, '2026-01-02 03:04:05.250', '2026-01-02 03:04+01'
        FROM generate_series(1, 20) n;
        CREATE TABLE parted (id BIGINT PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE even PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parted SELECT generate_series(1, 20);
        CREATE TABLE scaled (x NUMERIC PRIMARY KEY); INSERT INTO scaled VALUES (1.50), (2);
        CREATE PUBLICATION p FOR TABLE t, parted, scaled WITH (publish_via_partition_root = true)",
    ) else {
        return;
    };
    let mut ours = Folder::new();
    ours.run(&server.source(""));
    server.must("UPDATE parted SET id = 30 WHERE id = 3");
    let whole_key = "SELECT n FROM pg.t WHERE n = -2 AND s = 'é 2' AND u = 'C81E728D-9D4C-2F63-6F06-7F89CC14862C' AND b = '\\x00ff'
        AND d = '0099-01-03' AND ts = '2026-01-02 03:04:05.25' AND tz = '2026-01-02 02:04Z'";
    for (query, count) in [
        (whole_key, 1),
        (
            "SELECT id FROM pg.parted WHERE id IN (1, 2, 3, 4, 5, 30)",
            5,
        ),
        ("SELECT count(*) FROM pg.scaled WHERE x = 1.5", 2),
    ] {
        server.assert_same(&mut ours, query);
        assert_eq!(ours.reads(query), count, "{query}");
    }
}
