use std::slice;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::DFSchema;
use datafusion::logical_expr;
use serde::{Deserialize, Serialize};
use sluicedb_rows::{ColumnType, RowDecoder, RowEncoder};

use crate::function::Function;
use crate::tree::Tree;
use crate::typing::Signature;
use crate::{Error, Result, planning};

/// A typed expression over columns named by position, in a form that can be stored for good.
///
/// It is a flat list, each call after its arguments, so that no depth troubles a serde format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Expr(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Column(usize),
    /// A value in the row encoding.
    Constant(ColumnType, Vec<u8>),
    /// The types are kept, so that a view's meaning outlives a change in the rules for typing.
    Call(Function, Signature),
}

impl Step {
    /// `array` has one value, of exactly the type.
    pub(crate) fn constant(column_type: ColumnType, array: &ArrayRef) -> Self {
        let mut bytes = Vec::new();
        RowEncoder::exact(slice::from_ref(array)).encode(0, &mut bytes);
        Self::Constant(column_type, bytes)
    }
}

impl Expr {
    /// The input's column at a position.
    pub fn column(position: usize) -> Self {
        Self(vec![Step::Column(position)])
    }

    /// The position of the column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<usize> {
        match self.0[..] {
            [Step::Column(position)] => Some(position),
            _ => None,
        }
    }

    /// Converts an expression planned in a session of [`crate::session_builder`], and gives its type.
    ///
    /// What a view can't hold, such as `now()` or a subquery, is refused by name.
    pub fn from_datafusion(
        expr: &logical_expr::Expr,
        schema: &DFSchema,
    ) -> Result<(Self, ColumnType)> {
        planning::for_view(expr, schema)
    }

    /// Like [`Self::from_datafusion`], for a statement, whose arguments are the first inputs.
    ///
    /// `position_of` is given the place of a column in `schema`, and tells which input it is.
    pub fn with_arguments(
        expr: &logical_expr::Expr,
        schema: &DFSchema,
        position_of: &mut dyn FnMut(usize) -> usize,
    ) -> Result<Self> {
        planning::for_statement(expr, schema, position_of)
    }

    /// Checks the expression against the types of its input.
    pub(crate) fn compile(&self, input: &[ColumnType]) -> Result<(Tree, ColumnType)> {
        let unfit = || Error::invalid("an expression does not fit the columns of its input");
        let (mut trees, mut types) = (Vec::new(), Vec::<ColumnType>::new());
        for step in &self.0 {
            let (tree, column_type) = match step {
                Step::Column(place) => {
                    (Tree::Column(*place), *input.get(*place).ok_or_else(unfit)?)
                }
                Step::Constant(column_type, bytes) => {
                    let mut decoder = RowDecoder::new(&[*column_type]);
                    let decoded = decoder
                        .push(&mut &bytes[..])
                        .and_then(|()| decoder.finish());
                    let damaged = |_| Error::new("a stored constant is damaged");
                    (
                        Tree::Constant(decoded.map_err(damaged)?.remove(0)),
                        *column_type,
                    )
                }
                Step::Call(function, signature) => {
                    let first = trees.len().checked_sub(signature.arguments.len());
                    let first = first.ok_or_else(unfit)?;
                    let wanted = signature.arguments.iter().map(|own| own.to_arrow());
                    if !types.drain(first..).map(ColumnType::to_arrow).eq(wanted) {
                        return Err(unfit());
                    }
                    let call = Tree::Call(*function, signature.clone(), trees.split_off(first));
                    (call, signature.result)
                }
            };
            trees.push(tree);
            types.push(column_type);
        }
        let root = trees.pop().zip(types.pop());
        root.filter(|_| trees.is_empty()).ok_or_else(unfit)
    }
}
