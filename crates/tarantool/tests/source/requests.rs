//! Requests and keys that the random workload does not make, or makes too rarely.

use sluicedb_connector::{Progress, SourceTableId};

use crate::engine::Engine;
use crate::judge::{agree, server};

#[test]
fn keys_follow_each_collation() {
    let server = server!();
    let names = [
        "none",
        "binary",
        "unicode",
        "unicode_ci",
        "unicode_tr_s1",
        "unicode_sv_s1",
        "unicode_de__phonebook_s1",
        "unicode_es__traditional_s2",
        "unicode_ja_s2",
        "numeric",
        "shifted",
        "case_level",
        "identical",
        "russian",
        "icu_name",
    ];
    server.eval(
        "local create = box.internal.collation.create
         create('numeric', 'ICU', '', {numeric_collation = 'ON'})
         create('shifted', 'ICU', 'en_US', {alternate_handling = 'SHIFTED', strength = 'tertiary'})
         create('case_level', 'ICU', '', {strength = 'primary', case_level = 'ON', case_first = 'upper_first'})
         create('identical', 'ICU', '', {strength = 'identical', french_collation = 'ON'})
         create('russian', 'ICU', 'ru-RU', {strength = 'secondary'})
         create('icu_name', 'ICU', 'de@collation=phonebook', {strength = 'primary'})",
    );
    let mut engine = Engine::new(server.dir());
    let mut sizes = std::collections::BTreeSet::new();
    for name in names {
        server.eval(&format!(
            "local s = box.schema.space.create('{name}')
             s:create_index('pk', {{parts = {{{{1, 'string', collation = '{name}'}}}}}})
             for word in ('a A á ä ae å aa i I ı İ ñ n v w 1 01 a-b ab a\\1b é e\\u{{301}} ё Е е か カ ß ss \\xff'):gmatch('[^ ]+') do
                 s:upsert({{word, 0}}, {{{{'+', 2, 1}}}})
             end
             s:delete('Á') s:update('SS', {{{{'=', 3, true}}}})"
        ));
        agree(&mut engine, &server, name);
        sizes.insert(engine.tuples(name).len());
    }
    assert!(
        sizes.len() > 5,
        "the collations differ too little: {sizes:?}"
    );
}

#[test]
fn rows_are_rekeyed_when_the_sort_keys_have_changed() {
    let server = server!();
    let space = server.eval(
        "local s = box.schema.space.create('words')
         s:create_index('pk', {parts = {{1, 'string', collation = 'unicode_ci'}}})
         for i = 1, 20 do s:insert{'word' .. i} end
         return s.id",
    );
    let mut engine = Engine::over(server.dir());
    // Stand in for other ICU data: other keys, and another fingerprint of them.
    let rows = engine
        .tables
        .rows
        .get_mut(&SourceTableId(space.as_u64().unwrap()))
        .unwrap();
    *rows = (rows.iter())
        .map(|(key, row)| ([key, &b"old"[..]].concat(), row.clone()))
        .collect();
    for state in engine
        .tables
        .rows
        .last_entry()
        .unwrap()
        .into_mut()
        .values_mut()
    {
        *state = String::from_utf8_lossy(state)
            .replace("und", "old")
            .into_bytes();
    }
    engine.restart();
    server.eval("box.space.words:delete('WORD1') box.space.words:replace{'WORD2', 2}");
    agree(&mut engine, &server, "words");
}

#[test]
fn keys_inside_documents_and_of_every_type() {
    let server = server!();
    server.eval(
        "local uuid = require('uuid').new()
         local s = box.schema.space.create('paths')
         s:create_index('pk', {parts = {{2, 'unsigned', path = 'a.b[2]'}, {1, 'uuid'}, {3, 'boolean'}}})
         for i = 1, 4 do s:insert{uuid, {a = {b = {0, i}}}, i % 2 == 0} end
         s:replace{uuid, {x = 1, a = {b = {9, 1}}}, false}
         s:update({2, uuid, true}, {{'=', '[2].a.b[1]', 'new'}})
         s:delete{3, uuid, false}
         s:delete{4, uuid, false}

         s = box.schema.space.create('numbers')
         s:create_index('pk', {parts = {1, 'number'}})
         for _, key in ipairs{0.1, 1e30, 2 ^ 63, 9007199254740993ULL, 2 ^ 53, -2 ^ 63} do s:insert{key} end
         s:replace{decimal.new('0.10'), 1} s:replace{decimal.new('1e30'), 1}
         s:replace{ffi.cast('double', 2 ^ 53), 1} s:replace{decimal.new('9007199254740993'), 1}
         s:replace{ffi.cast('double', 2 ^ 63), 1}",
    );
    let mut engine = Engine::new(server.dir());
    agree(&mut engine, &server, "paths");
    agree(&mut engine, &server, "numbers");
    assert_eq!(
        (engine.tuples("paths").len(), engine.tuples("numbers").len()),
        (3, 6)
    );
}

#[test]
fn vinyl_deletes_by_any_unique_index() {
    let server = server!();
    let mut engine = Engine::new(server.dir());
    for step in [
        "v = box.schema.space.create('v', {engine = 'vinyl'}) v:create_index('pk')
         for i = 1, 9 do v:insert{i, 100 + i, {tags = {'a' .. i, 'b' .. i}}, i > 6 and i or box.NULL} end",
        "v:create_index('code', {parts = {2, 'unsigned'}})
         v:create_index('tags', {parts = {{3, 'string', path = 'tags[*]'}}})
         v:create_index('rare', {parts = {{4, 'unsigned', is_nullable = true}}})
         v.index.code:delete(101) v.index.tags:delete('b2') v.index.rare:delete(9)",
        "v:update(3, {{'=', 2, 101}}) v.index.code:delete(103)",
        "v.index.code:delete(101)",
        "v.index.code:alter{parts = {{1, 'unsigned'}, {2, 'unsigned'}}} v.index.code:delete{4, 104}",
        "v.index.tags:drop() v:truncate() v:insert{5, 0} v.index.code:delete{5, 105}",
    ] {
        server.eval(step);
        agree(&mut engine, &server, "v");
        engine.restart();
    }
    assert_eq!(engine.tuples("v"), ["[5, 0]"]);
}

#[test]
fn an_upsert_keeps_its_key_unless_tarantool_overlooks_the_change() {
    let server = server!();
    server.eval(
        "local t = box.space.t
         t:insert{1, 0} t:upsert({1}, {{'+', 2, 1}, {'+', 1, 10}})
         t:insert{2, 0} t:upsert({2}, {{'!', 9, 0}, {'+', -2, 10}})",
    );
    let mut engine = Engine::new(server.dir());
    agree(&mut engine, &server, "t");
    assert_eq!(engine.tuples("t"), ["[1, 0]", "[12, 0]"]);
}

#[test]
fn integer_keys_of_maps_are_found_by_lone_operations() {
    let server = server!();
    server.eval(
        "local t, map = box.space.t, setmetatable({10, 20, a = 30}, {__serialize = 'map'})
         for i = 1, 3 do t:insert{i, map} end
         t:update(1, {{'+', '[2][2]', 1}})
         t:upsert({2}, {{'+', '[2].a', 1}, {'+', '[2][2]', 1}})
         t:upsert({3}, {{'+', '[2][1]', 1}, {'+', '[2][2]', 1}})",
    );
    agree(&mut Engine::new(server.dir()), &server, "t");
}

#[test]
fn sql_triggers_sequences_and_mixed_transactions() {
    let server = server!();
    server.eval(
        r#"box.execute('CREATE TABLE items (id INT PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, n INT)')
         box.execute("INSERT INTO items (name, n) VALUES ('a', 1), ('b', 2), ('c', 3)")
         box.execute("UPDATE items SET n = n * 10 WHERE name <> 'a'")
         box.execute("DELETE FROM items WHERE name = 'c'")
         local t = box.space.t
         for i = 1, 3 do t:insert{i} end
         t:before_replace(function(old, new)
             if new[1] == 1 then return old elseif new[1] == 2 then return nil end
             return new:update{{'=', 2, 'trigger'}}
         end)
         local mine = box.schema.space.create('mine', {is_local = true}) mine:create_index('pk')
         box.begin() mine:insert{1} t:update(3, {{'=', 2, 0}}) t:replace{2} t:replace{1, 1} box.commit()
         box.begin() t:insert{4} mine:insert{2} box.commit()"#,
    );
    let mut engine = Engine::new(server.dir());
    for space in ["ITEMS", "t", "mine"] {
        agree(&mut engine, &server, space);
    }
    assert_eq!(engine.select("ITEMS").0, ["1 | a | 1", "2 | b | 20"]);
}

#[test]
fn a_read_ends_only_between_transactions() {
    let server = server!();
    let mut engine = Engine::over(server.dir());
    server.eval(
        "for first = 0, 15000, 5000 do
             box.begin() for i = 1, 5000 do box.space.t:insert{first + i} end box.commit()
         end",
    );
    engine.tables.capacity = Some(10);
    engine.mark().unwrap();
    let mut seen = Vec::new();
    while engine.read().unwrap() == Progress::Behind {
        seen.push((engine.raw("t").len(), engine.lag_bytes() > 0));
    }
    assert_eq!(
        seen,
        [(5000, true), (10000, true), (15000, true), (20000, false)]
    );
}
