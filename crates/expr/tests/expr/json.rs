//! JSON against PostgreSQL.

use crate::scalars::{check, check_refusals};

#[test]
fn casts_and_operators() {
    check(
        "{doc|lone}::{json|jsonb}
        doc::{json|jsonb} {->|->>} {'a'|'b'|''|'1'|k|s}
        doc::{json|jsonb} {#>|#>>} {'«a,b,1»'|'«a,b,-1»'|'«1,0»'|'«2,a»'|'«»'|'«a,NULL»'|'«x»'|sa}
        {doc::json -> 'a' -> 'b' ->> 1|(doc::jsonb ->> 'aa')::numeric|lone::json ->> 0|lone::json #>> '«»'}
        {json_typeof|json_array_length}({doc|lone}::json)
        {jsonb_typeof|jsonb_array_length}(doc::jsonb -> 1)
        {doc::jsonb -> 1 = '[2,3]'|doc::jsonb <> doc_::jsonb|doc::jsonb -> 1 IN ('[2,3]', '1')|doc::jsonb -> 1 IS DISTINCT FROM '[2,3]'|ARRAY[doc]::jsonb[]}",
    );
}

#[test]
fn keys_and_containment() {
    check(
        r#"{doc|part}::jsonb {@>|<@} {part_::jsonb|'[1]'}
        {doc|lone|part}::jsonb ? {'a'|'b'|''|'a"b'|s}
        doc::jsonb {?¦|?&} {'«a,b»'|'«»'|'«b,NULL»'|'«x»'|sa}
        doc::jsonb -> 'a' ? 'b' AND true"#,
    );
}

#[test]
fn what_text_would_get_wrong_is_refused() {
    check_refusals(&[
        ("s::jsonb || s::jsonb", "the operator || on JSON is not"),
        ("(s -> 'a') < '2'", "the operator < on JSON is not"),
        ("k -> 'a'", "operator does not exist: integer -> unknown"),
        ("k::json", "cannot cast type integer to json"),
        ("'1e9999'::jsonb", "value overflows numeric format"),
        (
            "(repeat('[', 9999) || repeat(']', 9999))::jsonb",
            "a jsonb value can be nested",
        ),
    ]);
}
