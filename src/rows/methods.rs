//! The methods of a row. `#[op]` turns `x.sum()` into a call of [`sum()`], and so on.

use crate::catalog::{add, logical_and, logical_or, maximum, minimum};
use crate::reduce::combine;
use crate::reduce::product::{ldexp, multiply, split};
use crate::{Float, Inexact, Number, Real, Row, op};

/// 0 for no elements.
#[op]
pub fn sum<T: Number>(x: Row<T>) -> T::Sum {
    T::Sum::unrounded(x).fold(0, add)
}

/// 1 for no elements.
#[op]
pub fn prod<T: Number>(x: Row<T>) -> T::Sum {
    let (mantissa, exponent) = split(T::Sum::unrounded(x)).fold((1, 0), multiply);
    ldexp(mantissa, exponent)
}

/// NaN for no elements.
#[op]
pub fn mean<T: Inexact>(x: Row<T>) -> T {
    x.sum() / T::unrounded(x.len())
}

/// The mean squared distance from the mean.
#[op]
pub fn var<T: Inexact>(x: Row<T>) -> T::Real {
    // The second term takes out what rounding the mean has put in, which matters when the mean is large.
    let deviations = x - x.mean();
    let variance = deviations.norm_sqr().mean() - deviations.mean().norm_sqr();
    if variance < 0 { 0 } else { variance }
}

/// NaN if there is one, and the least that `T` has for no elements.
#[op]
pub fn max<T: Real>(x: Row<T>) -> T {
    x.fold(T::unrounded(f64::NEG_INFINITY), maximum)
}

/// NaN if there is one, and the greatest that `T` has for no elements.
#[op]
pub fn min<T: Real>(x: Row<T>) -> T {
    x.fold(T::unrounded(f64::INFINITY), minimum)
}

/// The position of the first NaN, or else of the first greatest element; -1 for no elements.
#[op]
pub fn argmax<T: Real>(x: Row<T>) -> i64 {
    (x, x.positions()).fold((T::unrounded(f64::NEG_INFINITY), u64::MAX), combine::argmax).1 as i64
}

/// The position of the first NaN, or else of the first least element; -1 for no elements.
#[op]
pub fn argmin<T: Real>(x: Row<T>) -> i64 {
    (x, x.positions()).fold((T::unrounded(f64::INFINITY), u64::MAX), combine::argmin).1 as i64
}

/// False for no elements.
#[op]
pub fn any(x: Row<bool>) -> bool {
    x.fold(false, logical_or)
}

/// True for no elements.
#[op]
pub fn all(x: Row<bool>) -> bool {
    x.fold(true, logical_and)
}

/// `ln(sum(exp(x)))`, without overflow; -inf for no elements.
#[op]
pub fn logsumexp<T: Float>(x: Row<T>) -> T {
    let peak = peak(x);
    let shift = if peak.is_finite() { peak } else { 0.0 };
    (x - shift).exp().sum().ln() + shift
}

/// The sum so far, at each element.
#[op]
pub fn cumsum<T: Number>(x: Row<T>) -> Row<T::Sum> {
    T::Sum::unrounded(x).scan(0, add)
}

/// The product so far, at each element.
#[op]
pub fn cumprod<T: Number>(x: Row<T>) -> Row<T::Sum> {
    let (mantissas, exponents) = split(T::Sum::unrounded(x)).scan((1, 0), multiply);
    ldexp(mantissas, exponents)
}

/// The greatest element that is a number. It is one instruction an element, for ops that a NaN gets through anyway.
#[op]
pub(crate) fn peak<T: Float>(x: Row<T>) -> T {
    x.fold(T::NEG_INFINITY, crate::catalog::fmax)
}
