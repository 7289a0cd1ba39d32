//! Finds the operators whose input never takes a row back, and which so need less state.

use super::{Join, JoinKind, Operator, Plan};

impl Plan {
    /// Marks them, given the relations that only gain rows. Says whether this plan only gains rows too.
    pub fn mark_append_only(&mut self, only_grows: &impl Fn(u32) -> bool) -> bool {
        let mut inputs: Vec<bool> = (self.inputs.iter_mut())
            .map(|input| input.mark_append_only(only_grows))
            .collect();
        let operator = match &mut self.operator {
            Operator::Expiring(expiring) => {
                // Its bounds change, but not what it emits.
                inputs.pop();
                &mut *expiring.operator
            }
            operator => operator,
        };
        let do_inputs_grow = !inputs.contains(&false);
        match operator {
            Operator::Scan { relation, .. } => only_grows(*relation),
            Operator::Filter(_)
            | Operator::Project(_)
            | Operator::Expand(_)
            | Operator::Unnest(_)
            | Operator::Union
            | Operator::Unit
            | Operator::Join(Join {
                kind: JoinKind::Inner,
                ..
            }) => do_inputs_grow,
            Operator::Aggregate(aggregate) => {
                aggregate.is_append_only = do_inputs_grow;
                false
            }
            Operator::Top(top) => {
                top.is_append_only = do_inputs_grow;
                false
            }
            Operator::Join(_)
            | Operator::Window(_)
            | Operator::Session(_)
            | Operator::Threshold(_)
            | Operator::Collect(_)
            | Operator::Expiring(_) => false,
        }
    }
}
