use super::derivatives;
use crate::{Float, Inexact, Number, Ordered, Real, op};

/// `a + b`. Integers wrap.
#[op]
pub fn add<T: Number>(a: T, b: T) -> T {
    a + b
}

/// `a - b`. Integers wrap.
#[op]
pub fn sub<T: Number>(a: T, b: T) -> T {
    a - b
}

/// `a * b`. Integers wrap.
#[op]
pub fn mul<T: Number>(a: T, b: T) -> T {
    a * b
}

/// `a / b`. Integers round towards zero, and give 0 for a divisor of 0.
#[op]
pub fn div<T: Number>(a: T, b: T) -> T {
    a / b
}

/// `a` to the power `b`. For integers, a negative `b` gives the exact result, truncated.
#[op]
pub fn pow<T: Number>(a: T, b: T) -> T {
    a.power(b)
}

/// `a / b` rounded down, as Python's `//`. Integers give 0 for a divisor of 0.
#[op]
pub fn floor_divide<T: Real>(a: T, b: T) -> T {
    if b == 0 {
        return a / b;
    }
    // Going by the remainder keeps the two consistent, where rounding `a / b` down would not.
    let rest = a % b;
    let mut quotient = (a - rest) / b;
    if rest != 0 && (rest < 0) != (b < 0) {
        quotient -= 1;
    }
    let whole = quotient.floor();
    if quotient == 0 {
        quotient.abs() * (a / b)
    } else if 2 * (quotient - whole) > 1 {
        whole + 1
    } else {
        whole
    }
}

/// The remainder with the divisor's sign, as Python's `%`. Integers give 0 for a divisor of 0.
#[op(backward = derivatives::remainder)]
pub fn remainder<T: Real>(a: T, b: T) -> T {
    let rest = a % b;
    if rest == 0 {
        if b < 0 { -rest.abs() } else { rest.abs() }
    } else if (rest < 0) != (b < 0) {
        rest + b
    } else {
        rest
    }
}

/// The remainder with the dividend's sign, as Rust's `%`. Integers give 0 for a divisor of 0.
#[op]
pub fn fmod<T: Real>(a: T, b: T) -> T {
    a % b
}

/// `-x`. Integers wrap.
#[op]
pub fn neg<T: Number>(x: T) -> T {
    -x
}

/// The magnitude. The least signed integer wraps to itself.
#[op]
pub fn abs<T: Number>(x: T) -> T::Real {
    x.norm()
}

/// -1, 0 or 1; NaN for NaN.
#[op]
pub fn sign<T: Real>(x: T) -> T {
    if x == 0 { 0 } else { x.signum() }
}

/// `x * x`
#[op]
pub fn square<T: Number>(x: T) -> T {
    x * x
}

/// `1 / x`
#[op]
pub fn reciprocal<T: Inexact>(x: T) -> T {
    1.0 / x
}

/// The complex conjugate.
#[op]
pub fn conj<T: Number>(x: T) -> T {
    x.conj()
}

/// The real part.
#[op]
pub fn real<T: Number>(x: T) -> T::Real {
    x.re
}

/// The imaginary part.
#[op]
pub fn imag<T: Number>(x: T) -> T::Real {
    x.im
}

/// The greater, or NaN if either is. +0 is greater than -0.
#[op(backward = derivatives::maximum)]
pub fn maximum<T: Ordered>(a: T, b: T) -> T {
    let greater = if b.is_nan() { b } else { a.max(b) };
    if a.is_nan() { a } else { greater }
}

/// The lesser, or NaN if either is. -0 is less than +0.
#[op(backward = derivatives::minimum)]
pub fn minimum<T: Ordered>(a: T, b: T) -> T {
    let lesser = if b.is_nan() { b } else { a.min(b) };
    if a.is_nan() { a } else { lesser }
}

/// The greater, ignoring a NaN.
#[op(backward = derivatives::fmax)]
pub fn fmax<T: Ordered>(a: T, b: T) -> T {
    a.max(b)
}

/// The lesser, ignoring a NaN.
#[op(backward = derivatives::fmin)]
pub fn fmin<T: Ordered>(a: T, b: T) -> T {
    a.min(b)
}

/// `x` held between `low` and `high`, as NumPy's `clip`: any NaN gives NaN, and `high` wins if they cross.
#[op(backward = derivatives::clamp)]
pub fn clamp<T: Ordered>(x: T, low: T, high: T) -> T {
    minimum(maximum(x, low), high)
}

/// The point `weight` of the way from `start` to `end`, exact at both ends.
#[op]
pub fn lerp<T: Float>(start: T, end: T, weight: T) -> T {
    let span = end - start;
    if !span.is_finite() {
        return if weight == 0 {
            start
        } else if weight == 1 {
            end
        } else {
            (1.0 - weight) * start + weight * end
        };
    }
    if weight.abs() < 0.5 { start + weight * span } else { end - (1.0 - weight) * span }
}

/// The magnitude of `a` with the sign of `b`.
#[op]
pub fn copysign<T: Float>(a: T, b: T) -> T {
    a.copysign(b)
}

/// The next value of the dtype after `a`, towards `b`.
#[op]
pub fn nextafter<T: Float>(a: T, b: T) -> T {
    a.nextafter(b)
}
