//! Decides which of a program's functions are inlined.
//!
//! A kernel has a copy of its op for each lane of each vector, and NVRTC takes a third of a second for nine copies
//! of one sine. So a large program calls its costly functions, and each is then compiled once.

use crate::dtype::{DType, Kind};
use crate::op::intrinsic::Intrinsic;

/// An estimate of how much code a function is with all that it calls inlined, in additions.
pub(super) type Size = u64;

/// An intrinsic that has a slow path, as a division does.
const BRANCHING: Size = 16;
/// A function of the maths library.
const LIBRARY: Size = 64;
/// A program up to this size is inlined whole.
const WHOLLY_INLINED: Size = 16 * LIBRARY;

pub(super) fn size_of(intrinsic: Intrinsic, own: DType) -> Size {
    match intrinsic.name() {
        "exp" | "exp2" | "exp_m1" | "ln" | "log" | "log2" | "log10" | "ln_1p" | "sin" | "cos" | "tan"
        | "asin" | "acos" | "atan" | "atan2" | "arg" | "sinh" | "cosh" | "tanh" | "asinh" | "acosh"
        | "atanh" | "erf" | "erfc" | "cbrt" | "hypot" | "power" | "rem" | "rem_euclid" | "div_euclid" => {
            LIBRARY
        }
        "div" | "recip" | "sqrt" | "norm" if own.kind() == Kind::Complex => LIBRARY,
        "mul" if own.kind() == Kind::Complex => BRANCHING,
        "div" | "div_ceil" | "recip" | "sqrt" | "pow" | "powi" | "nextafter" => BRANCHING,
        _ => 1,
    }
}

/// What goes before the prototype of a function of this size, in a program of that size.
pub(super) fn qualifier(function: Size, program: Size) -> &'static str {
    if program > WHOLLY_INLINED && function >= BRANCHING { "KS_CALLED" } else { "KS_FN" }
}
