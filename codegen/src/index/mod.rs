//! The kernels that take and scatter by index along one axis.

mod render;
mod shapes;

use arrayvec::ArrayVec;
pub use shapes::{along_shape, taken_shape};

use crate::kernel::{Alarm, Geometry, IndexCheck, Launchable, Parameters};
use crate::layout::{Access, Index, Operand, WIDEST_ACCESS, Walk};
use crate::op::Program;
use crate::parameters;

/// What a bad index must be, in the words of its error.
pub const RULE: &str =
    "an index must be less than the size of its axis, and a negative one counts from the end";

const THREADS: usize = 256;
/// A take waits for its indices and then for its elements, so each thread has several on their way.
const TAKEN_VECTORS: usize = 4;
const MOST_OPERANDS: usize = 6;

// The places among a kernel's operands of the two that move in vectors. Any others follow.
const WRITTEN: usize = 0;
const READ: usize = 1;
const MOVED: usize = 2;

parameters! {
    /// The axis that indices pick along, of index/picks.cuh.
    #[derive(Clone, Copy)]
    pub struct Picked { pub(crate) size: i64, pub(crate) stride: i64, pub(crate) alarm: Alarm }

    /// How far the operands of a sorted scatter step along that axis, of index/scatter.cuh.
    #[derive(Clone, Copy)]
    #[allow(missing_docs)]
    pub struct Steps { pub count: i64, pub of_source: i64, pub of_indices: i64, pub of_sorted: i64 }
}

impl Picked {
    /// For the `indices` of the call `op`.
    pub fn new(op: &'static str, size: usize, stride: i64) -> Picked {
        Picked { size: size as i64, stride, alarm: Alarm(IndexCheck { op, operand: "indices", rule: RULE }) }
    }
}

/// How a scatter combines an element with what is there. Without one it replaces that.
#[derive(Clone, Copy, Hash)]
pub struct Combine<'a> {
    #[allow(missing_docs)]
    pub program: &'a Program,
    /// Whether it is a plain sum, for which a GPU has atomic instructions.
    pub is_addition: bool,
}

/// What a kernel does. Its operands are what is written, what is read and the indices.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    /// What is read has a stride of 0 along the picked axis.
    Take,
    /// A scatter to places that no two indices share. In any scatter, what is written has that stride of 0.
    Direct(Option<Combine<'a>>),
    #[allow(missing_docs)]
    Atomic(Option<Combine<'a>>),
    /// It also takes the sorted positions, where each came from, and a counter along the axis. Only that has a stride there.
    Sorted(Option<Combine<'a>>, Steps),
}

/// One launch.
pub struct IndexKernel<'a> {
    way: Way<'a>,
    picked: Picked,
    operands: &'a [Operand<'a>],
    /// Its first axis counts vectors.
    walk: Walk,
    index: Index,
    width: usize,
}

impl<'a> IndexKernel<'a> {
    /// Every operand must broadcast to `shape`.
    pub fn new(
        way: Way<'a>,
        picked: Picked,
        operands: &'a [Operand<'a>],
        shape: &[usize],
    ) -> IndexKernel<'a> {
        let mut walk = Walk::default();
        let leader = if let Way::Direct(_) | Way::Atomic(_) = way { READ } else { WRITTEN };
        walk.cover(shape, u8::MAX, operands, leader);
        let index = Index::covering(walk.count(), operands);
        let mut kernel = IndexKernel { way, picked, operands, walk, index, width: 1 };

        let largest = operands[..MOVED].iter().map(|operand| operand.dtype.size()).max().unwrap_or(1);
        let widths = (0..=(WIDEST_ACCESS / largest).ilog2()).rev().map(|bits| 1 << bits);
        kernel.width = widths.into_iter().find(|&width| kernel.has_vectors_of(width)).unwrap_or(1);
        let fastest = &mut kernel.walk.axes[0];
        fastest.size /= kernel.width;
        fastest.strides.iter_mut().for_each(|stride| *stride *= kernel.width as i64);
        kernel
    }

    /// Whether this many neighbours share an index, and are one aligned access where they are read and written.
    fn has_vectors_of(&self, width: usize) -> bool {
        let [fastest, slower @ ..] = &self.walk.axes[..] else { return false };
        let source_step = if let Way::Sorted(_, steps) = self.way { steps.of_source } else { 0 };
        let steps = slower
            .iter()
            .flat_map(|axis| &axis.strides[..MOVED])
            .copied()
            .chain([self.picked.stride, source_step]);
        let starts_aligned = |position: usize| {
            let operand = &self.operands[position];
            let start = operand.start(Walk::moved(&[&self.walk], position));
            operand.layout().is_some() && start.is_multiple_of((width * operand.dtype.size()) as u64)
        };
        !matches!(self.way, Way::Atomic(_))
            && fastest.size.is_multiple_of(width)
            && fastest.strides[..MOVED] == [1; MOVED]
            && fastest.strides[MOVED..].iter().all(|&stride| stride == 0)
            && steps.into_iter().all(|step| step % width as i64 == 0)
            && (0..MOVED).all(starts_aligned)
    }

    /// Whether there is nothing for it to do.
    pub fn is_empty(&self) -> bool {
        self.walk.count() == 0
    }

    fn combine(&self) -> Option<Combine<'a>> {
        match self.way {
            Way::Take => None,
            Way::Direct(combine) | Way::Atomic(combine) | Way::Sorted(combine, _) => combine,
        }
    }

    fn accesses(&self) -> ArrayVec<Access, MOST_OPERANDS> {
        let access = |operand: &Operand| if operand.is_uniform() { Access::Uniform } else { Access::Strided };
        self.operands.iter().map(access).collect()
    }
}

impl Launchable for IndexKernel<'_> {
    fn geometry(&self) -> Geometry {
        let of_thread = if let Way::Take = self.way { TAKEN_VECTORS } else { 1 };
        Geometry::new([self.walk.count().div_ceil(THREADS * of_thread), 1, 1], [THREADS, 1, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.index.put_space(self.walk.sizes(), parameters);
        parameters.push(&self.picked);
        if let Way::Sorted(_, steps) = &self.way {
            parameters.push(steps);
        }
        for position in 0..self.operands.len() {
            Walk::put_operand(&[&self.walk], self.operands, position, self.index, parameters);
        }
    }
}
