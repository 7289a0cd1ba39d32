//! Time zones against PostgreSQL.

use sluicedb_expr::TimeZone;

use crate::engine::Engine;
use crate::scalars::{check, check_in_zones, check_refusals};

#[test]
fn zones_by_name() {
    check(
        "{z|wall} AT TIME ZONE {'Europe/Vienna'|'america/new_york'|'America/Sao_Paulo'|'Australia/Lord_Howe'|'UTC'|'CET'|'pst'|'UTC+3'|'-05:30'|INTERVAL '-2:30'}
        {timezone('Asia/Kolkata', d)|z AT TIME ZONE 'Asia/Tokyo' AT TIME ZONE 'UTC'}
        date_trunc({'hour'|'day'|'month'}, z, {'Europe/Vienna'|'America/Sao_Paulo'|'Asia/Kathmandu'})
        '2024-07-01 12:00{ Europe/Vienna| EST|+01:02:03| Mars/Base| nonsense| Europe/Vienna BC}'::{timestamptz|timestamp}
        '2024-07-01 {Asia/Tokyo|+02}'::timestamptz",
    );
}

#[test]
fn the_zone_of_the_session() {
    check_in_zones(
        &["Europe/Vienna", "America/Sao_Paulo", "-3.5"],
        "z{|::text|::date|::time|::timestamp|::text::timestamptz}
        {wall|d|wall::text|'2024-10-27 02:30'}::timestamptz
        {z + iv|z - interval '1 day'|z - wall|z = wall|z < d|z > '2024-03-31 02:00'|coalesce(z, wall)|nullif(wall, z)}
        {date_trunc|date_part}({'hour'|'day'|'week'|'year'}, z)
        {extract(epoch FROM z)|extract(dow FROM z)|date_part('minute', z)|date_trunc('month', d)|to_char(z, 'YYYY-MM-DD HH24:MI')}
        {z ¦¦ ''|concat(z)|ARRAY[z]|ARRAY[z]::date[]|array_to_string(ARRAY[z], '')|wall = ANY (ARRAY[z])|date_bin('1 day', z, '2020-01-01')}",
    );
}

#[test]
fn the_clock_is_read_in_the_zone_of_the_session() {
    let engine = Engine::with(&[("k", "integer", &["1"])]);
    let engine = engine.in_zone("Pacific/Kiritimati".parse().unwrap());
    let sql = "SELECT localtimestamp - (now() AT TIME ZONE 'UTC'), current_date = localtimestamp::date FROM t";
    assert_eq!(engine.query(sql).unwrap(), ["14:00:00|true"]);
}

#[test]
fn a_key_is_not_sought_as_if_the_zone_were_utc() {
    let engine =
        |key| Engine::with(&[("id", key, &["NULL"])]).in_zone("Asia/Tokyo".parse().unwrap());
    let condition = "id = TIMESTAMPTZ '2024-01-01 00:00'";
    let local = engine("timestamp").key_spans("id = TIMESTAMP '2024-01-01 00:00'");
    assert_eq!(engine("timestamp").key_spans(condition), local);
    let found = engine("timestamptz").key_spans(condition);
    assert!(found.is_some());
    assert_eq!(
        found,
        engine("timestamptz").key_spans("id = '2023-12-31 15:00Z'")
    );
}

#[test]
fn names_are_read_and_shown_as_by_postgresql() {
    for (written, shown) in [
        ("utc", "UTC"),
        ("europe/vienna", "Europe/Vienna"),
        ("2", "<+02>-02"),
        ("-3.5", "<-03:30>+03:30"),
        ("UTC+2", "<-02>+02"),
    ] {
        let zone: TimeZone = written.parse().unwrap();
        assert_eq!(
            (zone.to_string(), shown.parse()),
            (shown.to_owned(), Ok(zone))
        );
    }
    for name in ["", "Mars/Base", "NaN", "99", "+1:99", "UTC+"] {
        assert!(name.parse::<TimeZone>().is_err(), "{name}");
    }
    check_refusals(&[
        (
            "now() AT TIME ZONE 'Mars/Base'",
            "time zone \"Mars/Base\" not recognized",
        ),
        (
            "now() AT TIME ZONE INTERVAL '1 day'",
            "interval time zone must not",
        ),
    ]);
}
