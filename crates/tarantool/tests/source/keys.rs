//! Keys whose equality depends on the server's ICU, or on the form of a number.

use sluicedb_harness::Tarantool;

use crate::engine::Engine;
use crate::judge::{agree, assert_says, server};

const CASELESS: &str = "parts = {{1, 'string', collation = 'unicode_ci'}}";

/// Makes a space, which `s` then names.
fn create(server: &Tarantool, name: &str, index: &str) {
    server.eval(&format!(
        "s = box.schema.space.create('{name}') s:create_index('pk', {{{index}}})"
    ));
}

#[track_caller]
fn assert_in_doubt(engine: &mut Engine, name: &str) {
    engine.flush();
    let stop = engine.stop(name).unwrap_or_default();
    assert_says(stop, &["does not show whether", "box.snapshot()"]);
}

#[test]
fn every_character_equals_those_that_the_server_says() {
    let server = server!();
    for collation in ["unicode", "unicode_ci"] {
        let index = format!("parts = {{{{1, 'string', collation = '{collation}'}}}}");
        create(&server, collation, &index);
        server.eval(
            "local function add(text)
                 if s:get{text} then s:update({text}, {{'+', 2, 1}}) else s:insert{text, 0} end
             end
             box.begin()
             add('') add('pts') add('\\u{631}\\u{6cc}\\u{627}\\u{644}')
             for a = 97, 122 do for b = 97, 122 do add(string.char(a, b)) end end
             -- All but the ideographs, Hangul syllables, surrogates and private use.
             for _, range in ipairs{{1, 0x33ff}, {0xa000, 0xabff}, {0xf900, 0x16fff}, {0x1aff0, 0x1fbff}} do
                 for code = range[1], range[2] do add(utf8.char(code)) end
             end
             box.commit()",
        );
    }
    let mut engine = Engine::new(server.dir());
    agree(&mut engine, &server, "unicode");
    agree(&mut engine, &server, "unicode_ci");
}

#[test]
fn rows_inserted_as_distinct_are_followed() {
    let server = server!();
    create(&server, "names", CASELESS);
    let mut engine = Engine::new(server.dir());
    for step in [
        r#"s:insert{"O'Brien", 1} s:insert{'O’Brien', 2} s:insert{'“a”', 3} s:insert{'"a"', 4}"#,
        r#"s:replace{'o’brien', 5} s:upsert({"O'BRIEN"}, {{'+', 2, 10}}) s:delete{'“A”'}"#,
        r#"s:update('O’BRIEN', {{'+', 2, 1}}) s:delete{'"A"'} s:replace{'“a”', 6}"#,
        r#"s:truncate() s:replace{"O'Brien", 7}"#,
    ] {
        server.eval(step);
        agree(&mut engine, &server, "names");
        engine.restart();
    }
}

#[test]
fn a_match_that_depends_on_the_servers_icu_stops_the_table() {
    let server = server!();
    let mut names = Vec::new();
    for (stored, wanted) in [
        ("O'B", "o’b"),
        ("O’B", "o'b"),
        ("“", "”"),
        ("0", "\u{1ccf0}"),
    ] {
        for request in [
            "replace{k}",
            "upsert({k}, {})",
            "update(k, {})",
            "delete(k)",
        ] {
            let name = format!("s{}", names.len());
            create(&server, &name, CASELESS);
            server.eval(&format!(
                "local k = [[{wanted}]] s:insert{{[[{stored}]]}} s:{request}"
            ));
            names.push(name);
        }
    }
    server.eval(
        r#"local v = box.schema.space.create('v', {engine = 'vinyl'}) v:create_index('pk')
         v:create_index('name', {parts = {{2, 'string', collation = 'unicode_ci'}}})
         v:insert{1, "O'B"} v:insert{2, 'O’B'} v.index.name:delete('o’b')"#,
    );
    let mut engine = Engine::new(server.dir());
    agree(&mut engine, &server, "v");
    names.iter().for_each(|it| assert_in_doubt(&mut engine, it));
    server.eval("box.snapshot()");
    let mut engine = Engine::new(server.dir());
    names.iter().for_each(|it| agree(&mut engine, &server, it));
}

#[test]
fn a_float_meets_a_decimal_at_15_digits() {
    let server = server!();
    create(&server, "numbers", "parts = {1, 'number'}");
    let mut engine = Engine::new(server.dir());
    for step in [
        "s:insert{0.1 + 0.2, 1} s:delete{decimal.new('0.3')}",
        "s:insert{decimal.new('0.333333333333333'), 2} s:replace{1 / 3, 3}",
        "s:update(decimal.new('0.333333333333333'), {{'+', 2, 1}}) s:delete{0.333333333333333}",
        "s:replace{decimal.new('0.3333333333333333'), 4}",
        "s:replace{0.1 + 0.2, 5} s:replace{0.3, 6} s:upsert({0.1 + 0.2}, {{'+', 2, 10}})",
        "s.index.pk:alter{parts = {{1, 'number'}, {2, 'unsigned'}}} s:delete{decimal.new('0.333333333333333'), 4}",
    ] {
        server.eval(step);
        agree(&mut engine, &server, "numbers");
        engine.restart();
    }
    create(&server, "both", "parts = {1, 'scalar'}");
    server.eval("s:insert{0.3} s:insert{0.1 + 0.2} s:delete{decimal.new('0.3')}");
    assert_in_doubt(&mut engine, "both");
}

#[test]
fn a_hash_index_holds_the_forms_of_a_number_apart() {
    let server = server!();
    create(&server, "hashed", "type = 'hash', parts = {1, 'number'}");
    server.eval(
        "for _, key in ipairs{1, decimal.new(1), decimal.new('1.0'), decimal.new('1.00'), 0.5, ffi.cast('float', 0.5)} do
             s:insert{key, 0}
         end
         s:delete{decimal.new('1.0')} s:replace{decimal.new(1), 1} s:update(1, {{'+', 2, 2}})",
    );
    let mut engine = Engine::new(server.dir());
    agree(&mut engine, &server, "hashed");
    assert_eq!(engine.tuples("hashed").len(), 5);
    server.eval("s:replace{decimal.new('1.000')}");
    assert_in_doubt(&mut engine, "hashed");
}
