//! Window functions and their frames against PostgreSQL.

use crate::queries::check;
use crate::scalars::check_refusals;

#[test]
fn functions() {
    check(
        "SELECT place, {lag|lead}({k|s, 2|k, k_|k, -1, 0|k, 1, k_|k, 1, 2.5::float8|s, NULL|s, 1, 'x'|k, 1, '7'|ia}) OVER (PARTITION BY b ORDER BY place) FROM t
        SELECT place, {ntile(4)|ntile(100)|ntile(NULL)} OVER (PARTITION BY b ORDER BY place), k FROM t
        SELECT place, {percent_rank|cume_dist|rank}() OVER ({ORDER BY k DESC|PARTITION BY k ORDER BY iv|ORDER BY id|ORDER BY tm, bin|}), b FROM t
        SELECT place, {first_value(s)|last_value(s)|nth_value(s, 2)|nth_value(s, place % 3 + 1)} OVER (ORDER BY place {|ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING}) FROM t
        SELECT place, row_number() OVER w, lag(k) OVER w, sum(k) OVER w FROM t WINDOW w AS (ORDER BY place ROWS 1 PRECEDING)
        SELECT b, lag(sum(k)) OVER (ORDER BY b), count(*) OVER (ORDER BY b ROWS 1 PRECEDING) + 1 FROM t GROUP BY b
        SELECT max(c) FROM (SELECT count(k) OVER (ORDER BY place ROWS 2 PRECEDING) AS c FROM t) AS x",
    );
}

#[test]
fn aggregates_over_frames() {
    check(
        "SELECT place, {count(*)|count(k)|sum(k)|min(s)|max(f8 + 0)|max(ia)|bool_and(b)|bool_or(b)|bit_xor(k)|array_agg(k)|string_agg(s, k::text)} {|FILTER (WHERE place % 3 > 0)} OVER (ORDER BY place ROWS BETWEEN {UNBOUNDED PRECEDING AND CURRENT ROW|3 PRECEDING AND 1 PRECEDING}) FROM t
        SELECT place, round({avg|variance}(k) OVER (ORDER BY place ROWS 2 PRECEDING), 6) FROM t
        SELECT place, sum(place) OVER (ORDER BY {place ROWS|k GROUPS|k DESC RANGE} BETWEEN {1 PRECEDING AND 2 PRECEDING|0 PRECEDING AND 0 FOLLOWING|CURRENT ROW AND UNBOUNDED FOLLOWING|2 FOLLOWING AND 9223372036854775807 FOLLOWING|UNBOUNDED PRECEDING AND 1 PRECEDING}), b FROM t WHERE b OR k > 0",
    );
}

#[test]
fn frames_that_are_reversed_to_save_a_sort() {
    check(
        "SELECT place, {count(k)|sum(k)|min(s)|max(k)|max(f8 + 0)|bool_and(b)|bool_or(b)|bit_and(k)|array_agg(k)} {|FILTER (WHERE place % 3 > 0)} OVER (ORDER BY place), row_number() OVER (ORDER BY place DESC) FROM t
        SELECT place, {count(k)|sum(k)|min(s)|bool_and(b)|bool_or(b)|bit_or(k)} OVER (ORDER BY place) FROM (SELECT * FROM t ORDER BY place DESC LIMIT 5) AS x",
    );
}

#[test]
fn ranges_with_offsets() {
    check(
        "SELECT place, sum(place) OVER (ORDER BY {i2|i4|i8|u|n|big|f4|f8} {|DESC NULLS LAST} RANGE BETWEEN {1 PRECEDING AND 2 FOLLOWING|1 FOLLOWING AND UNBOUNDED FOLLOWING}) FROM t
        SELECT place, count(*) OVER (ORDER BY {n|fine|f8} {NULLS FIRST|DESC} RANGE BETWEEN 2.4995 PRECEDING AND 0.5 PRECEDING) FROM t
        SELECT place, max(place) OVER (ORDER BY {d|wall|z} {|DESC} RANGE BETWEEN {INTERVAL '1 month 1 day' PRECEDING AND CURRENT ROW|'1 hour' FOLLOWING AND INTERVAL '30' YEAR FOLLOWING}) FROM t",
    );
}

#[test]
fn wrong_windows_are_refused() {
    check_refusals(&[
        ("ntile(0) OVER ()", "argument of ntile must be greater"),
        ("nth_value(k, 0) OVER ()", "argument of nth_value must be"),
        ("lag(k, 1, s) OVER ()", "function lag takes integer here"),
        ("lag() OVER ()", "function lag() does not exist"),
        ("sum(DISTINCT k) OVER ()", "DISTINCT, IGNORE NULLS"),
        (
            "sum(k) OVER (ROWS -1 PRECEDING)",
            "a frame's offset must be",
        ),
        (
            "sum(k) OVER (ROWS k PRECEDING)",
            "a frame's offset that is not",
        ),
        (
            "sum(k) OVER (ORDER BY k RANGE -1 PRECEDING)",
            "invalid preceding",
        ),
        (
            "sum(k) OVER (ORDER BY k RANGE 0.5 PRECEDING)",
            "RANGE with the offset",
        ),
        (
            "sum(k) OVER (ORDER BY s RANGE 1 PRECEDING)",
            "RANGE with the offset",
        ),
        (
            "sum(k) OVER (ROWS 1 FOLLOWING)",
            "frame starting from following row",
        ),
    ]);
}
