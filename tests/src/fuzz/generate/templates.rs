//! The expressions of each type.
//!
//! `$small` is an expression of that type, `$same` one of the type that is wanted, and `$any` one of
//! a type that is picked once for the template, as is a `$literal`. `{a|b}` is a choice. All but the risky ones give an
//! answer for any input.

use crate::fuzz::types::Type::{self, *};

pub(super) const CONDITIONALS: &[&str] = &[
    "coalesce($same, $same)",
    "CASE WHEN $bool THEN $same ELSE $same END",
    "CASE WHEN $bool THEN $same END",
    "CASE $any WHEN $any THEN $same WHEN $any THEN $same END",
    "nullif($same, $same)",
    "{greatest|least}($same, $same)",
];

pub(super) const COMPARISONS: &[&str] = &[
    "($any {=|<>|<|<=|>|>=} $any)",
    "($any {<>|<=|>=} $any)",
    "($any IS {|NOT }DISTINCT FROM $any)",
    "($any IS {|NOT |NOT }NULL)",
    "($any {|NOT }IN ($literal, $any, $any))",
    "($any {|NOT }BETWEEN $any AND $any)",
    "($bool {AND|OR|OR} $bool)",
    "(NOT $bool)",
];

pub(super) fn scalars(of: Type) -> &'static [&'static str] {
    match of {
        Bool => &[
            "($bool IS {|NOT }{TRUE|FALSE|UNKNOWN})",
            "($int {=|<|>=} $big)",
            "($big {=|<|>=} $numeric)",
            "($small {=|<|>=} $float)",
            "($date {=|<|>=} $timestamp)",
            "($timestamp - $timestamp < $interval)",
            "($text {LIKE|NOT LIKE|ILIKE} '{a%|%b|_|%|%\\%%}')",
            "($text {~|!~|~*} '{^a|b$|a.*b|[0-9]+|^$}')",
            "(($small, $any) {=|<>|<|>=} ($small, $any))",
            "(($small, $any) {|NOT }IN ((1, $any), ($small, $any)))",
            "starts_with($text, $text)",
            "($int {=|<} {ANY|ALL} ($ints))",
            "($text = ANY ($texts))",
            "($ints {@>|<@|&&} $ints)",
        ],
        Small => &[
            "($int % {2|3|4})",
            "(($small {+|-|*} $small) % 5)",
            "abs($small)",
            "(- $small)",
            "($bool)::int",
            "($big % 3)::int",
            "(length($text) % 4)",
            "CASE WHEN $small > 0 THEN $small END",
        ],
        Short => &[
            "($small)::smallint",
            "($short {&|#} $short)",
            "($short / 2::smallint)",
        ],
        Int => &[
            "($small {+|-|*} $small)",
            "($short + $small)",
            "($int / nullif(abs($small), 0))",
            "($int % nullif($small, 0))",
            "($int {&|#} $int)",
            "($int | $small)",
            "($price / 8)::int",
            "{length|octet_length|ascii}($text)",
            "strpos($text, $text)",
            "octet_length($bytes)",
            "($date - $date)",
            "cardinality($ints)",
            "array_length($texts, 1)",
            "($ints)[$small]",
            "array_position($ints, $int)",
            "($int {<<|>>} {0|1|31})",
        ],
        Big => &[
            "(($int)::bigint {+|-|*} $int)",
            "($big {/|%} {2|7})",
            "($big & $int)",
            "coalesce($int, $big)",
            "($price)::bigint",
        ],
        Price => &[
            "(($price {+|-} $price) % 1000)",
            "($small * 0.25)",
            "{abs|round|trunc|ceil|floor|sign}($price)",
            "round($price, 1)",
            "(- $price)",
            "($numeric % 100)::numeric(12,2)",
        ],
        Numeric => &[
            "($price {+|-|*} $price)",
            "($big {+|-} $price)",
            "($numeric {+|-} $price)",
            "{round|trunc}($numeric, {0|3|-1})",
            "round($small / 7.0, 4)",
            "coalesce($numeric, $big)",
            "extract({year|month|day|dow|doy|week|quarter} FROM $date)",
            "extract({hour|second|epoch|isodow} FROM $timestamp)",
            "extract({hour|day|epoch} FROM $zoned)",
            "extract(epoch FROM $interval)",
        ],
        Real => &["($small)::real", "(- $real)", "abs($real)"],
        Float => &[
            "($float {+|-} $small)",
            "($float * {2|-1})",
            "(($small)::float8 / 4)",
            "($real)::float8",
            "($big)::float8",
            "($price)::float8",
            "{abs|floor|ceil|round|trunc}($float)",
            "sqrt(abs($float))",
        ],
        Text => &[
            "($text || $text)",
            "($text || $int)",
            "{lower|upper|initcap|reverse|trim|ltrim}($text)",
            "{left|right}($text, $small)",
            "substr($text, $small, {1|2})",
            "replace($text, $text, $text)",
            "split_part($text, '{,|b}', {1|2|-1})",
            "{lpad|rpad}($text, 3, $text)",
            "concat($text, $big, $date)",
            "concat_ws('-', $text, $int)",
            "($big)::text",
            "($bool)::text",
            "($uuid)::text",
            "($timestamp)::text",
            "($zoned)::text",
            "($ints)::text",
            "($float + 0)::text",
            "to_char($timestamp, '{YYYY-MM-DD|HH24:MI:SS|Mon DD}')",
            "regexp_replace($text, '{a|b+|^.}', '-'{|, 'g'})",
            "substring($text FROM '{a(.)|[a-z]+}')",
            "($json ->> {'a'|'b'|0|-1})",
            "($json #>> ARRAY['a', 'b', '{0|1}'])",
            "($json){|::jsonb}::text",
            // Element 0 of a scalar is a documented difference.
            "(($json)::jsonb ->> {'a'|1})",
            "md5($text)",
            "($texts)[$small]",
            "array_to_string($texts, '/')",
        ],
        Bytes => &["($bytes || $bytes)"],
        Uuid => &["($uuid)::text::uuid"],
        Date => &[
            "($date {+|-} $small)",
            "($timestamp)::date",
            "($zoned)::date",
        ],
        Time => &["($timestamp)::time", "($time {+|-} $interval)"],
        Timestamp => &[
            "($timestamp {+|-} $interval)",
            "($date + $time)",
            "($date + $interval)",
            "date_trunc('{minute|hour|day|week|month|year}', $timestamp)",
            "date_bin('{5 seconds|1 hour}', $timestamp, TIMESTAMP '0001-01-01')",
            "($zoned AT TIME ZONE '{UTC|Europe/Vienna|America/New_York}')",
            "($zoned)::timestamp",
        ],
        Zoned => &[
            "($zoned {+|-} INTERVAL '{1 day|24 hours|1 month|5 seconds}')",
            "date_trunc('{hour|day|month}', $zoned)",
            "($timestamp AT TIME ZONE '{UTC|Europe/Vienna|Asia/Kolkata}')",
            "($timestamp)::timestamptz",
        ],
        Interval => &[
            "($interval {+|-} $interval)",
            "(- $interval)",
            "($small * INTERVAL '1 hour')",
            "($time - $time)",
            "age($timestamp, $timestamp)",
            "age($zoned, $zoned)",
        ],
        Json => &["($json -> {'a'|'b'|0|2|-1})"],
        Ints => &[
            "ARRAY[$int, $small]",
            "($ints || $ints)",
            "array_{append|remove}($ints, $int)",
            "($ints)[$small:2]",
        ],
        Texts => &[
            "ARRAY[$text]",
            "($texts || $texts)",
            "string_to_array($text, '{,|b}')",
        ],
        Approx => &[
            "($price / nullif($price, 0))",
            "($numeric / {3|7.5})",
            "sqrt(abs($price))",
            "{ln|log}(abs($float) + 1)",
            "exp(($small)::float8)",
            "power($small, 2)",
        ],
        Risky => &[
            "($int {+|-|*|/|%} $int)",
            "($big {+|-|*|/} $big)",
            "($short {+|*} $short)",
            "($small {/|%} $small)",
            "($small / $small)",
            "($price % $price)",
            "($float {*|/} $float)",
            "($real {+|*} $real)",
            "abs($int)",
            "($big)::{int|smallint}",
            "($float)::{int|bigint|real}",
            "($numeric)::{bigint|numeric(4,1)}",
            "($text)::int",
            "sqrt($float)",
            "substr($text, 1, $small)",
        ],
    }
}

/// `$distinct` and `$order` stand for those clauses, and `$tail` for `FILTER` and `OVER`. PostgreSQL
/// adds up an `$exact` float as a decimal, since its own float sums depend on the order of the rows.
/// `$decimals` gives its copy of a whole number some.
pub(super) fn aggregates(of: Type) -> &'static [&'static str] {
    const EXTREMES: &str = "{min|max}($distinct$same)$tail";
    match of {
        Bool => &[
            "{bool_and|bool_or|every}($bool)$tail",
            "(count(*)$tail > {0|1|2})",
        ],
        Small => &[
            EXTREMES,
            "(count(*)$tail % 5)::int",
            "(count($distinct$any)$tail % 5)::int",
            "(sum($distinct$small)$tail % 7)::int",
        ],
        Int => &[EXTREMES, "{bit_and|bit_or|bit_xor}($distinct$int)$tail"],
        Short => &[EXTREMES, "{bit_and|bit_or}($short)$tail"],
        Big => &[
            EXTREMES,
            "count(*)$tail",
            "count($distinct$any)$tail",
            "sum($distinct$int)$tail",
            "sum($short)$tail",
            "{bit_and|bit_or|bit_xor}($big)$tail",
        ],
        Price => &[
            EXTREMES,
            "(sum($distinct$price)$tail % 1000)",
            "round(avg($distinct$small)$tail, 2)",
        ],
        Numeric => &[
            EXTREMES,
            "sum($distinct$big)$tail",
            "sum($distinct$numeric)$tail",
            "sum($price)$tail",
            "round({var_pop|var_samp|stddev_pop|stddev_samp}($small)$tail, 3)",
        ],
        Real => &[EXTREMES, "sum(($small)::real)$tail"],
        Float => &[EXTREMES, "{sum|avg}($distinct($small)::float8 / 4)$tail"],
        Text => &[EXTREMES, "string_agg($distinct$text, '{,|}'$order)$tail"],
        Date | Time | Timestamp | Zoned => &[EXTREMES],
        Interval => &[EXTREMES, "sum($small * INTERVAL '1 minute')$tail"],
        Ints => &["array_agg($distinct$int$order)$tail"],
        Texts => &["array_agg($distinct$text$order)$tail"],
        Approx => &[
            "avg($distinct$big)$tail",
            "avg($distinct$price)$tail",
            "avg($numeric)$tail",
            "({sum|avg}($exact)$tail)::float8",
            // Of large whole numbers, PostgreSQL gives a deviation without decimals.
            "{variance|var_pop|stddev|stddev_pop}($distinct$int$decimals)$tail",
            "{var_samp|stddev_samp}($price + 0.00000)$tail",
            "{var_samp|var_pop|stddev}(($small)::float8)$tail",
        ],
        Risky => &[
            "{sum|max|count}($small / $small)$tail",
            "(sum($int)$tail)::int",
        ],
        Bytes | Uuid | Json => &[],
    }
}

/// Aggregates that can't be window functions.
pub(super) fn ordered_sets(of: Type) -> &'static [&'static str] {
    const PICKED: &str = "{percentile_disc(0)|percentile_disc(0.4)|percentile_disc(1)|mode()} \
                          WITHIN GROUP (ORDER BY $same{| DESC})$tail";
    match of {
        Float => &[
            PICKED,
            "percentile_cont({0.25|0.5|1}) WITHIN GROUP (ORDER BY {$small|$big|$price}{| DESC})$tail",
        ],
        Interval => &[
            PICKED,
            "percentile_cont({0.3|0.5}) WITHIN GROUP (ORDER BY $small * INTERVAL '1 hour')$tail",
        ],
        Json | Ints | Texts | Approx | Risky => &[],
        _ => &[PICKED],
    }
}

/// Window functions that give rows that tie the same value.
pub(super) fn ranks(of: Type) -> &'static [&'static str] {
    match of {
        Small => &["({rank|dense_rank}()$tail % 5)::int"],
        Big => &["{rank|dense_rank}()$tail"],
        Float => &["{percent_rank|cume_dist}()$tail"],
        _ => &[],
    }
}

/// Window functions that need a total order.
pub(super) fn positions(of: Type) -> Vec<&'static str> {
    let mut templates = vec![
        "{lag|lead}($same{|, 2|, 0})$tail",
        "{lag|lead}($same, 1, $same)$tail",
        "{first_value|last_value}($same)$tail",
        "nth_value($same, {1|2|3})$tail",
    ];
    match of {
        Small => templates.extend(["(row_number()$tail % 5)::int", "ntile({1|2|3})$tail"]),
        Big => templates.extend(["row_number()$tail"; 2]),
        _ => {}
    }
    templates
}
