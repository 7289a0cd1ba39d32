use std::fs;

use serde_json::json;
use sluicedb_harness::Tarantool;
use sluicedb_xlog::{Directory, Reader};

use super::{Target, contents, rows, server};

/// Spaces 512, 513 and the local 514, with rows in a snapshot and in two xlogs after it.
fn shop() -> Tarantool {
    let mut server = server();
    server.eval(
        "space('orders') space('audit') space('cache', {is_local = true})
         function add(id)
             box.space.orders:insert{id, ('x'):rep(5000)}
             box.space.audit:insert{id}
             box.space.cache:insert{id}
         end
         add(1) box.snapshot() add(2)",
    );
    server.restart();
    server.eval("box.space.orders:insert{3} box.space.orders:delete{2} box.space.audit:insert{3}");
    server.stop();
    server
}

#[test]
fn a_raw_copy_has_the_same_bytes() {
    if !Tarantool::available() {
        return;
    }
    let source = shop();
    for flags in [&[][..], &["--show-system"], &["--space", "512,513,514"]] {
        let target = Target::new();
        let said = target.write("copy", source.dir(), flags).clean();
        assert_eq!(said.contains("rows"), flags.len() == 2, "{said}");
        assert_eq!(contents(&target.path), contents(source.dir()));
    }
    let file = Directory::open(source.dir()).unwrap().xlogs()[0]
        .path
        .clone();
    let target = Target::new();
    target.write("copy", &file, &[]).clean();
    assert_eq!(fs::read(&target.path).unwrap(), fs::read(file).unwrap());
}

#[test]
fn tarantool_starts_from_a_copy_of_one_space() {
    if !Tarantool::available() {
        return;
    }
    let mut source = shop();
    let target = Target::new();
    target
        .write("copy", source.dir(), &["--space", "512"])
        .clean();
    let mut copy = target.boot();
    assert_eq!(rows(&copy, "orders"), json!([1, 3]));
    assert_eq!(
        (rows(&copy, "audit"), rows(&copy, "cache")),
        (json!([]), json!([]))
    );

    source.restart();
    let position = "return {box.info.vclock[0], box.info.vclock[1]}";
    assert_eq!(copy.eval(position), source.eval(position));
    copy.eval("box.space.audit:insert{9}");
    copy.restart();
    assert_eq!(copy.eval("return box.space.audit:select()"), json!([[9]]));
}

#[test]
fn a_bound_on_lsns_cuts_changes_of_schema_too_and_says_so() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    let lsn = source.eval("space('orders'):insert{1} return box.info.lsn + 1");
    source.eval("box.space.orders:truncate()");
    let target = Target::new();
    let ran = target.write("copy", source.dir(), &["--to", &lsn.to_string()]);
    assert!(
        ran.stderr
            .starts_with("warning: changes to system spaces were left out"),
        "{ran:?}"
    );
    assert_eq!(rows(&target.boot(), "orders"), json!([1]));
}

#[test]
fn a_copy_says_what_may_keep_tarantool_from_starting() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    source.eval(
        "local orders, audit = space('orders'), space('audit')
         box.atomic(function() audit:insert{1} orders:insert{1} end)
         audit:insert{2}
         space('archive', {engine = 'vinyl'}):insert{1}
         box.snapshot()",
    );
    let target = Target::new();
    let xlog = Directory::open(source.dir()).unwrap().xlogs()[0]
        .path
        .clone();
    let ran = target.write("copy", &xlog, &["--space", "512", "--no-schema"]);
    assert!(ran.stdout.starts_with("wrote 1 file, 2 rows, "), "{ran:?}");
    assert!(
        ran.stderr.contains("system spaces") && ran.stderr.contains("other spaces"),
        "{ran:?}"
    );
    let mut reader = Reader::open(&target.path).unwrap();
    let kept = reader.next_transaction().unwrap().unwrap();
    let spaces: Vec<_> = kept.rows().map(|row| row.space_id().unwrap()).collect();
    assert_eq!(spaces, [Some(513), Some(512)]);

    let ran = Target::new().write("copy", source.dir(), &["--replica", "1"]);
    assert!(ran.stderr.contains("vinyl spaces archive"), "{ran:?}");
    assert!(
        ran.stderr.contains("snapshots are filtered by space only"),
        "{ran:?}"
    );
}
