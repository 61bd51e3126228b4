//! The steps of the reductions that keep more than their result.

use crate::catalog::{maximum, minimum};
use crate::{Inexact, Ordered, op};

#[op]
pub fn mean<T: Inexact>(sum: T, count: f64) -> T {
    sum / T::unrounded(count)
}

/// The moments of one element: a count, a mean as a sum of two parts, and the sum of squared distances from that.
#[op]
pub fn moments<T: Inexact>(x: T) -> (T::Real, T, T, T::Real) {
    // NaN, unless it is finite.
    (1, x, 0, (x - x).norm_sqr())
}

/// Chan's update. The mean's second part has the digits that a large first part has no room for.
#[op]
pub fn merge_moments<T: Inexact>(
    a_count: T::Real,
    a_high: T,
    a_low: T,
    a_squares: T::Real,
    b_count: T::Real,
    b_high: T,
    b_low: T,
    b_squares: T::Real,
) -> (T::Real, T, T, T::Real) {
    if a_count == 0 {
        return (b_count, b_high, b_low, b_squares);
    }
    if b_count == 0 {
        return (a_count, a_high, a_low, a_squares);
    }
    let count = a_count + b_count;
    let share = b_count / count;
    let distance = (b_high - a_high) + (b_low - a_low);
    let squares = a_squares + b_squares + distance.norm_sqr() * (a_count * share);
    if !distance.is_finite() {
        return (count, a_high * T::unrounded(a_count / count) + b_high * T::unrounded(share), 0, squares);
    }
    let low = a_low + distance * T::unrounded(share);
    let high = a_high + low;
    (count, high, low - (high - a_high), squares)
}

#[op]
pub fn var<T: Inexact>(_count: T::Real, _high: T, _low: T, squares: T::Real, divisor: f64) -> T::Real {
    squares / T::Real::unrounded(divisor)
}

#[op]
pub fn mean_var<T: Inexact>(count: T::Real, high: T, low: T, squares: T::Real, divisor: f64) -> (T, T::Real) {
    (if count == 0 { T::NAN } else { high + low }, var(count, high, low, squares, divisor))
}

#[op]
pub fn twice<T: Ordered>(x: T) -> (T, T) {
    (x, x)
}

#[op]
pub fn min_max<T: Ordered>(a_min: T, a_max: T, b_min: T, b_max: T) -> (T, T) {
    (minimum(a_min, b_min), maximum(a_max, b_max))
}
