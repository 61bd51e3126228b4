//! Reductions: which variant folds some operands, and how it is launched.
//!
//! The launch's shape fixes the order of operations. It depends on shapes and strides alone, never on the
//! device or on addresses, so results repeat bit for bit.

mod reducer;
mod render;
mod rules;

use arrayvec::ArrayVec;

pub use reducer::Reducer;
pub use render::ReductionKernel;

use crate::kernel::{Geometry, Launchable, Parameters};
use crate::layout::{Access, Constants, Index, MAX_OPERANDS, Nested, Operand, Walk};

/// The most components of a fold's state.
pub const MAX_COMPONENTS: usize = 8;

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
    /// The inputs, then the outputs.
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

    fn nested(&self) -> Nested<'_> {
        let index = self.variant.index;
        Nested { inner: &self.inner, outer: &self.outer, inner_index: index, outer_index: index }
    }

    fn inputs(&self) -> usize {
        self.variant.accesses.len()
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        let index = self.variant.index;
        self.nested().put_spaces(parameters);
        for (bytes, dtype) in self.reducer.identity.iter().zip(self.reducer.state()) {
            parameters.next();
            parameters.put_bytes(&bytes[..dtype.compute().size()]);
        }
        if let Some((_, divisor)) = self.reducer.finish {
            parameters.push(&divisor);
        }
        for position in 0..self.inputs() {
            self.nested().put_operand(self.operands, position, parameters);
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
