//! Files that are cut, damaged or missing, and output that nobody reads.

use std::fs;
use std::io::Read;

use sluicedb_xlog::{FileType, Row, RowType};

use super::{cat, lsns, text, write_rows, write_xlog};
use crate::{Ran, log, log_command};

const TUPLES: [&[u8]; 3] = [b"\x91\x01", b"\x91\x02", b"\x91\x03"];

#[test]
fn a_torn_tail_is_a_warning() {
    let directory = tempfile::tempdir().unwrap();
    let (path, offsets) = write_xlog(directory.path(), &TUPLES);
    fs::write(&path, &fs::read(&path).unwrap()[..offsets[2] + 25]).unwrap();
    let ran = log(&["cat", text(&path), "--format=json"]);
    assert_eq!((ran.status, lsns(&ran.stdout)), (0, vec![1, 2]));
    let place = format!("warning: {} at byte {}: ", path.display(), offsets[2]);
    assert!(ran.stderr.starts_with(&place), "{ran:?}");
}

#[test]
fn damage_is_an_error_unless_it_is_salvaged() {
    let directory = tempfile::tempdir().unwrap();
    let (path, offsets) = write_xlog(directory.path(), &TUPLES);
    let mut bytes = fs::read(&path).unwrap();
    bytes[offsets[2] - 1] ^= 1;
    fs::write(&path, bytes).unwrap();
    let place = format!("{} at byte {}: damaged block", path.display(), offsets[1]);

    let ran = log(&["cat", text(&path), "--format=json"]);
    assert_eq!((ran.status, lsns(&ran.stdout)), (1, vec![1]));
    assert!(
        ran.stderr.starts_with(&format!("error: {place}")),
        "{ran:?}"
    );

    let ran = log(&["cat", text(&path), "--format=json", "--salvage"]);
    assert_eq!((ran.status, lsns(&ran.stdout)), (0, vec![1, 3]));
    assert!(
        ran.stderr.starts_with(&format!("warning: {place}")),
        "{ran:?}"
    );
    let skipped = format!("; skipped bytes {}..{}\n", offsets[1], offsets[2]);
    assert!(ran.stderr.ends_with(&skipped), "{ran:?}");
}

#[test]
fn no_part_of_a_row_with_a_bad_body_is_printed() {
    let directory = tempfile::tempdir().unwrap();
    let nop = Row::new(RowType::NOP, &[]);
    let bad = Row::new(RowType::INSERT, b"\x07");
    let (path, offsets) = write_rows(
        directory.path(),
        &[nop.at(1, 1), bad.at(1, 2), nop.at(1, 3)],
    );
    let place = format!("at byte {}: the INSERT with LSN 2 of replica 1", offsets[1]);
    for (flag, status, printed) in [("--show-system", 1, vec![1]), ("--salvage", 0, vec![1, 3])] {
        let ran = log(&["cat", text(&path), "--format=json", flag]);
        assert_eq!((ran.status, lsns(&ran.stdout)), (status, printed));
        assert!(ran.stderr.contains(&place), "{ran:?}");
    }
}

#[test]
fn only_the_last_file_may_lack_its_header() {
    let directory = tempfile::tempdir().unwrap();
    let (first, offsets) = write_xlog(directory.path(), &TUPLES);
    let header = &fs::read(first).unwrap()[..offsets[0]];
    let last = directory.path().join(FileType::Xlog.file_name(3));
    for contents in [header, &header[..9], b""] {
        fs::write(&last, contents).unwrap();
        assert_eq!(lsns(&cat(directory.path(), &["--format=json"])), [1, 2, 3]);
        assert_eq!(cat(&last, &[]), "");
        log(&["stat", text(directory.path())]).clean();
    }
    fs::write(directory.path().join(FileType::Xlog.file_name(4)), header).unwrap();
    let fault = format!(
        "{} at byte 0: the file ends inside its header",
        last.display()
    );
    let ran = log(&["cat", text(directory.path())]);
    assert_eq!((ran.status, ran.stderr), (1, format!("error: {fault}\n")));
    let ran = log(&["cat", text(directory.path()), "--salvage"]);
    let warning = format!("warning: {fault}; skipped the whole file\n");
    assert_eq!((ran.status, ran.stderr), (0, warning));
}

#[test]
fn a_path_without_journals_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let other = directory.path().join("notes.txt");
    fs::write(&other, "some\nnotes\n\n").unwrap();
    for path in [directory.path(), &other, &directory.path().join("missing")] {
        for command in ["cat", "stat"] {
            let ran = log(&[command, text(path)]);
            let start = format!("error: {}", path.display());
            assert!(ran.status == 1 && ran.stderr.starts_with(&start), "{ran:?}");
        }
    }
}

#[test]
fn a_closed_pipe_ends_the_listing_quietly() {
    let directory = tempfile::tempdir().unwrap();
    write_xlog(directory.path(), &vec![TUPLES[0]; 10_000]);
    for flag in ["--show-system", "--follow"] {
        let mut command = log_command(&["cat", text(directory.path()), flag]);
        let mut child = command.spawn().unwrap();
        child
            .stdout
            .take()
            .unwrap()
            .read_exact(&mut [0; 3])
            .unwrap();
        Ran::from(child.wait_with_output().unwrap()).clean();
    }
}
