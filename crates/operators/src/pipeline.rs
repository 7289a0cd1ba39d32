//! One fragment's operators, fused: a batch goes as far as it can before the next is read.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sluicedb_expr::Evaluator;
use sluicedb_flow::FlowTransaction;
use sluicedb_graph::{Flag, Fragment, Node, Step, StreamFragmentEdge};
use sluicedb_rows::{ChangeBatch, Column, ColumnType, Failures};

use crate::aggregate::HashAggregate;
use crate::collect::CollectValues;
use crate::expiring::ExpiringState;
use crate::join::HashJoin;
use crate::materialize::{Materialize, ViewShape};
use crate::reuse::first_table;
use crate::session::Sessions;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::stateless::{Expand, Filter, PassThrough, Project};
use crate::threshold::ThresholdRows;
use crate::top::TopRows;
use crate::unit::Unit;
use crate::unnest::Unnest;
use crate::window::WindowRows;
use crate::{Error, Job, JobOperator, Operator, Result, RowGate};

/// Where one input of a [`Pipeline`] comes from.
#[derive(Clone, Debug)]
pub enum PipelineInput {
    /// Some columns of a table or view.
    Scan {
        /// Its id in the catalog.
        relation: u32,
        /// The columns that batches must have.
        columns: Vec<Column>,
    },
    /// Another fragment of the job.
    Edge(StreamFragmentEdge),
}

struct Link {
    stage: Box<dyn Stage>,
    /// How many links further on its consumer is, and which of that one's inputs it feeds.
    consumer: Option<(usize, usize)>,
    /// The first table of an operator with state.
    table: Option<u32>,
    /// Set where rows enter a fragment.
    rows_in: Option<Arc<AtomicU64>>,
}

/// What becomes of the view's rows.
pub(crate) enum Ending {
    Stored(Option<Box<dyn RowGate>>),
    Unstored,
}

/// A link, and the types that it emits.
type Emitter = (usize, Vec<ColumnType>);

/// A running fragment. Input comes in steps: any number of batches, then a call to `finish`.
pub struct Pipeline {
    /// Each comes before its consumer.
    links: Vec<Link>,
    /// Each input with its link.
    inputs: Vec<(PipelineInput, usize)>,
}

impl Pipeline {
    /// Compiles a fragment of `job`. State is read only once there is input. The gate is used if
    /// this is the fragment that stores the view.
    pub fn new(
        job: &Job,
        fragment: &Fragment<JobOperator>,
        gate: Option<Box<dyn RowGate>>,
    ) -> Result<Self> {
        let mut pipeline = Self::empty();
        pipeline.add(job, fragment, &mut Ending::Stored(gate), false)?;
        Ok(pipeline)
    }

    /// Compiles all fragments of `job` into one, whose inputs are its scans.
    pub(crate) fn whole(job: &Job, mut ending: Ending) -> Result<Self> {
        let mut pipeline = Self::empty();
        let root = job.fragment(job.graph().root_fragment_id())?;
        pipeline.add(job, root, &mut ending, true)?;
        Ok(pipeline)
    }

    fn empty() -> Self {
        Self {
            links: Vec::new(),
            inputs: Vec::new(),
        }
    }

    fn add(
        &mut self,
        job: &Job,
        fragment: &Fragment<JobOperator>,
        ending: &mut Ending,
        with_upstream: bool,
    ) -> Result<Emitter> {
        fragment.fold(|step, mut inputs: Vec<Emitter>| {
            if let (Step::Receive(edge), true) = (step, with_upstream) {
                // It stays a link of its own, which counts the rows.
                inputs = vec![self.add(job, job.fragment(edge.upstream)?, ending, true)?];
            }
            let input = input_of(step);
            let rows_in = input.is_some().then(|| job.rows_in(fragment.id().0));
            let input = input.filter(|_| inputs.is_empty());
            let link = self.links.len();
            let (feeders, types): (Vec<usize>, Vec<Vec<ColumnType>>) = inputs.into_iter().unzip();
            for (input, feeder) in feeders.into_iter().enumerate() {
                self.links[feeder].consumer = Some((link - feeder, input));
            }
            self.inputs.extend(input.map(|input| (input, link)));
            let stage = match step {
                Step::Operator(node) => compile(job, fragment, node, &types, ending)?,
                Step::Receive(_) | Step::PassThrough => Box::new(PassThrough),
            };
            self.links.push(Link {
                stage,
                consumer: None,
                rows_in,
                table: match step {
                    Step::Operator(node) if !node.has(Flag::Materialize) => first_table(node),
                    _ => None,
                },
            });
            Ok((link, job.step_types(step, &types)?))
        })
    }

    /// The inputs, in the order by which [`Self::push`] numbers them.
    pub fn inputs(&self) -> impl Iterator<Item = &PipelineInput> {
        self.inputs.iter().map(|(input, _)| input)
    }

    /// Takes a batch on one input.
    pub fn push(
        &mut self,
        input: usize,
        batch: ChangeBatch,
        output: &mut dyn Output,
    ) -> Result<()> {
        let link = self.inputs[input].1;
        Downstream {
            links: &mut self.links,
            consumer: Some((link + 1, 0)),
            table: None,
            output,
        }
        .emit(batch)
    }

    /// Ends the step: updates state and emits the remaining changes.
    pub fn finish(
        &mut self,
        transaction: &mut FlowTransaction,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut rest = self.links.as_mut_slice();
        while let Some(link) = rest.split_off_first_mut() {
            link.stage.finish(
                transaction,
                &mut Downstream {
                    links: rest,
                    consumer: link.consumer,
                    table: link.table,
                    output,
                },
            )?;
        }
        Ok(())
    }
}

/// All that comes after one link.
struct Downstream<'a> {
    links: &'a mut [Link],
    consumer: Option<(usize, usize)>,
    table: Option<u32>,
    output: &'a mut dyn Output,
}

impl Output for Downstream<'_> {
    fn emit(&mut self, batch: ChangeBatch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        if let Some(table) = self.table {
            self.output.observe(table, &batch);
        }
        let Some((distance, input)) = self.consumer else {
            return self.output.emit(batch);
        };
        let (before, links) = self.links.split_at_mut(distance);
        let Link {
            stage,
            consumer,
            table,
            rows_in,
        } = &mut before[distance - 1];
        if let Some(counter) = rows_in {
            counter.fetch_add(batch.len() as u64, Ordering::Relaxed);
        }
        stage.push(
            input,
            batch,
            &mut Downstream {
                links,
                consumer: *consumer,
                table: *table,
                output: self.output,
            },
        )
    }

    fn failures(&mut self) -> &mut Failures {
        self.output.failures()
    }
}

fn input_of(step: &Step<JobOperator>) -> Option<PipelineInput> {
    match step {
        Step::Operator(node) => match node.operator() {
            JobOperator::Query {
                operator: Operator::Scan { relation, columns },
                ..
            } => Some(PipelineInput::Scan {
                relation: *relation,
                columns: columns.clone(),
            }),
            _ => None,
        },
        Step::Receive(edge) => Some(PipelineInput::Edge(edge.clone())),
        Step::PassThrough => None,
    }
}

fn compile(
    job: &Job,
    fragment: &Fragment<JobOperator>,
    node: &Node<JobOperator>,
    inputs: &[Vec<ColumnType>],
    ending: &mut Ending,
) -> Result<Box<dyn Stage>> {
    let tables = StateTables::of(node, job.vnode_count(fragment.id())?);
    let operator = match (node.operator(), ending) {
        (JobOperator::Query { operator, .. }, _) => operator,
        (JobOperator::Emit { .. }, _) | (JobOperator::Materialize { .. }, Ending::Unstored) => {
            return Ok(Box::new(PassThrough));
        }
        (
            JobOperator::Materialize {
                key,
                types,
                is_unique,
            },
            Ending::Stored(gate),
        ) => {
            let shape = ViewShape::new(types, key, *is_unique);
            let stage = Materialize::new(shape, job.own_table()?, &tables, gate.take())?;
            return Ok(Box::new(stage));
        }
    };
    stage_of(operator, inputs, tables)
}

fn stage_of(
    operator: &Operator,
    inputs: &[Vec<ColumnType>],
    tables: StateTables,
) -> Result<Box<dyn Stage>> {
    Ok(match (operator, inputs) {
        (Operator::Scan { .. }, []) | (Operator::Union, [_, ..]) => Box::new(PassThrough),
        (Operator::Filter(predicate), [input]) => Box::new(Filter(Evaluator::new(
            std::slice::from_ref(predicate),
            input,
        )?)),
        (Operator::Project(expressions), [input]) => {
            Box::new(Project(Evaluator::new(expressions, input)?))
        }
        (Operator::Unit, []) => Box::new(Unit::new(&tables)?),
        (Operator::Expand(rows), [input]) => {
            let rows = rows.iter().map(|row| Evaluator::new(row, input));
            Box::new(Expand(rows.collect::<sluicedb_expr::Result<_>>()?))
        }
        (Operator::Join(join), [left, right]) => {
            Box::new(HashJoin::new(join, [left, right], tables)?)
        }
        (Operator::Aggregate(aggregate), [input]) => {
            Box::new(HashAggregate::new(aggregate, input, tables)?)
        }
        (Operator::Top(top), [input]) => Box::new(TopRows::new(top, input, tables)?),
        (Operator::Unnest(arrays), [input]) => Box::new(Unnest::new(arrays, input)?),
        (Operator::Window(window), [input]) => Box::new(WindowRows::new(window, input, tables)?),
        (Operator::Session(session), [input]) => Box::new(Sessions::new(session, input, tables)?),
        (Operator::Threshold(threshold), [rows, bound]) => {
            Box::new(ThresholdRows::new(*threshold, [rows, bound], &tables)?)
        }
        (Operator::Collect(collect), [input]) => {
            Box::new(CollectValues::new(collect, input, tables)?)
        }
        (Operator::Expiring(expiring), [inputs @ .., bounds]) => {
            let inner = stage_of(&expiring.operator, inputs, tables.clone())?;
            Box::new(ExpiringState::new(
                expiring,
                inner,
                (inputs, bounds),
                &tables,
            )?)
        }
        _ => return Err(Error::Plan("an operator has the wrong number of inputs")),
    })
}
