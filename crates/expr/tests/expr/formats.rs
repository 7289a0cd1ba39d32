//! Patterns that print and read values, against PostgreSQL.

use crate::scalars::{check, check_in_zones, check_refusals};

#[test]
fn numbers_print_by_a_pattern() {
    check(
        r#"to_char({n|k|i8|fine|big|n / 7::float8|k / 4::real}, '{|FM|S|FMS|$|$fm}{9|990|000|9,999|99.9|0.00|90.099|999G999G990D00|9,099.90|999-999}')
        to_char({n|k|round(k / 10::float8)}, '{990.0%|FM990.0"% of 9" €}')
        to_char({n|k}, '9999999999999999999999999999999999999999.9999999999999999999999999999999999999999')"#,
    );
}

#[test]
fn intervals_and_weeks_print_by_a_pattern() {
    check(
        r#"to_char({iv|-iv|tm}, '{HH24:MI:SS.MS US|MM DD"d" FMHH24 FMMI|HH12 HH am PM}')
        to_char({d|ts}, '{IY-IW|WW W FMWW}'::text)"#,
    );
}

#[test]
fn times_are_read_by_a_pattern() {
    check_in_zones(
        &["UTC", "Europe/Berlin"],
        r#"{to_date|to_timestamp}(dated, '{YYYY-MM-DD|YY/MM/DD HH24:MI|YYYY-MM|YYYY-MM-DD"T"HH24:MI:SS.US}')
        to_timestamp({'2024-03-05 7:08:09.12'|'2024-03-05 12:00:00.5'|'2024-03-05 00:00:60'|'2024-03-05'}, '{YYYY-MM-DD HH24:MI:SS.MS|YYYY MM DD HH:MI}')
        to_timestamp({'12:05 am'|'12:05 PM'|'1:05pm'|'13:05 pm'}, 'HH12:MI AM')
        to_timestamp({'20240305'|'20240305071259'|'202403'|'20241305'}, '{YYYYMMDDHH24MISS|YYYYMMDD}')
        to_date(spelled, '{DD Mon YYYY|DD Month YY|DDMONYY}')
        {to_date('Tue, 5 Mar 2024', 'Dy, DD Mon YYYY')|to_date(abs(k)::text, 'MM')|to_date('2020-53-7', 'IYYY-IW-ID')}
        to_date({2020|2021|2026} ¦¦ '{01|09|52}', 'IYYYIW')"#,
    );
}

#[test]
fn format_fills_its_slots() {
    check(
        r"format('{%s and %s|%L, %L|%2$s %1$L %s|[%5s%-5L]|100%% %s|%s %s %s}', {s|b|n|ts|ia}, k)
        {format(NULL, k)|format('a')|format('%s%L', NULL, NULL)|format(replace(s, '%', '%%'), k)}",
    );
}

#[test]
fn other_patterns_are_refused() {
    check_refusals(&[
        ("to_char(k, 'L999')", "to_char pattern \"L999\" is not"),
        ("to_char(k, '999MI')", "to_char pattern \"MI\" is not"),
        ("to_char(k, '.99')", "to_char pattern \".99\" is not"),
        (
            "to_char(k, s)",
            "to_char with a pattern that is not a literal",
        ),
        ("to_char('NaN'::float8, '9')", "to_char cannot print NaN"),
        (
            "to_char(s::interval, 'Mon')",
            "for an interval, to_char pattern \"Mon\"",
        ),
        ("to_date(s, 'YYYY-DDD')", "to_date pattern \"DDD\" is not"),
        (
            "to_date(s, 'YYYY-IW')",
            "to_date pattern \"YYYY-IW\" is not",
        ),
        ("to_date(s, 'MM Mon')", "to_date pattern \"Mon\" is not"),
        (
            "to_date(s, 'YYYY')",
            "invalid value \"a\" for \"YYYY\" in \"a\"",
        ),
        ("format('%I', s)", "the format \"%I\" is not supported"),
        ("format('%999999999s', s)", "requested length too large"),
    ]);
}
