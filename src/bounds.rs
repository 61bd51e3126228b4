//! The bounds that choose an op's dtypes. `DTypes::BOUNDS` in codegen has the same sets, for run time.

use crate::reduce::Summable;
use crate::{Complex32, Complex64, Element, bf16, e4m3, e5m2, f16};

/// Integers, floats and complex numbers: all that has arithmetic.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    note = "cast it with `as`, or bound it by `Number`"
)]
pub trait Number: Element + Summable<Total: Element> {
    /// The type of a complex number's parts; any other type itself.
    type Real: Real;
}

/// Bools, integers and floats: all that can be compared with `<`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no order",
    note = "this needs a bool, an integer or a float: `Ordered`"
)]
pub trait Ordered: Element {}

/// Integers and floats.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or a float",
    note = "cast it with `as`, or bound it by `Real`"
)]
pub trait Real: Number<Real = Self> + Ordered {
    /// The unsigned integer of the same width.
    type Bits: Integer;
}

/// Floats and complex numbers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float or a complex number",
    note = "cast it with `as`, or bound it by `Float` or `Inexact`"
)]
pub trait Inexact: Number<Real = <Self as Inexact>::Part> {
    /// `Real` again, to say that it is a float. A bound on `Real` itself would be circular.
    #[doc(hidden)]
    type Part: Float;
}

/// `e4m3`, `e5m2`, `f16`, `bf16`, `f32` and `f64`. The first four compute in `f32`, and round once.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float",
    note = "cast it with `as`, or bound it by `Float`"
)]
pub trait Float: Real + Inexact<Part = Self> {}

/// Bools and integers: all that has `&`, `|`, `^` and `!`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a bool or an integer",
    note = "a float has `to_bits`; a type parameter needs `Bitwise` or `Integer`"
)]
pub trait Bitwise: Ordered {}

/// `i8` to `i64` and `u8` to `u64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer",
    note = "cast it with `as`, or bound it by `Integer`"
)]
pub trait Integer: Real + Bitwise {}

macro_rules! reals {
    ($class:ident, $wider:ident $members:tt: $($type:ty => $bits:ty),*) => {$(
        impl Number for $type {
            type Real = $type;
        }
        impl Real for $type {
            type Bits = $bits;
        }
        impl Ordered for $type {}
        impl $wider for $type $members
        impl $class for $type {}
    )*};
}

reals!(Integer, Bitwise {}: i8 => u8, i16 => u16, i32 => u32, i64 => u64, u8 => u8, u16 => u16, u32 => u32, u64 => u64);
reals!(Float, Inexact { type Part = Self; }: e4m3 => u8, e5m2 => u8, f16 => u16, bf16 => u16, f32 => u32, f64 => u64);

impl Ordered for bool {}
impl Bitwise for bool {}

impl Number for Complex32 {
    type Real = f32;
}
impl Number for Complex64 {
    type Real = f64;
}
impl Inexact for Complex32 {
    type Part = f32;
}
impl Inexact for Complex64 {
    type Part = f64;
}
