//! The dtype of a sum, a product, a mean or a variance.

use std::marker::PhantomData;

use crate::{Complex32, Complex64, Dyn, Inexact, bf16, e4m3, e5m2, f16};

/// What [`sum`](super::sum) and [`prod`](super::prod) take: every dtype, and [`Dyn`].
pub trait Summable {
    /// The result's type: `i64` for bools and signed integers, `u64` for unsigned ones, `f32` for FP8, and
    /// otherwise the same.
    type Total;
    /// The types of an output of your own: the total's, or this one.
    type Outputs: Admits<Self::Total> + Admits<Self>;
}

/// What [`mean`](super::mean) and [`var`](super::var) take: every dtype, and [`Dyn`].
pub trait Averageable {
    /// `f64` for bools and integers, and otherwise the same.
    type Mean;
    /// The same, but real.
    type Variance;
}

impl<T: Inexact> Averageable for T {
    type Mean = T;
    type Variance = T::Real;
}

macro_rules! averages {
    ($($($element:ty),* => $mean:ty;)*) => {$($(
        impl Averageable for $element {
            type Mean = $mean;
            type Variance = $mean;
        }
    )*)*};
}

averages! {
    bool, i8, i16, i32, i64, u8, u16, u32, u64 => f64;
    Dyn => Dyn;
}

/// A set of types that has `U`. If it has no other, rustc infers an output's type from it.
#[diagnostic::on_unimplemented(message = "this reduction cannot write to `{U}`s")]
pub trait Admits<U: ?Sized> {}

/// The set of `T` alone.
#[derive(Debug)]
pub struct Only<T>(PhantomData<T>);

impl<T> Admits<T> for Only<T> {}

/// The set of `T` and of its wider total.
#[derive(Debug)]
pub struct OrTotal<T>(PhantomData<T>);

impl Summable for Dyn {
    type Total = Dyn;
    type Outputs = Only<Dyn>;
}

macro_rules! totals {
    (own: $($own:ty),*; $($($element:ty),* => $total:ty;)*) => {
        $(impl Summable for $own {
            type Total = $own;
            type Outputs = Only<$own>;
        })*

        $($(
            impl Summable for $element {
                type Total = $total;
                type Outputs = OrTotal<$element>;
            }
            impl Admits<$element> for OrTotal<$element> {}
            impl Admits<$total> for OrTotal<$element> {}
        )*)*
    };
}

totals! {
    own: i64, u64, f16, bf16, f32, f64, Complex32, Complex64;
    bool, i8, i16, i32 => i64;
    u8, u16, u32 => u64;
    e4m3, e5m2 => f32;
}
