use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sluicedb_xlog::{FileHeader, FileType, Row, RowType, Uuid, VClock, Writer};
use tempfile::TempDir;

use super::{Target, contents, text};
use crate::{log, log_command};

const COMMANDS: [(&str, &[&str]); 4] = [
    ("copy", &[]),
    ("copy", &["--from", "2"]),
    ("rewrite", &["--replica-id", "1=2"]),
    ("restore", &["--until", "{1: 3}"]),
];
const XLOG: &str = "00000000000000000000.xlog";

/// An empty snapshot, and an xlog of three blocks.
fn journal() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (file_type, rows) in [(FileType::Snap, 0), (FileType::Xlog, 3)] {
        let header = FileHeader::new(file_type, Uuid::from_u128(1), VClock::new());
        let mut writer = Writer::create(folder.path().join(header.file_name()), &header).unwrap();
        for lsn in 1..=rows {
            writer
                .write_transaction([Row::new(RowType::NOP, &[]).at(1, lsn)])
                .unwrap();
            writer.end_block().unwrap();
        }
        writer.finish().unwrap();
    }
    folder
}

#[test]
fn what_exists_is_never_touched() {
    let (source, empty) = (journal(), TempDir::new().unwrap());
    let (before, file) = (contents(source.path()), source.path().join(XLOG));
    for (command, flags) in COMMANDS {
        for from in [source.path(), &file] {
            for to in [source.path(), &file, empty.path()] {
                let ran = log(&[&[command, text(from), text(to)], flags].concat());
                assert!(
                    ran.status == 1 && ran.stderr.contains("exists already"),
                    "{ran:?}"
                );
            }
        }
    }
    assert_eq!(contents(source.path()), before);
    assert!(contents(empty.path()).is_empty());
}

#[test]
fn damage_leaves_nothing_behind() {
    let source = journal();
    let file = source.path().join(XLOG);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.iter_mut().nth_back(5).unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    let (target, cause) = (Target::new(), format!("{} at byte ", file.display()));
    for (command, flags) in COMMANDS {
        target.assert_refused(&target.write(command, source.path(), flags), &cause);
        if command != "restore" {
            target.assert_refused(&target.write(command, &file, flags), &cause);
        }
    }
    let empty = TempDir::new().unwrap();
    target.assert_refused(
        &target.write("copy", empty.path(), &[]),
        "no .xlog or .snap",
    );
}

#[test]
fn a_torn_tail_is_left_out_with_a_warning() {
    let source = journal();
    let file = source.path().join(XLOG);
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() - 6]).unwrap();
    let ran = Target::new().write("copy", &file, &["--replica", "1"]);
    assert!(ran.stdout.starts_with("wrote 1 file, 2 rows"), "{ran:?}");
    assert!(
        ran.stderr.contains("an unfinished write was left out"),
        "{ran:?}"
    );
}

#[test]
fn a_signal_leaves_nothing_behind() {
    let bytes = fs::read(journal().path().join(XLOG)).unwrap();
    let (head, tail) = bytes.split_at(bytes.len() - 10);
    let target = Target::new();
    let mut command = log_command(&["copy", "/dev/stdin", text(&target.path)]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(head).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while contents(target.folder.path()).is_empty() {
        assert!(Instant::now() < deadline, "the copy never began");
        std::thread::sleep(Duration::from_millis(5));
    }
    let kill = format!("kill -TERM {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    // The child may be gone already.
    let _ = input.write_all(tail);
    drop(input);
    target.assert_refused(&child.wait_with_output().unwrap().into(), "interrupted");
}
