//! The derivatives that are given, and not derived: for PyTorch's ties, for range, or for speed.

use super::{select, sigmoid as logistic};
use crate::reduce::product;
use crate::{Element, Float, Number, Row, op};

#[op]
pub fn detach<T: Element>(_x: T, _dy: T) -> T {
    0u8 as T
}

/// The body takes magnitudes at exact multiples, which would have no slope.
#[op]
pub fn remainder<T: Float>(a: T, b: T, dy: T) -> (T, T) {
    (dy, -dy * super::floor_divide(a, b))
}

/// Equal arguments share the gradient.
#[op]
pub fn maximum<T: Float>(a: T, b: T, dy: T) -> (T, T) {
    let share = if a == b { 0.5 * dy } else { dy };
    (if a < b { 0.0 } else { share }, if a > b { 0.0 } else { share })
}

#[op]
pub fn minimum<T: Float>(a: T, b: T, dy: T) -> (T, T) {
    maximum(b, a, dy)
}

/// The first of equal arguments gets the gradient.
#[op]
pub fn fmax<T: Float>(a: T, b: T, dy: T) -> (T, T) {
    if a >= b || b.is_nan() { (dy, 0.0) } else { (0.0, dy) }
}

#[op]
pub fn fmin<T: Float>(a: T, b: T, dy: T) -> (T, T) {
    fmax(-a, -b, dy)
}

/// At a bound, `x` gets the gradient.
#[op]
pub fn clamp<T: Float>(x: T, low: T, high: T, dy: T) -> (T, T, T) {
    let is_inside = low <= x && x <= high;
    let is_low = x < low && low < high;
    let is_high = x > high || high < low;
    (select(is_inside, dy, 0.0), select(is_low, dy, 0.0), select(is_high, dy, 0.0))
}

/// The quotient's rule would meet an infinite `exp(-x)`.
#[op]
pub fn sigmoid<T: Float>(x: T, dy: T) -> T {
    let y = logistic(x);
    dy * y * (1.0 - y)
}

#[op]
pub fn silu<T: Float>(x: T, dy: T) -> T {
    let gate = logistic(x);
    dy * gate * (1.0 + x.clamp(T::MIN, T::MAX) * (1.0 - gate))
}

/// The body leaves a zero as it is, but its gradient is scaled all the same.
#[op]
pub fn ldexp<T: Number>(_x: T, exponent: i32, dy: T) -> T {
    product::ldexp(dy, exponent)
}

#[op]
pub fn max<T: Float>(x: Row<T>, dy: T) -> Row<T> {
    shared_among(x == x.max(), dy)
}

#[op]
pub fn min<T: Float>(x: Row<T>, dy: T) -> Row<T> {
    shared_among(x == x.min(), dy)
}

/// With no element to take it, as where the extreme is NaN, every gradient is NaN.
#[op]
fn shared_among<T: Float>(are_extreme: Row<bool>, dy: T) -> Row<T> {
    let shares = T::unrounded(are_extreme);
    select(dy == 0.0, 0.0, dy / shares.sum()) * shares
}

/// All four sums come from the deviations at once, which saves a round.
#[op]
pub fn layer_norm<T: Float>(
    x: Row<T>,
    gain: Row<T>,
    _bias: Row<T>,
    epsilon: f32,
    dy: Row<T>,
) -> (Row<T>, Row<T>, Row<T>) {
    let deviations = x - super::detach(x.mean());
    let excess = deviations.mean();
    let factor = (x.var() + T::unrounded(epsilon)).rsqrt();
    let normalized = (deviations - excess) * factor;

    let d_normalized = dy * gain;
    let along_ones = d_normalized.mean();
    let along_itself = ((d_normalized * deviations).mean() - along_ones * excess) * factor;
    ((d_normalized - along_ones - normalized * along_itself) * factor, dy * normalized, dy)
}
