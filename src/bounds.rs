//! The bounds that choose an op's dtypes. `DTypes::BOUNDS` in codegen has the same sets, for run time.

use crate::reduce::Summable;
use crate::{Complex32, Complex64, Element, bf16, e4m3, e5m2, f16};

/// Integers, floats and complex numbers: all that has arithmetic.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number",
    note = "cast it with `as`, or bound it by `Number`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Number: Element + Summable<Total: Element> {
    /// The type of a complex number's parts; any other type itself.
    type Real: Real;
    /// What a row's `sum` and its kin give: 64 bits for an integer, and any other type itself.
    type Sum: Number;
}

/// Bools, integers and floats: all that can be compared with `<`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no order",
    note = "this needs a bool, an integer or a float: `Ordered`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Ordered: Element {}

/// Integers and floats.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer or a float",
    note = "cast it with `as`, or bound it by `Real`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Real: Number<Real = Self> + Ordered {
    /// The unsigned integer of the same width.
    type Bits: Integer;
}

/// Floats and complex numbers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float or a complex number",
    note = "cast it with `as`, or bound it by `Float` or `Inexact`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Inexact: Number<Real = <Self as Inexact>::Part, Sum = Self> {
    /// `Real` again, to say that it is a float. A bound on `Real` itself would be circular.
    #[doc(hidden)]
    type Part: Float;
}

/// `e4m3`, `e5m2`, `f16`, `bf16`, `f32` and `f64`. The first four compute in `f32`, and round once.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float",
    note = "cast it with `as`, or bound it by `Float`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Float: Real + Inexact<Part = Self> {
    /// The type that it is computed in: `f64` for `f64`, and otherwise `f32`.
    type Wide: Float;
}

/// Bools and integers: all that has `&`, `|`, `^` and `!`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a bool or an integer",
    note = "a float has `to_bits`; a type parameter needs `Bitwise` or `Integer`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Bitwise: Ordered {}

/// `i8` to `i64` and `u8` to `u64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integer",
    note = "cast it with `as`, or bound it by `Integer`",
    note = "`Dyn` is a dtype that is known only at run time: state it with `typed`, or call through `op()`"
)]
pub trait Integer: Real + Bitwise {}

macro_rules! real {
    ($type:ty, $bits:ty, $sum:ty) => {
        impl Number for $type {
            type Real = $type;
            type Sum = $sum;
        }
        impl Real for $type {
            type Bits = $bits;
        }
        impl Ordered for $type {}
    };
}

macro_rules! integers {
    ($sum:ty: $($type:ty => $bits:ty),*) => {$(
        real!($type, $bits, $sum);
        impl Bitwise for $type {}
        impl Integer for $type {}
    )*};
}

macro_rules! floats {
    ($wide:ty: $($type:ty => $bits:ty),*) => {$(
        real!($type, $bits, $type);
        impl Inexact for $type {
            type Part = $type;
        }
        impl Float for $type {
            type Wide = $wide;
        }
    )*};
}

integers!(i64: i8 => u8, i16 => u16, i32 => u32, i64 => u64);
integers!(u64: u8 => u8, u16 => u16, u32 => u32, u64 => u64);
floats!(f32: e4m3 => u8, e5m2 => u8, f16 => u16, bf16 => u16, f32 => u32);
floats!(f64: f64 => u64);

impl Ordered for bool {}
impl Bitwise for bool {}

impl Number for Complex32 {
    type Real = f32;
    type Sum = Complex32;
}
impl Number for Complex64 {
    type Real = f64;
    type Sum = Complex64;
}
impl Inexact for Complex32 {
    type Part = f32;
}
impl Inexact for Complex64 {
    type Part = f64;
}
