//! The ops that gradients are put together with.

use std::sync::LazyLock;

use kernsmith_codegen::schedule::Basics;

use crate::catalog::cast;
use crate::{Inexact, Row, op};

#[op]
fn plus<A: Inexact, B: Inexact, T: Inexact>(a: A, b: B) -> T {
    T::unrounded(a) + T::unrounded(b)
}

#[op]
fn position(#[index] position: u64) -> u64 {
    position
}

#[op]
pub(super) fn total<A: Inexact, T: Inexact>(shares: Row<A>) -> T {
    T::unrounded(shares.sum())
}

/// A norm has a gain and a bias.
#[op]
pub(super) fn totals<A: Inexact, B: Inexact, S: Inexact, T: Inexact>(
    first: Row<A>,
    second: Row<B>,
) -> (S, T) {
    (S::unrounded(first.sum()), T::unrounded(second.sum()))
}

pub(super) fn all() -> &'static Basics {
    static ALL: LazyLock<Basics> =
        LazyLock::new(|| Basics { cast: cast::op().0, plus: plus::op().0, position: position::op().0 });
    &ALL
}
