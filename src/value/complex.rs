//! Complex arithmetic, rounded at the same steps as in `prelude/complex.cuh`.

use kernsmith_codegen::value::Exact;

use super::{Value, methods};
use crate::{Complex32, Complex64, Inexact, Number};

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

pub(super) fn product<T: Number>(a: Value<T>, b: Value<T>) -> Complex64 {
    let (re, im) = (a.re().mul(b.re()).sub(a.im().mul(b.im())), a.re().mul(b.im()).add(a.im().mul(b.re())));
    Complex64::new(re.real(), im.real())
}

/// By Smith's method.
pub(super) fn quotient<T: Number>(a: Value<T>, b: Value<T>) -> Complex64 {
    let (re, im, scale) = if b.parts() == Complex64::ZERO {
        (a.re(), a.im(), b.re().abs())
    } else if b.re().abs().ge(b.im().abs()).0 {
        let ratio = b.im().div(b.re());
        (a.re().add(a.im().mul(ratio)), a.im().sub(a.re().mul(ratio)), b.re().add(b.im().mul(ratio)))
    } else {
        let ratio = b.re().div(b.im());
        (a.re().mul(ratio).add(a.im()), a.im().mul(ratio).sub(a.re()), b.im().add(b.re().mul(ratio)))
    };
    Complex64::new(re.div(scale).real(), im.div(scale).real())
}

pub(super) fn power<T: Number>(base: Value<T>, exponent: Value<T>) -> Complex64 {
    match exponent.parts() {
        Complex64 { re, im: 0.0 } if re.abs() < 100.0 && re.fract() == 0.0 => {
            base.signed_power(re as i32).parts()
        }
        exponent if base.parts() == Complex64::ZERO && exponent.re > 0.0 => Complex64::ZERO,
        exponent => exp(exponent * base.parts().ln()),
    }
}

/// num-complex gives a real number that overflows a NaN for its imaginary part.
pub(super) fn exp(z: Complex64) -> Complex64 {
    let length = z.re.exp();
    if z.im == 0.0 {
        Complex64::new(length, z.im)
    } else if z.re.is_infinite() && !z.im.is_finite() {
        Complex64::new(length, if length == 0.0 { 0.0 } else { f64::NAN })
    } else {
        Complex64::from_polar(length, z.im)
    }
}

/// num-complex goes by way of the angle, which loses the smaller part's digits near the negative axis.
pub(super) fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() || z == Complex64::ZERO {
        return Complex64::new(z.im.abs(), z.im);
    }
    let scale = if z.re.abs().max(z.im.abs()) > 1.0 { 0.25 } else { 2f64.powi(32) };
    let scaled = z.scale(scale * scale);
    let larger = ((scaled.re.abs() + scaled.norm()) / 2.0).sqrt() / scale;
    let smaller = z.im.abs() / (2.0 * larger);
    if z.re >= 0.0 {
        Complex64::new(larger, smaller.copysign(z.im))
    } else {
        Complex64::new(smaller, larger.copysign(z.im))
    }
}
