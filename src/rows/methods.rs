//! The methods of a row. `#[op]` turns `x.sum()` into a call of [`sum()`], and so on.

use crate::catalog::{add, derivatives, detach, fmax, logical_and, logical_or, maximum, minimum};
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
    let deviations = x - detach(x.mean());
    let variance = deviations.norm_sqr().mean() - deviations.mean().norm_sqr();
    if variance < 0 { 0 } else { variance }
}

/// NaN if there is one, and the least that `T` has for no elements.
#[op(backward = derivatives::max)]
pub fn max<T: Real>(x: Row<T>) -> T {
    x.fold(T::unrounded(f64::NEG_INFINITY), maximum)
}

/// NaN if there is one, and the greatest that `T` has for no elements.
#[op(backward = derivatives::min)]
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
    let (_, _, peak, total) = exponentials(x);
    total.ln() + peak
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

/// The online softmax, in one round: `exp(x - piece_peak)`, the greatest number of this piece and that of the row,
/// and the row's sum of `exp(x - peak)`. A NaN reaches the sum, so the peaks need not look for one.
#[op]
pub(crate) fn exponentials<T: Float>(x: Row<T>) -> (Row<T>, T, T, T) {
    let piece_peak = detach(x.partial_fold(T::NEG_INFINITY, fmax));
    let shift = if piece_peak.is_finite() { piece_peak } else { 0.0 };
    let weights = weight(x - shift);
    let piece_total = weights.partial_fold(0.0, add);
    let (peak, total) = (piece_peak, piece_total).merge((T::NEG_INFINITY, 0.0), add_exponentials);
    (weights, piece_peak, peak, total)
}

/// `exp(x)`. For a narrow float it takes half the instructions, and loses digits that the float never had.
#[op]
fn weight<T: Float>(x: T) -> T {
    if T::BITS < 32 { (x * T::unrounded(std::f32::consts::LOG2_E)).exp2() } else { x.exp() }
}

/// `exp(peak_a) * a + exp(peak_b) * b`, as a multiple of the greater exponential.
#[op]
fn add_exponentials<T: Float>(peak_a: T, a: T, peak_b: T, b: T) -> (T, T) {
    // Equal peaks may be infinite.
    let gap = if peak_a == peak_b { 0.0 } else { (peak_a - peak_b).abs() };
    let factor = (-gap).exp();
    if peak_a >= peak_b { (peak_a, b.mul_add(factor, a)) } else { (peak_b, a.mul_add(factor, b)) }
}
