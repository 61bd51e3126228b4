//! Reductions: which variant folds some operands, and how it is launched.
//!
//! The launch's shape fixes the order of operations. It depends on shapes and strides alone, never on the
//! device or on addresses, so results repeat bit for bit.

mod render;
mod rules;

use arrayvec::ArrayVec;

pub use render::ReductionKernel;

use crate::dtype::DType;
use crate::kernel::{Geometry, Launchable, Parameters};
use crate::layout::{Access, Constants, Index, MAX_OPERANDS, Operand, Walk};
use crate::op::Program;

/// What is folded, and how.
///
/// The state of a fold has one component, or two if it tracks an index. `combine` takes two states and
/// gives one.
#[derive(Clone, Copy)]
pub struct Reducer<'a> {
    /// Turns the first inputs into the first component. Any other input is a component as it is.
    pub map: Option<&'a Program>,
    #[allow(missing_docs)]
    pub combine: &'a Program,
    /// The bytes of each component's identity, in the dtype that the component computes in.
    pub identity: &'a [[u8; 16]],
}

impl Reducer<'_> {
    /// The dtype of each component.
    pub fn state(&self) -> impl Iterator<Item = DType> {
        self.combine.results().map(|slot| slot.dtype)
    }
}

#[derive(Clone, Debug, Hash)]
struct Variant {
    /// Whether vectors run through the folded axes, and not the kept ones.
    folds_inner: bool,
    index: Index,
    width: u8,
    ragged: bool,
    threads: u16,
    unroll: u8,
    /// One for each input.
    accesses: ArrayVec<Access, MAX_OPERANDS>,
}

/// One launch of a reduction, over operands that have been checked.
pub struct Reduction<'a> {
    reducer: Reducer<'a>,
    /// The inputs, then outputs for the last components of the state.
    operands: &'a [Operand<'a>],
    inner: Walk,
    outer: Walk,
    variant: Variant,
    /// The threads that share an output.
    team: usize,
}

impl<'a> Reduction<'a> {
    /// Every operand must broadcast to `shape`. The outputs have its rank, and size 1 along the `folded` axes.
    pub fn new(
        reducer: Reducer<'a>,
        operands: &'a [Operand<'a>],
        shape: &[usize],
        folded: u8,
    ) -> Reduction<'a> {
        rules::plan(reducer, operands, shape, folded)
    }

    /// Lends its kernel to `then`. With more than one of `slices`, the outputs must be contiguous, and each slice
    /// writes its own after those of the one before.
    pub fn with_kernel<R>(&self, slices: usize, then: impl FnOnce(&ReductionKernel) -> R) -> R {
        then(&ReductionKernel { reduction: self, slices, constants: Constants(&[&self.inner, &self.outer]) })
    }

    fn kept(&self) -> &Walk {
        if self.variant.folds_inner { &self.outer } else { &self.inner }
    }

    fn folded(&self) -> &Walk {
        if self.variant.folds_inner { &self.inner } else { &self.outer }
    }

    fn inputs(&self) -> usize {
        self.variant.accesses.len()
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        let index = self.variant.index;
        index.put_space(self.inner.sizes(), parameters);
        index.put_space(self.outer.sizes(), parameters);
        for (bytes, dtype) in self.reducer.identity.iter().zip(self.reducer.state()) {
            parameters.next();
            parameters.put_bytes(&bytes[..dtype.compute().size()]);
        }
        for position in 0..self.inputs() {
            Walk::put_operand(&[&self.inner, &self.outer], self.operands, position, index, parameters);
            self.outer.strides(position).for_each(|stride| index.put(stride, parameters));
        }
        for position in self.inputs()..self.operands.len() {
            Walk::put_operand(&[self.kept(), self.folded()], self.operands, position, index, parameters);
        }
    }

    fn geometry(&self, slices: usize) -> Geometry {
        let Variant { folds_inner, threads, .. } = self.variant;
        let teams = usize::from(threads) / self.team;
        let block = if folds_inner { [self.team, teams, 1] } else { [teams, self.team, 1] };
        Geometry::new([self.blocks(), slices, 1], block)
    }

    /// The blocks of one slice.
    fn blocks(&self) -> usize {
        let Variant { folds_inner, width, threads, .. } = self.variant;
        let outputs_per_team = if folds_inner { 1 } else { usize::from(width) };
        self.kept().count().div_ceil(usize::from(threads) / self.team * outputs_per_team)
    }
}

impl Launchable for ReductionKernel<'_> {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        self.reduction.geometry(self.slices)
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.reduction.put_parameters(parameters);
    }
}
