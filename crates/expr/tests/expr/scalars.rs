//! Every operator, cast and function against PostgreSQL: value, type and error message.

use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};
use sluicedb_expr::Error;

use crate::engine::{Engine, array, texts};
use crate::judge::Judge;

/// Spells out each `{a|b}` in every way. `«`, `»` and `¦` stand for a plain `{`, `}` and `|`.
pub(crate) fn expand(template: &str) -> Vec<String> {
    let Some((before, rest)) = template.split_once('{') else {
        return vec![
            template
                .replace('«', "{")
                .replace('»', "}")
                .replace('¦', "|"),
        ];
    };
    let (choices, after) = rest.split_once('}').unwrap();
    let spelled = |choice| expand(&format!("{before}{choice}{after}"));
    choices.split('|').flat_map(spelled).collect()
}

/// One template a line.
pub(crate) fn check(templates: &str) {
    check_in_zones(&["UTC"], templates);
}

pub(crate) fn check_in_zones(zones: &[&str], templates: &str) {
    let Some(mut judge) = Judge::start() else {
        return;
    };
    let lines = templates
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    for zone in zones {
        judge.set_zone(zone);
        for expression in lines.clone().flat_map(expand) {
            judge.check(&expression);
        }
    }
    judge.finish();
}

/// Each expression, over the text `s` and the integer `k`, fails with a message that starts so.
pub(crate) fn check_refusals(cases: &[(&str, &str)]) {
    let engine = Engine::with(&[("s", "text", &["a"]), ("k", "integer", &["1"])]);
    for (expression, message) in cases {
        let outcome = engine.query(&format!("SELECT {expression} FROM t"));
        let error = outcome.expect_err(expression).to_string();
        assert!(error.starts_with(message), "{expression}: {error}");
    }
}

#[test]
fn literals() {
    check(
        "{1|-1|2147483647|2147483648|-2147483648|-(2147483648)|- -2147483648|9223372036854775808}
        {-9223372036854775808|1.50|.5|1e3|1.5e-3|0.0|NULL|'text'|true|E'a\\tb'|18446744073709551616}
        {9223372036854775807 + 1|2147483647 + 1|0.1 + 0.2 = 0.3|1.0 / 0|2.7::int|2 ^ 3|7 / 2|1 / 3.0}
        {'1500-01-01'::timestamp|DATE '2024-01-31' + INTERVAL '1' MONTH|INTERVAL '1.5' SECOND|1 + '2'}
        {1 + NULL|NULL = NULL|NULL AND false|NOT NULL|'a' < 'b'|n = '1.0051'|n + '0.0001'|i4 = 'x'}
        {id = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'|ts > '2024-01-01'|ts + '1 day'|d - '2024-01-01'}
        {b = 't'|bin = 'a'|iv > '1 day'|iv * '2'|f8 = 'NaN'|f8 + 'Infinity'::float8|u = '-1'|tm < '13:00'}",
    );
}

#[test]
fn exact_arithmetic() {
    check(
        "i2 {+|-|*|/|%|&|#} i2_
        i4 {+|-|*|/|%} {i2|i4_}
        i8 {+|-|*|/|%|&} {i8_|u}
        u {+|-|*|/|%} {5|u_}
        n {+|-|*|/|%} {n_|i8|big|fine}
        big {+|-|*|/|%} {big_|fine}
        fine {+|/|%} {fine_|big}
        {i2|i4|i8} {<<|>>} {k|33}
        {-|abs|sign}({i2|i4|i8|u|n|big})",
    );
    let engine = Engine::with(&[("x", "integer", &["5"])]);
    assert_eq!(engine.query("SELECT x | 2 FROM t").unwrap(), ["7"]);
}

#[test]
fn float_arithmetic_and_math() {
    check(
        "f4 {+|-|*|/} {f4_|k}
        f8 {+|-|*|/|^} f8_
        {f8 * n|i4 ^ k|n ^ k|power(k, 2)|sqrt(n)|sqrt(big)|sqrt(fine)|pi()|mod(i4, k)|pow(f4, 2)}
        {-|abs|sign|sqrt|exp|ln|log|log10|round|trunc|ceil|floor}({f8|f4|k})
        {round|trunc|ceil|ceiling|floor}({n|big|fine})
        {round|trunc}({n|i8|fine}, {k|2|-1|5|-40})",
    );
}

#[test]
fn comparisons() {
    check(
        "{i4|u|n|big|f4|f8} {=|<} {i8|fine|f4_|f8_}
        {i2|u|n|big|f4} {=|>=} {5|-1|2.5|0.1|40000|1e30|0.0001}
        {f8|iv|s|id|bin|b|tm} IS NULL
        f8 {<>|<=|>|IS DISTINCT FROM|IS NOT DISTINCT FROM} f8_
        iv {=|<} iv_
        {s < s_|id < id_|bin < bin_|b < b_|d < ts|d = tz|ts >= tz|tm > tm_|big IS DISTINCT FROM fine}
        {i4|u|n|big|f4|f8} {IN|NOT IN} {(1, 3, 0.1, 2.5)|(0, NULL)|(k, 1)|(0.1)|('1', 2.5)}
        {s IN ('a', 'abc', '', 'x')|iv IN ('1 day', '1 mon')|d IN ('2024-02-29', ts)}
        {k IN (1, 2, 3, 12) AND k NOT IN (1, NULL, 5, 6)|(k IN (1, 2) AND k IN (3, 12)) IS NULL}
        {n|f8|u} {BETWEEN|NOT BETWEEN} k AND 2.5
        b IS {TRUE|FALSE|NOT TRUE|NOT FALSE|UNKNOWN|NOT UNKNOWN|NOT NULL}
        {b AND b_|b OR b_|NOT b|NOT NOT b|b AND NOT b|b OR true|b AND true}",
    );
}

#[test]
fn conditionals() {
    check(
        "{coalesce|nullif|greatest|least}({i4, i8|n, k|u, 0|u, k|f4, k|f8, f8_|k, f4|iv, iv_|s, 'a'|n, '0.0001'})
        {coalesce|greatest|nullif}({d, ts|ts, tz|id, id_|NULL, NULL|k, n|b, b_|bin, bin_})
        CASE WHEN b THEN {k|n|f4|u|NULL|1} ELSE {0|2.55|i8} END
        {CASE k WHEN 1 THEN 'one' WHEN 2.0 THEN 'two' END|CASE f8 WHEN 0 THEN 1 WHEN 'NaN' THEN 2 END}
        CASE WHEN k = 0 THEN 0 WHEN 12 / k > 3 THEN i4 / k ELSE i4 * k END
        CASE WHEN k <> 0 THEN 12 / k > 1 ELSE false END
        {coalesce(i4, 1 / k)|k = 0 OR 12 / k > 1|k <> 0 AND 12 / k > 1|12 / nullif(k, 0)}
        k - 1 <> 0 AND 12 / (k - 1) <> 1 AND (k = 0 OR 12 / k > 0)",
    );
}

#[test]
fn casts() {
    check(
        "{i4|i8|u|n|big|fine}::{smallint|int|bigint|real|float8|numeric(5,1)|numeric(38,2)}
        {i4|i8|u|n|big}::text
        {f4|f8}::{int|bigint|real|float|text|float(3)}
        {f4|f8}::text::float8
        {n::float8|n::real|fine::float8}::numeric(38,20)
        {b::int|i4::bool|b::text|s::varchar(2)|s::varchar|n::numeric|bin::text|id::text::uuid|n::dec(4)}
        {d|ts|tz}::{date|timestamp|timestamptz|text}
        {ts::time|iv::time|tm::interval|iv::text::interval|tm::text|date(tz)|CAST(ts::text AS timestamp)}",
    );
}

#[test]
fn text_input() {
    check(
        "'{ 12 |+5|-0|1.5||32768|99999999999999999999999999999999999999999|1e2}'::smallint
        '{1.255|-1.255|.5|5.|1e1| 1 |1e-50|0e50|999.995|.|1e|abc|--1}'::numeric(5,2)
        '{1e39|1e-46|inf|-Infinity|nan| 1.5 |1,5|0.000|1e-40}'::real
        '{t|TRUE| yes |on|of|o|0|1|2||n|truee}'::boolean
        '{a0eebc999c0b4ef8bb6d6bb9bd380a11|a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11|a0eebc99|x}'::uuid
        '{\\x00 Ff|a\\\\b|\\101é|\\9}'::bytea
        '{2024-2-9|2023-02-29|0000-01-01|2024-01-01 23:00-05|2024-01-01T24:00|0001-01-01 BC|x}'::{date|timestamp|timestamptz}
        '2024-01-01 {1:2|01:02:03.1234565|23:59:60|10:00:00 +0530|10:00 UTC|25:00|10:61|10:00:00Z}'::{timestamptz|time}
        '{1:02|24:00:01|12:00:00.9999999|12:00+02|noon}'::time
        '{1|1.5|1 year 2 mons|1.5 years|1.5 months|1.5 weeks|-1.25 days|1 day ago|@ 3 mins|-1 day 2 hours}'::interval
        '{1:02|-1:02:03.5|1 day -1:00|100:00|1.5 days 01:00|1h30m|2 decades|1 century|5 ms|1.5 us|0.0000015 s}'::interval
        '{1 day 1 day|1 fortnight||1 week 2 days|1 hour 01:00|.5 hours|+1 d|-0:30|1 day 5|1 quarter}'::interval",
    );
}

#[test]
fn strings() {
    check(
        "{length|char_length|character_length|octet_length|lower|upper|initcap|reverse|ascii|btrim|ltrim|rtrim|trim}(s)
        {length(bin)|octet_length(bin)|chr(k)|chr(i4)|upper(concat(s, 'ßǆ'))|lower(concat(s, 'İΣ'))|position(s_ IN s)}
        initcap(concat(s, ' o''NEIL mc-ÉCOLE 2nd_x3y'))
        {substr|substring|left|right|lpad|rpad|repeat}(s, k)
        {substr(s, k, k_)|substring(s FROM 2 FOR k)|substring(s FOR k)|left(s, i4)|substr(s, i4, 2)}
        {lpad|rpad}(s, k, {'xy'|''|'é'})
        {btrim|ltrim|rtrim|strpos|starts_with}(s, s_)
        trim({LEADING|TRAILING|BOTH} 'a ' FROM s)
        {replace|translate}(s, s_, {'xy'|''})
        split_part(s, {','|''|'aa'}, k)
        s {LIKE|NOT LIKE|ILIKE} pat
        {s LIKE pat ESCAPE '#'|s LIKE 'a%'|s NOT ILIKE '%é%'|s LIKE NULL}
        concat(s, {k|b|n|f8|ts|id|NULL})
        concat_ws(s, s_, k, NULL, b)",
    );
    let Some(mut judge) = Judge::start() else {
        return;
    };
    for operand in [
        "s_", "k", "b", "n", "f4", "d", "tz", "iv", "id", "NULL", "1.50",
    ] {
        judge.check(&format!("s || {operand}"));
    }
    judge.finish();
}

#[test]
fn dates_and_times() {
    check(
        "{d|ts|tz|tm|iv_} {+|-} iv
        {d + k|k + d|d - k|d + i4|d - d_|d + tm|iv + d|ts - ts_|tz - d|tm - tm_|-iv|k * iv}
        iv {*|/} {k|1.5|0.3|-7.77}
        {date_bin('15 minutes', ts, '2001-01-01')|date_bin(iv, tz, TIMESTAMPTZ '2000-01-01 00:07')}
        age({ts, ts_|d, d_|tz, ts_|d, ts_|ts, '2000-01-31 23:00'|'2024-03-01', tz})
        {make_date(abs(k), k_, 28)|make_date(k, 2, 28)|make_date(2023, 2, 29)|to_timestamp(n)|to_timestamp(i4)}
        to_char({ts|tz|d}, '{YYYY-MM-DD\"T\"HH24:MI:SS.MS US|Month MONTH month Mon mon FMMonth FMDD FMMS FMYYYY}')
        to_char(ts, '{Day DAY Dy dy D ID DDD Q IYYY-IW YY|HH12 HH am PM fmhh24 yyyymmdd é}')",
    );
}

#[test]
fn parts_of_dates() {
    check(
        "extract({year|quarter|month|week|day|dow|isodow|doy|isoyear|decade|century|millennium|epoch} FROM {ts|d})
        extract({hour|minute|second|milliseconds|microseconds|epoch} FROM {tz|tm|iv})
        extract({year|month|day} FROM iv)
        date_part('{year|hour|second|milliseconds|epoch}', {ts|d|iv})
        date_trunc('{microseconds|milliseconds|second|minute|hour|day|week|month|quarter|year}', ts)
        date_trunc('{decade|century|millennium|MONTH}', {d|tz})",
    );
}

#[test]
fn times_from_parts_and_rounded() {
    check(
        "make_time({k|23|24}, {k_|59|60}, {0|59.5|60|60.1})
        {make_time(1, 2, 59.9999995)|make_timestamp(2024, 2, 29, k, 0, n % 100)|make_timestamp(2024, k, k_, 24, 0, 0)}
        {make_interval(k, k_)|make_interval(0, 0, k, k_)|make_interval(0, 0, 0, 0, k, k_)|make_interval(0, 0, 0, 0, 0, 1, n)}
        justify_{days|hours|interval}({iv|iv - iv_})
        date_trunc('{milliseconds|second|minute|hour|day|month|quarter|year|decade}', {iv|iv * 40|tm})
        {ts|tz}::{timestamp|timestamptz}({0|1|3|5})
        {tm::time(0)|tm::time(2)|'2024-01-01 10:00:00.5'::timestamp(0)|'1999-01-01 10:00:00.5'::timestamp(0)}
        {timestamp 'epoch'|'EPOCH'::date|'epoch'::timestamptz|date_trunc('month'::text, ts)|date_part('year'::text, d)}",
    );
}

#[test]
fn logarithms_angles_and_buckets() {
    check(
        "{ln|log|log10}({n|big|fine})
        {exp(k * 0.7)|exp(fine % 40)|log(n, n_)|log(2, k)|log(fine, 10)}
        {power(n, k * 0.25)|power(fine, 1.0 / 4)|power(k, 0.5)|power(-k * 1.5, k_ * 1.0)|power(big, 0.125)}
        {sin|cos|tan|asin|acos|atan|degrees|radians}({f8|n|k})
        atan2(f8, f8_)
        width_bucket({n|k|f4}, {0|-2.5|3}, {3|-9}, {7|k_})",
    );
}

#[test]
fn a_quotient_by_a_huge_constant_keeps_its_digits() {
    let engine = Engine::with(&[("x", "numeric(38,0)", &["123"])]);
    let sql = "SELECT x / 1e18, x::numeric / 1000000000000000000, x / 1e18 * 1e18 FROM t";
    let row = "0.000000000000000123|0.000000000000000123|123";
    assert_eq!(engine.query(sql).unwrap(), [row]);
}

#[test]
fn extreme_numbers_do_not_overflow_on_the_way() {
    let engine = Engine::with(&[("x", "numeric(38,38)", &["2e-37"])]);
    let sql = "SELECT round(ln(x), 3), width_bucket('1.055e307'::float8, 0, '1e308', 1000) FROM t";
    assert_eq!(engine.query(sql).unwrap(), ["-84.503|106"]);
}

#[test]
fn floats_print_as_in_postgres() {
    let Some(mut judge) = Judge::start() else {
        return;
    };
    let mut random = StdRng::seed_from_u64(sluicedb_harness::seed(1));
    for (type_name, exponent_max) in [("real", 30), ("double precision", 300)] {
        let mut values = Vec::new();
        for _ in 0..4000 {
            let digits = random.next_u64() >> random.random_range(0..64);
            // Whole numbers and short binary fractions are where ties are.
            values.push(format!(
                "{}",
                digits as f64 / f64::from(1 << random.random_range(0..5))
            ));
            values.push(format!("{}e{}", digits % 1000, random.random_range(-8..26)));
            values.push(format!(
                "0.{digits}e{}",
                random.random_range(-exponent_max..exponent_max)
            ));
        }
        let sql = format!("SELECT unnest($1::text[])::{type_name}::text");
        let theirs = judge.client.query(&sql, &[&values]).unwrap();
        let values: Vec<_> = values.iter().map(String::as_str).collect();
        for (ours, theirs) in texts(&array(type_name, &values)).iter().zip(theirs) {
            assert_eq!(ours, theirs.get::<_, &str>(0), "{type_name}");
        }
    }
}

#[test]
fn numerics_print_with_their_scale() {
    let engine = Engine::with(&[("x", "numeric(6,2)", &["-0.5"])]);
    let sql =
        "SELECT x, x * x, x / 3, x::numeric, round(x, 4), 100::numeric, 2::bigint / 3.0 FROM t";
    let row = "-0.50|0.2500|-0.1666666666666667|-0.5|-0.5000|100|0.6666666666666667";
    assert_eq!(engine.query(sql).unwrap(), [row]);
    let sql = "SELECT x::numeric(38,9)::text, x::numeric(38,30)::text FROM t";
    assert_eq!(engine.query(sql).unwrap(), ["-0.500000000|-0.5"]);
}

#[test]
fn what_would_differ_is_refused_by_name() {
    let engine = Engine::with(&[("s", "text", &["a"]), ("k", "integer", &["1"])]);
    let deep = vec!["k"; 202].join(" + ");
    for (expression, message) in [
        ("sha1(s)", "function sha1 does not exist"),
        ("s ^@ 'a'", "the operator ^@ is not supported"),
        (
            "abs(k) FILTER (WHERE false)",
            "abs is not an aggregate function",
        ),
        ("s = k", "operator does not exist: text = integer"),
        ("'1'::text + 1", "operator does not exist: text + integer"),
        ("k || k", "operator does not exist: integer || integer"),
        (
            "k LIKE 'a'",
            "operator does not exist: integer LIKE unknown",
        ),
        (
            "coalesce(k, s)",
            "COALESCE types integer and text cannot be matched",
        ),
        ("k::date", "cannot cast type integer to date"),
        ("s::char(3)", "a cast to CHAR(3) is not supported"),
        (
            "round(k::real, 1)",
            "function round(real, integer) does not exist",
        ),
        (
            "substring(s FROM '1' FOR '#')",
            "substring with an SQL pattern is not supported",
        ),
        (
            "to_char(s::date, 'DDth')",
            "to_char pattern \"th\" is not supported",
        ),
        (
            "to_char(s::date, 'SSSS')",
            "to_char pattern \"SSSS\" is not supported",
        ),
        (
            "INTERVAL '1.5' DAY",
            "this form of INTERVAL is not supported",
        ),
        ("1e38", "the number \"1e38\" has more than 38 digits"),
        (
            &deep,
            "an expression more than 200 operators deep is not supported",
        ),
    ] {
        let error = engine
            .query(&format!("SELECT {expression} FROM t"))
            .unwrap_err();
        assert_eq!(error.to_string(), message);
        assert!(!matches!(error, Error::Failed(_)), "{message}");
    }
}
