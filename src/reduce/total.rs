//! The dtype of a sum or a product.

use crate::{Complex32, Complex64, DType, Dyn, Element, bf16, e4m3, e5m2, f16};

/// What [`sum`](super::sum) and [`prod`](super::prod) take: every dtype, and [`Dyn`].
pub trait Summable {
    /// The result's type: `i64` for bools and signed integers, `u64` for unsigned ones, `f32` for FP8, and
    /// otherwise the same.
    type Total;
}

impl Summable for Dyn {
    type Total = Dyn;
}

macro_rules! totals {
    ($($($element:ty),* => $total:ty;)*) => {
        $($(impl Summable for $element {
            type Total = $total;
        })*)*

        /// [`Summable::Total`] for a dtype that is known at run time.
        pub(super) fn total_dtype(element: DType) -> DType {
            match element {
                $($(<$element>::DTYPE)|* => <$total>::DTYPE,)*
                _ => unreachable!("every dtype is listed"),
            }
        }
    };
}

totals! {
    bool, i8, i16, i32, i64 => i64;
    u8, u16, u32, u64 => u64;
    e4m3, e5m2, f32 => f32;
    f16 => f16;
    bf16 => bf16;
    f64 => f64;
    Complex32 => Complex32;
    Complex64 => Complex64;
}
