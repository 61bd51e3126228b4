use super::derivatives;
use crate::{Float, Real, op};

/// `x` if it is positive or NaN, else 0.
#[op]
pub fn relu<T: Real>(x: T) -> T {
    if x <= 0 { 0 } else { x }
}

/// `1 / (1 + exp(-x))`
#[op(backward = derivatives::sigmoid)]
pub fn sigmoid<T: Float>(x: T) -> T {
    1.0 / (1.0 + (-x).exp())
}

/// `x * sigmoid(x)`
#[op(backward = derivatives::silu)]
pub fn silu<T: Float>(x: T) -> T {
    // The floor keeps -inf from meeting inf. A NaN, which `max` drops, still comes through `exp`.
    x.max(T::MIN) / (1.0 + (-x).exp())
}

/// `x` times the normal distribution function of `x`, by `erf` and not by the `tanh` approximation.
#[op]
pub fn gelu<T: Float>(x: T) -> T {
    // The floor keeps -inf from meeting 0.
    0.5 * x.max(T::MIN) * (1.0 + (x * T::FRAC_1_SQRT_2).erf())
}
