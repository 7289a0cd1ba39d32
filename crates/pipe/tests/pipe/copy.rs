use proptest::collection::vec;
use proptest::prelude::*;
use sluicedb_pipe::{FileCopy, Filter, Until, Warning, copy, copy_raw, copy_with, filter};
use sluicedb_xlog::{
    Dml, ErrorKind, FileType, ReadOptions, Reader, Request, Row, RowType, VClock, WriteOptions,
    Writer,
};

use crate::{go_on, header, parse, seeded};

/// A transaction's origin, and the space of each row. Space 0 means a NOP, and 514 is local.
type Plan = (u32, Vec<u32>);

fn write(plans: &[Plan], options: &WriteOptions) -> Vec<u8> {
    let mut writer = options.write(Vec::new(), &header(FileType::Xlog)).unwrap();
    let mut vclock: VClock = [(2, 20)].into_iter().collect();
    for (time, (origin, spaces)) in (1..).zip(plans) {
        let mut bodies = vec![Vec::new(); spaces.len()];
        let rows = spaces.iter().zip(&mut bodies).map(|(&space, body)| {
            let row = match space {
                0 => Row::new(RowType::NOP, &[]),
                _ => Dml::new(space, Request::Insert { tuple: b"\x91\x01" }).encode(body),
            };
            let replica = if space == 514 { 0 } else { *origin };
            let mut row = row.at(replica, vclock.get(replica) + 1);
            (row.group_id, row.timestamp) = (u32::from(replica == 0), f64::from(time * 7 % 11));
            vclock.advance(&row);
            row
        });
        writer.write_transaction(rows.collect::<Vec<_>>()).unwrap();
    }
    writer.finish().unwrap()
}

fn files() -> impl Strategy<Value = Vec<u8>> {
    let spaces = vec(prop::sample::select(vec![0, 280, 512, 513, 514]), 1..5);
    (vec((1..3u32, spaces), 0..10), 0..300usize, any::<bool>()).prop_map(|(plans, block, zstd)| {
        let options = WriteOptions::new()
            .block_bytes(block)
            .compress_from_bytes(0);
        write(&plans, &options.compression(zstd.then_some(1)))
    })
}

#[derive(Debug, Clone)]
enum Test {
    Nop,
    Space(u32),
    System,
    Replica(u32),
    Lsns(u64, u64),
    After(u64, u64),
    Before(u8),
    And(Box<Test>, Box<Test>),
    Or(Box<Test>, Box<Test>),
    Not(Box<Test>),
}

impl Test {
    fn filter(&self) -> Box<dyn Filter> {
        match self.clone() {
            Self::Nop => filter::types([RowType::NOP]).boxed(),
            Self::Space(id) => filter::spaces([id]).boxed(),
            Self::System => filter::system().boxed(),
            Self::Replica(id) => filter::replicas([id]).boxed(),
            Self::Lsns(from, to) => filter::lsns(from..to).boxed(),
            Self::After(one, two) => {
                filter::after([(1, one), (2, two)].into_iter().collect()).boxed()
            }
            Self::Before(time) => filter::times(..f64::from(time)).boxed(),
            Self::And(a, b) => a.filter().and(b.filter()).boxed(),
            Self::Or(a, b) => a.filter().or(b.filter()).boxed(),
            Self::Not(a) => a.filter().not().boxed(),
        }
    }

    fn holds(&self, row: &Row<'_>) -> bool {
        let space = row.dml().ok().map(|dml| dml.space_id);
        match self {
            Self::Nop => space.is_none(),
            Self::Space(id) => space == Some(*id),
            Self::System => space == Some(280),
            Self::Replica(id) => row.replica_id == *id,
            Self::Lsns(from, to) => *from <= row.lsn && row.lsn < *to,
            Self::After(one, two) => row.lsn > [0, *one, *two][row.replica_id as usize],
            Self::Before(time) => row.timestamp < f64::from(*time),
            Self::And(a, b) => a.holds(row) && b.holds(row),
            Self::Or(a, b) => a.holds(row) || b.holds(row),
            Self::Not(a) => !a.holds(row),
        }
    }
}

fn tests() -> impl Strategy<Value = Test> {
    let leaf = prop_oneof![
        Just(Test::Nop),
        Just(Test::System),
        (512..515u32).prop_map(Test::Space),
        (0..3u32).prop_map(Test::Replica),
        (0..25u64, 0..35u64).prop_map(|(from, to)| Test::Lsns(from, to)),
        (0..10u64, 20..30u64).prop_map(|(one, two)| Test::After(one, two)),
        (0..11u8).prop_map(Test::Before),
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Test::And(a, b)),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Test::Or(a, b)),
            inner.prop_map(Test::Not),
        ]
    })
}

fn pipe<'a>(
    file: &'a [u8],
    run: impl FnOnce(&mut Reader<&'a [u8]>, &mut Writer<Vec<u8>>) -> sluicedb_xlog::Result<u64>,
) -> (sluicedb_xlog::Result<u64>, Vec<u8>) {
    let mut writer = Writer::new(Vec::new(), &header(FileType::Xlog)).unwrap();
    let outcome = Reader::new(file).and_then(|mut reader| run(&mut reader, &mut writer));
    (outcome, writer.finish().unwrap())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_cut_and_filter_give_the_whole_transactions_that_match(
        file in files(),
        tests in vec(tests(), 0..3),
    ) {
        let filters: Vec<_> = tests.iter().map(Test::filter).collect();
        let filters: Vec<&dyn Filter> = filters.iter().map(|filter| &**filter).collect();
        for cut in header(FileType::Xlog).to_string().len()..=file.len() {
            let input = &file[..cut];
            let mut expected = parse(input);
            let (_, raw) = pipe(input, copy_raw);
            prop_assert_eq!(&parse(&raw), &expected);
            expected.retain(|rows| {
                let holds = |row| tests.iter().any(|test| test.holds(&row));
                tests.is_empty() || rows.iter().any(|(row, body)| holds(row.with_body(body)))
            });
            for (count, output) in [
                pipe(input, |from, to| copy(from, to, &filters)),
                pipe(input, |from, to| copy_with(from, to, &filters, |row, _| Ok(row))),
            ] {
                prop_assert_eq!(&parse(&output), &expected);
                prop_assert_eq!(count.unwrap(), expected.concat().len() as u64);
            }
        }
    }

    #[test]
    fn damage_ends_a_copy_between_transactions(file in files(), place: prop::sample::Index) {
        let (all, mut damaged) = (parse(&file), file.clone());
        damaged[place.index(file.len())] ^= 0x10;
        for (outcome, output) in [
            pipe(&damaged, |from, to| copy(from, to, &[])),
            pipe(&damaged, copy_raw),
        ] {
            let written = parse(&output);
            prop_assert!(all.starts_with(&written));
            prop_assert!(outcome.is_err() || written == all);
        }
    }

    #[test]
    fn threads_change_no_byte_of_a_copy(
        plans in vec((1..3u32, vec(Just(512), 1..4)), 20..80),
        block_bytes in 0..200usize,
        lost in 0..80u64,
    ) {
        let options = WriteOptions::new().block_bytes(block_bytes);
        let file = write(&plans, &options.compress_from_bytes(150));
        let wanted = filter::lsns(lost..lost + 3).not();
        let [alone, shared] = [1, 3].map(|threads| {
            let mut reader = ReadOptions::new().threads(threads).read(&file[..]).unwrap();
            let mut writer = Writer::new(Vec::new(), reader.header()).unwrap();
            (copy(&mut reader, &mut writer, &[&wanted]).unwrap(), writer.finish().unwrap())
        });
        prop_assert_eq!(alone, shared);
    }

    #[test]
    fn blocks_that_are_kept_whole_keep_their_bytes(file in files()) {
        prop_assert_eq!(&pipe(&file, |from, to| copy(from, to, &[&filter::all()])).1, &file);
        prop_assert_eq!(&pipe(&file, copy_raw).1, &file);
    }
}

#[test]
fn a_local_first_row_does_not_become_the_transaction_id() {
    let file = write(
        &[(1, vec![513]), (2, vec![514, 512, 512])],
        &WriteOptions::new(),
    );
    let wanted = filter::spaces([512]);
    for (_, output) in [
        pipe(&file, |from, to| copy(from, to, &[&wanted])),
        pipe(&file, |from, to| {
            copy_with(from, to, &[&wanted], |row, _| Ok(row))
        }),
    ] {
        let ids: Vec<_> = parse(&output)
            .concat()
            .iter()
            .map(|(row, _)| (row.lsn, row.tsn))
            .collect();
        assert_eq!(ids, [(1, 21), (21, 21), (22, 21)]);
    }
}

#[test]
fn another_replicas_higher_lsn_does_not_end_the_scan() {
    let plans = [(1, vec![512]), (2, vec![512]), (1, vec![512])];
    let file = write(&plans, &WriteOptions::new().block_bytes(0));
    assert_eq!(
        pipe(&file, |from, to| copy(from, to, &[&filter::lsns(..5)]))
            .0
            .unwrap(),
        2
    );
    assert_eq!(pipe(&file, copy_raw).0.unwrap(), 3);
}

#[test]
fn a_failed_transform_writes_none_of_its_transaction() {
    let file = write(&[(1, vec![512]), (1, vec![512, 513])], &WriteOptions::new());
    let (outcome, output) = pipe(&file, |from, to| {
        copy_with(from, to, &[], |row, _| match row.lsn {
            3 => Err(ErrorKind::InvalidInput("not this one").into()),
            _ => Ok(row),
        })
    });
    assert!(outcome.unwrap_err().offset().is_some());
    assert_eq!(parse(&output), parse(&file)[..1]);
}

#[test]
fn a_long_log_keeps_its_warnings_and_its_reach() {
    let mut plans = vec![(1, vec![512]); 200];
    plans[100] = (2, vec![512, 513]);
    plans.push((1, vec![513]));
    let folder = tempfile::tempdir().unwrap();
    let name = header(FileType::Xlog).file_name();
    let file = write(&plans, &WriteOptions::new().block_bytes(0));
    std::fs::write(folder.path().join(&name), &file).unwrap();

    let destination = folder.path().join("copy");
    let report = (FileCopy::new()
        .spaces([512])
        .run(&folder, &destination, go_on))
    .unwrap();
    assert_eq!(report.rows, Some(201));
    assert_eq!(report.warnings, [Warning::OtherSpaces]);
    let mut copied = parse(&std::fs::read(destination.join(name)).unwrap());
    let (last, _) = copied.pop().unwrap()[0];
    assert_eq!(
        (last.row_type, last.replica_id, last.lsn),
        (RowType::NOP, 1, 200)
    );
    assert_eq!(copied, parse(&file)[..200]);
}

#[test]
fn a_time_is_included_at_both_ends_however_it_is_spelled() {
    let at = |timestamp: f64| {
        let mut row = Row::new(RowType::NOP, &[]);
        row.timestamp = timestamp;
        row
    };
    let time: f64 = 1_767_225_602.527_3;
    for text in [
        "1767225602.5273",
        "2026-01-01 00:00:02.5273",
        "2026-01-01T03:00:02.5273+03:00",
    ] {
        let point: Until = text.parse().unwrap();
        let rows = [time.next_down(), time, time.next_up()].map(at);
        let (since, until) = (filter::since(point.clone()), filter::until(point));
        assert_eq!(rows.map(|row| since.matches(&row)), [false, true, true]);
        assert_eq!(rows.map(|row| until.matches(&row)), [true, true, false]);
    }
    for text in ["120", "-1767225602", "nan", "inf", "1e300"] {
        assert!(text.parse::<Until>().is_err(), "{text}");
    }
}
