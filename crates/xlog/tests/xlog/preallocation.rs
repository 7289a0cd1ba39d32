//! A log that is written over zeros: live, crashed and damaged.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;

use sluicedb_harness::DEADLINE;
use sluicedb_xlog::{
    DirectoryWriter, Dml, Ending, Follower, ReadOptions, Reader, Request, VClock, WriteOptions,
};
use tempfile::tempdir;

use crate::support::{END_MARKER, drain, header, lsns, names, read_lsns, tuple};

const SECTOR: usize = 512;

fn options() -> WriteOptions {
    WriteOptions::new().preallocate(true).compression(None)
}

fn open(directory: impl AsRef<Path>) -> DirectoryWriter {
    options().open_directory(directory, &header("{}")).unwrap()
}

/// Writes a block of one row with `len` letters.
fn write(log: &mut DirectoryWriter, len: usize) {
    let tuple = tuple(1, &"x".repeat(len));
    let insert = Dml::new(512, Request::Insert { tuple: &tuple });
    log.append(1, [insert.encode(&mut Vec::new())]).unwrap();
    log.flush().unwrap();
}

fn first_file(directory: impl AsRef<Path>) -> PathBuf {
    directory.as_ref().join(header("{}").file_name())
}

/// A crashed file with fewer of its zeros, and the offset of each block and of their end.
fn crashed(lens: &[usize]) -> (Vec<u8>, Vec<usize>) {
    let directory = tempdir().unwrap();
    let mut log = open(&directory);
    let mut offsets = vec![log.file_size() as usize];
    for &len in lens {
        write(&mut log, len);
        offsets.push(log.file_size() as usize);
    }
    let file = fs::read(first_file(&directory)).unwrap();
    (
        file[..log.file_size() as usize + 2 * SECTOR].to_vec(),
        offsets,
    )
}

/// The number of transactions, and the ending or the offset of the damage.
fn judge(file: &[u8]) -> (usize, Result<Ending, usize>) {
    let mut reader = Reader::new(file).unwrap();
    let (read, end) = read_lsns(&mut reader);
    let end = end.map_err(|error| error.offset().unwrap() as usize);
    (read.len(), end.map(|()| reader.ending().unwrap()))
}

fn torn(offset: usize) -> Result<Ending, usize> {
    Ok(Ending::Torn {
        offset: offset as u64,
    })
}

#[test]
fn small_writes_leave_the_size_alone_and_no_finished_file_keeps_zeros() {
    let directory = tempdir().unwrap();
    let size = || fs::metadata(first_file(&directory)).unwrap().len();
    let mut log = open(&directory);
    write(&mut log, 10);
    let before = size();
    write(&mut log, 10);
    assert_eq!(size(), before);
    assert!(before > log.file_size());
    log.rotate().unwrap();
    write(&mut log, 10);
    drop(log);
    let mut log = open(&directory);
    write(&mut log, 10);
    log.finish().unwrap();
    open(&directory).finish().unwrap();

    let files = names(&directory)
        .into_iter()
        .map(|name| fs::read(directory.path().join(name)).unwrap());
    let endings: Vec<_> = files
        .inspect(|file| assert_ne!(file.last(), Some(&0)))
        .map(|file| judge(&file))
        .collect();
    let closed = Ok(Ending::Closed);
    assert_eq!(
        endings,
        [(2, closed), (1, Ok(Ending::Open)), (1, closed), (0, closed)]
    );
}

#[test]
fn a_write_that_stopped_anywhere_is_torn() {
    let (file, offsets) = crashed(&[10, 700]);
    assert_eq!(judge(&file), (2, Ok(Ending::Open)));
    for stop in offsets[1] + 1..offsets[2] {
        let mut file = file.clone();
        file[stop..].fill(0);
        for len in [stop, stop + 1, file.len()] {
            assert_eq!(
                judge(&file[..len]),
                (1, torn(offsets[1])),
                "{stop} of {len}"
            );
        }
    }
    let mut file = file;
    file[offsets[2]..][..4].copy_from_slice(&END_MARKER);
    assert_eq!(judge(&file), (2, Ok(Ending::Closed)));
}

#[test]
fn lost_sectors_are_torn_in_the_last_block_and_damage_before_it() {
    let start = crashed(&[300]).1[1];
    // The block's header lies before a sector's end, across it at each byte, and after it.
    for first_len in 300 + SECTOR - start - 20..=300 + SECTOR - start {
        let (followed, offsets) = crashed(&[first_len, 1200, 10]);
        let mut last = followed.clone();
        last[offsets[2]..].fill(0);
        let mut closed = last[..offsets[2]].to_vec();
        closed.extend(END_MARKER);
        let sectors = offsets[1] / SECTOR..offsets[2].div_ceil(SECTOR);
        let all = (1 << sectors.len()) - 1;
        for lost in 1..=all {
            let judge_without_sectors = |file: &[u8]| {
                let mut file = file.to_vec();
                for (at, byte) in (offsets[1]..).zip(&mut file[offsets[1]..offsets[2]]) {
                    if lost >> (at / SECTOR - sectors.start) & 1 == 1 {
                        *byte = 0;
                    }
                }
                judge(&file)
            };
            let expected = if lost == all {
                Ok(Ending::Open)
            } else {
                torn(offsets[1])
            };
            let case = format!("{first_len} letters, sectors {lost:b}");
            assert_eq!(judge_without_sectors(&last), (1, expected), "{case}");
            assert_eq!(
                judge_without_sectors(&followed),
                (1, Err(offsets[1])),
                "{case}"
            );
            assert_eq!(
                judge_without_sectors(&closed),
                (1, Err(offsets[1])),
                "{case}"
            );
        }
    }
}

#[test]
fn a_flipped_bit_is_never_taken_for_a_torn_write() {
    let (original, offsets) = crashed(&[10, 200, 10, 200]);
    for (index, block) in offsets.windows(2).enumerate() {
        for (at, bit) in (block[0]..block[1]).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let mut file = original.clone();
            file[at] ^= 1 << bit;
            let found = judge(&file);
            // Some of a block's header is padding.
            let is_harmless = at < block[0] + 19 && found == (4, Ok(Ending::Open));
            assert!(
                is_harmless || found == (index, Err(block[0])),
                "byte {at}, bit {bit}: {found:?}"
            );
        }
    }
}

#[test]
fn salvage_passes_damage_and_reports_no_zeros() {
    let (mut file, offsets) = crashed(&[10, 10, 10]);
    file[offsets[1]..offsets[2]].fill(0);
    let mut reader = ReadOptions::new().salvage(true).read(&file[..]).unwrap();
    assert_eq!(read_lsns(&mut reader).0, [[1], [3]]);
    let skipped: Vec<_> = reader.skipped().iter().map(|part| &part.bytes).collect();
    assert_eq!(skipped, [&(offsets[1] as u64..offsets[2] as u64)]);
}

#[test]
fn zeros_that_were_read_ahead_are_read_again() {
    let directory = tempdir().unwrap();
    let mut log = open(&directory);
    write(&mut log, 10);
    let mut reader = Reader::open(first_file(&directory)).unwrap();
    assert!(reader.next_transaction().unwrap().is_some());
    (0..100).for_each(|_| write(&mut log, 100));
    assert_eq!(reader.verify().unwrap().rows, 100);
    write(&mut log, 10);
    assert_eq!(read_lsns(&mut reader).0, [[102]]);
}

#[test]
fn a_follower_waits_for_a_block_that_arrives_byte_by_byte() {
    let (file, offsets) = crashed(&[10, 100]);
    let directory = tempdir().unwrap();
    let live = fs::File::create(first_file(&directory)).unwrap();
    live.write_all_at(&file[..offsets[1]], 0).unwrap();
    live.set_len(file.len() as u64).unwrap();
    let mut follower = Follower::open(&directory, VClock::new()).unwrap();
    assert_eq!(drain(&mut follower), [1]);
    for at in offsets[1]..offsets[2] {
        assert!(drain(&mut follower).is_empty());
        live.write_all_at(&file[at..=at], at as u64).unwrap();
    }
    assert_eq!(drain(&mut follower), [2]);
}

#[test]
fn readers_beside_a_busy_writer_see_no_damage() {
    const ROWS: u64 = 3000;
    let directory = tempdir().unwrap();
    let options = options().file_bytes(1 << 20);
    let start = || options.open_directory(&directory, &header("{}")).unwrap();
    let mut log = start();
    let mut follower = Follower::open(&directory, VClock::new()).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            for lsn in 1..=ROWS {
                write(
                    &mut log,
                    if lsn % 97 == 0 {
                        50_000
                    } else {
                        lsn as usize % 900
                    },
                );
                if lsn % 1000 == 0 {
                    drop(log);
                    log = start();
                }
            }
        });
        scope.spawn(|| {
            for lsn in 1..=ROWS {
                assert_eq!(lsns(&follower.wait(DEADLINE).unwrap().unwrap()), [lsn]);
            }
        });
        while !writer.is_finished() {
            let newest = names(&directory)
                .into_iter()
                .rfind(|name| name.ends_with(".xlog"));
            Reader::open(directory.path().join(newest.unwrap()))
                .unwrap()
                .verify()
                .unwrap();
        }
    });
}
