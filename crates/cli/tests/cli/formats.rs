use std::io::{BufRead, BufReader};

use crate::{Ran, run, sql};

fn printed(format: &str, query: &str) -> String {
    run(&["--format", format, "-c", query]).clean()
}

#[test]
fn a_table_aligns_wide_characters_and_escapes_control_characters() {
    let query =
        r"SELECT * FROM (VALUES ('日本', 5, ''), (E'a\n\x1b', 1234, NULL)) t (name, n, note)";
    let lines = [
        " name    |    n | note",
        "---------+------+------",
        " 日本    |    5 | ",
        r" a\n\x1B | 1234 | NULL",
        "(2 rows)",
        "",
        "",
    ];
    assert_eq!(run(&["-c", query]).clean(), lines.join("\n"));
}

#[test]
fn a_long_table_has_one_header_and_every_row() {
    let output = printed(
        "table",
        "SELECT n FROM generate_series(1, 2500) n ORDER BY n",
    );
    let lines: Vec<_> = output.lines().map(str::trim).collect();
    let numbers: Vec<_> = (1..=2500).map(|n| n.to_string()).collect();
    assert_eq!(lines[2..2502], numbers);
    assert_eq!(lines[2502], "(2500 rows)");
}

#[test]
fn csv_keeps_null_apart_from_empty_text() {
    let query = r#"SELECT NULL AS "a,b", '' AS e, 'say "hi"' AS q, E'x\ny' AS l, 1.50 AS n"#;
    let expected = "\"a,b\",e,q,l,n\n,\"\",\"say \"\"hi\"\"\",\"x\ny\",1.50\n";
    assert_eq!(printed("csv", query), expected);
}

#[test]
fn json_keeps_numbers_exact() {
    let query = r#"SELECT 9007199254740993 AS i, 12345678901234567890.123 AS n, 1e20::float8 AS f,
        'NaN'::float8 AS nan, '-Infinity'::float8 AS inf, true AS b, NULL AS z, E'"7\n' AS s, '7' AS t"#;
    let expected = concat!(
        r#"{"i":9007199254740993,"n":12345678901234567890.123,"f":1e+20,"nan":"NaN","#,
        r#""inf":"-Infinity","b":true,"z":null,"s":"\"7\n","t":"7"}"#,
        "\n"
    );
    assert_eq!(printed("json", query), expected);
}

#[test]
fn json_loses_no_column_to_a_repeated_name() {
    let output = printed("json", "SELECT 1 AS a, 2 AS a, 3 AS a_2");
    assert_eq!(output, "{\"a\":1,\"a_3\":2,\"a_2\":3}\n");
}

#[test]
fn no_rows() {
    let query = "SELECT 1 AS a WHERE false";
    assert_eq!(printed("table", query), " a\n---\n(0 rows)\n\n");
    assert_eq!(printed("csv", query), "a\n");
    assert_eq!(printed("json", query), "");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    for format in ["table", "csv", "json"] {
        let endless = "SELECT n FROM generate_series(1, 1000000000000) n";
        let mut child = sql(&["--format", format, "-c", endless]).spawn().unwrap();
        let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert!(first.unwrap().unwrap().contains('n'));
        Ran::from(child.wait_with_output().unwrap()).clean();
    }
}

#[test]
fn an_array_is_an_array_in_json_and_text_elsewhere() {
    let query = "SELECT ARRAY[1.5, NULL] AS n, ARRAY['a\"b'] AS s, ARRAY[true] AS b, \
                 ARRAY[]::int[] AS e, NULL::int[] AS x";
    let json = r#"{"n":[1.5,null],"s":["a\"b"],"b":[true],"e":[],"x":null}"#;
    assert_eq!(printed("json", query).trim_end(), json);
    let row = r#""{1.5,NULL}","{""a\""b""}",{t},{},"#;
    assert_eq!(printed("csv", query).lines().nth(1), Some(row));
}
