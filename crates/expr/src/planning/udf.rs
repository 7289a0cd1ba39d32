//! Our functions as DataFusion sees them: untyped while SQL is planned, and bound once analysed.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    self, ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Volatility,
};
use sluicedb_rows::ColumnType;

use crate::coercion::Operand;
use crate::function::Function;
use crate::tree::Tree;
use crate::typing::{Signature, resolve, signature};
use crate::value::{Value, canonical_array, column_type_of};
use crate::{Error, Expr};

fn any_arguments(function: Option<Function>) -> logical_expr::Signature {
    logical_expr::Signature::user_defined(match function {
        Some(function) if function.is_argument() => Volatility::Stable,
        _ => Volatility::Immutable,
    })
}

pub(super) fn operand<'a>(
    data_type: &DataType,
    literal: Option<&'a ScalarValue>,
) -> crate::Result<Operand<'a>> {
    let is_unknown = data_type.is_null() || matches!(literal, Some(ScalarValue::Utf8(Some(_))));
    let column_type = (!is_unknown)
        .then(|| column_type_of(data_type))
        .transpose()?;
    Ok(Operand {
        column_type,
        literal,
    })
}

/// A call whose arguments are as they were written. It knows its type, but can't be computed.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Untyped {
    name: String,
    pub(super) function: Function,
    signature: logical_expr::Signature,
}

pub(super) fn untyped(name: &str, function: Function) -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::from(Untyped {
        name: name.to_owned(),
        function,
        signature: any_arguments(Some(function)),
    }))
}

impl ScalarUDFImpl for Untyped {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &logical_expr::Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let operands = types.iter().map(|data_type| operand(data_type, None));
        let operands = operands.collect::<crate::Result<Vec<_>>>()?;
        Ok(resolve(self.function, &operands)?.result.to_arrow())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        if let Function::Parameter(_, None) = self.function {
            return Ok(Arc::new(Field::new(&self.name, DataType::Null, true)));
        }
        let operands = args.arg_fields.iter().zip(args.scalar_arguments);
        let operands = operands.map(|(field, literal)| operand(field.data_type(), *literal));
        let operands = operands.collect::<crate::Result<Vec<_>>>()?;
        let result = resolve(self.function, &operands)?.result;
        Ok(Arc::new(Field::new(&self.name, result.to_arrow(), true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(Error::unsupported(format_args!("{} in this place", self.name)).into())
    }
}

/// One function, or a whole expression, over arguments of fixed types.
#[derive(Debug)]
pub(super) struct Bound {
    name: String,
    /// None for a whole expression.
    pub(super) function: Option<Function>,
    pub(super) types: Signature,
    tree: Tree,
    /// What `tree` was made from, if it is a whole expression, and whether it is a filter.
    source: Option<(Expr, bool)>,
    is_nullable: bool,
    signature: logical_expr::Signature,
}

impl Bound {
    pub(super) fn function(function: Function, types: Signature) -> Self {
        let arguments = (0..types.arguments.len()).map(Tree::Column).collect();
        Self {
            name: function.name(),
            function: Some(function),
            tree: Tree::Call(function, types.clone(), arguments),
            types,
            source: None,
            is_nullable: true,
            signature: any_arguments(Some(function)),
        }
    }

    /// DataFusion computes all arguments first, so guards work only inside one call.
    pub(super) fn expression(
        expr: Expr,
        arguments: Vec<ColumnType>,
        is_filter: bool,
        is_nullable: bool,
    ) -> Result<Self> {
        let (tree, result) = expr.compile(&arguments)?;
        Ok(Self {
            name: "guarded".to_owned(),
            function: None,
            types: signature(arguments, result),
            tree: if is_filter { tree.into_filter() } else { tree },
            source: Some((expr, is_filter)),
            is_nullable,
            signature: any_arguments(None),
        })
    }

    pub(super) fn call(self, arguments: Vec<logical_expr::Expr>) -> logical_expr::Expr {
        ScalarUDF::from(self).call(arguments)
    }

    fn identity(&self) -> impl Eq + Hash {
        (self.function, &self.types, &self.source, self.is_nullable)
    }
}

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Bound {}

impl Hash for Bound {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl ScalarUDFImpl for Bound {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &logical_expr::Signature {
        &self.signature
    }

    fn coerce_types(&self, _: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self
            .types
            .arguments
            .iter()
            .map(|own| own.to_arrow())
            .collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.types.result.to_arrow())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        let data_type = self.types.result.to_arrow();
        Ok(Arc::new(Field::new(
            &self.name,
            data_type,
            self.is_nullable,
        )))
    }

    fn is_strict(&self) -> bool {
        self.function.is_some_and(Function::is_strict)
    }

    fn short_circuits(&self) -> bool {
        self.function.is_some_and(Function::is_guard)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut values = Vec::with_capacity(args.args.len());
        for (argument, &column_type) in args.args.into_iter().zip(&self.types.arguments) {
            values.push(match argument {
                ColumnarValue::Array(array) => Value::column(canonical_array(array, column_type)?),
                ColumnarValue::Scalar(value) => {
                    Value::constant(canonical_array(value.to_array()?, column_type)?)
                }
            });
        }
        let value = self
            .tree
            .evaluate(&values, args.number_rows, self.types.result)?;
        Ok(if value.is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&value.array, 0)?)
        } else {
            ColumnarValue::Array(value.array)
        })
    }
}
