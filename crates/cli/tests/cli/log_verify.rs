//! `sluicedb log verify` on what Tarantool wrote, whole and damaged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sluicedb_harness::{Tarantool, corpus};
use sluicedb_xlog::{Directory, FileHeader, FileType, Row, RowType, Uuid, VClock, Writer};
use tempfile::TempDir;

use crate::Ran;

fn verify(paths: &[&Path]) -> Ran {
    Command::new(env!("CARGO_BIN_EXE_sluicedb"))
        .args(["log", "verify"])
        .args(paths)
        .output()
        .unwrap()
        .into()
}

#[track_caller]
fn assert_faults(dir: &Path, count: &str, parts: &[&str]) {
    let ran = verify(&[dir]);
    assert_eq!(ran.status, 1, "{ran:?}");
    assert!(
        ran.stderr.ends_with(&format!("error: found {count}\n")),
        "{ran:?}"
    );
    assert!(
        parts.iter().all(|part| ran.stderr.contains(part)),
        "{ran:?}"
    );
}

/// A snapshot and four xlogs, of which the first three were ended by a crash.
fn journal() -> Option<(TempDir, Vec<PathBuf>)> {
    let dir = TempDir::new().unwrap();
    let mut server = Tarantool::available().then(|| {
        Tarantool::builder()
            .dir(&dir)
            .cfg("checkpoint_count", 1)
            .start()
    })?;
    server.eval("box.schema.space.create('t'):create_index('primary') box.snapshot()");
    for round in 0..4 {
        server.eval(&format!("box.atomic(function() for id = 1, 3 do box.space.t:replace{{id, 'needle', {round}}} end end)"));
        server.eval("box.space.t:delete(1)");
        server.kill();
        if round < 3 {
            server.restart();
        }
    }
    let directory = Directory::open(&dir).unwrap();
    let start = directory.snapshots().last().unwrap().signature;
    let (old, xlogs): (Vec<_>, Vec<_>) = directory
        .xlogs()
        .iter()
        .partition(|xlog| xlog.signature < start);
    old.iter()
        .for_each(|xlog| fs::remove_file(&xlog.path).unwrap());
    assert_eq!(xlogs.len(), 4);
    Some((dir, xlogs.iter().map(|xlog| xlog.path.clone()).collect()))
}

fn change(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[test]
fn a_sound_directory_passes_with_a_torn_tail_or_an_empty_last_file() {
    let Some((dir, xlogs)) = journal() else {
        return;
    };
    let report = verify(&[dir.path()]).clean();
    assert_eq!(
        report
            .matches(".xlog: ok, 4 rows in 2 transactions, no end marker\n")
            .count(),
        4,
        "{report}"
    );

    change(&xlogs[3], |bytes| bytes.truncate(bytes.len() - 3));
    fs::write(dir.path().join("00000000000000009999.xlog"), "").unwrap();
    let report = verify(&[dir.path()]).clean();
    assert!(
        report.contains("ok, 3 rows in 1 transactions, then an unfinished write at byte"),
        "{report}"
    );
    assert!(
        report.ends_with("9999.xlog: no header yet, 0 rows\n"),
        "{report}"
    );
}

#[test]
fn every_damaged_file_is_named_with_its_offset() {
    let Some((dir, xlogs)) = journal() else {
        return;
    };
    for xlog in [&xlogs[0], &xlogs[2]] {
        change(xlog, |bytes| {
            let at = bytes
                .windows(6)
                .position(|window| window == b"needle")
                .unwrap();
            bytes[at] ^= 1;
        });
    }
    let places = [0, 2].map(|at| format!("{} at byte ", name(&xlogs[at])));
    assert_faults(
        dir.path(),
        "2 faults",
        &[&places[0], &places[1], "checksum"],
    );
}

#[test]
fn breaks_in_the_chain_are_found_but_only_in_a_directory() {
    let Some((dir, xlogs)) = journal() else {
        return;
    };
    change(&xlogs[2], |bytes| bytes.truncate(bytes.len() - 3));
    assert_faults(
        dir.path(),
        "1 fault",
        &[name(&xlogs[3]), "rows are missing"],
    );
    fs::remove_file(&xlogs[2]).unwrap();
    assert_faults(
        dir.path(),
        "1 fault",
        &[name(&xlogs[3]), "the file follows one that starts at"],
    );
    verify(&[&xlogs[1], &xlogs[3]]).clean();

    fs::remove_file(&xlogs[3]).unwrap();
    fs::remove_file(&xlogs[0]).unwrap();
    assert_faults(dir.path(), "1 fault", &[name(&xlogs[1]), "are gone"]);
}

#[test]
fn a_file_that_is_not_what_its_name_says_is_a_fault() {
    let Some((dir, xlogs)) = journal() else {
        return;
    };
    let renamed = dir.path().join("00000000000000009999.xlog");
    fs::rename(&xlogs[3], &renamed).unwrap();
    assert_faults(dir.path(), "1 fault", &["9999.xlog", "name does not match"]);

    let stranger = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    fs::write(&renamed, stranger.to_string()).unwrap();
    assert_faults(
        dir.path(),
        "1 fault",
        &["9999.xlog", "was written by instance"],
    );

    fs::rename(&renamed, renamed.with_extension("snap")).unwrap();
    assert_faults(
        dir.path(),
        "1 fault",
        &["9999.snap", "expected a file of type SNAP"],
    );
}

#[test]
fn rows_that_are_wrong_under_a_right_checksum_are_found() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("file");
    let file = |rows: &[Row<'_>]| {
        let header = FileHeader::new(FileType::Snap, Uuid::from_u128(1), VClock::new());
        let mut writer = Writer::new(Vec::new(), &header).unwrap();
        rows.iter()
            .for_each(|row| writer.write_transaction([row]).unwrap());
        // Written as a snapshot, since the writer of an xlog would refuse LSNs out of order.
        [b"XLOG", &writer.finish().unwrap()[4..]].concat()
    };
    let nop = Row::new(RowType::NOP, &[]);
    fs::write(&path, file(&[nop.at(1, 5), nop.at(2, 1), nop.at(1, 5)])).unwrap();
    assert_faults(
        &path,
        "1 fault",
        &["LSN 5 of replica 1 does not come after LSN 5"],
    );
    fs::write(
        &path,
        file(&[Row::new(RowType::INSERT, b"\x81\x10\x01").at(1, 1)]),
    )
    .unwrap();
    assert_faults(&path, "1 fault", &["file at byte", "key 0x21 is missing"]);
}

#[test]
fn all_five_types_of_file_in_the_corpus_pass() {
    let Some(corpus) = corpus() else { return };
    for version in ["2.11", "3.0"] {
        let report = verify(&[&corpus.join(version)]).clean();
        for extension in ["xlog", "snap", "vylog", "run", "index"] {
            assert!(report.contains(&format!(".{extension}: ok")), "{report}");
        }
    }
}
