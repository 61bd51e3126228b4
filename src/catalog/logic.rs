use crate::{Bitwise, Element, Float, Integer, Ordered, op};

/// `a == b`
#[op]
pub fn equal<T: Element>(a: T, b: T) -> bool {
    a == b
}

/// `a != b`
#[op]
pub fn not_equal<T: Element>(a: T, b: T) -> bool {
    a != b
}

/// `a < b`
#[op]
pub fn less<T: Ordered>(a: T, b: T) -> bool {
    a < b
}

/// `a <= b`
#[op]
pub fn less_equal<T: Ordered>(a: T, b: T) -> bool {
    a <= b
}

/// `a > b`
#[op]
pub fn greater<T: Ordered>(a: T, b: T) -> bool {
    a > b
}

/// `a >= b`
#[op]
pub fn greater_equal<T: Ordered>(a: T, b: T) -> bool {
    a >= b
}

/// Whether it, or either part of it, is NaN.
#[op]
pub fn isnan<T: Element>(x: T) -> bool {
    x.is_nan()
}

/// Whether it, or either part of it, is infinite.
#[op]
pub fn isinf<T: Element>(x: T) -> bool {
    x.is_infinite()
}

/// Whether it is neither infinite nor NaN.
#[op]
pub fn isfinite<T: Element>(x: T) -> bool {
    x.is_finite()
}

/// Whether the sign bit is set, as it is for -0.
#[op]
pub fn signbit<T: Float>(x: T) -> bool {
    x.is_sign_negative()
}

/// Whether both are true.
#[op]
pub fn logical_and(a: bool, b: bool) -> bool {
    a & b
}

/// Whether either is true.
#[op]
pub fn logical_or(a: bool, b: bool) -> bool {
    a | b
}

/// Whether exactly one is true.
#[op]
pub fn logical_xor(a: bool, b: bool) -> bool {
    a ^ b
}

/// `!x`
#[op]
pub fn logical_not(x: bool) -> bool {
    !x
}

/// `a & b`
#[op]
pub fn bitwise_and<T: Bitwise>(a: T, b: T) -> T {
    a & b
}

/// `a | b`
#[op]
pub fn bitwise_or<T: Bitwise>(a: T, b: T) -> T {
    a | b
}

/// `a ^ b`
#[op]
pub fn bitwise_xor<T: Bitwise>(a: T, b: T) -> T {
    a ^ b
}

/// Every bit inverted.
#[op]
pub fn bitwise_not<T: Bitwise>(x: T) -> T {
    !x
}

/// `a << b`. A count that is negative or past the width gives 0.
#[op]
pub fn left_shift<T: Integer>(a: T, b: T) -> T {
    a << b
}

/// `a >> b`. A count that is negative or past the width leaves only the sign.
#[op]
pub fn right_shift<T: Integer>(a: T, b: T) -> T {
    a >> b
}
