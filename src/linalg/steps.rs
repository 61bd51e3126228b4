//! The steps that the routines are made of.

use kernsmith_codegen::linalg::Part;

use super::routine::Routine;
use super::{Job, Side, Transpose};
use crate::Arg;

/// Makes the reflector `H = I - tau v v^H` whose adjoint takes each vector of `x` to `(beta, 0, ...)`, at any scale.
///
/// `x` is overwritten by the real `beta`, and then all of `v` but its leading 1. `tau` has a number for each vector.
pub fn larfg<'a>(x: impl Into<Arg<'a>>, tau: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Larfg, [x.into(), tau.into()])
}

/// Multiplies `c` in place by one reflector, as [`larfg`] leaves it: the first element of `v` is taken as 1.
pub fn larf<'a>(
    side: Side,
    transpose: Transpose,
    v: impl Into<Arg<'a>>,
    tau: impl Into<Arg<'a>>,
    c: impl Into<Arg<'a>>,
) -> Job<'a> {
    Job::of(Routine::Larf(side, transpose), [v.into(), tau.into(), c.into()])
}

/// Builds the upper triangular T that makes each block of reflectors `I - V T V^H`, all in one launch.
///
/// `t` is `[block size, reflectors]`, with the blocks side by side as LAPACK's `geqrt` has them. A block has 1 to 32
/// reflectors, and 32 is the fastest.
pub fn larft<'a>(factors: impl Into<Arg<'a>>, tau: impl Into<Arg<'a>>, t: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Larft, [factors.into(), tau.into(), t.into()])
}

/// Multiplies `c` in place by a block of reflectors, or by all the blocks that `t` has from [`larft`].
pub fn larfb<'a>(
    side: Side,
    transpose: Transpose,
    factors: impl Into<Arg<'a>>,
    t: impl Into<Arg<'a>>,
    c: impl Into<Arg<'a>>,
) -> Job<'a> {
    Job::of(Routine::Larfb(side, transpose), [factors.into(), t.into(), c.into()])
}

/// Writes the first reflectors of `factors` as the columns of `v`, with ones on its diagonal and zeros above.
pub fn extract_v<'a>(factors: impl Into<Arg<'a>>, v: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Extract(Part::V), [factors.into(), v.into()])
}

/// Multiplies `a` by `scale` and zeroes all but one triangle of it, in place or into `copy`.
/// It also raises each `f64` of `sizes` to the greatest magnitude that its batch entry had there.
#[cfg(feature = "solver")]
pub(crate) fn intake<'a>(
    [a, sizes]: [Arg<'a>; 2],
    copy: Option<Arg<'a>>,
    triangle: Option<super::Triangle>,
    scale: f64,
) -> Job<'a> {
    let routine = Routine::Intake { triangle, scale, in_place: copy.is_none() };
    Job::of(routine, [a, sizes].into_iter().chain(copy).collect::<Vec<_>>())
}
