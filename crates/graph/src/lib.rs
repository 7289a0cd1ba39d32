//! Cuts stream plans into fragments and schedules them on workers.
//!
//! The planner is generic over the operator type and never looks inside an operator. It knows
//! nothing of rows, storage or SQL, and it runs nothing.
//!
//! | Step | Result | Adds |
//! |---|---|---|
//! | [`Plan::cut`] | [`StreamFragmentGraphProto`] | Fragments and edges, numbered from 0 |
//! | [`StreamFragmentGraph::new`] | [`StreamFragmentGraph`] | The job and global ids |
//! | [`CompleteStreamFragmentGraph::new`] | [`CompleteStreamFragmentGraph`] | Edges to existing jobs, if any |
//! | [`CompleteStreamFragmentGraph::seal`] | [`SealedGraph`] | A vnode count for each fragment. Store this form |
//! | [`SealedGraph::schedule`], [`Schedule::new`] | [`Schedule`] | A worker for each vnode |
//!
//! # Promises
//!
//! - The same input gives the same output, in the same order, on every platform.
//! - Only a [`Schedule`] depends on the number of workers. State is keyed by vnode, so a rescale
//!   reassigns vnodes, as few as possible, and never rehashes.
//! - A malformed graph is an [`Error`]. Deserialising makes the same checks as building.
//! - Planning takes near-linear time. Graphs are flat lists and nothing recurses, so a plan may
//!   be of any depth.
//!
//! # Example
//!
//! ```
//! use std::collections::BTreeMap;
//! use sluicedb_graph::*;
//!
//! #[derive(serde::Serialize, serde::Deserialize, Debug)]
//! enum Op { Scan, Join, Count, Materialize }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // A plan is built from its leaves up. The last node is its root.
//! let mut plan = Plan::new();
//! let orders = plan.add(Node::new(Op::Scan).scan(Scan::new(TableId(1))), []);
//! let users = plan.add(Node::new(Op::Scan).scan(Scan::new(TableId(2))), []);
//! let left = plan.exchange(orders, Exchange::hash([1]));
//! let right = plan.exchange(users, Exchange::hash([0]));
//! let join = Node::new(Op::Join).state_table("left", "int,int").state_table("right", "int");
//! let join = plan.add(join, [left, right]);
//! let gathered = plan.exchange(join, Exchange::single());
//! let count = plan.add(Node::new(Op::Count).state_table("groups", "int"), [gathered]);
//! plan.add(Node::new(Op::Materialize).materialize(), [count]);
//!
//! // Cut it, take global ids from the catalog's counter, seal it and store it.
//! let mut ids = IdAllocator::starting_at(100);
//! let job = StreamingJob::new(TableId(3), "order_count", JobKind::View);
//! let graph = StreamFragmentGraph::new(&mut ids, plan.cut()?, &job)?;
//! let stored = serde_json::to_string(&CompleteStreamFragmentGraph::new(graph).seal()?)?;
//! assert_eq!(ids.next_id(), 107);
//!
//! // At each start, schedule it on the workers at hand.
//! let sealed: SealedGraph<Op> = serde_json::from_str(&stored)?;
//! let schedule = sealed.schedule(4)?;
//!
//! // Fragments come upstream first, and `fold` visits a node after its inputs.
//! let mut built: BTreeMap<FragmentId, String> = BTreeMap::new();
//! for fragment in sealed.fragments() {
//!     let output = fragment.fold(|step, inputs: Vec<String>| {
//!         Ok::<_, Error>(match step {
//!             Step::Operator(node) => {
//!                 let tables: Vec<u32> = node.state_tables().iter().map(|t| t.id.0).collect();
//!                 format!("{:?}{tables:?}({})", node.operator(), inputs.join(", "))
//!             }
//!             Step::Receive(edge) => {
//!                 let Exchange { dispatcher, key_columns, .. } = &edge.exchange;
//!                 format!("{dispatcher:?}{key_columns:?} {}", built[&edge.upstream])
//!             }
//!             Step::PassThrough => inputs.concat(),
//!         })
//!     })?;
//!     built.insert(fragment.id(), output);
//! }
//! assert_eq!(
//!     built[&sealed.root_fragment_id()],
//!     "Materialize[](Count[106](Simple[] Join[104, 105](Hash[1] Scan[](), Hash[0] Scan[]())))"
//! );
//!
//! // A row on a hash edge goes to the worker that owns its vnode in the downstream fragment.
//! let join = schedule.placement(FragmentId(102)).ok_or("no such fragment")?;
//! assert_eq!(join.distribution(), Distribution::Hash(VnodeCount::DEFAULT));
//! let vnode = vnode_of(b"user 7", join.vnode_count());
//! assert_eq!(join.worker_of(vnode), vnode.index() / 64);
//!
//! let root = schedule.placement(sealed.root_fragment_id()).ok_or("no such fragment")?;
//! assert_eq!(root.distribution(), Distribution::Singleton);
//! # Ok(())
//! # }
//! ```

mod complete;
mod distribution;
mod error;
mod exchange;
mod fit;
mod fragment;
mod graph;
mod groups;
mod ids;
mod job;
mod node;
mod placement;
mod plan;
mod render;
mod schedule;
mod sealed;
mod snapshot;
mod tables;
mod topology;
mod vnode;

pub use complete::{CompleteStreamFragmentGraph, ExternalEdge};
pub use distribution::Distribution;
pub use error::Error;
pub use exchange::{Dispatcher, Exchange, StreamFragmentEdge};
pub use fit::StateFit;
pub use fragment::{Fragment, FragmentNode, Step};
pub use graph::StreamFragmentGraph;
pub use ids::{ColumnId, FragmentId, IdAllocator, TableId};
pub use job::{Column, JobKind, StreamingJob};
pub use node::{Flag, Node, Scan, ScanMode, StateTable};
pub use placement::Placement;
pub use plan::{NodeId, Plan, StreamFragmentGraphProto};
pub use schedule::{Schedule, VnodeMove};
pub use sealed::SealedGraph;
pub use snapshot::SnapshotBackfillInfo;
pub use tables::InternalTable;
pub use vnode::{Vnode, VnodeCount, vnode_of};
