//! Operators on workers, in commits and in subscriptions: through filling, restarts and a replacement.

use arrow_array::{ArrayRef, Int64Array};
use sluicedb_catalog::{NewColumn, NewKind, NewTable, ROW_KEY_COLUMN};
use sluicedb_expr::Expr;
use sluicedb_flow::{EphemeralState, FlowTransaction, Params};
use sluicedb_graph::IdAllocator;
use sluicedb_operators::{
    Collect, Comparison, Expiring, Frame, FrameBound, FrameUnits, InlineJob, Job, Join, JoinKind,
    Output, SortKey, Threshold, Window, WindowCall, WindowFunction,
};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures, OnConflict, RowEncoder};
use sluicedb_store::MemoryStore;

use super::*;

/// Each has the columns `team` and `time`. The second has one row, whose time no change is below.
const TABLES: [&str; 2] = ["events", "mark"];
const TIME: usize = 1;

fn create_table(transaction: &mut Transaction, table: &str) -> Result<()> {
    let column = |name: &str| NewColumn {
        name: name.into(),
        column_type: BigInt,
        rules: Default::default(),
        dictionary: None,
    };
    let table = NewTable {
        name: name(table),
        if_not_exists: false,
        kind: NewKind::Plain,
        columns: vec![column("team"), column("time")],
        primary_key: Vec::new(),
    };
    transaction.define(Ddl::CreateTable(table)).map(drop)
}

/// Adds events, out of order, takes some of the last round's away, and moves the mark.
fn play(engine: &Engine, round: i64) {
    let (state, mark) = (reader(engine), round * 40 + 20);
    let times = (0..600).map(|at| (at % 7, round * 40 + at * 13 % 60 - 20));
    let tables = [(Vec::from_iter(times), 5), (vec![(0, mark)], 1)];
    let work = |transaction: &mut Transaction| {
        for (table, (rows, every)) in TABLES.into_iter().zip(tables) {
            let id = id_of(&state, table).unwrap();
            let key = Column::new(ROW_KEY_COLUMN, "", ColumnType::Bytea);
            let columns = [state.catalog().tables[&id].columns[TIME].clone(), key];
            for batch in state.scan(id, &columns, None)? {
                let batch = batch?;
                let times = batch.columns()[0].as_primitive::<Int64Type>().values();
                let goes = |&at: &u32| times[at as usize] >= mark - 40 && at % every == 0;
                let gone = batch.take((0..times.len() as u32).filter(goes).collect());
                transaction.delete(id, &gone.columns()[1], false)?;
            }
            let (teams, times): (Vec<i64>, Vec<i64>) = rows.iter().copied().unzip();
            let columns = [teams, times].map(|own| Arc::new(Int64Array::from(own)) as ArrayRef);
            let rows = ChangeBatch::new(columns.into(), vec![1; rows.len()]);
            transaction.insert(id, &rows, OnConflict::Fail, false)?;
        }
        Ok(())
    };
    commit(engine, work).unwrap();
}

fn node(operator: Operator, inputs: Vec<Plan>, width: usize) -> Plan {
    Plan {
        operator,
        inputs,
        types: vec![BigInt; width],
    }
}

fn count_by(input: Plan, group_by: &[usize]) -> Plan {
    let count = AggregateCall {
        function: AggregateFunction::Count,
        argument: None,
    };
    let aggregate = Aggregate {
        is_append_only: false,
        group_by: group_by.to_vec(),
        calls: vec![count],
    };
    node(
        Operator::Aggregate(aggregate),
        vec![input],
        group_by.len() + 1,
    )
}

/// Each with whether a replacement can keep its state.
fn plans(state: &Reader) -> Vec<(Plan, bool)> {
    let scan = |table: usize, wanted: &[usize]| {
        let relation = id_of(state, TABLES[table]).unwrap();
        let all = &state.catalog().tables[&relation].columns;
        let columns = wanted.iter().map(|&at| all[at].clone()).collect();
        node(
            Operator::Scan { relation, columns },
            Vec::new(),
            wanted.len(),
        )
    };
    let (events, mark) = (|| scan(0, &[0, TIME]), || scan(1, &[TIME]));
    let unit = || node(Operator::Unit, Vec::new(), 0);
    let order = vec![SortKey {
        column: TIME,
        descending: false,
        nulls_first: false,
    }];
    let window = |partition_by: &[usize]| {
        let call = WindowCall {
            function: WindowFunction::Aggregate(AggregateFunction::Count),
            argument: None,
            frame: Frame {
                units: FrameUnits::Range,
                start: FrameBound::Unbounded,
                end: FrameBound::Current,
            },
        };
        let window = Window {
            partition_by: partition_by.to_vec(),
            order: order.clone(),
            calls: vec![call],
        };
        node(Operator::Window(window), vec![events()], 3)
    };
    let collect = |group_by: &[usize]| {
        let collect = Collect {
            group_by: group_by.to_vec(),
            function: AggregateFunction::ArrayAgg,
            argument: TIME,
            separator: None,
            order: order.clone(),
            filter: None,
        };
        let mut arrays = node(Operator::Collect(collect), vec![events()], group_by.len());
        arrays.types.extend(ColumnType::array_of(BigInt));
        node(
            Operator::Unnest(vec![group_by.len()]),
            vec![arrays],
            group_by.len() + 1,
        )
    };
    let join = |keys: &[(usize, usize)], inputs, width| {
        let join = Join {
            kind: JoinKind::Left,
            keys: keys.to_vec(),
            nulls_match: false,
            condition: None,
        };
        node(Operator::Join(join), inputs, width)
    };
    let expiring = |mut plan: Plan, columns: &[Option<usize>]| {
        plan.inputs.push(scan(1, &vec![TIME; columns.len()]));
        let (operator, columns) = (Box::new(plan.operator), columns.to_vec());
        Plan {
            operator: Operator::Expiring(Expiring { operator, columns }),
            ..plan
        }
    };
    let counts = || expiring(count_by(events(), &[TIME]), &[Some(TIME)]);
    let threshold = Threshold {
        column: TIME,
        comparison: Comparison::Greater,
    };
    let twice = Operator::Expand(vec![vec![Expr::column(0)], vec![Expr::column(TIME)]]);
    vec![
        (count_by(unit(), &[]), true),
        (
            count_by(
                node(Operator::Union, vec![unit(), unit(), scan(0, &[])], 0),
                &[],
            ),
            true,
        ),
        (join(&[], vec![events(), unit()], 2), true),
        (node(twice, vec![window(&[0])], 1), true),
        (window(&[]), true),
        (
            node(Operator::Threshold(threshold), vec![events(), mark()], 2),
            true,
        ),
        (collect(&[0]), true),
        (collect(&[]), true),
        (counts(), false),
        (
            expiring(
                join(&[(TIME, 0)], vec![events(), counts()], 4),
                &[Some(TIME), Some(0)],
            ),
            false,
        ),
    ]
}

/// Encoded rows with their weights.
#[derive(Default, PartialEq)]
struct Bag(BTreeMap<Vec<u8>, i64>, Failures);

impl Output for Bag {
    fn emit(&mut self, batch: ChangeBatch) -> sluicedb_operators::Result<()> {
        let encoder = RowEncoder::exact(batch.columns());
        for (at, weight) in batch.weights().iter().enumerate() {
            let mut row = Vec::new();
            encoder.encode(at, &mut row);
            let total = self.0.remove(&row).unwrap_or(0) + weight;
            self.0.extend((total != 0).then_some((row, total)));
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.1
    }
}

/// In one step, on one thread.
fn from_scratch(state: &Reader, plan: &Plan) -> Bag {
    let job = Job::new(plan, 9000, "v", &mut IdAllocator::starting_at(9001)).unwrap();
    let (mut job, mut bag) = (InlineJob::unstored(&job).unwrap(), Bag::default());
    let scans = job
        .scans()
        .map(|(id, columns)| state.scan(id, columns, None).unwrap());
    for (input, batches) in Vec::from_iter(scans).into_iter().enumerate() {
        batches.for_each(|batch| job.push(input, batch.unwrap(), &mut bag).unwrap());
    }
    let params = Params::at(MemoryStore::new().snapshot().unwrap());
    let mut memory = FlowTransaction::ephemeral(params, EphemeralState::default());
    job.finish(&mut memory, &mut bag).unwrap();
    bag
}

const MODES: [Mode; 2] = [Mode::Deferred, Mode::Transactional];

fn new_view(number: usize, mode: Mode, plan: &Plan) -> NewView {
    let columns = (0..).zip(&plan.types);
    NewView {
        columns: columns
            .map(|(id, &own)| Column::new(id, format!("c{id}"), own))
            .collect(),
        plan: plan.clone(),
        is_sink: false,
        may_replace: true,
        is_in_block: false,
        ..summary(&format!("{mode:?} {number}"), 0, mode)
    }
}

fn check_views(engine: &Engine, plans: &[(Plan, bool)]) {
    engine.flush().unwrap();
    let state = reader(engine);
    for (number, (plan, _)) in plans.iter().enumerate() {
        let expected = from_scratch(&state, plan);
        assert!(!expected.0.is_empty());
        for mode in MODES {
            let view =
                &state.catalog().views[&id_of(&state, &format!("{mode:?} {number}")).unwrap()];
            let (rows, mut stored) = (
                state.scan(view.id, &view.columns, None).unwrap(),
                Bag::default(),
            );
            rows.for_each(|batch| stored.emit(batch.unwrap()).unwrap());
            assert!(stored == expected, "{}", view.name);
        }
    }
}

fn with_events(engine: Engine) -> Engine {
    for table in TABLES {
        commit(&engine, |own| create_table(own, table)).unwrap();
    }
    (0..2).for_each(|round| play(&engine, round));
    engine
}

#[test]
fn views_equal_their_plans_from_scratch() {
    let (dir, stores) = (tempfile::tempdir().unwrap(), Stores::default());
    let open = |workers| {
        stores
            .open(&Script::default(), workers, Some(dir.path()))
            .unwrap()
    };
    let engine = with_events(open(3));
    let mut plans = plans(&reader(&engine));
    for (number, (plan, _)) in plans.iter().enumerate() {
        for mode in MODES {
            commit(&engine, |own| {
                own.create_view(new_view(number, mode, plan), false)
            })
            .unwrap();
        }
    }
    check_views(&engine, &plans);
    play(&engine, 2);
    check_views(&engine, &plans);
    drop(engine);

    let engine = open(2);
    play(&engine, 3);
    check_views(&engine, &plans);
    for (number, (plan, is_kept)) in plans.iter_mut().enumerate() {
        *plan = count_by(plan.clone(), &[0]);
        for mode in MODES {
            let explained = engine
                .begin()
                .unwrap()
                .explain_new_view(new_view(number, mode, plan));
            assert_ne!(
                explained.unwrap().contains("Rebuild everything"),
                *is_kept,
                "{number}"
            );
            commit(&engine, |own| {
                own.create_view(new_view(number, mode, plan), false)
            })
            .unwrap();
        }
    }
    play(&engine, 4);
    check_views(&engine, &plans);
}

#[test]
fn subscriptions_equal_their_plans_from_scratch() {
    let engine = with_events(open(&Stores::default(), &Script::default(), 1));
    let follow = |(plan, _)| (engine.subscribe(&plan, None).unwrap(), plan, Bag::default());
    let mut all: Vec<_> = plans(&reader(&engine)).into_iter().map(follow).collect();
    for round in 2..4 {
        play(&engine, round);
        for (number, (subscription, plan, seen)) in all.iter_mut().enumerate() {
            while let Some(update) = subscription.advance().unwrap() {
                seen.emit(update.changes).unwrap();
            }
            assert!(*seen == from_scratch(&reader(&engine), plan), "{number}");
        }
    }
}
