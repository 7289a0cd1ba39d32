//! Our window functions as DataFusion sees them. It sorts and partitions; frames are found here.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{self, WindowFunctionDefinition};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, ExprSchemable, PartitionEvaluator, Signature, TypeSignature, Volatility, WindowFrame,
    WindowUDF, WindowUDFImpl,
};
use sluicedb_rows::ColumnType::{self, BigInt, Double, Integer, Text};

use super::frames::has_offset;
use crate::coercion::{Operand, common_type, is_integer};
use crate::typing::{self, signature};
use crate::value::{canonical_column, column_type_of};
use crate::window::{self, Frame, Partition, WindowFunction};
use crate::{AggregateFunction, Error, TimeZone, type_name};

const NAMED: [(&str, WindowFunction); 8] = [
    ("lag", WindowFunction::Lag),
    ("lead", WindowFunction::Lead),
    ("first_value", WindowFunction::FirstValue),
    ("last_value", WindowFunction::LastValue),
    ("nth_value", WindowFunction::NthValue),
    ("ntile", WindowFunction::Ntile),
    ("percent_rank", WindowFunction::PercentRank),
    ("cume_dist", WindowFunction::CumeDist),
];

pub(super) fn is_window_function(name: &str) -> bool {
    matches!(name, "row_number" | "rank" | "dense_rank")
        || NAMED.iter().any(|(own, _)| *own == name)
}

pub(super) fn all() -> [Arc<WindowUDF>; 8] {
    NAMED.map(|(name, function)| {
        Arc::new(WindowUDF::from(Planned {
            name,
            function,
            signature: any_arguments(),
        }))
    })
}

fn any_arguments() -> Signature {
    let forms = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
    Signature::one_of(forms, Volatility::Immutable)
}

/// A call that knows its type, but not yet its frame.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Planned {
    name: &'static str,
    function: WindowFunction,
    signature: Signature,
}

impl Planned {
    pub(super) fn of(function: &WindowFunctionDefinition) -> Option<&Self> {
        match function {
            WindowFunctionDefinition::WindowUDF(function) => function.inner().downcast_ref(),
            WindowFunctionDefinition::AggregateUDF(_) => None,
        }
    }

    /// Literals are not known here, so text in another type's place is taken for one.
    pub(super) fn resolve(&self, arguments: &[DataType]) -> crate::Result<typing::Signature> {
        use WindowFunction as W;
        let types: Vec<_> = (arguments.iter().map(column_type_of)).collect::<crate::Result<_>>()?;
        let is_count = |own: ColumnType| is_integer(own) || own == Text;
        Ok(match (self.function, &types[..]) {
            (W::Lag | W::Lead | W::FirstValue | W::LastValue, &[own]) => signature([own], own),
            (W::Lag | W::Lead | W::NthValue, &[own, count]) if is_count(count) => {
                signature([own, BigInt], own)
            }
            (W::Lag | W::Lead, &[own, count, default]) if is_count(count) => {
                let operand = |own| Operand {
                    column_type: Some(own).filter(|&own| own != Text),
                    literal: None,
                };
                let common = common_type(self.name, &[own, default].map(operand))?;
                signature([common, BigInt, common], common)
            }
            (W::Ntile, &[count]) if is_count(count) => signature([BigInt], Integer),
            (W::PercentRank | W::CumeDist, []) => signature([], Double),
            _ => {
                let types: Vec<_> = types.into_iter().map(type_name).collect();
                let message = format!(
                    "function {}({}) does not exist",
                    self.name,
                    types.join(", ")
                );
                return Err(Error::invalid(message));
            }
        })
    }
}

impl WindowUDFImpl for Planned {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let types = args
            .input_fields()
            .iter()
            .map(|own| own.data_type().clone());
        let result = self.resolve(&types.collect::<Vec<_>>())?.result;
        Ok(Arc::new(Field::new(args.name(), result.to_arrow(), true)))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Err(Error::unsupported(format_args!("{} in this place", self.name)).into())
    }
}

/// The call as it runs, unless DataFusion's own way is right: for ranks, and for aggregates whose
/// frames only grow. Those need not hold a whole partition.
pub(super) fn framed(expr: &Expr, schema: &DFSchema, zone: TimeZone) -> Result<Option<Expr>> {
    let Expr::WindowFunction(call) = expr else {
        return Ok(None);
    };
    let (params, bounds) = (&call.params, &call.params.window_frame);
    let function = match (Planned::of(&call.fun), call.fun.name()) {
        (Some(planned), _) => planned.function,
        (_, name) => {
            use AggregateFunction::{ArrayAgg, Max, Min, StringAgg};
            let only_grows = bounds.start_bound.is_unbounded() && !has_offset(bounds);
            let known = match name {
                "bool_and" => Some(Min),
                "bool_or" => Some(Max),
                _ => AggregateFunction::from_name(name),
            };
            // DataFusion may reverse a frame to save a sort, and then can't slide its own boolean ones.
            let is_ours = |own: &AggregateFunction| {
                matches!(own, StringAgg | ArrayAgg) || matches!(name, "bool_and" | "bool_or")
            };
            match known.filter(|own| !only_grows || is_ours(own)) {
                Some(function) => WindowFunction::Aggregate(function),
                // A rank ignores its frame, but DataFusion would refuse one that is empty.
                None if known.is_none() && has_offset(bounds) => {
                    let mut call = call.clone();
                    call.params.window_frame = WindowFrame::new(None);
                    return Ok(matches!(call.fun, WindowFunctionDefinition::WindowUDF(_))
                        .then_some(Expr::WindowFunction(call)));
                }
                None => return Ok(None),
            }
        }
    };
    let framed = Framed {
        function,
        frame: Frame {
            bounds: bounds.clone(),
            is_descending: params.order_by.first().is_some_and(|key| !key.asc),
            zone,
        },
        arguments: params.args.len(),
        keys: params.order_by.len(),
        result: expr.to_field(schema)?.1,
        signature: any_arguments(),
    };
    let mut params = params.clone();
    params
        .args
        .extend(params.order_by.iter().map(|key| key.expr.clone()));
    params
        .args
        .extend(params.filter.take().map(|filter| *filter));
    params.window_frame = WindowFrame::new(None);
    let fun = WindowFunctionDefinition::WindowUDF(Arc::new(WindowUDF::from(framed)));
    Ok(Some(expr::WindowFunction { fun, params }.into()))
}

/// It is given its arguments, then the keys of `ORDER BY`, then its `FILTER` if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Framed {
    function: WindowFunction,
    frame: Frame,
    arguments: usize,
    keys: usize,
    result: FieldRef,
    signature: Signature,
}

impl WindowUDFImpl for Framed {
    fn name(&self) -> &str {
        "framed"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new((*self.result).clone().with_name(args.name())))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.clone()))
    }
}

impl PartitionEvaluator for Framed {
    fn evaluate_all(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        let columns: Vec<_> =
            (columns.iter().map(canonical_column)).collect::<crate::Result<_>>()?;
        let (arguments, rest) = columns.split_at(self.arguments);
        let partition = Partition {
            rows,
            arguments,
            keys: &rest[..self.keys],
            filter: rest.get(self.keys),
        };
        Ok(window::compute(self.function, &self.frame, &partition)?)
    }
}
