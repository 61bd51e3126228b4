use super::derivatives;
use crate::{Element, op};

/// The same bits. With views, it gathers, scatters, transposes and broadcasts.
#[op]
pub fn copy<T: Element>(x: T) -> T {
    x
}

/// `x` itself, as a constant: no gradient passes through it. It is for ops of your own and expressions to call.
#[op(backward = derivatives::detach)]
pub fn detach<T: Element>(x: T) -> T {
    x
}

/// One number everywhere, as in `fill::into(1.0, &mut out)`.
#[op]
pub fn fill<T: Element>(value: T) -> T {
    value
}

/// Converts, as in `cast::<_, f16>(&x)`. It rounds once; floats saturate to integers, and NaN gives 0.
#[op]
pub fn cast<From: Element, To: Element>(x: From) -> To {
    x as To
}

/// `a` where `condition` is true, else `b`. Expressions also call it `where`.
#[op]
pub fn select<T: Element>(condition: bool, a: T, b: T) -> T {
    if condition { a } else { b }
}
