use crate::{Float, Inexact, Real, op};

/// The square root.
#[op]
pub fn sqrt<T: Inexact>(x: T) -> T {
    x.sqrt()
}

/// `1 / sqrt(x)`
#[op]
pub fn rsqrt<T: Float>(x: T) -> T {
    x.rsqrt()
}

/// The cube root.
#[op]
pub fn cbrt<T: Float>(x: T) -> T {
    x.cbrt()
}

/// `sqrt(a * a + b * b)`, without overflow on the way.
#[op]
pub fn hypot<T: Float>(a: T, b: T) -> T {
    a.hypot(b)
}

/// e to the power `x`.
#[op]
pub fn exp<T: Inexact>(x: T) -> T {
    x.exp()
}

/// 2 to the power `x`.
#[op]
pub fn exp2<T: Float>(x: T) -> T {
    x.exp2()
}

/// `exp(x) - 1`, accurate near 0.
#[op]
pub fn expm1<T: Float>(x: T) -> T {
    x.exp_m1()
}

/// The natural logarithm.
#[op]
pub fn log<T: Inexact>(x: T) -> T {
    x.ln()
}

/// The logarithm to base 2.
#[op]
pub fn log2<T: Float>(x: T) -> T {
    x.log2()
}

/// The logarithm to base 10.
#[op]
pub fn log10<T: Float>(x: T) -> T {
    x.log10()
}

/// `log(1 + x)`, accurate near 0.
#[op]
pub fn log1p<T: Float>(x: T) -> T {
    x.ln_1p()
}

/// The sine of an angle in radians.
#[op]
pub fn sin<T: Float>(x: T) -> T {
    x.sin()
}

/// The cosine of an angle in radians.
#[op]
pub fn cos<T: Float>(x: T) -> T {
    x.cos()
}

/// The tangent of an angle in radians.
#[op]
pub fn tan<T: Float>(x: T) -> T {
    x.tan()
}

/// The inverse sine.
#[op]
pub fn asin<T: Float>(x: T) -> T {
    x.asin()
}

/// The inverse cosine.
#[op]
pub fn acos<T: Float>(x: T) -> T {
    x.acos()
}

/// The inverse tangent.
#[op]
pub fn atan<T: Float>(x: T) -> T {
    x.atan()
}

/// The angle of the point `(b, a)`, from -π to π.
#[op]
pub fn atan2<T: Float>(a: T, b: T) -> T {
    a.atan2(b)
}

/// The hyperbolic sine.
#[op]
pub fn sinh<T: Float>(x: T) -> T {
    x.sinh()
}

/// The hyperbolic cosine.
#[op]
pub fn cosh<T: Float>(x: T) -> T {
    x.cosh()
}

/// The hyperbolic tangent.
#[op]
pub fn tanh<T: Float>(x: T) -> T {
    x.tanh()
}

/// The inverse hyperbolic sine.
#[op]
pub fn asinh<T: Float>(x: T) -> T {
    x.asinh()
}

/// The inverse hyperbolic cosine.
#[op]
pub fn acosh<T: Float>(x: T) -> T {
    x.acosh()
}

/// The inverse hyperbolic tangent.
#[op]
pub fn atanh<T: Float>(x: T) -> T {
    x.atanh()
}

/// The error function.
#[op]
pub fn erf<T: Float>(x: T) -> T {
    x.erf()
}

/// `1 - erf(x)`, accurate for large `x`.
#[op]
pub fn erfc<T: Float>(x: T) -> T {
    x.erfc()
}

/// Rounds down.
#[op]
pub fn floor<T: Real>(x: T) -> T {
    x.floor()
}

/// Rounds up.
#[op]
pub fn ceil<T: Real>(x: T) -> T {
    x.ceil()
}

/// Rounds towards zero.
#[op]
pub fn trunc<T: Real>(x: T) -> T {
    x.trunc()
}

/// Rounds to nearest with ties to even, as NumPy's `round` and `rint` do.
#[op]
pub fn round<T: Real>(x: T) -> T {
    x.round_ties_even()
}

/// Rounds to nearest with ties away from zero, as Rust's `round` does.
#[op]
pub fn round_away<T: Real>(x: T) -> T {
    x.round()
}
