//! The functions that an expression can call: the catalog's, and NumPy's reductions.

use std::sync::LazyLock;

use kernsmith_codegen::op::Op;

use super::methods::{all, any, argmax, argmin, max, mean, min};
use crate::{Inexact, Number, Row, catalog, op};

#[op]
fn sum<T: Number>(x: Row<T>) -> T::Total {
    T::Total::unrounded(x.sum())
}

#[op]
fn prod<T: Number>(x: Row<T>) -> T::Total {
    T::Total::unrounded(x.prod())
}

/// It divides by `ddof` fewer than the number of elements.
#[op]
fn var<T: Inexact>(x: Row<T>, ddof: f64) -> T::Real {
    let count = T::Real::unrounded(x.len());
    x.var() * (count / (count - T::Real::unrounded(ddof)).max(0.0))
}

pub fn text_functions() -> &'static [Op] {
    static ALL: LazyLock<Vec<Op>> = LazyLock::new(|| {
        let reductions = [
            sum::op(),
            prod::op(),
            mean::op(),
            var::op(),
            max::op(),
            min::op(),
            argmax::op(),
            argmin::op(),
            any::op(),
            all::op(),
            catalog::detach::op(),
        ];
        catalog::all().iter().chain(&reductions).map(|op| op.0.clone()).collect()
    });
    &ALL
}
