//! Files appear whole or not at all, and a log survives its writer.

use std::{fs, io};

use sluicedb_xlog::{
    Directory, DirectoryWriter, ErrorKind, Follower, Limits, ReadOptions, Reader, Row, RowType,
    SyncMode, Uuid, VClock, WriteOptions, Writer,
};

use crate::support::{ROW, assert_fails, drain, header, names, read_lsns, vclock};

#[test]
fn a_file_appears_only_when_it_is_finished() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.xlog");
    let start = || {
        let mut writer = Writer::create(&path, &header("{}")).unwrap();
        writer.write_transaction([ROW.at(1, 1)]).unwrap();
        writer.flush().unwrap();
        assert!(!path.exists());
        writer
    };
    start().discard().unwrap();
    drop(start());
    assert!(names(&directory).is_empty());
    start().finish().unwrap();
    assert_eq!(names(&directory), ["a.xlog"]);
    assert_eq!(read_lsns(&mut Reader::open(&path).unwrap()).0, [[1]]);
}

#[test]
fn an_existing_file_is_replaced_only_on_request_and_on_success() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.xlog");
    let overtaken = Writer::create(&path, &header("{}")).unwrap();
    fs::write(&path, "precious").unwrap();
    assert_fails!(overtaken.finish(), ErrorKind::Io(e) if e.kind() == io::ErrorKind::AlreadyExists);
    assert_fails!(Writer::create(&path, &header("{}")), ErrorKind::Io(e) if e.kind() == io::ErrorKind::AlreadyExists);

    let overwrite = WriteOptions::new().overwrite(true);
    let [abandoned, finished] = [(); 2].map(|()| overwrite.create(&path, &header("{}")).unwrap());
    drop(abandoned);
    assert_eq!(fs::read(&path).unwrap(), b"precious");
    finished.finish().unwrap();
    assert_eq!(*Reader::open(&path).unwrap().header(), header("{}"));
    assert_eq!(names(&directory), ["a.xlog"]);
}

#[test]
fn a_refused_transaction_leaves_no_trace() {
    let limits = Limits::default().block_bytes(60);
    let mut writer = WriteOptions::new()
        .limits(limits)
        .write(Vec::new(), &header("{1: 5}"))
        .unwrap();
    assert_fails!(
        writer.write_transaction([ROW.at(1, 5)]),
        ErrorKind::LsnOrder {
            lsn: 5,
            previous: 5,
            ..
        }
    );
    writer.write_transaction([ROW.at(1, 6)]).unwrap();
    let mut after_a_good_row = |row: Row<'_>| writer.write_transaction([ROW.at(1, 7), row]);
    assert_fails!(after_a_good_row(ROW.at(1, 7)), ErrorKind::LsnOrder { .. });
    assert_fails!(after_a_good_row(ROW.at(32, 8)), ErrorKind::InvalidInput(_));
    assert_fails!(
        after_a_good_row(ROW.at(1, u64::MAX)),
        ErrorKind::InvalidInput(_)
    );
    assert_fails!(
        after_a_good_row(ROW.at(1, 8).with_body(b"\x80\x80")),
        ErrorKind::InvalidInput(_)
    );
    assert_fails!(
        after_a_good_row(Row::new(RowType::NOP, b"\x80").at(1, 8)),
        ErrorKind::InvalidInput(_)
    );
    assert_fails!(
        after_a_good_row(ROW.at(1, 8).with_body(b"")),
        ErrorKind::BadRow(_)
    );
    assert_fails!(
        writer.write_transaction((7..20).map(|lsn| ROW.at(1, lsn))),
        ErrorKind::TooLarge { .. }
    );
    writer.write_transaction([ROW; 0]).unwrap();
    // Each fits the limit, but not all in one block.
    writer
        .write_transaction([ROW.at(1, 7), ROW.at(1, 8)])
        .unwrap();
    writer.write_transaction([ROW.at(1, 9)]).unwrap();

    let file = writer.finish().unwrap();
    let (read, end) = read_lsns(&mut ReadOptions::new().limits(limits).read(&file[..]).unwrap());
    end.unwrap();
    assert_eq!(read, [vec![6], vec![7, 8], vec![9]]);
}

#[test]
fn nothing_is_written_after_a_failure() {
    let mut room = [0; 100];
    let mut writer = Writer::new(&mut room[..], &header("{}")).unwrap();
    writer
        .write_transaction((1..10).map(|lsn| ROW.at(1, lsn)))
        .unwrap();
    assert_fails!(writer.flush(), ErrorKind::Io(_));
    assert_fails!(
        writer.write_transaction([ROW.at(1, 10)]),
        ErrorKind::Poisoned
    );
    assert_fails!(writer.finish(), ErrorKind::Poisoned);
}

#[test]
fn rotation_keeps_the_chain() {
    let directory = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().file_bytes(200).sync(SyncMode::OnFlush);
    let mut log = options.open_directory(&directory, &header("{}")).unwrap();
    let mut local = ROW;
    local.group_id = 1;
    log.rotate().unwrap();
    for _ in 0..10 {
        log.append(2, [local, ROW, ROW]).unwrap();
    }
    log.flush().unwrap();
    assert_eq!(*log.vclock(), vclock("{0: 10, 2: 20}"));

    let index = Directory::open(&directory).unwrap();
    index.check_chain().unwrap();
    let signatures: Vec<_> = index.xlogs().iter().map(|entry| entry.signature).collect();
    assert_eq!(signatures, [0, 6, 12, 18, 24]);
    assert_eq!(index.xlogs()[1].header.prev_vclock, Some(VClock::new()));
    assert_eq!(
        drain(&mut Follower::open(&directory, VClock::new()).unwrap()).len(),
        30
    );

    assert_eq!(log.remove_before(&vclock("{0: 4, 2: 7}")).unwrap(), 1);
    assert_eq!(log.remove_before(&vclock("{0: 4, 2: 8}")).unwrap(), 1);
    assert_eq!(log.remove_before(&vclock("{0: 99, 2: 99}")).unwrap(), 2);
    assert_eq!(log.finish().unwrap(), vclock("{0: 10, 2: 20}"));
    assert_eq!(names(&directory), ["00000000000000000024.xlog"]);
}

#[test]
fn a_log_cut_anywhere_goes_on_after_its_last_whole_transaction() {
    let options = WriteOptions::new().sync(SyncMode::Never);
    let source = tempfile::tempdir().unwrap();
    let mut log = options.open_directory(&source, &header("{}")).unwrap();
    log.append(1, [ROW]).unwrap();
    log.rotate().unwrap();
    let [first, last] = &names(&source)[..] else {
        panic!("two files")
    };
    let mut ends = Vec::new();
    for _ in 0..2 {
        log.append(1, [ROW, ROW]).unwrap();
        log.sync().unwrap();
        ends.push(fs::metadata(source.path().join(last)).unwrap().len() as usize);
    }
    log.finish().unwrap();
    let bytes = fs::read(source.path().join(last)).unwrap();

    for len in 0..=bytes.len() {
        let directory = tempfile::tempdir().unwrap();
        fs::copy(source.path().join(first), directory.path().join(first)).unwrap();
        fs::write(directory.path().join(last), &bytes[..len]).unwrap();
        fs::write(
            directory.path().join(format!("{last}.1-0.inprogress")),
            "XL",
        )
        .unwrap();
        let kept = 1 + 2 * ends.iter().filter(|end| **end <= len).count() as u64;
        let mut follower = Follower::open(&directory, VClock::new()).unwrap();
        assert_eq!(drain(&mut follower), Vec::from_iter(1..=kept));

        let mut log = options.open_directory(&directory, &header("{}")).unwrap();
        log.append(1, [ROW]).unwrap();
        log.flush().unwrap();
        assert_eq!(drain(&mut follower), [kept + 1], "cut at {len}");
        Directory::open(&directory).unwrap().check_chain().unwrap();
        assert!(names(&directory).iter().all(|name| name.ends_with(".xlog")));
    }
}

#[test]
fn a_log_is_continued_only_by_its_one_rightful_writer() {
    let directory = tempfile::tempdir().unwrap();
    let mut log = DirectoryWriter::open(&directory, &header("{1: 4}")).unwrap();
    log.append(1, [ROW]).unwrap();
    if cfg!(unix) {
        let second = DirectoryWriter::open(&directory, &header("{}"));
        assert_fails!(second, ErrorKind::Io(e) if e.kind() == io::ErrorKind::ResourceBusy);
    }
    log.finish().unwrap();
    assert_fails!(
        DirectoryWriter::open(&directory, &header("{1: 6}")),
        ErrorKind::Behind { .. }
    );
    let mut stranger = header("{}");
    stranger.instance = Uuid::from_u128(2);
    assert_fails!(
        DirectoryWriter::open(&directory, &stranger),
        ErrorKind::WrongInstance { .. }
    );
    fs::write(directory.path().join("00000000000000000009.xlog"), "").unwrap();
    assert_fails!(
        DirectoryWriter::open(&directory, &header("{}")),
        ErrorKind::IncompleteHeader
    );
}

#[test]
fn a_failed_rotation_writes_nothing_after_the_end_marker() {
    let directory = tempfile::tempdir().unwrap();
    let mut log = DirectoryWriter::open(&directory, &header("{}")).unwrap();
    log.append(1, [ROW]).unwrap();
    fs::create_dir(directory.path().join("00000000000000000001.xlog")).unwrap();
    assert_fails!(log.rotate(), ErrorKind::Io(_));
    assert_fails!(log.append(1, [ROW]), ErrorKind::Poisoned);
}
