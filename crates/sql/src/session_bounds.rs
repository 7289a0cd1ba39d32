//! The two window functions that stand for `session()` while a view is planned. They become one
//! operator, and never run.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowUDF, WindowUDFImpl,
};

/// Each takes the time, and the gap in microseconds.
pub(crate) const START: &str = "session start";
pub(crate) const END: &str = "session end";

pub(crate) fn function(name: &str) -> Option<Arc<WindowUDF>> {
    let name = [START, END].into_iter().find(|own| *own == name)?;
    let signature = Signature::any(2, Volatility::Immutable);
    Some(Arc::new(Bound { name, signature }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bound {
    name: &'static str,
    signature: Signature,
}

impl WindowUDFImpl for Bound {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let time = args.input_fields()[0].data_type().clone();
        Ok(Arc::new(Field::new(args.name(), time, true)))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("only a view has {}", self.name)
    }
}
