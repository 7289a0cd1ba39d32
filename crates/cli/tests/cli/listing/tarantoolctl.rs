//! Listings of what a real server wrote, against those of its own tool.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use sluicedb_harness::{Tarantool, lua_string};

use super::{cat, files_in, json_rows, text};
use crate::log;

const FORMATS: [&str; 3] = ["yaml", "json", "lua"];

fn tarantoolctl(files: &[PathBuf], flags: &[&str]) -> String {
    let mut command = Command::new("tarantoolctl");
    let output = command.arg("cat").args(files).args(flags).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_same_lines(ours: &str, theirs: &str, what: impl std::fmt::Debug) {
    for (number, (ours, theirs)) in ours.lines().zip(theirs.lines()).enumerate() {
        assert_eq!(ours, theirs, "line {number} with {what:?}");
    }
    assert_eq!(ours, theirs, "{what:?}");
}

/// Asserts that Tarantool's own parser reads the same rows from both tools' listings of a file.
#[track_caller]
fn assert_same_parsed(server: &Tarantool, file: &Path, format: &str) {
    let flags = ["--show-system", "--format", format];
    let scratch = tempfile::tempdir().unwrap();
    let listings = [cat(file, &flags), tarantoolctl(&[file.into()], &flags)];
    for (name, listing) in ["ours", "theirs"].iter().zip(listings) {
        fs::write(scratch.path().join(name), listing).unwrap();
    }
    let compared = server.eval(&format!(
        "local function read(name)
             local listing, rows = io.open({} .. '/' .. name):read('*a'), {{}}
             local pattern = '{format}' == 'json' and '[^\\n]+' or '\\nHEADER:.-\\n%f[-.]'
             for row in listing:gmatch(pattern) do
                 table.insert(rows, (require('{format}').decode(row)))
             end
             return rows
         end
         local function compare(a, b, place)
             if type(a) ~= 'table' or type(b) ~= 'table' then
                 assert(type(a) == type(b) and a == b, ('%s: %s, %s'):format(place, a, b))
                 return
             end
             for key, value in pairs(a) do compare(value, b[key], place .. '.' .. key) end
             for key in pairs(b) do assert(type(a[key]) ~= 'nil', place .. ' lacks ' .. key) end
         end
         local ours = read('ours')
         compare(ours, read('theirs'), 'rows')
         return #ours",
        lua_string(text(scratch.path())),
    ));
    assert!(compared.as_u64().unwrap() > 0);
}

#[test]
fn listings_are_the_same_bytes_under_each_flag() {
    if !Tarantool::available() {
        return;
    }
    let master = Tarantool::start();
    let replica = Tarantool::builder().replica_of(&master);
    let replica = replica.cfg("read_only", false).start();
    master.eval(
        "for _, name in ipairs({'a', 'b', 'own'}) do
             box.schema.space.create(name, {is_local = name == 'own'}):create_index('id')
         end
         box.space.b:create_index('name', {parts = {2, 'string'}})",
    );
    replica.catch_up_with(&master);
    replica.eval("box.snapshot()");
    master.eval(
        "local a, b = box.space.a, box.space.b
         a:insert{1, 'tea', true, -7, 1.5, 1e100, 2.5e-7, {1, {2, {}}}, {key = 'value'}}
         a:replace{2, 18446744073709551615ULL, -9223372036854775807LL, 99999999999999, 1e14}
         a:update({1}, {{'=', 3, 'milk'}, {':', 2, 1, 1, 's'}})
         a:upsert({3, 0}, {{'+', 2, 1}})
         a:delete{2}
         box.begin() a:replace{4} b:replace{4, 'x'} a:delete{4} box.commit()
         -- Texts of many lengths, so that lines are folded at every kind of place.
         local bits = {'word', ' ', ' ', '  ', 'é', \"'\", '\"', '/', ': ', ',', '#', 'no', '12'}
         local rare = {'\\n', '\\t', '\\0', '😀', '\\\\', '\\127', '\\r'}
         math.randomseed(7)
         for id = 10, 150 do
             local tuple = {id}
             for field = 2, math.random(2, 9) do
                 local parts = {}
                 for part = 1, math.random(0, 40) do
                     local from = math.random(40) == 1 and rare or bits
                     parts[part] = from[math.random(#from)]
                 end
                 local value = table.concat(parts)
                 tuple[field] = ({value, {value, id}, {name = value}})[math.random(3)]
             end
             a:replace(tuple)
         end",
    );
    replica.catch_up_with(&master);
    replica.eval(
        "local a, own = box.space.a, box.space.own
         box.space.b:insert{5, 'y'}
         own:insert{1}
         box.begin() own:insert{2} a:replace{5} own:insert{3} box.commit()
         box.begin() own:insert{4} own:insert{5} box.commit()
         box.snapshot()
         box.space._schema:replace{'note', 1}
         a:before_replace(function(old) return old end)
         a:replace{5, 'refused'}
         box.space.b:delete{5}",
    );
    let xlogs = files_in(replica.dir(), "xlog");
    let xlogs = &xlogs[xlogs.len() - 2..];
    let flag_sets: [&[&str]; 11] = [
        &[],
        &["--show-system"],
        &["--from", "20"],
        &["--to", "20"],
        &["--from=3", "--to=16", "--show-system"],
        &["--space", "513"],
        &["--space", "272", "--space", "514"],
        &["--space", "513", "--show-system"],
        &["--replica", "2"],
        &["--replica", "1", "--replica", "2"],
        // The rows of replica 2 come after higher LSNs of replica 1.
        &["--replica", "2", "--to", "3"],
    ];
    for format in FORMATS {
        for flags in flag_sets {
            let flags = [flags, &["--format", format]].concat();
            let theirs = tarantoolctl(xlogs, &flags);
            assert!(!theirs.is_empty(), "{flags:?}");
            let ours = log(&[&["cat", text(&xlogs[0]), text(&xlogs[1])], &*flags].concat());
            assert_same_lines(&ours.clean(), &theirs, flags);
        }
    }
}

#[test]
fn all_five_file_types_parse_to_the_same_rows() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::builder().cfg("checkpoint_count", 3).start();
    server.eval(
        r"local m = box.schema.space.create('m')
         m:create_index('id')
         m:create_index('name', {parts = {2, 'string'}})
         m:insert{1, '', box.NULL, {a = 1, b = 2, c = {[7] = 1, [300] = 2}},
                  require('decimal').new('-1.10'), require('uuid').new()}
         m:insert{2, '~', 'null', 'true', '1e3', '0x1f', '- a', '\u{85}\u{2028}', ' a\n b \n\n',
                  {[('long '):rep(60)] = 1, ['two\nlines'] = 2, ['12'] = 3}}
         m.index.name:delete{'missing'}
         m.index.name:update({'missing'}, {{'=', 3, 1}})
         local v = box.schema.space.create('v', {engine = 'vinyl'})
         v:create_index('id', {bloom_fpr = 1})
         v:insert{1, 'a'}
         box.snapshot()
         v:upsert({1, 'b'}, {{'=', 2, 'c'}})
         v:delete{7}
         box.snapshot()",
    );
    let vinyl = server.dir().join("513/0");
    let files = [
        files_in(server.dir(), "snap").pop().unwrap(),
        files_in(server.dir(), "vylog").pop().unwrap(),
        files_in(&vinyl, "run").pop().unwrap(),
        files_in(&vinyl, "index").remove(0),
    ];
    for file in files.iter().chain(&files_in(server.dir(), "xlog")) {
        assert_same_parsed(&server, file, "yaml");
        assert_same_parsed(&server, file, "json");
    }
}

#[test]
fn the_lua_listing_replays_to_the_same_contents() {
    if !Tarantool::available() {
        return;
    }
    let source = Tarantool::start();
    source.eval(
        r#"local ffi, decimal = require('ffi'), require('decimal')
         local m = box.schema.space.create('m')
         m:create_index('id')
         m:insert{1, "') os.exit() --", ']]\n\0\\', '\xff\xfe', box.NULL, 1/3, 1/0, -1/0}
         m:insert{2, ffi.cast('double', 2), ffi.cast('float', 0.1), 1e300, 5e-324, 2^53 + 2,
                  -9223372036854775807LL - 1, 18446744073709551615ULL, box.NULL}
         m:insert{3, decimal.new('1.10'), decimal.new('-1e-20'), require('uuid').new()}
         m:insert{4, decimal.new('1e5'), 0/0}
         m:insert{5, setmetatable({}, {__serialize = 'map'}), {},
                  setmetatable({7}, {__serialize = 'map'}), {key = box.NULL}}
         m:insert{6, {[true] = 1}, {[{1}] = 2}, {[1.5] = 3}}
         m:insert{7, 'hello', 1}
         m:upsert({7}, {{'+', 3, 10}, {':', 2, 2, 2, 'XY'}})
         m:update({7}, {{'!', -1, {[false] = 1}}})

         -- Vinyl logs an UPSERT with fields counted from 0, and a DELETE with a secondary key.
         local v = box.schema.space.create('v', {engine = 'vinyl'})
         v:create_index('id')
         v:insert{1, 'hello', 1}
         v:upsert({1, '', 0}, {{'+', 3, 10}, {':', 2, 2, 2, 'XY'}})
         v:create_index('number', {parts = {3, 'unsigned'}})
         v:insert{2, 'gone', 1}
         v.index.number:delete{1}

         box.execute([[CREATE TABLE t (id VARBINARY PRIMARY KEY, x DOUBLE, y VARBINARY)]])
         box.execute([[INSERT INTO t VALUES (x'00', 1e0, x'')]])
         box.space.T:truncate()
         box.execute([[INSERT INTO t VALUES (x'01', 2e0, x'ff'), (x'02', 3e0, x'61')]])
         box.execute([[UPDATE t SET y = x'fe' WHERE x = 2]])
         box.space.T:delete(box.tuple.new(box.space.T:select()[2]):transform(2, 2))"#,
    );
    let script = tempfile::NamedTempFile::new().unwrap();
    // The first row is the grant that every test server starts with.
    let flags = ["--format=lua", "--show-system", "--from=2"];
    fs::write(&script, cat(source.dir(), &flags)).unwrap();
    let copy = Tarantool::start();
    copy.eval(&format!("dofile({})", lua_string(text(script.path()))));

    let contents = "local tuples = {}
        for _, name in ipairs({'m', 'v', 'T'}) do
            for _, tuple in box.space[name]:pairs() do
                table.insert(tuples, require('msgpack').encode(tuple):hex())
            end
        end
        return tuples";
    let expected = source.eval(contents);
    assert_eq!(expected.as_array().unwrap().len(), 7 + 1 + 1);
    assert_eq!(copy.eval(contents), expected);
}

#[test]
fn decisions_on_synchronous_transactions_are_named() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::start();
    let lsn = server.eval(
        "local s = box.schema.space.create('s', {is_sync = true})
         s:create_index('id')
         s:insert{1}
         box.cfg{replication_synchro_quorum = 2, replication_synchro_timeout = 0.01}
         assert(not pcall(s.insert, s, {2}))
         return box.info.lsn",
    );
    let lsn = lsn.as_u64().unwrap();
    let flags = ["--format=json", "--type=confirm,ROLLBACK"];
    let rows = json_rows(&cat(server.dir(), &flags));
    let shown = rows
        .iter()
        .map(|row| json!([row["HEADER"]["type"], row["BODY"]]));
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [
            json!(["CONFIRM", {"replica_id": 1, "lsn": lsn - 3}]),
            json!(["ROLLBACK", {"replica_id": 1, "lsn": lsn - 1}]),
        ]
    );
    let ran = log(&["cat", text(server.dir()), "--format=lua"]);
    assert_eq!((ran.status, ran.stdout.lines().count()), (0, 2));
    let warning = format!("the ROLLBACK with LSN {lsn} of replica 1 rolls back");
    assert!(ran.stderr.contains(&warning), "{ran:?}");
}
