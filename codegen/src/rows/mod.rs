//! Row ops: how a row is spread over threads, and the launches that run an op on it.
//!
//! The order of operations depends on shapes and strides, and on whether the GPU has clusters. It never depends on
//! addresses, so results repeat bit for bit.

mod frame;
mod render;
mod rules;

use std::fmt::Display;
use std::hash::Hasher;

use arrayvec::ArrayVec;
pub use frame::Frame;
pub use render::RowKernel;

use self::rules::{Scope, Spread};
use crate::dtype::DType;
use crate::ir::graph::{Action, Graph};
use crate::kernel::{Address, Alarm, Geometry, IndexCheck, Launchable, Limits, Parameters, WARP_SIZE};
use crate::layout::{Access, Index, MAX_OPERANDS, Nested, Operand, Place, Walk};
use crate::op::signature::{Role, SlotSet};
use crate::op::{Op, OpError, Program};
use crate::parameters;

/// The most parameters and results of a row op. The lengths and the positions are operands too.
pub const MAX_ROW_SLOTS: usize = MAX_OPERANDS - 2;

/// What a bad index must be, in the words of its error.
pub const INDEX_RULE: &str = "an index must be at least 0 and less than the row's length";
const LENGTH_RULE: &str = "a length must be from 0 to the size of the row's axes";

/// The first architecture that has clusters.
const CLUSTER_CAPABILITY: u32 = 90;

parameters! {
    /// Of rows/team.cuh.
    struct Division { workspace: Address, round_bytes: i64, lane_bits: u32, parts: u32, pass: u32 }
    /// Of rows/sums.cuh.
    struct Shares { address: Address, teams: i64 }
}

/// A C++ struct that takes the op's last result in place of memory. Its `take` is given tiles of whole vectors of
/// [`SINK_WIDTH`], whose warps lie along the row.
pub trait Sink: Display {
    /// The header that it needs.
    fn header(&self) -> &'static str;
    /// C++ that names its type `Sink`.
    fn definition(&self) -> String;
    /// Hashes all that its code depends on.
    fn hash_type(&self, state: &mut dyn Hasher);
    /// Adds it as the kernel's next parameter.
    fn put(&self, parameters: &mut Parameters);
    /// How many neighbouring elements it needs in neighbouring lanes, if the row has more than that.
    fn block(&self) -> usize;
    /// Whether it folds an `f32` over the row.
    fn folds(&self) -> bool;
}

/// The length of a row that goes to a sink must be a multiple of this.
pub const SINK_WIDTH: usize = 8;

/// One call of a row op, over operands that have been checked.
#[derive(Clone, Copy)]
pub struct RowCall<'a> {
    /// It names the call in the error for a bad index.
    pub op: &'a Op,
    #[allow(missing_docs)]
    pub program: &'a Program,
    #[allow(missing_docs)]
    pub frame: &'a Frame,
    /// One for each slot, with all of the frame's axes, but none for a result that goes to the `sink`.
    pub operands: &'a [Operand<'a>],
    /// Integers that say where each row ends.
    pub lengths: Option<Operand<'a>>,
    #[allow(missing_docs)]
    pub sink: Option<&'a dyn Sink>,
    /// The results that are added up over all the rows. Their operands are only stand-ins.
    pub summed: SlotSet,
}

impl<'a> RowCall<'a> {
    pub(crate) fn graph(&self) -> Result<&'a Graph, OpError> {
        if self.program.slots.len() > MAX_ROW_SLOTS {
            return Err(OpError::TooManyOperands { op: self.program.name.clone(), limit: MAX_ROW_SLOTS });
        }
        self.program.graph()
    }

    /// How it computes: the widest type of its operands, and that of its running results if it has any.
    pub fn dtypes(&self) -> Result<(DType, Option<DType>), OpError> {
        let graph = self.graph()?;
        let states = graph.exchanges().flat_map(|exchange| exchange.values(graph));
        let accumulator =
            states.map(|value| graph[value].dtype).max_by_key(|dtype| (dtype.kind(), dtype.size()));
        Ok((self.program.compute_dtype(), accumulator))
    }

    pub(crate) fn length_check(&self) -> Option<IndexCheck> {
        self.lengths.map(|_| self.check("lengths", LENGTH_RULE))
    }

    /// Only a declared op's names last long enough to be given.
    pub(crate) fn index_check(&self, graph: &Graph) -> Option<IndexCheck> {
        let parameter = |mut index| {
            if let Action::Cast(_) = graph.action(index) {
                index = graph.steps[graph[index].step].inputs[0];
            }
            if let Action::Operand(slot) = graph.action(index) { Some(slot) } else { None }
        };
        let slot = graph.indices().map(parameter).reduce(|a, b| a.filter(|_| a == b))?;
        let named =
            |slot: usize| Some(&self.op.declared()?.function.signature.parameters.get(slot)?.name[..]);
        Some(self.check(slot.and_then(named).unwrap_or("row[index]"), INDEX_RULE))
    }

    fn check(&self, operand: &'static str, rule: &'static str) -> IndexCheck {
        let op = self.op.declared().map_or("expression", |definition| &definition.name);
        IndexCheck { op, operand, rule }
    }
}

#[derive(Clone, Debug, Hash)]
struct Variant {
    scope: Scope,
    across: bool,
    index: Index,
    width: u8,
    count: u8,
    /// One for each slot, and then for the lengths.
    accesses: ArrayVec<Access, MAX_OPERANDS>,
}

/// A call with its kernel chosen.
pub struct Rows<'a> {
    call: RowCall<'a>,
    graph: &'a Graph,
    /// Those of `variant.accesses`, and then the positions along the row.
    operands: &'a [Operand<'a>],
    inner: &'a Walk,
    outer: &'a Walk,
    variant: Variant,
    spread: Spread,
    /// Whether the parts of a row meet only between launches.
    is_split: bool,
    /// How many sets of rows that share their warps are worked on at once. Only a kernel that sums takes several in turn.
    teams: usize,
}

impl Rows<'_> {
    /// Lengths beyond this matter to the rules only by their remainders, and by the index width that they need.
    pub const SETTLED_SIZE: usize = rules::LONGEST_ON_CHIP + 1;

    /// Chooses the kernel, which is the same for every target. Only its launches differ.
    ///
    /// It is lent to `then`, as its walks are too large to move.
    pub fn with<R, E: From<OpError>>(
        call: RowCall,
        limits: Limits,
        then: impl FnOnce(&Rows) -> Result<R, E>,
    ) -> Result<R, E> {
        let RowCall { program, frame, .. } = call;
        let graph = call.graph()?;
        let counter = |axes| Operand {
            name: "",
            dtype: DType::U64,
            role: Role::Index,
            place: Place::Index { axes, first: 0 },
        };
        let row_numbers = call.sink.map(|_| counter(!frame.axes));
        let mut operands = ArrayVec::<Operand, MAX_OPERANDS>::new();
        operands.extend(call.operands.iter().copied().chain(row_numbers).chain(call.lengths));
        operands.push(counter(frame.axes));

        // The positions lead the inner walk, so that a row is in row-major order however it lies in memory.
        let leader = rules::leader(program, call.operands);
        let mut inner = Walk::default();
        let mut outer = Walk::default();
        inner.cover(&frame.shape, frame.axes, &operands, operands.len() - 1);
        outer.cover(&frame.shape, !frame.axes, &operands, leader);

        let (variant, spread) = rules::choose(&call, graph, &operands, [&inner, &outer], leader);
        let has_clusters = limits.target.capability() >= Some(CLUSTER_CAPABILITY);
        let is_split = variant.scope == Scope::Grid || variant.scope == Scope::Cluster && !has_clusters;
        let groups = outer.count().div_ceil(WARP_SIZE / spread.lanes);
        let teams = if call.summed.is_empty() {
            groups
        } else {
            rules::summing_teams(&variant, spread, groups, limits)
        };
        then(&Rows {
            call,
            graph,
            operands: &operands,
            inner: &inner,
            outer: &outer,
            variant,
            spread,
            is_split,
            teams,
        })
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.outer.count() == 0
    }

    /// The scratch memory that its launches need.
    pub fn workspace_bytes(&self) -> usize {
        self.round_bytes().saturating_mul(self.rounds())
    }

    /// How many rows of partial sums it leaves for each result that is summed.
    pub fn shares(&self) -> usize {
        self.teams * self.rows_of_warp()
    }

    /// Its launches in order, which are all of one kernel. `shares` has an address for each result that is summed.
    pub fn launches<'s>(&'s self, workspace: u64, shares: &'s [u64]) -> impl Iterator<Item = RowKernel<'s>> {
        let writes =
            |is_row| self.graph.outputs.iter().any(|&(slot, _)| self.call.program.is_row(slot) == is_row);
        let mut passes = 0..1;
        if self.is_split {
            passes.end = 2 * self.rounds() + 1 + usize::from(writes(false));
        }
        let idle = (self.is_split && !writes(true)).then_some(2 * self.rounds());
        passes.filter(move |&pass| Some(pass) != idle).map(move |pass| RowKernel {
            rows: self,
            workspace,
            shares,
            pass,
        })
    }

    fn nested(&self) -> Nested<'_> {
        Nested {
            inner: self.inner,
            outer: self.outer,
            inner_index: self.variant.index,
            outer_index: Index::I64,
        }
    }

    fn rounds(&self) -> usize {
        self.graph.rounds() + usize::from(self.call.sink.is_some_and(Sink::folds))
    }

    fn round_bytes(&self) -> usize {
        if !self.is_split {
            return 0;
        }
        let states = (self.row_groups() * self.rows_of_warp()).saturating_mul(self.spread.parts + 1);
        states.saturating_mul(rules::cell_bytes(self.graph)).next_multiple_of(size_of::<u128>())
    }

    fn rows_of_warp(&self) -> usize {
        WARP_SIZE / self.spread.lanes
    }

    /// How many sets of rows there are that share their warps.
    fn row_groups(&self) -> usize {
        self.outer.count().div_ceil(self.rows_of_warp())
    }
}

impl Launchable for RowKernel<'_> {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        let rows = self.rows;
        let Spread { warps, parts, .. } = rows.spread;
        let blocks = match rows.variant.scope {
            Scope::Warp => rows.teams.div_ceil(warps),
            _ if self.pass % 2 == 1 => rows.teams,
            _ => rows.teams.saturating_mul(parts),
        };
        let cluster = if rows.is_split { 1 } else { parts };
        Geometry { cluster: [cluster, 1, 1], ..Geometry::new([blocks, 1, 1], [warps * WARP_SIZE, 1, 1]) }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        let rows = self.rows;
        let Rows { call, operands, variant, spread, .. } = rows;
        rows.nested().put_spaces(parameters);
        parameters.push(&Division {
            workspace: Address(self.workspace),
            round_bytes: rows.round_bytes() as i64,
            lane_bits: spread.lanes.ilog2(),
            parts: spread.parts as u32,
            pass: self.pass as u32,
        });
        for position in 0..variant.accesses.len() {
            rows.nested().put_operand(operands, position, parameters);
        }
        for check in call.length_check().into_iter().chain(call.index_check(rows.graph)) {
            parameters.push(&Alarm(check));
        }
        if let Some(sink) = call.sink {
            sink.put(parameters);
        }
        for &address in self.shares {
            parameters.push(&Shares { address: Address(address), teams: rows.shares() as i64 });
        }
    }
}
