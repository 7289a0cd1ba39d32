//! Which keys a condition can hold for. The answer may have keys to spare, but never lacks one.

mod bounds;
mod spans;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use sluicedb_rows::{ColumnType, KeySpan};

use self::bounds::{Bounds, keeps_order};
use crate::coercion::comparison_type;
use crate::function::{Comparison, Function, Quantifier};
use crate::kernels::compare::comparable;
use crate::kernels::lists::Lists;
use crate::tree::Tree;
use crate::typing::Signature;
use crate::value::Value;
use crate::{Expr, Result, TimeZone};

/// How many combinations `AND` may make of its operands' values, as in `a IN (…) AND b IN (…)`.
const COMBINATIONS_MAX: usize = 100_000;

/// What the conditions of a statement say about a key.
#[derive(Clone, Debug)]
pub struct KeyFilter {
    test: Test,
    key_types: Vec<ColumnType>,
    is_crosswise: bool,
}

/// The keys to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySpans {
    /// In the order of their keys, and disjoint.
    pub spans: Vec<KeySpan>,
    /// Whether each fixes every column of the key.
    pub are_whole_keys: bool,
}

#[derive(Clone, Debug)]
enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    /// The key's column at a place, compared with a value of a type.
    Compare(usize, Comparison, Tree, ColumnType),
    /// The key's column at a place, which holds local times, compared with an instant in a zone.
    CompareLocal(usize, Comparison, Tree, TimeZone),
    /// The key's column at a place, equal to an element of an array when compared in a type.
    AnyOf(usize, Tree, Signature, ColumnType),
    IsNull(usize),
    /// A condition on no column.
    Holds(Tree),
}

/// The keys whose every column is within its bounds.
type Region = Vec<Bounds>;

impl KeyFilter {
    /// None if the conditions, which must all hold, say nothing about the key.
    ///
    /// The first `arguments` of their inputs are constant. `key` gives each column of the key
    /// as its position among the inputs, if it is one, and its type.
    pub fn new(
        conditions: &[Expr],
        input: &[ColumnType],
        arguments: usize,
        key: &[(Option<usize>, ColumnType)],
    ) -> Result<Option<Self>> {
        let reader = Reader { arguments, key };
        let mut tests = Vec::new();
        for condition in conditions {
            tests.extend(reader.test(&condition.compile(input)?.0));
        }
        Ok((!tests.is_empty()).then(|| Self {
            test: Test::All(tests),
            key_types: key.iter().map(|(_, own)| *own).collect(),
            is_crosswise: false,
        }))
    }

    /// For rows that are found by either of two columns. Each span then bounds the second, and its
    /// prefix is a value of the first or else empty. Such spans may overlap.
    #[must_use]
    pub fn crosswise(self) -> Self {
        let is_crosswise = true;
        Self {
            is_crosswise,
            ..self
        }
    }

    /// None if the whole table must be read.
    pub fn spans(&self, arguments: &[ArrayRef]) -> Option<KeySpans> {
        let arguments: Vec<_> = arguments.iter().cloned().map(Value::constant).collect();
        let regions = self.regions(&self.test, &arguments);
        match self.is_crosswise {
            true => Some(spans::crosswise(regions)),
            false => spans::covering(regions),
        }
    }

    fn regions(&self, test: &Test, arguments: &[Value]) -> Vec<Region> {
        let everything = || vec![Bounds::default(); self.key_types.len()];
        let only = |place: usize, bounds| {
            let mut region = everything();
            region[place] = bounds;
            region
        };
        match test {
            Test::Any(tests) => (tests.iter())
                .flat_map(|test| self.regions(test, arguments))
                .collect(),
            Test::All(tests) => (tests.iter())
                .map(|test| self.regions(test, arguments))
                .reduce(intersection)
                .unwrap_or_else(|| vec![everything()]),
            Test::Holds(condition) => match condition.evaluate(arguments, 1, ColumnType::Boolean) {
                Ok(value) if !value.booleans()(0) => Vec::new(),
                _ => vec![everything()],
            },
            Test::CompareLocal(place, comparison, value, zone) => {
                let Ok(value) = value.evaluate(arguments, 1, ColumnType::TimestampTz) else {
                    return vec![everything()];
                };
                let bounds =
                    Bounds::of_local(self.key_types[*place], *comparison, &value.array, *zone);
                Vec::from_iter(bounds.map(|bounds| only(*place, bounds)))
            }
            Test::IsNull(place) => vec![only(*place, Bounds::null())],
            Test::AnyOf(place, array, types, common) => {
                let elements = || {
                    let array = array.evaluate(arguments, 1, types.arguments[1]).ok()?;
                    let (_, elements) = Lists::of(&array).packed().ok()?;
                    let own = types.arguments[1].element()?;
                    comparable(&Value::column(elements), own, *common, types.zone).ok()
                };
                let Some(Value { array, .. }) = elements() else {
                    return vec![everything()];
                };
                let equal = |index| {
                    let element = array.slice(index, 1);
                    Bounds::of(self.key_types[*place], Comparison::Equal, &element, *common)
                };
                (0..array.len())
                    .filter_map(equal)
                    .map(|bounds| only(*place, bounds))
                    .collect()
            }
            Test::Compare(place, comparison, value, own) => {
                // A value that fails is left to the rows that reach it.
                let Ok(value) = value.evaluate(arguments, 1, *own) else {
                    return vec![everything()];
                };
                let bounds = Bounds::of(self.key_types[*place], *comparison, &value.array, *own);
                Vec::from_iter(bounds.map(|bounds| only(*place, bounds)))
            }
        }
    }
}

fn intersection(first: Vec<Region>, second: Vec<Region>) -> Vec<Region> {
    let (more, fewer) = (first.len().max(second.len()), first.len().min(second.len()));
    if fewer > 1 && more.saturating_mul(fewer) > COMBINATIONS_MAX {
        // Either alone is enough, and one that bounds the first column saves a scan.
        let is_narrow = first.iter().all(|region| region[0] != Bounds::default());
        return if is_narrow { first } else { second };
    }
    let common = |a: &Region, b: &Region| a.iter().zip(b).map(|(a, b)| a.within(b)).collect();
    let pairs = first
        .iter()
        .flat_map(|a| second.iter().map(move |b| (a, b)));
    pairs.filter_map(|(a, b)| common(a, b)).collect()
}

struct Reader<'a> {
    arguments: usize,
    key: &'a [(Option<usize>, ColumnType)],
}

impl Reader<'_> {
    /// A test that every row passes for which `condition` is true.
    fn test(&self, condition: &Tree) -> Option<Test> {
        let is = |column: &Tree, value: bool| {
            let value = Tree::Constant(Arc::new(BooleanArray::from(vec![value])));
            self.compare(column, Comparison::Equal, &value, ColumnType::Boolean)
        };
        let Tree::Call(function, types, operands) = condition else {
            return is(condition, true);
        };
        match (function, &operands[..]) {
            (Function::And, _) => {
                let tests: Vec<_> = operands.iter().filter_map(|one| self.test(one)).collect();
                (!tests.is_empty()).then_some(Test::All(tests))
            }
            (Function::Or, _) => {
                let tests = operands.iter().map(|one| self.alternative(one));
                tests.collect::<Option<_>>().map(Test::Any)
            }
            (Function::In, [column, items @ ..]) => {
                let equal =
                    |item| self.compare(column, Comparison::Equal, item, types.arguments[0]);
                items
                    .iter()
                    .map(equal)
                    .collect::<Option<_>>()
                    .map(Test::Any)
            }
            (&Function::Compare(comparison), [a, b]) => {
                let own = types.arguments[0];
                (self.compare(a, comparison, b, own))
                    .or_else(|| self.compare(b, mirrored(comparison), a, own))
            }
            (Function::Quantified(Comparison::Equal, Quantifier::Any), [column, array]) => {
                let (own, element) = (types.arguments[0], types.arguments[1].element()?);
                let place = self.key_place(column).filter(|_| self.is_constant(array))?;
                let common = comparison_type(own, element)?;
                let is_in_order = own == common || keeps_order(own, common) && types.zone.is_utc();
                is_in_order.then(|| Test::AnyOf(place, array.clone(), types.clone(), common))
            }
            (Function::IsNull, [column]) => self.key_place(column).map(Test::IsNull),
            (Function::Not, [column]) => is(column, false),
            _ => None,
        }
    }

    /// An operand of `OR`. In `$1 IS NULL OR id = $1`, the first matters only when it is true.
    fn alternative(&self, condition: &Tree) -> Option<Test> {
        match self.is_constant(condition) {
            true => Some(Test::Holds(condition.clone())),
            false => self.test(condition),
        }
    }

    fn compare(
        &self,
        column: &Tree,
        by: Comparison,
        value: &Tree,
        own: ColumnType,
    ) -> Option<Test> {
        if matches!(by, Comparison::NotEqual | Comparison::Distinct) || !self.is_constant(value) {
            return None;
        }
        match (self.key_place(column), column) {
            (Some(place), _) => Some(Test::Compare(place, by, value.clone(), own)),
            (None, Tree::Call(Function::Comparable | Function::Cast(_), types, operands))
                if matches!(types.arguments[0], ColumnType::Date | ColumnType::Timestamp)
                    && types.result == ColumnType::TimestampTz =>
            {
                let place = self
                    .key_place(&operands[0])
                    .filter(|&at| self.key[at].1 != ColumnType::TimestampTz)?;
                Some(Test::CompareLocal(place, by, value.clone(), types.zone))
            }
            _ => None,
        }
    }

    /// The place in the key of a column, which may have been cast for a comparison.
    fn key_place(&self, tree: &Tree) -> Option<usize> {
        match tree {
            Tree::Column(position) => self.key.iter().position(|key| key.0 == Some(*position)),
            Tree::Call(Function::Comparable | Function::Cast(_), types, operands)
                if keeps_order(types.arguments[0], types.result) && types.zone.is_utc() =>
            {
                self.key_place(&operands[0])
            }
            _ => None,
        }
    }

    fn is_constant(&self, tree: &Tree) -> bool {
        match tree {
            Tree::Constant(_) => true,
            Tree::Column(position) => *position < self.arguments,
            Tree::Call(_, _, operands) => operands.iter().all(|one| self.is_constant(one)),
        }
    }
}

fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}
