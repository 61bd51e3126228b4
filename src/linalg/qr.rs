//! The factorisation, and the uses of its Q.

use kernsmith_codegen::linalg::Part;

use super::routine::Routine;
use super::{Job, Side, Transpose};
use crate::Arg;

/// Factors each `[m, n]` matrix of `a` as Q R, in place.
///
/// R, whose diagonal is real, ends in the upper triangle. Q is the product of `min(m, n)` reflectors
/// `I - tau[j] v v^H`, where `v` is 1 at `j`, zero above, and column `j` of `a` below.
pub fn geqrf<'a>(a: impl Into<Arg<'a>>, tau: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Geqrf, [a.into(), tau.into()])
}

/// Multiplies `c` in place by the Q of [`geqrf`].
///
/// It takes as many reflectors as `tau` has, from the first columns of `factors`, whose rows are Q's order. To use
/// one Q several times, build its T once with [`larft`](super::larft), and call [`larfb`](super::larfb).
pub fn ormqr<'a>(
    side: Side,
    transpose: Transpose,
    factors: impl Into<Arg<'a>>,
    tau: impl Into<Arg<'a>>,
    c: impl Into<Arg<'a>>,
) -> Job<'a> {
    Job::of(Routine::Ormqr(side, transpose), [factors.into(), tau.into(), c.into()])
}

/// Writes the first columns of the Q of [`geqrf`]: `q` is `[m, min(m, n)]` for a thin Q, and `[m, m]` for a full one.
pub fn orgqr<'a>(factors: impl Into<Arg<'a>>, tau: impl Into<Arg<'a>>, q: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Orgqr, [factors.into(), tau.into(), q.into()])
}

/// Writes the first rows of the R of [`geqrf`], with zeros below its diagonal.
pub fn extract_r<'a>(factors: impl Into<Arg<'a>>, r: impl Into<Arg<'a>>) -> Job<'a> {
    Job::of(Routine::Extract(Part::R), [factors.into(), r.into()])
}
