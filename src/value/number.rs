//! The intrinsics that several families of dtypes share.

use std::cmp::Ordering;

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::value::Exact;

use super::{Value, complex, methods};
use crate::{Complex64, Element, Inexact, Number, Ordered, Real};

impl<T: Element> Value<T> {
    pub(super) const KIND: Kind = Kind::of(T::DTYPE);

    pub(super) fn int(self) -> i128 {
        if let Exact::Integer(n) = self.into_exact_value() { n } else { 0 }
    }

    pub(super) fn real(self) -> f64 {
        self.parts().re
    }

    pub(super) fn parts(self) -> Complex64 {
        Value::<Complex64>::of(self.into_exact_value()).0
    }

    pub(super) fn from_int(n: i128) -> Self {
        Self::of(Exact::Integer(n))
    }

    pub(super) fn from_real(x: f64) -> Self {
        Self::of(Exact::Float(x))
    }

    /// Whichever of the three suits this dtype.
    fn either(
        integer: impl FnOnce() -> i128,
        float: impl FnOnce() -> f64,
        complex: impl FnOnce() -> Complex64,
    ) -> Self {
        match Self::KIND {
            Kind::Complex => {
                let Complex64 { re, im } = complex();
                Self::of(Exact::Complex(re, im))
            }
            _ => Self::whole_or_not(integer, float),
        }
    }

    fn whole_or_not(integer: impl FnOnce() -> i128, float: impl FnOnce() -> f64) -> Self {
        if Self::KIND < Kind::Float { Self::from_int(integer()) } else { Self::from_real(float()) }
    }

    fn rounded(self, round: fn(f64) -> f64) -> Self {
        Self::whole_or_not(|| self.int(), || round(self.real()))
    }

    fn order(self, other: Self) -> Option<Ordering> {
        if Self::KIND < Kind::Float {
            Some(self.int().cmp(&other.int()))
        } else {
            self.real().partial_cmp(&other.real())
        }
    }

    /// The one that is on `side` of the other. NaN loses, and -0 is below +0.
    fn extreme(self, other: Self, side: Ordering) -> Self {
        match self.order(other) {
            None if self.real().is_nan() => other,
            Some(order) if order.then(self.real().total_cmp(&other.real())) == side.reverse() => other,
            _ => self,
        }
    }
}

methods! { Element:
    fn eq(self, other: Self) -> Value<bool> { Value(self.0 == other.0) }
    fn ne(self, other: Self) -> Value<bool> { Value(self.0 != other.0) }
    fn is_nan(self) -> Value<bool> { Value(self.parts().is_nan()) }
    fn is_infinite(self) -> Value<bool> { Value(self.parts().re.is_infinite() || self.parts().im.is_infinite()) }
    fn is_finite(self) -> Value<bool> { Value(self.parts().is_finite()) }
}

methods! { Ordered:
    fn lt(self, other: Self) -> Value<bool> { Value(self.order(other).is_some_and(Ordering::is_lt)) }
    fn le(self, other: Self) -> Value<bool> { Value(self.order(other).is_some_and(Ordering::is_le)) }
    fn gt(self, other: Self) -> Value<bool> { other.lt(self) }
    fn ge(self, other: Self) -> Value<bool> { other.le(self) }
    fn min(self, other: Self) -> Self { self.extreme(other, Ordering::Less) }
    fn max(self, other: Self) -> Self { self.extreme(other, Ordering::Greater) }

    fn clamp(self, low: Self, high: Self) -> Self {
        let raised = if self.lt(low).0 { low } else { self };
        if raised.gt(high).0 { high } else { raised }
    }
}

methods! { Number:
    fn neg(self) -> Self { Self::either(|| -self.int(), || -self.real(), || -self.parts()) }
    fn conj(self) -> Self { Self::either(|| self.int(), || self.real(), || self.parts().conj()) }
    fn re(self) -> Value<T::Real> { Value::of(self.into_exact_value()) }
    fn im(self) -> Value<T::Real> { Value::from_real(self.parts().im) }
    fn norm_sqr(self) -> Value<T::Real> { self.re().mul(self.re()).add(self.im().mul(self.im())) }

    fn norm(self) -> Value<T::Real> {
        if Self::KIND == Kind::Complex { Value::from_real(self.parts().norm()) } else { self.re().abs() }
    }

    fn add(self, other: Self) -> Self {
        Self::either(|| self.int() + other.int(), || self.real() + other.real(), || self.parts() + other.parts())
    }

    fn sub(self, other: Self) -> Self {
        Self::either(|| self.int() - other.int(), || self.real() - other.real(), || self.parts() - other.parts())
    }

    fn mul(self, other: Self) -> Self {
        Self::either(|| self.int().wrapping_mul(other.int()), || self.real() * other.real(), || complex::product(self, other))
    }

    fn div(self, other: Self) -> Self {
        let whole = || self.int().checked_div(other.int()).unwrap_or(0);
        Self::either(whole, || self.real() / other.real(), || complex::quotient(self, other))
    }

    fn power(self, exponent: Self) -> Self {
        let whole = || match (self.int(), exponent.int()) {
            (_, exponent @ 0..) => self.raised(exponent as u64).int(),
            (-1 | 1, exponent) => self.raised(exponent as u64 & 1).int(),
            _ => 0,
        };
        Self::either(whole, || self.real().powf(exponent.real()), || complex::power(self, exponent))
    }
}

/// By repeated squaring.
pub(super) fn raised<X: Copy>(base: X, exponent: u64, one: X, times: fn(X, X) -> X) -> X {
    let squares = std::iter::successors(Some(base), |&square| Some(times(square, square)));
    let bits = (0..u64::BITS - exponent.leading_zeros()).map(|bit| exponent >> bit & 1 == 1);
    bits.zip(squares).filter(|(set, _)| *set).fold(one, |result, (_, square)| times(result, square))
}

impl<T: Number> Value<T> {
    pub(super) fn raised(self, exponent: u64) -> Self {
        raised(self, exponent, Self::from_int(1), Self::mul)
    }

    fn signed_power(self, exponent: i32) -> Self {
        let magnitude = self.raised(exponent.unsigned_abs().into());
        if exponent < 0 { Self::from_int(1).div(magnitude) } else { magnitude }
    }
}

methods! { Real:
    fn abs(self) -> Self { Self::whole_or_not(|| self.int().abs(), || self.real().abs()) }
    fn signum(self) -> Self { Self::whole_or_not(|| self.int().signum(), || self.real().signum()) }
    fn floor(self) -> Self { self.rounded(f64::floor) }
    fn ceil(self) -> Self { self.rounded(f64::ceil) }
    fn trunc(self) -> Self { self.rounded(f64::trunc) }
    fn round(self) -> Self { self.rounded(f64::round) }
    fn round_ties_even(self) -> Self { self.rounded(f64::round_ties_even) }

    fn rem(self, other: Self) -> Self {
        Self::whole_or_not(|| self.int().checked_rem(other.int()).unwrap_or(0), || self.real() % other.real())
    }

    fn rem_euclid(self, other: Self) -> Self {
        let rest = self.rem(other);
        if rest.real() < 0.0 { rest.add(other.abs()) } else { rest }
    }

    fn div_euclid(self, other: Self) -> Self {
        let quotient = self.div(other).trunc();
        if self.rem(other).real() < 0.0 { quotient.sub(other.signum()) } else { quotient }
    }
}

methods! { Inexact:
    fn recip(self) -> Self { Self::from_int(1).div(self) }
    fn powi(self, exponent: Value<i32>) -> Self { Self::either(|| 0, || self.signed_power(exponent.0).real(), || complex::powi(self, exponent.0)) }
    fn arg(self) -> Value<T::Real> { Value::from_real(self.parts().arg()) }
    fn sqrt(self) -> Self { Self::either(|| 0, || self.real().sqrt(), || complex::sqrt(self.parts())) }
    fn exp(self) -> Self { Self::either(|| 0, || self.real().exp(), || complex::exp(self.parts())) }
    fn ln(self) -> Self { Self::either(|| 0, || self.real().ln(), || complex::ln(self.parts())) }
}
