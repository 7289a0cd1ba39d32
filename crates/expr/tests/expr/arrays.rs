//! Arrays against PostgreSQL.

use crate::engine::Engine;
use crate::queries;
use crate::scalars::{check, check_refusals};

#[test]
fn arrays_as_text_and_casts() {
    check(
        "{ia|na|fa|sa|va}{|::text|::text[]}
        literal::{int[]|text[]}
        {ia::bigint[]|ia::numeric(5,1)[]|na::int[]|fa::smallint[]|sa::int[]|ARRAY[]::date[]|'«t,no»'::bool[]}
        ARRAY[{k, NULL|k, i8|s, 'x'|b|f8, 1|bin|id|d, ts|tz|iv|NULL}]
        {concat(ia, b)|coalesce(ia, '«9»')|CASE WHEN b THEN ia ELSE ARRAY[i8] END|nullif(ia, ia_)|greatest(ia, ia_)}",
    );
}

#[test]
fn array_operators_and_functions() {
    check(
        "{ia[k]|t.sa[k]|(ARRAY[1, 2])[k]|ia[k:k_]|ia[2:]|sa[:k]}
        {ia|fa|va} {IS NULL|= '«»'}
        ia {=|<>|<|>=|IS DISTINCT FROM|@>|<@|&&|¦¦} {ia_|'«1»'|NULL}
        {fa = fa_|fa < fa_|va = va_|sa <= sa_|fa @> fa_|va && va_|na = '«0.501,3»'|ia IN ('«1»', ia_)}
        {ia ¦¦ k|k ¦¦ ia|sa ¦¦ s|ia ¦¦ i8|array_cat(ia, ia_)|array_prepend(k, ia)|array_append(ia, NULL)}
        {array_append|array_remove|array_position}({ia, k|sa, s|fa, f8})
        {cardinality(ia)|array_length(ia, k)|array_upper(sa, 1)}
        array_to_string({ia|sa|ARRAY[b]}, {','|NULL|'', '*'|'-', NULL})
        string_to_array(s, {','|''|NULL|s_|',', ''|NULL, 'a'})
        k {=|<>|<|>=} {ANY|ALL} ({ia|na|'«1,2»'|ARRAY[k_, 3]|NULL::int[]})
        {f8 = ANY (fa)|iv <> ALL (va)|s > SOME (sa)|n = ANY ('«1.0051,3»')|'1' = ANY (ia)|d = ANY (ARRAY[ts])}",
    );
}

#[test]
fn arrays_in_queries() {
    queries::check(
        "SELECT place FROM t ORDER BY {ia|fa|va|sa} {ASC|DESC|NULLS FIRST}, 1
        SELECT count(*), min(place) FROM t GROUP BY {ia|fa|va}
        SELECT {ia|sa}, count(b) FROM t GROUP BY 1
        SELECT count(*) FROM (SELECT DISTINCT {ia|fa}, b IS NULL FROM t) AS x
        SELECT min(ia), max(ia), count(DISTINCT fa), max(sa) FROM t
        SELECT x.place, y.place FROM t AS x JOIN t AS y {ON x.fa = y.fa|USING (ia)}
        SELECT place FROM t WHERE ia IN (SELECT ARRAY[k] FROM t)
        SELECT ia FROM t {UNION|UNION ALL|EXCEPT|INTERSECT} SELECT ARRAY[k] FROM t
        SELECT place, rank() OVER (ORDER BY ia), count(*) OVER (PARTITION BY fa) FROM t
        SELECT place, unnest({ia|sa|na|va|ARRAY[k, 2]}) FROM t
        SELECT unnest(ia) + 1, unnest(sa) FROM t
        SELECT x * 2 FROM (SELECT unnest(ia) AS x, k FROM t) AS y WHERE x > k
        SELECT x FROM (VALUES (ARRAY[1]), (ARRAY[2, 3000000000]), (NULL)) AS v (x)",
    );
}

#[test]
fn series_are_those_of_generate_series() {
    let Some(mut judge) = crate::judge::Judge::start() else {
        return;
    };
    judge.set_zone("Europe/Vienna");
    for arguments in [
        "k, k_",
        "k::bigint, 3, -2",
        "2147483646, 2147483647, 5",
        "0.5, k, 1.5",
        "wall, wall + '3 mon', '1 mon -1 day'",
        "z, z - interval '2 days', '-1 day'",
    ] {
        let ours = format!("SELECT place, unnest(\"series array\"({arguments}))::text FROM t");
        let theirs = format!("SELECT place || '|' || generate_series({arguments}) FROM t");
        let (engine, _) = judge.tables(&ours, 1);
        let theirs = judge.client.query(&theirs, &[]).unwrap();
        let theirs: Vec<String> = theirs.iter().map(|row| row.get(0)).collect();
        assert_eq!(engine.query(&ours).unwrap(), theirs, "{arguments}");
    }
}

#[test]
fn any_reads_only_the_keys_in_its_array() {
    let engine = Engine::with(&[("id", "integer", &["1"])]);
    let listed = engine.key_spans("id IN (3, 7)");
    assert_eq!(listed.as_ref().map(|found| found.spans.len()), Some(2));
    for array in ["'{7,3,NULL,7}'", "ARRAY[3, 7, 3000000000]", "ARRAY[3.0, 7]"] {
        assert_eq!(engine.key_spans(&format!("id = ANY ({array})")), listed);
    }
    assert!(
        engine
            .key_spans("id = ANY ('{}')")
            .unwrap()
            .spans
            .is_empty()
    );
    assert_eq!(engine.key_spans("id = ALL ('{}')"), None);

    let engine = Engine::with(&[("id", "integer[]", &["{}"])]);
    let found = engine.key_spans("id IN ('{1,2}', '{}')").unwrap();
    assert_eq!((found.spans.len(), found.are_whole_keys), (2, true));
}

#[test]
fn what_arrays_cannot_do_is_refused() {
    check_refusals(&[
        ("ARRAY[ARRAY[k]]", "an array of arrays is not supported"),
        ("'{{1}}'::int[]", "an array of arrays is not supported"),
        ("'[0:1]={1,2}'::int[]", "an array with bounds of its own"),
        ("s::int[][]", "a cast to INT[][] is not supported"),
        ("array_agg(ARRAY[k])", "array_agg of arrays is not"),
        ("k[1]", "cannot subscript type integer"),
        ("k = ANY (k)", "op ANY/ALL (array) requires array"),
        (
            "s = ANY (ARRAY[k])",
            "operator does not exist: text = integer",
        ),
        ("ARRAY[k, s]", "ARRAY types integer and text cannot be"),
        ("\"series array\"(k, 2, 0)", "step size cannot equal zero"),
        ("\"series array\"(k, 10000001)", "array size exceeds"),
        (
            "string_agg(k, ',')",
            "function string_agg(integer, text) does not",
        ),
        (
            "array_agg(DISTINCT k ORDER BY s)",
            "in an aggregate with DISTINCT",
        ),
    ]);
}
