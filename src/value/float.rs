//! The intrinsics of floats.

use std::mem::transmute_copy;

use super::{Value, methods};
use crate::{DType, Float};

macro_rules! through_f64 {
    ($($name:ident($($other:ident)?) = $function:path;)*) => {
        methods! { Float: $(
            fn $name(self $(, $other: Self)?) -> Self { Self::from_real($function(self.real() $(, $other.real())?)) }
        )* }
    };
}

// The standard library's inverse hyperbolic functions lose digits, and it has no `erf`.
through_f64! {
    cbrt() = f64::cbrt; exp2() = f64::exp2; exp_m1() = f64::exp_m1;
    log2() = f64::log2; log10() = f64::log10; ln_1p() = f64::ln_1p;
    sin() = f64::sin; cos() = f64::cos; tan() = f64::tan;
    asin() = f64::asin; acos() = f64::acos; atan() = f64::atan;
    sinh() = f64::sinh; cosh() = f64::cosh; tanh() = f64::tanh;
    asinh() = libm::asinh; acosh() = acosh; atanh() = libm::atanh;
    erf() = libm::erf; erfc() = libm::erfc;
    atan2(x) = f64::atan2; hypot(other) = f64::hypot;
}

/// libm gives some large negative numbers a result.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

methods! { Float:
    fn rsqrt(self) -> Self { self.sqrt().recip() }
    fn fract(self) -> Self { self.sub(self.trunc()) }
    fn log(self, base: Self) -> Self { self.ln().div(base.ln()) }
    fn to_degrees(self) -> Self { self.mul(Self::from_real(1f64.to_degrees())) }
    fn to_radians(self) -> Self { self.mul(Self::from_real(1f64.to_radians())) }
    fn is_sign_negative(self) -> Value<bool> { Value(self.real().is_sign_negative()) }
    fn is_sign_positive(self) -> Value<bool> { Value(self.real().is_sign_positive()) }

    fn copysign(self, sign: Self) -> Self {
        if T::DTYPE == DType::F64 {
            return Self::from_real(self.real().copysign(sign.real()));
        }
        // Through f64 a signalling NaN would change.
        // SAFETY: every float but f64 computes in f32.
        unsafe { Value(transmute_copy(&f32::copysign(transmute_copy(&self.0), transmute_copy(&sign.0)))) }
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        let [a, b, c] = [self, factor, addend].map(Self::real);
        // Through f64 an f32 would round twice.
        Self::from_real(match T::DTYPE {
            DType::F64 => a.mul_add(b, c),
            _ => (a as f32).mul_add(b as f32, c as f32).into(),
        })
    }

    fn to_bits(self) -> Value<T::Bits> {
        // SAFETY: a float and its `Bits` have one size, and every pattern is a value of both.
        Value::new(unsafe { transmute_copy(&self.get()) })
    }

    fn from_bits(bits: Value<T::Bits>) -> Self {
        // SAFETY: the same.
        Value::new(unsafe { transmute_copy(&bits.get()) })
    }

    fn nextafter(self, toward: Self) -> Self {
        let from = Self::new(self.get()).real();
        let to = toward.real();
        match from.partial_cmp(&to) {
            None => Self::from_real(from + to),
            Some(order) if order.is_eq() => toward,
            Some(_) if from == 0.0 => Self::from_bits(Value::from_int(1)).copysign(toward),
            Some(order) => {
                let is_away_from_zero = order.is_lt() == (from > 0.0);
                let step = Value::from_int(if is_away_from_zero { 1 } else { -1 });
                Self::from_bits(self.to_bits().add(step))
            }
        }
    }
}
