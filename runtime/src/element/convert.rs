//! Conversions on plain numbers. They agree with `prelude/narrow.cuh` and `prelude/cast.cuh`.

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use kernsmith_codegen::value::Exact;
use num_complex::Complex;

/// The private side of [`Element`](super::Element), which also seals it. Its methods are in scope wherever
/// `Element` is a bound, so their names must not be ones that users would choose.
#[doc(hidden)]
pub trait Convert: Sized {
    /// The type that arithmetic is done in.
    type Compute: Convert<Compute = Self::Compute> + Copy + PartialEq;

    fn into_compute_type(self) -> Self::Compute;
    fn from_compute_type(computed: Self::Compute) -> Self;
    fn into_exact_value(self) -> Exact;
    /// Rounds once and saturates, as `as` does.
    fn from_exact_value(value: Exact) -> Self;
}

macro_rules! computes_in_itself {
    () => {
        type Compute = Self;

        fn into_compute_type(self) -> Self {
            self
        }

        fn from_compute_type(computed: Self) -> Self {
            computed
        }
    };
}

macro_rules! primitives {
    ($variant:ident: $($type:ty),*) => {$(
        impl Convert for $type {
            computes_in_itself!();

            fn into_exact_value(self) -> Exact {
                Exact::$variant(self.into())
            }

            fn from_exact_value(value: Exact) -> Self {
                match value {
                    Exact::Integer(n) => n as Self,
                    Exact::Float(x) | Exact::Complex(x, _) => x as Self,
                }
            }
        }
    )*};
}

primitives!(Integer: i8, i16, i32, i64, u8, u16, u32, u64);
primitives!(Float: f32, f64);

impl Convert for bool {
    computes_in_itself!();

    fn into_exact_value(self) -> Exact {
        Exact::Integer(self.into())
    }

    fn from_exact_value(value: Exact) -> bool {
        match value {
            Exact::Integer(n) => n != 0,
            Exact::Float(x) => x != 0.0,
            Exact::Complex(re, im) => re != 0.0 || im != 0.0,
        }
    }
}

macro_rules! complexes {
    ($($part:ty),*) => {$(
        impl Convert for Complex<$part> {
            computes_in_itself!();

            fn into_exact_value(self) -> Exact {
                Exact::Complex(self.re.into(), self.im.into())
            }

            fn from_exact_value(value: Exact) -> Self {
                let im = if let Exact::Complex(_, im) = value { im as $part } else { 0.0 };
                Complex::new(<$part>::from_exact_value(value), im)
            }
        }
    )*};
}

complexes!(f32, f64);

const F32_EXPONENT: u32 = 0x7f80_0000;
const F32_MANTISSA_BITS: u32 = 23;

// The crates round; this adds what they leave out, which is a NaN's payload and e5m2's infinity.
macro_rules! narrow_floats {
    ($($type:ty: $word:ty, $mantissa:literal, has_infinity = $has_infinity:literal;)*) => {$(
        impl Convert for $type {
            type Compute = f32;

            fn into_compute_type(self) -> f32 {
                let wide = self.to_f32();
                if !wide.is_nan() {
                    return wide;
                }
                let bits = u32::from(self.to_bits());
                let sign = bits >> (<$word>::BITS - 1);
                let payload = bits & ((1 << $mantissa) - 1);
                f32::from_bits(sign << (u32::BITS - 1) | F32_EXPONENT | payload << (F32_MANTISSA_BITS - $mantissa))
            }

            fn from_compute_type(x: f32) -> Self {
                const PAYLOAD: $word = (1 << $mantissa) - 1;
                const QUIET: $word = 1 << ($mantissa - 1);
                const SPECIAL: $word = (<$word>::MAX >> 1) - if $has_infinity { PAYLOAD } else { 0 };
                let sign = <$word>::from(x.is_sign_negative()) << (<$word>::BITS - 1);
                let payload = (x.to_bits() >> (F32_MANTISSA_BITS - $mantissa)) as $word & PAYLOAD;
                let stays_special = x.is_nan() || (x.is_infinite() && $has_infinity);
                match payload {
                    0 if x.is_nan() => Self::from_bits(sign | SPECIAL | QUIET),
                    _ if stays_special => Self::from_bits(sign | SPECIAL | payload),
                    _ => Self::from_f32(x),
                }
            }

            fn into_exact_value(self) -> Exact {
                self.into_compute_type().into_exact_value()
            }

            fn from_exact_value(value: Exact) -> Self {
                Self::from_compute_type(round_to_odd(value))
            }
        }
    )*};
}

narrow_floats! {
    f16: u16, 10, has_infinity = true;
    bf16: u16, 7, has_infinity = true;
    F8E5M2: u8, 2, has_infinity = true;
    F8E4M3: u8, 3, has_infinity = false;
}

/// Truncates to f32 and sets the last bit if anything was lost. Rounding that to a narrower float gives
/// what rounding the value itself would.
fn round_to_odd(value: Exact) -> f32 {
    let nearest = f32::from_exact_value(value);
    let growth = match value {
        Exact::Integer(n) => Some((nearest as i128).abs().cmp(&n.abs())),
        Exact::Float(x) | Exact::Complex(x, _) => f64::from(nearest).abs().partial_cmp(&x.abs()),
    };
    match growth {
        Some(growth) if growth.is_ne() => f32::from_bits((nearest.to_bits() - u32::from(growth.is_gt())) | 1),
        _ => nearest,
    }
}
