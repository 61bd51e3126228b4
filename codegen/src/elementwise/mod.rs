//! Elementwise kernels: which variant serves some operands, and how it is launched.

mod render;
mod rules;
mod tiles;
mod variant;

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;

pub use render::ElementwiseKernel;
pub use variant::{Blocking, Variant};

use crate::kernel::{Geometry, Launchable, Parameters, Source, Spec};
use crate::layout::{Constants, MAX_RANK, Operand, Walk};
use crate::op::{OpError, Program};

/// An op applied to operands that have been checked.
pub struct Elementwise<'a> {
    program: &'a Program,
    /// One for each of the program's slots.
    operands: &'a [Operand<'a>],
    count: usize,
    /// Empty if the variant is flat.
    walk: Walk,
    /// The elements before the first vector.
    head: usize,
    variant: Variant,
}

impl<'a> Elementwise<'a> {
    /// Plans by the default rules, and lends the plan to `then`, since it is too large to move cheaply.
    ///
    /// Every operand must broadcast to `shape`, and those that are written must have exactly that shape.
    #[inline]
    pub fn with<R>(
        program: &'a Program,
        operands: &'a [Operand<'a>],
        shape: &[usize],
        then: impl FnOnce(&mut Elementwise<'a>) -> R,
    ) -> R {
        let count = shape.iter().product();
        let mut planned = Elementwise {
            program,
            operands,
            count,
            walk: Walk::default(),
            head: 0,
            variant: Variant::default(),
        };
        planned.choose_variant(shape);
        then(&mut planned)
    }

    /// Lends the kernel's description to `then`.
    #[inline]
    fn with_kernel<R>(&self, then: impl FnOnce(&ElementwiseKernel) -> R) -> R {
        then(&ElementwiseKernel {
            program: self.program,
            variant: &self.variant,
            constants: Constants(&[&self.walk]),
        })
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Replaces the default blocking by one of [`Self::candidates`].
    #[inline]
    pub fn set_blocking(&mut self, blocking: Blocking) {
        self.variant.blocking = blocking;
    }

    /// How many tiles there are along each axis.
    fn tile_counts(&self, tile: [usize; 2]) -> ArrayVec<usize, MAX_RANK> {
        let mut counts: ArrayVec<usize, MAX_RANK> = self.walk.sizes().collect();
        counts.iter_mut().zip(tile).for_each(|(size, side)| *size = size.div_ceil(side));
        counts
    }
}

impl Launchable for Elementwise<'_> {
    #[inline]
    fn geometry(&self) -> Geometry {
        let Variant { width, blocking, .. } = self.variant;
        let blocks = match blocking.tile(width) {
            None => self.count.div_ceil(blocking.elements(width)),
            Some(tile) => self.tile_counts(tile).iter().product(),
        };
        Geometry::new([blocks, 1, 1], [blocking.threads.into(), 1, 1])
    }

    #[inline]
    fn put_parameters(&self, parameters: &mut Parameters) {
        let Variant { flat, index, width, blocking, .. } = self.variant;
        let put_index = |parameters: &mut Parameters, value: usize| {
            parameters.next();
            index.put(value as i64, parameters);
        };
        match blocking.tile(width) {
            None if flat => put_index(parameters, self.count),
            None => {
                index.put_space(self.walk.sizes(), parameters);
                put_index(parameters, self.head);
            }
            Some(tile) => {
                index.put_space(self.tile_counts(tile).iter().copied(), parameters);
                self.walk.sizes().take(2).for_each(|size| put_index(parameters, size));
            }
        }
        for (position, operand) in self.operands.iter().enumerate() {
            match flat {
                true => operand.put_data(0, parameters),
                false => Walk::put_operand(&[&self.walk], self.operands, position, index, parameters),
            }
        }
    }
}

impl Spec for Elementwise<'_> {
    const FAMILY: &'static str = ElementwiseKernel::FAMILY;

    fn render(&self) -> Result<Source, OpError> {
        self.with_kernel(|kernel| kernel.render())
    }
}

impl Hash for Elementwise<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.with_kernel(|kernel| kernel.hash(state));
    }
}

impl fmt::Display for Elementwise<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_kernel(|kernel| kernel.fmt(f))
    }
}
