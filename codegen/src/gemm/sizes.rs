//! What a wgmma kernel knows of N and K when it is compiled.

use std::fmt;

use super::{Operands, Part, Side};

/// Which sizes are constants of the kernel. Each new value of one costs a compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Constants {
    pub(super) n: bool,
    pub(super) k: bool,
    /// M is an argument all the same, but the tile is chosen for it and not for a power of two.
    pub(super) m: bool,
}

impl Constants {
    /// N and K are both arguments.
    pub const NONE: Constants = Constants { n: false, k: false, m: false };
    /// N and K are both constants.
    pub const BOTH: Constants = Constants { n: true, k: true, m: false };
    /// And the tile is chosen for M itself, as in a plan.
    pub const ALL: Constants = Constants { m: true, ..Constants::BOTH };

    /// Those that the caller has fixed in any matrix that has them.
    pub(super) fn fixed_in(operands: &Operands) -> Constants {
        let is_fixed = |side, axis_from_end: usize| {
            let layout = operands.get(Part::Values(side)).and_then(|given| given.operand.layout());
            layout.is_some_and(|layout| {
                layout.shape().len().checked_sub(axis_from_end).is_some_and(|axis| layout.is_fixed(axis))
            })
        };
        Constants {
            n: is_fixed(Side::B, 2) || is_fixed(Side::D, 1),
            k: is_fixed(Side::A, 1) || is_fixed(Side::B, 1),
            m: is_fixed(Side::A, 2) || is_fixed(Side::D, 2),
        }
    }
}

/// What is known of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Known {
    Constant(usize),
    MultipleOf(usize),
}

impl Known {
    /// The greatest number that is known to divide it.
    pub fn unit(self) -> usize {
        let (Known::Constant(unit) | Known::MultipleOf(unit)) = self;
        unit
    }

    pub fn is_constant(self) -> bool {
        matches!(self, Known::Constant(_))
    }
}

/// The part of a kernel's key that N and K decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sizes {
    /// The output's columns.
    pub columns: Known,
    /// The stages that a tile goes through along K.
    pub rounds: Known,
}

/// Such as `.n4096.r32` for constants, and `.n128x.r4x` for any multiples.
impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, known) in [("n", self.columns), ("r", self.rounds)] {
            write!(f, ".{name}{}{}", known.unit(), if known.is_constant() { "" } else { "x" })?;
        }
        Ok(())
    }
}
