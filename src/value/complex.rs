//! Complex arithmetic, rounded at the same steps as in `prelude/complex.cuh`.

use std::f64::consts::LN_2;

use kernsmith_codegen::value::Exact;

use super::number::raised;
use super::{Value, methods};
use crate::{Complex32, Complex64, DType, Inexact, Number};

/// A moderate number's larger part is within 2 to plus or minus this.
const MODERATE_EXPONENT_C32: i32 = 100;
const MODERATE_EXPONENT_C64: i32 = 960;
/// A whole power under this is taken by multiplying.
const MAX_MULTIPLIED_POWER: f64 = 100.0;

/// The types that `Complex32::new` and `Complex64::new` make.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `new`",
    note = "write a literal, or cast with `as`"
)]
pub trait Complex: Inexact {}
impl Complex for Complex32 {}
impl Complex for Complex64 {}

methods! { Complex:
    fn from_parts(re: Value<T::Real>, im: Value<T::Real>) -> Self { Self::of(Exact::Complex(re.real(), im.real())) }
}

/// `fraction * 2^exponent`. Its range has no practical limit, so it serves for numbers that are not moderate.
#[derive(Clone, Copy)]
struct Scaled<T: Number> {
    fraction: Value<T>,
    exponent: i64,
}

impl<T: Number> Scaled<T> {
    /// The fraction's larger part is from 1 to 2, unless `z` is zero or not finite.
    fn of(z: Value<T>, exponent: i64) -> Self {
        let parts = z.parts();
        let is_scalable = parts.is_finite() && parts != Complex64::ZERO;
        let shift = if is_scalable { libm::ilogb(larger_part(parts)).into() } else { 0 };
        Scaled { fraction: Scaled { fraction: z, exponent: -shift }.rounded(), exponent: exponent + shift }
    }

    fn times(self, other: Self) -> Self {
        Scaled::of(plain_product(self.fraction, other.fraction), self.exponent + other.exponent)
    }

    fn over(self, other: Self) -> Self {
        Scaled::of(smith_quotient(self.fraction, other.fraction), self.exponent - other.exponent)
    }

    fn rounded(self) -> Value<T> {
        /// Any shift this far overflows or underflows.
        const FAR: i64 = 1 << 12;
        let shift = self.exponent.clamp(-FAR, FAR) as i32;
        let Complex64 { re, im } = self.fraction.parts();
        Value::of(Exact::Complex(libm::scalbn(re, shift), libm::scalbn(im, shift)))
    }
}

fn larger_part(z: Complex64) -> f64 {
    z.re.abs().max(z.im.abs())
}

/// Whether a few operations on `z` neither overflow nor round its larger part as a subnormal.
fn is_moderate<T: Number>(z: Value<T>) -> bool {
    let exponent = if T::DTYPE == DType::C32 { MODERATE_EXPONENT_C32 } else { MODERATE_EXPONENT_C64 };
    let limit = 2f64.powi(exponent);
    let size = larger_part(z.parts());
    size < limit && size > limit.recip()
}

fn plain_product<T: Number>(a: Value<T>, b: Value<T>) -> Value<T> {
    let re = a.re().mul(b.re()).sub(a.im().mul(b.im()));
    let im = a.re().mul(b.im()).add(a.im().mul(b.re()));
    Value::of(Exact::Complex(re.real(), im.real()))
}

pub(super) fn product<T: Number>(a: Value<T>, b: Value<T>) -> Complex64 {
    let plain = plain_product(a, b).parts();
    if plain.is_finite() || !a.parts().is_finite() || !b.parts().is_finite() {
        return plain;
    }
    let scaled = Scaled::of(a, 0).times(Scaled::of(b, 0)).rounded().parts();
    let first_finite = |plain: f64, scaled| if plain.is_finite() { plain } else { scaled };
    Complex64::new(first_finite(plain.re, scaled.re), first_finite(plain.im, scaled.im))
}

fn smith_quotient<T: Number>(a: Value<T>, b: Value<T>) -> Value<T> {
    let (re, im, scale) = if b.parts() == Complex64::ZERO {
        (a.re(), a.im(), b.re().abs())
    } else if b.re().abs().ge(b.im().abs()).0 {
        let ratio = b.im().div(b.re());
        (a.re().add(a.im().mul(ratio)), a.im().sub(a.re().mul(ratio)), b.re().add(b.im().mul(ratio)))
    } else {
        let ratio = b.re().div(b.im());
        (a.re().mul(ratio).add(a.im()), a.im().mul(ratio).sub(a.re()), b.im().add(b.re().mul(ratio)))
    };
    Value::of(Exact::Complex(re.div(scale).real(), im.div(scale).real()))
}

pub(super) fn quotient<T: Number>(a: Value<T>, b: Value<T>) -> Complex64 {
    if is_moderate(a) && is_moderate(b) {
        return smith_quotient(a, b).parts();
    }
    Scaled::of(a, 0).over(Scaled::of(b, 0)).rounded().parts()
}

pub(super) fn powi<T: Number>(base: Value<T>, exponent: i32) -> Complex64 {
    let count = exponent.unsigned_abs().into();
    let one = Value::from_int(1);
    let plain = raised(base, count, one, plain_product);
    if is_moderate(plain) {
        return if exponent < 0 { smith_quotient(one, plain) } else { plain }.parts();
    }
    let one = Scaled::of(one, 0);
    let power = raised(Scaled::of(base, 0), count, one, Scaled::times);
    if exponent < 0 { one.over(power) } else { power }.rounded().parts()
}

pub(super) fn power<T: Number>(base: Value<T>, exponent: Value<T>) -> Complex64 {
    match exponent.parts() {
        Complex64 { re, im: 0.0 } if re.abs() < MAX_MULTIPLIED_POWER && re.fract() == 0.0 => {
            powi(base, re as i32)
        }
        exponent if base.parts() == Complex64::ZERO && exponent.re > 0.0 => Complex64::ZERO,
        exponent => exp(exponent * ln(base.parts())),
    }
}

/// num-complex rounds the norm first, which can overflow, be subnormal, or lose its distance from 1.
pub(super) fn ln(z: Complex64) -> Complex64 {
    let larger = larger_part(z);
    let smaller = if z.re.abs() < z.im.abs() { z.re } else { z.im };
    let square_less_1 = (larger - 1.0) * (larger + 1.0) + smaller * smaller;
    let log_norm = if square_less_1.abs() < 0.5 {
        square_less_1.ln_1p() / 2.0
    } else if is_moderate(Value::new(z)) {
        z.norm().ln()
    } else {
        let Scaled { fraction, exponent } = Scaled::of(Value::new(z), 0);
        fraction.parts().norm().ln() + exponent as f64 * LN_2
    };
    Complex64::new(log_norm, z.arg())
}

/// num-complex gives a real number that overflows a NaN for its imaginary part.
pub(super) fn exp(z: Complex64) -> Complex64 {
    let length = z.re.exp();
    if z.im == 0.0 {
        Complex64::new(length, z.im)
    } else if z.re.is_infinite() && !z.im.is_finite() {
        Complex64::new(length, if length == 0.0 { 0.0 } else { f64::NAN })
    } else if length.is_infinite() {
        // The parts may be finite where the length is not.
        let root = (z.re / 2.0).exp();
        Complex64::from_polar(root, z.im).scale(root)
    } else {
        Complex64::from_polar(length, z.im)
    }
}

/// num-complex goes by way of the angle, which loses the smaller part's digits near the negative axis.
pub(super) fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() || z == Complex64::ZERO {
        return Complex64::new(z.im.abs(), z.im);
    }
    let scale = if larger_part(z) > 1.0 { 0.25 } else { 2f64.powi(32) };
    let scaled = z.scale(scale * scale);
    let larger = ((scaled.re.abs() + scaled.norm()) / 2.0).sqrt() / scale;
    let smaller = z.im.abs() / (2.0 * larger);
    if z.re >= 0.0 {
        Complex64::new(larger, smaller.copysign(z.im))
    } else {
        Complex64::new(smaller, larger.copysign(z.im))
    }
}
