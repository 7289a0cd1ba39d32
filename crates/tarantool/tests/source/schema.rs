//! Tables and columns, and how they follow the schema.

use sluicedb_connector::Progress;

use crate::engine::Engine;
use crate::judge::{agree, assert_says, server};

#[test]
fn columns_come_from_the_format() {
    let server = server!();
    server.eval(
        r#"local format = {}
         for name in ('unsigned integer number double decimal string boolean uuid array map scalar any'):gmatch('%a+') do
             table.insert(format, {name:sub(1, 1):upper() .. name:sub(2, 3), name})
         end
         table.insert(format, {'blob', 'varbinary', is_nullable = true})
         local s = box.schema.space.create('all', {format = format})
         s:create_index('pk')
         s:create_index('beyond', {parts = {{15, 'integer', is_nullable = true}}})
         s:insert{18446744073709551615ULL, -1, 2, ffi.cast('double', 1.5), decimal.new('-12.34'), 'é', true,
             require('uuid').fromstr('00112233-4455-6677-8899-aabbccddeeff'),
             {1, decimal.new('0.10'), box.NULL}, {k = {'"'}}, 'x', 0.5}"#,
    );
    let engine = Engine::over(server.dir());
    assert_eq!(
        engine.columns("all"),
        "Uns BIGINT UNSIGNED, Int BIGINT, Num DOUBLE PRECISION, Dou DOUBLE PRECISION, \
         Dec NUMERIC(38,10), Str TEXT, Boo BOOLEAN, Uui UUID, Arr JSON, Map JSON, Sca JSON, \
         Any JSON, blob BYTEA, field15 BIGINT"
    );
    let row = r#"18446744073709551615 | -1 | 2 | 1.5 | -12.3400000000 | é | true | 00112233445566778899aabbccddeeff | [1,0.10,null] | {"k":["\""]} | "x" | 0.5 | NULL | NULL"#;
    assert_eq!(engine.select("all"), (vec![row.to_owned()], vec![]));
}

#[test]
fn a_space_without_a_format_is_readable() {
    let server = server!();
    server.eval(
        "box.space.t:create_index('name', {parts = {3, 'string'}})
         box.space.t:create_index('deep', {parts = {{4, 'unsigned', path = 'a'}}})
         box.space.t:insert{1, 2.5, 'one', {a = 4}}",
    );
    let mut engine =
        Engine::new(server.dir()).with("columns", "t.field2 NUMERIC(4, 2), t.field9 text");
    engine.flush();
    assert_eq!(
        engine.columns("t"),
        "field1 BIGINT UNSIGNED, field2 NUMERIC(4,2), field3 TEXT, field4 JSON, field9 TEXT, \
         tuple JSON"
    );
    assert_eq!(
        engine.select("t").0,
        [r#"1 | 2.50 | one | {"a":4} | NULL | [1,2.5,"one",{"a":4}]"#]
    );
}

#[test]
fn new_spaces_fields_names_and_drops_are_followed() {
    let server = server!();
    let mut engine = Engine::over(server.dir());
    server.eval(
        "s = box.schema.space.create('s', {format = {{'id', 'unsigned'}}}) s:create_index('pk')
         s:insert{1}
         s:format{{'id', 'unsigned'}, {'note', 'string', is_nullable = true}}
         s:insert{2, 'old'} s:update(2, {{'=', 'note', 'new'}}) s:rename('renamed')",
    );
    engine.flush();
    assert_eq!(engine.names(), ["renamed", "t"]);
    assert_eq!(engine.select("renamed").0, ["1 | NULL", "2 | new"]);

    server.eval(
        "local id = s.id
         s:drop() box.space.t:drop()
         box.begin()
         s = box.schema.space.create('again', {id = id}) s:create_index('pk', {parts = {1, 'string'}})
         s:insert{'a'}
         box.commit()",
    );
    agree(&mut engine, &server, "again");
    assert_eq!(engine.names(), ["again"]);
}

#[test]
fn a_change_of_type_starts_a_read_of_its_own() {
    let server = server!();
    server.eval("box.space.t:format{{'id', 'unsigned'}, {'n', 'unsigned'}}");
    let mut engine = Engine::over(server.dir());
    server.eval(
        "box.space.t:insert{1, 1}
         box.space.t:format{{'id', 'unsigned'}, {'n', 'integer'}}
         box.space.t:insert{2, -2}",
    );
    engine.mark().unwrap();
    assert_eq!(engine.read().unwrap(), Progress::Behind);
    assert_eq!(engine.columns("t"), "id BIGINT UNSIGNED, n BIGINT UNSIGNED");
    assert_eq!(engine.select("t").0, ["1 | 1"]);
    engine.restart();
    engine.flush();
    assert_eq!(engine.columns("t"), "id BIGINT UNSIGNED, n BIGINT");
    assert_eq!(engine.select("t").0, ["1 | 1", "2 | -2"]);
}

#[test]
fn primary_keys_are_altered_dropped_and_truncated() {
    let server = server!();
    let mut engine = Engine::new(server.dir());
    for (step, rows) in [
        (
            "t = box.space.t for i = 1, 30 do t:insert{i, 31 - i, 'K' .. i} end",
            30,
        ),
        (
            "t.index.pk:alter{parts = {2, 'unsigned'}} t:delete(1) t:replace{0, 2, 'x'}",
            29,
        ),
        (
            "t.index.pk:alter{parts = {2, 'number'}} t:delete(decimal.new(3))",
            28,
        ),
        (
            "t.index.pk:alter{parts = {{3, 'string', collation = 'unicode_ci'}}} t:delete('k5')",
            27,
        ),
        ("box.space._truncate:update(t.id, {{'+', 2, 1}})", 27),
        ("t:truncate() t:insert{1, 1, 'a'}", 1),
        ("box.snapshot() box.space._truncate:delete(t.id)", 1),
        ("t.index.pk:drop()", 0),
        ("t:create_index('pk') t:insert{7}", 1),
    ] {
        server.eval(step);
        agree(&mut engine, &server, "t");
        agree(&mut Engine::new(server.dir()), &server, "t");
        assert_eq!(engine.tuples("t").len(), rows, "after {step}");
        engine.restart();
    }
}

#[test]
fn vinyl_rows_before_the_snapshot_stop_the_table_until_it_is_truncated() {
    let server = server!();
    server.eval(
        "v = box.schema.space.create('v', {engine = 'vinyl'}) v:create_index('pk') v:insert{1}",
    );
    let mut early = Engine::over(server.dir());
    server.eval("box.snapshot() v:insert{2} box.space.t:insert{1}");
    agree(&mut early, &server, "v");

    let mut engine = Engine::over(server.dir());
    engine.restart();
    agree(&mut engine, &server, "t");
    assert_says(
        engine.stop("v").unwrap(),
        &["\"v\"", "vinyl", "Truncate", "snap_dir"],
    );
    server.eval("v:truncate() v:insert{3}");
    agree(&mut engine, &server, "v");
}

#[test]
fn spaces_with_no_rows_in_the_log_are_stopped() {
    let server = server!();
    server.eval(
        "s = box.schema.space.create('s', {temporary = true}) s:create_index('pk') s:insert{1}
         s:truncate()
         box.execute('CREATE VIEW v AS SELECT 1')",
    );
    let mut engine = Engine::over(server.dir());
    assert_says(
        engine.stop("s").unwrap(),
        &["data-temporary", "not temporary"],
    );
    assert_says(engine.stop("V").unwrap(), &["SQL view", "Create the view"]);
    server.eval("box.space._space:update(s.id, {{'=', 'flags', {temporary = false}}}) s:insert{2}");
    agree(&mut engine, &server, "s");
}

#[test]
fn renaming_moves_a_space_into_and_out_of_the_chosen_tables() {
    let server = server!();
    server.eval(
        "t = box.space.t t:insert{1}
         u = box.schema.space.create('u') u:create_index('pk') u:insert{2}",
    );
    let mut engine = Engine::new(server.dir()).with("tables", "t");
    agree(&mut engine, &server, "t");
    assert_eq!(engine.names(), ["t"]);
    server.eval("t:rename('old')");
    engine.flush();
    assert_eq!(engine.names(), [""; 0]);
    engine.restart();
    server.eval("u:rename('t') u:insert{3}");
    engine.flush();
    assert_says(engine.stop("t").unwrap(), &["renamed", "RESYNC"]);
    server.eval("u:truncate() u:insert{4}");
    agree(&mut engine, &server, "t");
}

#[test]
fn a_user_space_may_have_an_id_among_those_of_the_system() {
    let server = server!();
    let mut engine = Engine::over(server.dir());
    server.eval("s = box.schema.space.create('low', {id = 400}) s:create_index('pk') s:insert{1}");
    agree(&mut engine, &server, "low");
    server.eval("box.snapshot() s:insert{2}");
    engine.restart();
    for engine in [&mut engine, &mut Engine::new(server.dir())] {
        agree(engine, &server, "low");
        assert_eq!(engine.names(), ["low", "t"]);
    }
    server.eval("s:rename('_low')");
    assert_says(&engine.failure(), &["renamed", "system space"]);
}

#[test]
fn the_advice_for_decimals_of_mixed_scales_includes_text() {
    let server = server!();
    server.eval(
        "local t = box.space.t t:format{{'id', 'unsigned'}, {'d', 'decimal'}}
         t:insert{1, decimal.new(1) / 3} t:insert{2, decimal.new('1.50')} t:insert{3, decimal.new('1e30')}",
    );
    let select = |column_type: &str| {
        let mut engine = Engine::new(server.dir()).with("columns", &format!("t.d {column_type}"));
        engine.flush();
        engine.select("t")
    };
    for column_type in ["NUMERIC(38,10)", "NUMERIC(38,38)"] {
        let failures = select(column_type).1;
        assert_eq!(failures.len(), 2);
        for failure in failures {
            assert_says(&failure, &["'t.d TEXT'"]);
            assert!(!failure.contains("'t.d NUMERIC(38,38)'"), "{failure}");
        }
    }
    assert_eq!(select("TEXT").0.len(), 3);
}
