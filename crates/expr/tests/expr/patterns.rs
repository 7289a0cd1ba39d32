//! Regular expressions against PostgreSQL.

use crate::scalars::{check, check_refusals};

#[test]
fn matches_groups_and_replacements() {
    check(
        r"url {~|~*|!~|!~*} {'^foo'|'éA$'|s|'b.c'|'^c'|''}
        url ~ {'\d«2»'|'\s\S'|'\mbar\M'|'\ybar_'|'[[:upper:]]a$'|'[^\w.]'|'[]a-c&&~-]«3,»'|'a«x'|'\.b\n'|'\u00c9'|'(?i)FOO'|'a.*?b+'}
        url ~ {'('|'a)'|'[a'|'*a'|'a**'|'a«2,1»'|'a«256»'|'\q'|'a\'|'[b-a]'|'^*'}
        regexp_match(url, {'(&¦^)channel_id=([^&]*)'|'(\w+)\s+(\w+)'|'a¦ab¦abc'|'a?(ab)?'|'(x)?(b)'|'/(.*?)/'|'(?:o)+'|'FOO', 'i'|'a', 'g'|NULL})
        regexp_replace(url, {'[aeo]'|'x*'|'b*'|'(a)(.)'|'^.'|'$'}, {'<\2\1\&\\\z>'|''}{|, 'g'})
        {regexp_replace(url, 'É', s, 'gi')|substring(url FROM '=(\d+)')|substring(url FROM '[a-c]+')|substring(url, s)|substring(url FROM k)}
        md5({s|bin})",
    );
}

#[test]
fn what_would_match_differently_is_refused() {
    check_refusals(&[
        (
            r"s ~ '(a)\1'",
            "a back reference in a regular expression is not",
        ),
        ("s ~ 'a(?=b)'", "a lookahead or lookbehind in"),
        (
            "regexp_match(s, 'a*?b*')",
            "a lazy quantifier beside a greedy one",
        ),
        ("regexp_match(s, 'a', 'n')", "the flag \"n\" in"),
        (
            "s ~ '((a{255}){255}){255}'",
            "invalid regular expression: regular expression is too complex",
        ),
    ]);
}
