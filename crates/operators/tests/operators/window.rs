use std::slice;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use sluicedb_expr::{AggregateFunction, Totals};
use sluicedb_operators::{
    Frame, FrameBound, FrameUnits, Operator, Plan, Ranking, SortKey, Window, WindowCall,
    WindowFunction,
};
use sluicedb_rows::ColumnType::{self, BigInt, Double};
use sluicedb_rows::Value;

use crate::typed::{Bag, Row, Run, change, columns, number, plan, scan, sort_key, sorted_as};

const KEY: usize = 1;
const INTEGER: usize = 2;
const FLOAT: usize = 3;
const BOUNDS: [usize; 2] = [4, 5];
/// The partition comes first.
const TYPES: [ColumnType; 6] = [BigInt, BigInt, BigInt, Double, BigInt, BigInt];

fn plan_of(window: &Window) -> Plan {
    let result = |call: &WindowCall| match (call.function, call.argument.map(|at| TYPES[at])) {
        (WindowFunction::Aggregate(function), argument) => function.result_type(argument).unwrap(),
        (_, argument) => argument.unwrap_or(BigInt),
    };
    let types: Vec<_> = TYPES
        .into_iter()
        .chain(window.calls.iter().map(result))
        .collect();
    plan(
        Operator::Window(window.clone()),
        vec![scan(1, &TYPES)],
        &types,
    )
}

fn random_call(random: &mut StdRng, is_ordered: bool) -> WindowCall {
    use AggregateFunction::{Avg, BitOr, Count, Max, Min, Sum, VarSamp};
    use Ranking::{DenseRank, Rank, RowNumber};

    let units = *[FrameUnits::Rows, FrameUnits::Range, FrameUnits::Groups]
        .choose(random)
        .unwrap();
    let [start, end] = BOUNDS.map(|column| match (random.random_range(0..5), units) {
        (0 | 1, _) => FrameBound::Unbounded,
        (2, _) => FrameBound::Current,
        (_, FrameUnits::Range) if is_ordered => FrameBound::Value(column),
        (_, FrameUnits::Range) => FrameBound::Current,
        _ => FrameBound::Offset(
            *[i64::MIN, -9, -2, -1, -1, 0, 1, 1, 3, 6, i64::MAX]
                .choose(random)
                .unwrap(),
        ),
    });
    let aggregate = *[Avg, BitOr, Count, Max, Min, Sum, VarSamp]
        .choose(random)
        .unwrap();
    let (function, argument) = match random.random_range(0..14) {
        0 | 1 => (
            WindowFunction::Rank(*[DenseRank, Rank, RowNumber].choose(random).unwrap()),
            None,
        ),
        2 => {
            let (by, default) = (
                random.random_range(-6..7),
                random.random_bool(0.5).then_some(KEY),
            );
            (WindowFunction::Shift { by, default }, Some(INTEGER))
        }
        3 => (WindowFunction::First, Some(INTEGER)),
        4 => (WindowFunction::Last, Some(INTEGER)),
        5 | 6 => (
            WindowFunction::Nth(random.random_range(1..8)),
            Some(INTEGER),
        ),
        7 => (WindowFunction::Aggregate(Count), None),
        8 => (WindowFunction::Aggregate(Sum), Some(FLOAT)),
        9 => (WindowFunction::Aggregate(Max), Some(INTEGER)),
        _ => (WindowFunction::Aggregate(aggregate), Some(INTEGER)),
    };
    WindowCall {
        function,
        argument,
        frame: Frame { units, start, end },
    }
}

/// The places of the rows in the frame of one row of a partition.
fn frame_of(window: &Window, frame: Frame, rows: &[&Row], at: usize) -> Vec<usize> {
    let key = |value: &Value| window.order.first().map_or(0, |key| sorted_as(key, value));
    let mut place = vec![0_i64; rows.len()];
    for own in 1..rows.len() {
        let is_peer =
            frame.units != FrameUnits::Rows && key(&rows[own][KEY]) == key(&rows[own - 1][KEY]);
        place[own] = place[own - 1] + i64::from(!is_peer);
    }
    // PostgreSQL never moves the end of a frame back.
    let held = BOUNDS.map(|column| {
        rows[..=at]
            .iter()
            .map(|row| key(&row[column]))
            .max()
            .unwrap()
    });
    let compare = |bound: FrameBound, own: usize| match bound {
        FrameBound::Unbounded => std::cmp::Ordering::Equal,
        FrameBound::Current => place[own].cmp(&place[at]),
        FrameBound::Offset(offset) => (place[own] - place[at]).cmp(&offset),
        FrameBound::Value(column) => key(&rows[own][KEY]).cmp(&held[column - BOUNDS[0]]),
    };
    let is_inside =
        |&own: &usize| compare(frame.start, own).is_ge() && compare(frame.end, own).is_le();
    (0..rows.len()).filter(is_inside).collect()
}

fn result_of(
    window: &Window,
    call: &WindowCall,
    rows: &[&Row],
    at: usize,
) -> Result<Value, String> {
    let (frame, argument) = (
        frame_of(window, call.frame, rows, at),
        call.argument.unwrap_or(0),
    );
    let value = |own: Option<&usize>| own.map_or(Value::Null, |&own| rows[own][argument].clone());
    let integers = frame.iter().filter_map(|&own| rows[own][argument].as_i64());
    Ok(match call.function {
        WindowFunction::Rank(ranking) => {
            let is_ahead = |row: &&&Row| !window.order.is_empty() && row[KEY] != rows[at][KEY];
            let mut ahead: Vec<&Value> = rows[..at]
                .iter()
                .filter(is_ahead)
                .map(|row| &row[KEY])
                .collect();
            if ranking == Ranking::DenseRank {
                ahead.dedup();
            }
            Value::from(
                1 + if ranking == Ranking::RowNumber {
                    at
                } else {
                    ahead.len()
                } as i64,
            )
        }
        WindowFunction::Shift { by, default } => match rows.get((at as i64 + by) as usize) {
            Some(row) => row[argument].clone(),
            None => default.map_or(Value::Null, |column| rows[at][column].clone()),
        },
        WindowFunction::Collect { .. } => unreachable!("PostgreSQL is the judge of these"),
        WindowFunction::First => value(frame.first()),
        WindowFunction::Last => value(frame.last()),
        WindowFunction::Nth(place) => value(frame.get(place as usize - 1)),
        WindowFunction::Aggregate(AggregateFunction::Min) => integers.min().into(),
        WindowFunction::Aggregate(AggregateFunction::Max) => integers.max().into(),
        WindowFunction::Aggregate(function) => {
            let mut total = Totals::new(function, call.argument.map(|at| TYPES[at])).unwrap();
            let values = frame
                .iter()
                .map(|&own| slice::from_ref(&rows[own][argument]));
            let values = columns(&[TYPES[argument]], values);
            total.resize(1);
            total.add(
                call.argument.map(|_| &values[0]),
                &vec![0; frame.len()],
                &vec![1; frame.len()],
            );
            let (result, mut failures) = total.finish();
            return (failures.pop())
                .map_or(Ok(Value::of_array(&result, 0).unwrap()), |own| Err(own.1));
        }
    })
}

fn from_scratch(window: &Window, table: &[Row]) -> Bag {
    let mut sorted: Vec<&Row> = table.iter().collect();
    let partition = |row: &Row| window.partition_by.first().map(|&at| row[at].as_i64());
    sorted.sort_by_cached_key(|row| {
        let mut columns = Vec::new();
        (row.iter().zip(TYPES)).for_each(|(value, of)| value.write(of, &mut columns).unwrap());
        (
            partition(row),
            window.order.first().map(|key| sorted_as(key, &row[KEY])),
            columns,
        )
    });
    let mut bag = Bag::default();
    for rows in sorted.chunk_by(|a, b| partition(a) == partition(b)) {
        for at in 0..rows.len() {
            let results = window
                .calls
                .iter()
                .map(|call| result_of(window, call, rows, at));
            match results.collect::<Result<Vec<_>, _>>() {
                Ok(results) => bag.add(&[rows[at].clone(), results].concat(), 1),
                Err(message) => bag.failures.add(message, 1),
            }
        }
    }
    bag
}

#[test]
fn window_functions_equal_those_from_scratch() {
    let mut failed = 0;
    for seed in 0..crate::seeds(100) {
        let random = &mut StdRng::seed_from_u64(seed);
        let is_ordered = random.random_bool(0.9);
        let window = Window {
            partition_by: Vec::from_iter(random.random_bool(0.3).then_some(0)),
            order: Vec::from_iter(is_ordered.then(|| sort_key(random, KEY))),
            calls: (0..1 + seed % 3)
                .map(|_| random_call(random, is_ordered))
                .collect(),
        };
        let (keys, wobble) = (
            *[5, 30, 100].choose(random).unwrap(),
            random.random_range(0..2) * 3 + 1,
        );
        let offsets = [(); 2].map(|()| random.random_range(-8..9));
        let new_row = |random: &mut StdRng| {
            let (key, float) = (
                number(random, keys),
                *[0.1, 1.0, -3.0, 9e307].choose(random).unwrap(),
            );
            // With a wobble, a later row may have an earlier bound.
            let bounds =
                offsets.map(|offset| key.as_i64().map(|key| key + offset - 2 * (key % wobble)));
            let row = [number(random, 2), key, number(random, 20), float.into()];
            row.into_iter().chain(bounds.map(Value::from)).collect()
        };
        let (mut run, mut table) = (Run::new(&plan_of(&window)), Vec::new());
        for step in 0..12 {
            let most = [50, 1, 2, 4, 1, 8][step % 6];
            let changes = change(random, (1, &mut table), most, new_row);
            let expected = from_scratch(&window, &table);
            failed += usize::from(!expected.failures.is_empty());
            assert_eq!(
                *run.troubled_step(random, &changes),
                expected,
                "seed {seed}, step {step}: {window:?}"
            );
        }
        run.check_stored_output();
        let all: Vec<_> = table.into_iter().map(|row| (1, row, -1)).collect();
        assert_eq!(*run.step(&all), Bag::default(), "seed {seed}");
        assert_eq!(run.state_entries(), 0, "seed {seed}");
    }
    assert!(failed > 0, "no sum overflowed");
}

#[test]
fn a_frame_is_held_only_while_the_row_with_the_later_bound_is_there() {
    let window = Window {
        partition_by: Vec::new(),
        order: vec![SortKey {
            column: KEY,
            descending: false,
            nulls_first: false,
        }],
        calls: vec![WindowCall {
            function: WindowFunction::Aggregate(AggregateFunction::Count),
            argument: None,
            frame: Frame {
                units: FrameUnits::Range,
                start: FrameBound::Current,
                end: FrameBound::Value(BOUNDS[1]),
            },
        }],
    };
    let row = |key: i64, bound: i64| {
        vec![
            Value::Null,
            key.into(),
            Value::Null,
            Value::Null,
            bound.into(),
            bound.into(),
        ]
    };
    let (mut run, table) = (
        Run::new(&plan_of(&window)),
        Vec::from_iter((0..40).map(|key| row(key, key + 1))),
    );
    run.step(&Vec::from_iter(table.iter().map(|row| (1, row.clone(), 1))));
    assert_eq!(
        *run.step(&[(1, row(10, 30), 1)]),
        from_scratch(&window, &[&table[..], &[row(10, 30)]].concat())
    );
    assert_eq!(
        *run.step(&[(1, row(10, 30), -1)]),
        from_scratch(&window, &table)
    );
}

#[test]
fn a_change_to_a_long_partition_reads_little_of_it() {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    use FrameBound::{Current, Offset, Unbounded};
    use FrameUnits::{Groups, Range, Rows};
    use WindowFunction::{Aggregate, First, Last, Nth, Rank, Shift};
    const LENGTH: i64 = 3000;

    let row = |key: i64, value: i64| {
        let numbers = [0, key, value]
            .map(Value::from)
            .into_iter()
            .chain([Value::from(0.5)]);
        Vec::from_iter(numbers.chain([key - 20, key + 20].map(Value::from)))
    };
    let filled = |calls: &[(WindowFunction, FrameUnits, FrameBound, FrameBound)]| {
        let call = |&(function, units, start, end)| WindowCall {
            function,
            argument: (!matches!(function, Rank(_))).then_some(INTEGER),
            frame: Frame { units, start, end },
        };
        let mut run = Run::new(&plan_of(&Window {
            partition_by: vec![0],
            order: vec![SortKey {
                column: KEY,
                descending: false,
                nulls_first: false,
            }],
            calls: calls.iter().map(call).collect(),
        }));
        run.step(&Vec::from_iter(
            (0..LENGTH).map(|key| (1, row(key, key % 50), 1)),
        ));
        run
    };
    let shift = |by| (Shift { by, default: None }, Rows, Unbounded, Current);
    let local = [
        shift(-1),
        shift(2),
        (Aggregate(Max), Range, Unbounded, Current),
        (Aggregate(Min), Rows, Unbounded, Current),
        (Aggregate(Sum), Rows, Offset(-10), Offset(10)),
        (Aggregate(Max), Groups, Offset(-3), Current),
        (
            Aggregate(Avg),
            Range,
            FrameBound::Value(BOUNDS[0]),
            FrameBound::Value(BOUNDS[1]),
        ),
        (Aggregate(Max), Range, Unbounded, Unbounded),
        (First, Range, Unbounded, Unbounded),
        (Nth(3), Range, Unbounded, Unbounded),
    ];
    let running = [Sum, Count, Avg].map(|own| (Aggregate(own), Range, Unbounded, Current));
    let ranks = [Ranking::RowNumber, Ranking::Rank, Ranking::DenseRank];
    let ranks = ranks.map(|own| (Rank(own), Range, Unbounded, Current));
    let run = filled(&[&local[..], &running, &ranks].concat());
    let (appending, all) = (
        run.reads_of(&[(1, row(LENGTH, 7), 1)]),
        run.reads_of(&[(1, row(-1, 7), 1)]),
    );
    assert!(
        appending <= 8 && all > 80,
        "{appending} reads, and {all} for all rows"
    );

    // Two rows trade places, which leaves the totals of the partition as they are.
    let whole =
        [Aggregate(Sum), Aggregate(Count), Last].map(|own| (own, Rows, Unbounded, Unbounded));
    let run = filled(
        &[
            &local[..],
            &whole,
            &[(Aggregate(Max), Rows, Current, Unbounded)],
        ]
        .concat(),
    );
    let changes = [(510, 10, -1), (510, 20, 1), (2520, 20, -1), (2520, 10, 1)];
    let reads = run.reads_of(&changes.map(|(key, value, weight)| (1, row(key, value), weight)));
    assert!(reads <= 20, "{reads} reads");
}

#[test]
fn too_many_copies_of_a_row_are_a_failure() {
    let window = Window {
        partition_by: Vec::new(),
        order: Vec::new(),
        calls: vec![random_call(&mut StdRng::seed_from_u64(0), false)],
    };
    let mut run = Run::new(&plan_of(&window));
    for weight in [1 << 40, -1 << 40] {
        let output = run.step(&[(1, vec![Value::Null; 6], weight)]);
        let (message, _) = output.failures.iter().next().unwrap();
        assert!(output.rows.is_empty() && message.contains("copies of one row"));
    }
}
