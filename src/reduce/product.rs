//! Products that keep their power of two apart.
//!
//! A fold or a scan multiplies stretches of its elements. One of those may overflow or underflow although no result does.

use crate::catalog::derivatives;
use crate::{Number, op};

/// Two mantissas between this and its reciprocal have a product that is a normal `f32`.
const LARGEST_MANTISSA: f64 = (1u64 << 32) as f64;
const LEAST_MANTISSA: f64 = 1.0 / LARGEST_MANTISSA;
const F64_FRACTION_BITS: u64 = f64::MANTISSA_DIGITS as u64 - 1;
const F64_BIAS: i32 = f64::MAX_EXP - 1;

/// False for integers, which wrap, and for 0, infinity and NaN, which no power of two changes.
#[op]
fn has_exponent<T: Number>(x: T) -> bool {
    let is_integer = T::unrounded(0.5f32) == 0;
    !is_integer && x != 0 && x.is_finite()
}

/// The exponent is clamped to that of a normal number.
#[op]
fn power_of_two(exponent: i32) -> f64 {
    let biased = exponent.clamp(1 - F64_BIAS, F64_BIAS) + F64_BIAS;
    f64::from_bits((biased as u64) << F64_FRACTION_BITS)
}

/// `x * 2^exponent`, in two steps, as that power may itself be out of range.
#[op(backward = derivatives::ldexp)]
pub fn ldexp<T: Number>(x: T, exponent: i32) -> T {
    if exponent == 0 || !has_exponent(x) {
        return x;
    }
    let half = exponent / 2;
    x * T::unrounded(power_of_two(half)) * T::unrounded(power_of_two(exponent - half))
}

/// A mantissa, and the exponent that [`ldexp`] makes `x` of it with. A number of usual size is its own mantissa.
#[op]
pub fn split<T: Number>(x: T) -> (T, i32) {
    let size = x.re.abs().max(x.im.abs());
    let is_usual = size <= T::Real::unrounded(LARGEST_MANTISSA) && size >= T::Real::unrounded(LEAST_MANTISSA);
    if is_usual || !has_exponent(x) {
        return (x, 0);
    }
    let exponent = ((size as f64).to_bits() >> F64_FRACTION_BITS) as i32 - F64_BIAS;
    (ldexp(x, -exponent), exponent)
}

#[op]
pub fn multiply<T: Number>(a: T, a_exponent: i32, b: T, b_exponent: i32) -> (T, i32) {
    let (mantissa, exponent) = split(a * b);
    (mantissa, a_exponent.saturating_add(b_exponent).saturating_add(exponent))
}

/// The last step of a reduction, which is given the number of elements too.
#[op]
pub fn prod<T: Number>(mantissa: T, exponent: i32, _count: f64) -> T {
    ldexp(mantissa, exponent)
}
