//! Elementwise kernels: which variant serves some operands, and how it is launched.

mod render;
mod rules;
mod tiles;
mod variant;

use arrayvec::ArrayVec;

pub use render::Kernel;
pub use variant::{Blocking, Variant};

use crate::kernel::{Geometry, Parameters};
use crate::layout::{Constants, MAX_RANK, Operand, Walk};
use crate::op::Program;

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
        let (count, walk, variant) = (shape.iter().product(), Walk::default(), Variant::default());
        let mut planned = Elementwise { program, operands, count, walk, head: 0, variant };
        planned.choose_variant(shape);
        then(&mut planned)
    }

    /// Lends the kernel's description to `then`.
    #[inline]
    pub fn with_kernel<R>(&self, then: impl FnOnce(&Kernel) -> R) -> R {
        then(&Kernel { program: self.program, variant: &self.variant, constants: Constants(&[&self.walk]) })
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

    /// Writes the parameters, and returns the launch's shape.
    #[inline]
    pub fn launch(&self, parameters: &mut Parameters) -> Geometry {
        let Variant { flat, index, width, blocking, .. } = self.variant;
        let put_index = |parameters: &mut Parameters, value: usize| {
            parameters.next();
            index.put(value as i64, parameters);
        };
        let blocks = match blocking.tile(width) {
            None if flat => {
                put_index(parameters, self.count);
                self.count.div_ceil(blocking.elements(width))
            }
            None => {
                index.put_space(self.walk.sizes(), parameters);
                put_index(parameters, self.head);
                self.count.div_ceil(blocking.elements(width))
            }
            Some(tile) => {
                let mut tiles: ArrayVec<usize, MAX_RANK> = self.walk.sizes().collect();
                tiles.iter_mut().zip(tile).for_each(|(size, tile)| *size = size.div_ceil(tile));
                index.put_space(tiles.iter().copied(), parameters);
                self.walk.sizes().take(2).for_each(|size| put_index(parameters, size));
                tiles.iter().product()
            }
        };
        for (position, operand) in self.operands.iter().enumerate() {
            match flat {
                true => operand.put_data(0, parameters),
                false => Walk::put_operand(&[&self.walk], self.operands, position, index, parameters),
            }
        }
        Geometry::new([blocks, 1, 1], [blocking.threads.into(), 1, 1])
    }
}
