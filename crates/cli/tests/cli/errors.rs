use crate::run;

#[test]
fn a_wrong_expression_is_named_with_its_place() {
    let table = "CREATE TABLE t (id INT, s TEXT, a INT[], b JSONB)";
    // The error is at the `^`, which is then taken out.
    for (marked, message) in [
        ("SELECT 1, ^nope(id) FROM t", "function nope does not exist"),
        (
            "SELECT 2 + (^id + s) FROM t",
            "operator does not exist: integer + text",
        ),
        (
            "SELECT 1, ^sum(s) FROM t",
            "function sum(text) does not exist",
        ),
        (
            "SELECT ^bool_and(id) FROM t",
            "function bool_and(integer) does not exist",
        ),
        (
            "SELECT ^lag(id) FROM t",
            "window function lag requires an OVER clause",
        ),
        (
            "SELECT 1, ^id::char(3) FROM t",
            "a cast to CHAR(3) is not supported",
        ),
        (
            "SELECT 1, ^a[s] FROM t",
            "array subscript must have type integer",
        ),
        (
            "SELECT 1, ^b || b FROM t",
            "the operator || on JSON is not supported",
        ),
        (
            "SELECT 1 FROM t WHERE id IN (SELECT ^1 - s FROM t)",
            "operator does not exist: integer - text",
        ),
        (
            "SELECT 1 FROM t WHERE true AND ^id LIKE 'a'",
            "operator does not exist: integer LIKE unknown",
        ),
        (
            "UPDATE t SET id = 1 + ^lower(id)",
            "function lower(integer) does not exist",
        ),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT ^s BETWEEN 1 AND 2 FROM t",
            "operator does not exist: text >= integer",
        ),
    ] {
        let ran = run(&["-c", table, "-c", &marked.replace('^', "")]);
        let column = marked.find('^').unwrap() + 1;
        let expected = format!("<command>:1:{column}: error: {message}");
        assert_eq!(ran.stderr.lines().last(), Some(&*expected), "{marked}");
    }
}
