//! Regular expressions against PostgreSQL.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::engine::Engine;
use crate::judge::Judge;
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
fn other_ways_to_match_and_split() {
    check(
        r"s {LIKE|ILIKE|NOT LIKE|NOT ILIKE|~~|!~~*} {ANY|ALL} ({sa|ARRAY['a%', pat]|'«%C,_b_»'})
        s {~~|~~*|!~~|!~~*} pat
        url {SIMILAR TO|NOT SIMILAR TO} '{%(org¦bar)%|a.b_c|a_c+d«1»|[a-d%]*|%[[:digit:]]|%\_id=%|^abcd$|}'
        regexp_split_to_array({url|s}, {'\s+'|''|'[,/]'|'a*'|'^a'|'d$'|'A', 'i'|'a', 'g'})",
    );
}

/// Without `|`, if its quantifiers are lazy.
fn random_pattern(rng: &mut StdRng, depth: usize, is_lazy: bool) -> String {
    let mut pattern = String::new();
    for _ in 0..rng.random_range(1..4) {
        match rng.random_range(0..if depth > 0 { 8 } else { 6 }) {
            6 if !is_lazy => {
                let [a, b] = [(); 2].map(|()| random_pattern(rng, depth - 1, false));
                pattern += &format!("({a}|{b})");
            }
            6 | 7 => pattern += &format!("({})", random_pattern(rng, depth - 1, is_lazy)),
            atom => pattern += ["a", "a", "b", "c", ".", "[ab]"][atom],
        }
        if rng.random_bool(0.4) {
            pattern += ["*", "+", "?", "{1,2}"].choose(rng).unwrap();
            pattern += if is_lazy { "?" } else { "" };
        }
    }
    pattern
}

#[test]
fn random_patterns_match_the_same_text() {
    let Some(mut judge) = Judge::start() else {
        return;
    };
    let mut rng = StdRng::seed_from_u64(sluicedb_harness::seed(1));
    let (mut patterns, mut texts) = (Vec::new(), Vec::<String>::new());
    for round in 0..300 {
        let pattern = random_pattern(&mut rng, 2, round % 3 == 0);
        for length in 0..10 {
            patterns.push(pattern.clone());
            texts.push((0..length).map(|_| rng.random_range('a'..='c')).collect());
        }
    }
    let expression = r"regexp_replace(s, p, '<\&>', 'g')";
    let sql = format!("SELECT {expression} FROM unnest($1::text[], $2::text[]) AS t (p, s)");
    let theirs = judge.client.query(&sql, &[&patterns, &texts]).unwrap();
    let [p, s] = [&patterns, &texts].map(|all| all.iter().map(|own| &**own).collect::<Vec<_>>());
    let engine = Engine::with(&[("p", "text", &p), ("s", "text", &s)]);
    let ours = engine
        .query(&format!("SELECT {expression} FROM t"))
        .unwrap();
    for (row, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
        let theirs: &str = theirs.get(0);
        if ours != theirs {
            judge.differ(format!("{} in {}: {ours}, not {theirs}", p[row], s[row]));
        }
    }
    judge.finish();
}

#[test]
fn what_would_match_differently_is_refused() {
    check_refusals(&[
        (
            r"s ~ '(a)\1'",
            "a back reference in a regular expression is not",
        ),
        (
            "CASE WHEN k = 0 THEN s ~ 'a(?=b)' END",
            "a lookahead or lookbehind in",
        ),
        (
            "regexp_match(s, 'a*?b*')",
            "a lazy quantifier beside a greedy one",
        ),
        (
            "regexp_match(s, 'b(cc|c)+')",
            "taking the text of a repeated group",
        ),
        (
            r"regexp_replace(s, s || '(?:(b)c)*', '\1')",
            "taking the text of a repeated group",
        ),
        ("regexp_match(s, 'a', 'n')", "the flag \"n\" in"),
        (
            "s ~ '((a{255}){255}){255}'",
            "invalid regular expression: regular expression is too complex",
        ),
    ]);
}
