use serde_json::json;
use sluicedb_harness::Tarantool;
use sluicedb_xlog::{Directory, Reader};

use super::{Target, rows, server};

const INSTANCE: &str = "11111111-2222-4333-8444-555555555555";

/// Instances 1 and 2, which have both written.
fn pair() -> (Tarantool, Tarantool) {
    let master = server();
    master.eval("space('orders'):insert{1}");
    let replica = Tarantool::builder()
        .cfg("read_only", false)
        .replica_of(&master)
        .start();
    master.eval("space('ledger', {is_sync = true}):insert{7} box.space.orders:insert{2}");
    replica.catch_up_with(&master);
    replica.eval("box.space.orders:insert{3}");
    (master, replica)
}

#[test]
fn tarantool_starts_under_its_new_ids() {
    if !Tarantool::available() {
        return;
    }
    let (master, replica) = pair();
    let master_lsn = master.eval("return box.info.lsn");
    let master_uuid = master.eval("return box.info.uuid");
    let target = Target::new();
    let flags = ["--instance", INSTANCE, "--replica-id", "1=2,2=1"];
    target.write("rewrite", replica.dir(), &flags).clean();
    let copy = target.boot();
    assert_eq!(
        copy.eval("return {box.info.uuid, box.info.id, box.info.vclock[1], box.info.vclock[2]}"),
        json!([INSTANCE, 1, 1, master_lsn])
    );
    assert_eq!(
        copy.eval("return box.space._cluster:select()"),
        json!([[1, INSTANCE], [2, master_uuid]])
    );
    assert_eq!(
        (rows(&copy, "orders"), rows(&copy, "ledger")),
        (json!([1, 2, 3]), json!([7]))
    );
    // It would wait for ever behind a transaction that the CONFIRM no longer named.
    copy.eval("box.space.orders:insert{4}");
}

#[test]
fn headers_only_leaves_the_blocks_untouched() {
    if !Tarantool::available() {
        return;
    }
    let source = server();
    source.eval("space('orders'):insert{1} box.snapshot() box.space.orders:insert{2}");
    let target = Target::new();
    let flags = [
        "--instance",
        INSTANCE,
        "--replica-id",
        "1=5",
        "--headers-only",
    ];
    target.write("rewrite", source.dir(), &flags).clean();
    let files = |path| {
        let directory = Directory::open(path).unwrap();
        directory.check_chain().unwrap();
        [directory.snapshots(), directory.xlogs()].concat()
    };
    let blocks = |path| {
        let (mut reader, mut bytes) = (Reader::open(path).unwrap(), Vec::new());
        while let Some(block) = reader.next_block().unwrap() {
            bytes.extend_from_slice(block.bytes());
        }
        bytes
    };
    let (old, new) = (files(source.dir()), files(&target.path));
    assert_eq!((old.len(), new.len()), (4, 4));
    for (old, new) in old.into_iter().zip(new) {
        assert_eq!(new.header.instance.to_string(), INSTANCE);
        assert_eq!(
            new.header.vclock,
            [(5, old.header.vclock.get(1))].into_iter().collect()
        );
        assert_eq!(blocks(new.path), blocks(old.path));
    }
}

#[test]
fn two_members_never_share_an_id() {
    if !Tarantool::available() {
        return;
    }
    let (master, replica) = pair();
    let other = replica.eval("return box.info.uuid");
    let target = Target::new();
    for (flag, value, cause) in [
        ("--instance", other.as_str().unwrap(), "another member"),
        ("--replica-id", "1=2", "replica id 2 is in use"),
        ("--replica-id", "1=3,2=3", "both get id 3"),
        ("--replica-id", "1=3,1=4", "renumbered twice"),
        ("--replica-id", "0=3", "from 1 to 31"),
        ("--replica-id", "1=32", "from 1 to 31"),
    ] {
        target.assert_refused(
            &target.write("rewrite", master.dir(), &[flag, value]),
            cause,
        );
    }
    target.assert_refused(&target.write("rewrite", master.dir(), &[]), "--instance");
}
