//! Computes a stream plan from scratch, in the plainest way.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, UInt32Array};
use datafusion::arrow::compute::{SortOptions, cast, concat, rank, take};
use datafusion::arrow::datatypes::DataType;
use sluicedb_expr::{AggregateFunction, Evaluator, Expr, Totals};
use sluicedb_operators::{Aggregate, Join, JoinKind, Operator, Plan, Ranking, Top};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures};

use crate::fixture::{as_text, tables};

/// The rows of a plan, or the first failure of any row.
pub(super) fn compute(plan: &Plan) -> Result<ChangeBatch, String> {
    let inputs: Vec<_> = plan.inputs.iter().map(compute).collect::<Result<_, _>>()?;
    let mut failures = Failures::default();
    let output = match &plan.operator {
        Operator::Scan { relation, columns } => {
            let arrays = &tables().0[*relation as usize].1;
            let columns = columns
                .iter()
                .map(|column| arrays[column.id as usize].clone());
            ChangeBatch::new(columns.collect(), vec![1; arrays[0].len()])
        }
        Operator::Filter(condition) => inputs[0]
            .filter(&evaluator(condition, &plan.types).evaluate_mask(&inputs[0], &mut failures)),
        Operator::Project(values) => {
            let evaluator = Evaluator::new(values, &plan.inputs[0].types).unwrap();
            evaluator.evaluate(&inputs[0], &mut failures)
        }
        Operator::Join(spec) => join(spec, plan, &inputs[0], &inputs[1], &mut failures),
        Operator::Union => {
            assert!(plan.inputs.iter().all(|input| input.types == plan.types));
            let column = |place: usize| {
                let parts: Vec<_> = inputs
                    .iter()
                    .map(|own| own.columns()[place].as_ref())
                    .collect();
                concat(&parts).unwrap()
            };
            let rows = inputs.iter().map(ChangeBatch::len).sum();
            ChangeBatch::new((0..plan.types.len()).map(column).collect(), vec![1; rows])
        }
        Operator::Top(spec) => top(spec, &inputs[0]),
        Operator::Aggregate(spec) => aggregate(spec, &plan.inputs[0].types, &inputs[0]),
    };
    let types = output
        .columns()
        .iter()
        .map(|column| column.data_type().clone());
    assert!(
        types.eq(plan.types.iter().map(|declared| declared.to_arrow())),
        "{plan:?}"
    );
    let failure = failures
        .iter()
        .next()
        .map(|(message, _)| message.to_owned());
    failure.map_or(Ok(output), Err)
}

fn evaluator(condition: &Expr, types: &[ColumnType]) -> Evaluator {
    Evaluator::new(slice::from_ref(condition), types).unwrap()
}

fn pick(column: &ArrayRef, rows: impl Iterator<Item = Option<usize>>) -> ArrayRef {
    let rows: UInt32Array = rows.map(|row| row.map(|row| row as u32)).collect();
    take(column, &rows, None).unwrap()
}

fn join(
    spec: &Join,
    plan: &Plan,
    left: &ChangeBatch,
    right: &ChangeBatch,
    failures: &mut Failures,
) -> ChangeBatch {
    let rows_of = |pairs: &[(Option<usize>, Option<usize>)]| {
        let left = left
            .columns()
            .iter()
            .map(|column| pick(column, pairs.iter().map(|pair| pair.0)));
        let right = right
            .columns()
            .iter()
            .map(|column| pick(column, pairs.iter().map(|pair| pair.1)));
        ChangeBatch::new(left.chain(right).collect(), vec![1; pairs.len()])
    };
    for &(a, b) in &spec.keys {
        assert_eq!(plan.inputs[0].types[a], plan.inputs[1].types[b]);
    }
    let mut pairs = Vec::new();
    for (i, l) in as_text(left.columns(), left.len()).iter().enumerate() {
        for (j, r) in as_text(right.columns(), right.len()).iter().enumerate() {
            let equal =
                |&(a, b): &(usize, usize)| l[a] == r[b] && (spec.nulls_match || l[a].is_some());
            pairs.extend(spec.keys.iter().all(equal).then_some((Some(i), Some(j))));
        }
    }
    if let Some(condition) = &spec.condition {
        let mask = evaluator(condition, &plan.types).evaluate_mask(&rows_of(&pairs), failures);
        let mut keep = mask.values().iter();
        pairs.retain(|_| keep.next().unwrap());
    }
    let matched = pairs.clone();
    if matches!(spec.kind, JoinKind::Left | JoinKind::Full) {
        let all = (0..left.len()).map(|i| (Some(i), None));
        pairs.extend(all.filter(|alone| matched.iter().all(|pair| pair.0 != alone.0)));
    }
    if matches!(spec.kind, JoinKind::Right | JoinKind::Full) {
        let all = (0..right.len()).map(|j| (None, Some(j)));
        pairs.extend(all.filter(|alone| matched.iter().all(|pair| pair.1 != alone.1)));
    }
    rows_of(&pairs)
}

fn top(spec: &Top, input: &ChangeBatch) -> ChangeBatch {
    let ranks = |column: usize, options| match &input.columns()[column] {
        flags if flags.data_type() == &DataType::Boolean => {
            rank(&cast(flags, &DataType::Int8).unwrap(), Some(options)).unwrap()
        }
        values => rank(values, Some(options)).unwrap(),
    };
    let by = |keys: &[Vec<u32>], row: usize| Vec::from_iter(keys.iter().map(|own| own[row]));
    let order: Vec<_> = (spec.order.iter())
        .map(|key| {
            ranks(
                key.column,
                SortOptions::new(key.descending, key.nulls_first),
            )
        })
        .collect();
    let (groups, whole) = (
        as_text(&input.select(&spec.group_by), input.len()),
        as_text(input.columns(), input.len()),
    );
    let kept = (0..input.len()).filter_map(|row| {
        let group = (0..input.len()).filter(|&other| groups[other] == groups[row]);
        let ahead = group.clone().map(|other| by(&order, other));
        let ahead = ahead.filter(|key| *key < by(&order, row));
        let strict = |own: usize| (by(&order, own), &whole[own], own);
        let place = match spec.ranking {
            Some(Ranking::Rank) => ahead.count(),
            Some(Ranking::DenseRank) => BTreeSet::from_iter(ahead).len(),
            _ => group.filter(|&other| strict(other) < strict(row)).count(),
        } as i64;
        (place >= spec.offset && spec.limit.is_none_or(|limit| place - spec.offset < limit))
            .then_some((row, place + 1))
    });
    let (rows, places): (Vec<usize>, Vec<i64>) = kept.unzip();
    let mut columns: Vec<_> = (input.columns().iter())
        .map(|column| pick(column, rows.iter().copied().map(Some)))
        .collect();
    columns.extend(
        spec.ranking
            .map(|_| Arc::new(Int64Array::from(places)) as ArrayRef),
    );
    ChangeBatch::new(columns, vec![1; rows.len()])
}

fn aggregate(spec: &Aggregate, types: &[ColumnType], input: &ChangeBatch) -> ChangeBatch {
    let keys = input.select(&spec.group_by);
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    if keys.is_empty() {
        groups.insert(Vec::new(), Vec::new());
    }
    for (row, key) in as_text(&keys, input.len()).into_iter().enumerate() {
        groups.entry(key).or_default().push(row);
    }
    let mut group_of = vec![0; input.len()];
    for (group, rows) in (0..).zip(groups.values()) {
        rows.iter().for_each(|&row| group_of[row] = group);
    }

    let first_rows = || groups.values().map(|rows| Some(rows[0]));
    let mut columns: Vec<_> = keys.iter().map(|key| pick(key, first_rows())).collect();
    for call in &spec.calls {
        let values = call.argument.map(|position| &input.columns()[position]);
        columns.push(match (call.function, values) {
            (AggregateFunction::Min | AggregateFunction::Max, Some(values)) => {
                let order = SortOptions::new(call.function == AggregateFunction::Max, false);
                let ranks = rank(values, Some(order)).unwrap();
                pick(
                    values,
                    groups
                        .values()
                        .map(|rows| rows.iter().copied().min_by_key(|&row| ranks[row])),
                )
            }
            _ => {
                let mut totals =
                    Totals::new(call.function, call.argument.map(|i| types[i])).unwrap();
                totals.resize(groups.len());
                totals.add(values, &group_of, input.weights());
                totals.finish().0
            }
        });
    }
    ChangeBatch::new(columns, vec![1; groups.len()])
}
