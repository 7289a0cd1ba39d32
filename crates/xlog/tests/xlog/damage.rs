//! A file cut or changed anywhere gives whole transactions or a located error.

use std::ops::Range;

use proptest::prelude::*;
use sluicedb_xlog::{
    DecodeError, Ending, ErrorKind, FileHeader, FileType, Limits, ReadOptions, Reader, VClock,
};

use crate::round_trip::{Log, log, options};
use crate::support::{
    END_MARKER, INSTANCE, assemble, assert_fails, blocks, cases, file, frame, header, read_lsns,
};

/// The bytes of the block that holds each transaction.
fn layout(file: &[u8]) -> Vec<Range<u64>> {
    let (mut reader, mut layout) = (Reader::new(file).unwrap(), Vec::new());
    let mut count = 0;
    while let Some(block) = reader
        .next_block_if(|_| {
            count += 1;
            true
        })
        .unwrap()
    {
        layout.resize(
            count,
            block.offset()..block.offset() + block.bytes().len() as u64,
        );
    }
    assert_eq!(reader.ending(), Some(Ending::Closed));
    layout
}

fn salvaging(file: &[u8]) -> Reader<&[u8]> {
    ReadOptions::new().salvage(true).read(file).unwrap()
}

/// A NOP of replica 1 in transaction `tsn`.
fn nop(lsn: u8, tsn: u8, is_commit: bool) -> Vec<u8> {
    vec![
        0x85,
        0x00,
        0x0c,
        0x02,
        1,
        0x03,
        lsn,
        0x08,
        lsn - tsn,
        0x09,
        is_commit.into(),
    ]
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn a_log_cut_anywhere_is_torn_not_damaged(log in log(7, 80), options in options()) {
        let file = log.write(&header("{}"), &options);
        let (layout, header_len) = (layout(&file), header("{}").to_string().len());
        for len in 0..header_len {
            assert_fails!(Reader::new(&file[..len]), ErrorKind::IncompleteHeader);
        }
        for len in header_len..file.len() {
            let mut reader = Reader::new(&file[..len]).unwrap();
            let (read, end) = Log::read(&mut reader);
            end.unwrap();
            let whole = layout.iter().take_while(|block| block.end <= len as u64).count();
            prop_assert_eq!(&read.0[..], &log.0[..whole]);
            let offset = layout[..whole].last().map_or(header_len as u64, |block| block.end);
            let ending = if offset == len as u64 { Ending::Open } else { Ending::Torn { offset } };
            prop_assert_eq!(reader.ending(), Some(ending));
        }
    }

    #[test]
    fn a_snapshot_cut_anywhere_is_an_error(log in log(5, 40), options in options()) {
        let header = FileHeader::new(FileType::Snap, INSTANCE, VClock::new());
        let file = log.write(&header, &options);
        for len in header.to_string().len()..file.len() {
            let (read, end) = Log::read(&mut Reader::new(&file[..len]).unwrap());
            let error = assert_fails!(end, ErrorKind::Truncated);
            prop_assert!(log.0.starts_with(&read.0));
            let mut reader = salvaging(&file[..len]);
            prop_assert_eq!(Log::read(&mut reader).0.0, read.0);
            prop_assert!(reader.next_block().unwrap().is_none());
            let skipped: Vec<_> = reader.skipped().iter().map(|skipped| skipped.bytes.clone()).collect();
            prop_assert_eq!(skipped, vec![error.offset().unwrap()..len as u64]);
        }
    }

    #[test]
    fn a_change_anywhere_is_harmless_or_located(log in log(6, 60), options in options(), flip in 1..=255u8) {
        let original = log.write(&header("{}"), &options);
        let layout = layout(&original);
        let end_marker = original.len() as u64 - 4..original.len() as u64;
        for (at, flip) in (0..original.len()).flat_map(|at| [(at, flip), (at, 1 << (at % 8))]) {
            let mut file = original.clone();
            file[at] ^= flip;
            let mut reader = match Reader::new(&file[..]) {
                Ok(reader) => reader,
                Err(error) => {
                    prop_assert!(at < assemble(&[]).len() && error.offset() == Some(0));
                    continue;
                }
            };
            let hit = layout.iter().find(|block| block.contains(&(at as u64))).unwrap_or(&end_marker);
            let (read, Err(error)) = Log::read(&mut reader) else {
                // Header text and a block's padding are under no checksum, and hold no rows.
                prop_assert_eq!(&Log::read(&mut Reader::new(&file[..]).unwrap()).0.0, &log.0);
                prop_assert_eq!(reader.ending(), Some(Ending::Closed), "byte {}", at);
                continue;
            };
            prop_assert_eq!(error.offset(), Some(hit.start), "byte {}: {}", at, error);
            let before = layout.iter().take_while(|block| block.start < hit.start).count();
            prop_assert_eq!(&read.0[..], &log.0[..before]);
            prop_assert_eq!(reader.next_transaction().unwrap_err().to_string(), error.to_string());

            let mut reader = salvaging(&file);
            let (saved, end) = Log::read(&mut reader);
            end.unwrap();
            let others = log.0.iter().zip(&layout).filter(|(_, block)| *block != hit);
            prop_assert_eq!(saved.0, others.map(|(rows, _)| rows.clone()).collect::<Vec<_>>());
            let skipped: Vec<_> = reader.skipped().iter().map(|skipped| &skipped.bytes).collect();
            prop_assert_eq!(skipped, [hit]);
        }
    }

    #[test]
    fn a_change_under_a_good_checksum_never_panics(log in log(5, 20), flip in 1..=255u8) {
        let original = log.write(&header("{}"), &sluicedb_xlog::WriteOptions::new().compression(None));
        let mut reader = Reader::new(&original[..]).unwrap();
        let rows = reader.next_block().unwrap().map_or(Vec::new(), |block| block.payload().to_vec());
        for (payload, is_compressed) in [(zstd::encode_all(&rows[..], 1).unwrap(), true), (rows, false)] {
            for at in 0..payload.len() {
                let mut payload = payload.clone();
                payload[at] ^= flip;
                let file = assemble(&[&frame(&payload, is_compressed), &blocks(&[&[1 << 60]]), &END_MARKER]);
                let (read, end) = Log::read(&mut Reader::new(&file[..]).unwrap());
                prop_assert!(read.0.iter().all(|rows| rows.last().unwrap().0.is_commit()));
                let mut reader = salvaging(&file);
                let (saved, salvage_end) = read_lsns(&mut reader);
                salvage_end.unwrap();
                prop_assert_eq!(saved.last(), Some(&vec![1 << 60]));
                prop_assert_eq!(end.is_err(), !reader.skipped().is_empty());
                prop_assert!(end.err().is_none_or(|error| error.offset().is_some()));
            }
        }
    }
}

#[test]
fn an_error_names_its_file_and_offset() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("damaged.xlog");
    let mut bytes = file(&header("{}"), &[&[1], &[2]]);
    let second = layout(&bytes)[1].clone();
    bytes[second.end as usize - 1] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let error = assert_fails!(
        read_lsns(&mut Reader::open(&path).unwrap()).1,
        ErrorKind::Checksum { .. }
    );
    let place = format!("{} at byte {}: damaged block", path.display(), second.start);
    assert!(error.to_string().starts_with(&place), "{error}");
}

#[test]
fn tails_are_judged_as_tarantool_judges_them() {
    let ending = |tail: &[u8]| {
        let file = assemble(&[&blocks(&[&[1]]), tail]);
        let mut reader = Reader::new(&file[..]).unwrap();
        let (read, end) = read_lsns(&mut reader);
        assert_eq!(read, [[1]]);
        end.map(|()| reader.ending())
    };
    assert!(matches!(ending(&[0; 18]), Ok(Some(Ending::Torn { .. }))));
    assert_fails!(ending(&[0; 19]), ErrorKind::BadBlock(_));
    assert_fails!(
        ending(&[&END_MARKER[..], &[0]].concat()),
        ErrorKind::BadBlock(_)
    );
    assert_fails!(
        ending(&[&END_MARKER[..], &blocks(&[&[2]])].concat()),
        ErrorKind::BadBlock(_)
    );
}

#[test]
fn blocks_appended_after_a_torn_one_are_not_taken_for_its_tail() {
    let long: Vec<u64> = (1..40).collect();
    let torn = &blocks(&[&long])[..30];
    let file = assemble(&[torn, &blocks(&[&[1], &[2]])]);
    assert_fails!(
        Reader::new(&file[..]).unwrap().next_row(),
        ErrorKind::BadBlock(_)
    );
    assert_eq!(read_lsns(&mut salvaging(&file)).0, [[1], [2]]);
}

#[test]
fn data_that_looks_like_an_empty_block_is_not_one() {
    let mut block = frame(
        &[&nop(1, 1, true)[..], &frame(&[], false), b"more"].concat(),
        false,
    );
    let offset = assemble(&[]).len() as u64;
    let torn = assemble(&[&block[..block.len() - 4]]);
    let mut reader = Reader::new(&torn[..]).unwrap();
    assert!(reader.next_block().unwrap().is_none());
    assert_eq!(reader.ending(), Some(Ending::Torn { offset }));

    block[20] ^= 1;
    let damaged = assemble(&[&block, &END_MARKER]);
    let mut reader = salvaging(&damaged);
    assert!(reader.next_block().unwrap().is_none());
    assert_eq!(
        reader.skipped()[0].bytes,
        offset..offset + block.len() as u64
    );
}

#[test]
fn a_transaction_without_a_commit_is_never_returned() {
    let open = frame(&[nop(1, 1, true), nop(2, 2, false)].concat(), false);
    let start = assemble(&[]).len() as u64;

    let file = assemble(&[&open]);
    let mut reader = Reader::new(&file[..]).unwrap();
    assert_eq!(read_lsns(&mut reader).0, [[1]]);
    assert_eq!(reader.ending(), Some(Ending::Torn { offset: start }));

    for (after, saved) in [
        (END_MARKER.to_vec(), vec![[1]]),
        (frame(&nop(3, 3, true), false), vec![[1], [3]]),
    ] {
        let file = assemble(&[&open, &after]);
        let (read, end) = read_lsns(&mut Reader::new(&file[..]).unwrap());
        assert_eq!(read, [[1]]);
        assert_fails!(end, ErrorKind::Uncommitted { tsn: 2 });
        let mut reader = salvaging(&file);
        assert_eq!(read_lsns(&mut reader).0, saved);
        let [skipped] = &reader.take_skipped()[..] else {
            panic!("one part is skipped")
        };
        assert_eq!(
            (skipped.bytes.start, skipped.row_bytes),
            (start, nop(2, 2, false).len())
        );
        assert!(reader.skipped().is_empty());
    }
}

#[test]
fn salvage_drops_both_ends_of_a_transaction_that_lost_its_middle() {
    let mut middle = frame(&nop(2, 1, false), false);
    middle[20] ^= 1;
    let last = frame(&[nop(3, 1, true), nop(4, 4, true)].concat(), false);
    let file = assemble(&[&frame(&nop(1, 1, false), false), &middle, &last]);
    let mut reader = salvaging(&file);
    assert_eq!(read_lsns(&mut reader).0, [[4]]);
    let causes: Vec<_> = reader
        .skipped()
        .iter()
        .map(|skipped| skipped.cause.kind())
        .collect();
    assert!(
        matches!(
            causes[..],
            [ErrorKind::Checksum { .. }, ErrorKind::Headless { tsn: 1 }]
        ),
        "{causes:?}"
    );
}

#[test]
fn limits_are_exact() {
    let rows: Vec<u8> = (1..100).flat_map(|lsn| nop(lsn, lsn, true)).collect();
    let packed = frame(&zstd::encode_all(&rows[..], 1).unwrap(), true);
    let read = |parts: &[&[u8]], limits| {
        let file = assemble(parts);
        read_lsns(&mut ReadOptions::new().limits(limits).read(&file[..]).unwrap()).1
    };
    let limits = Limits::default();
    read(&[&frame(&rows, false)], limits.block_bytes(rows.len())).unwrap();
    assert_fails!(
        read(&[&frame(&rows, false)], limits.block_bytes(rows.len() - 1)),
        ErrorKind::TooLarge { .. }
    );
    read(&[&packed, &packed], limits.decoded_bytes(rows.len())).unwrap();
    assert_fails!(
        read(&[&packed], limits.decoded_bytes(rows.len() - 1)),
        ErrorKind::TooLarge { .. }
    );
    let halves = [
        &frame(&nop(1, 1, false), false)[..],
        &frame(&nop(2, 1, true), false),
    ];
    read(&halves, limits.decoded_bytes(22)).unwrap();
    assert_fails!(
        read(&halves, limits.decoded_bytes(21)),
        ErrorKind::TooLarge { .. }
    );
    read(&[&blocks(&[&[1]])], limits.nesting(2)).unwrap();
    assert_fails!(
        read(&[&blocks(&[&[1]])], limits.nesting(1)),
        ErrorKind::BadRow(DecodeError::TooDeep(1))
    );
}

#[test]
fn a_cut_zstd_frame_is_damage() {
    let packed = zstd::encode_all(&nop(1, 1, true)[..], 1).unwrap();
    for len in 1..packed.len() {
        let file = assemble(&[&frame(&packed, true), &frame(&packed[..len], true)]);
        let (read, end) = read_lsns(&mut Reader::new(&file[..]).unwrap());
        assert_eq!(read, [[1]]);
        assert_fails!(end, ErrorKind::Decompression(_));
    }
}
