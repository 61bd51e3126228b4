//! Numbers of any dtype, held without loss.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::dtype::{DType, Kind};

/// The exact value of an element. A bool is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Exact {
    Integer(i128),
    Float(f64),
    Complex(f64, f64),
}

/// A constant that a dtype has under a name, such as `T::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Limit {
    Min,
    Max,
    MinPositive,
    Epsilon,
    Bits,
}

impl Limit {
    /// The limit that Rust calls `name`.
    pub fn named(name: &str) -> Option<Limit> {
        Some(match name {
            "MIN" => Limit::Min,
            "MAX" => Limit::Max,
            "MIN_POSITIVE" => Limit::MinPositive,
            "EPSILON" => Limit::Epsilon,
            "BITS" => Limit::Bits,
            _ => return None,
        })
    }

    /// Its value for `dtype`.
    pub fn of(self, dtype: DType) -> Exact {
        let (max, min_positive, epsilon) = match dtype.real_part() {
            DType::E4M3 => (448.0, 2f64.powi(-6), 2f64.powi(-3)),
            DType::E5M2 => (57344.0, 2f64.powi(-14), 2f64.powi(-2)),
            DType::F16 => (65504.0, 2f64.powi(-14), 2f64.powi(-10)),
            DType::BF16 => (255.0 * 2f64.powi(120), 2f64.powi(-126), 2f64.powi(-7)),
            DType::F32 => (f32::MAX.into(), f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
            _ => (f64::MAX, f64::MIN_POSITIVE, f64::EPSILON),
        };
        match (self, integer_range(dtype)) {
            (Limit::Bits, _) => Exact::Integer(8 * dtype.size() as i128),
            (Limit::Min, Some(range)) => Exact::Integer(*range.start()),
            (Limit::Max, Some(range)) => Exact::Integer(*range.end()),
            (Limit::Min, None) => Exact::Float(-max),
            (Limit::Max, None) => Exact::Float(max),
            (Limit::MinPositive, _) => Exact::Float(min_positive),
            (Limit::Epsilon, _) => Exact::Float(epsilon),
        }
    }
}

/// The values of a bool or an integer dtype.
pub const fn integer_range(dtype: DType) -> Option<RangeInclusive<i128>> {
    let bits = 8 * dtype.size();
    match Kind::of(dtype) {
        Kind::Bool => Some(0..=1),
        Kind::Unsigned => Some(0..=(1 << bits) - 1),
        Kind::Signed => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
        Kind::Float | Kind::Complex => None,
    }
}

/// Whether `dtype` is a bool or an integer dtype that lacks `value`.
pub const fn overflows(value: i128, dtype: DType) -> bool {
    match integer_range(dtype) {
        Some(range) => value < *range.start() || value > *range.end(),
        None => false,
    }
}

impl Exact {
    /// Whether it is a real number that rounding to the float `dtype` would clip, or would make infinite or zero.
    pub(crate) fn escapes(self, dtype: DType) -> bool {
        let limits = [Limit::Max, Limit::MinPositive, Limit::Epsilon].map(|limit| limit.of(dtype));
        let [Exact::Float(max), Exact::Float(min_positive), Exact::Float(epsilon)] = limits else {
            return false;
        };
        let least_subnormal = min_positive * epsilon;
        match self.real().map(f64::abs) {
            Some(f64::INFINITY) => dtype == DType::E4M3,
            Some(size) => size > max || (size > 0.0 && size <= least_subnormal / 2.0),
            None => false,
        }
    }

    /// The nearest `f64`, unless it is complex.
    pub(crate) fn real(self) -> Option<f64> {
        match self {
            Exact::Integer(n) => Some(n as f64),
            Exact::Float(x) => Some(x),
            Exact::Complex(..) => None,
        }
    }

    /// The nearest value of `dtype`, which is no narrow float. An integer stays as it is for a bool or an integer.
    pub(crate) fn converted(self, dtype: DType) -> Exact {
        let round = |x: f64| if dtype.real_part() == DType::F32 { f64::from(x as f32) } else { x };
        let (re, im) = match self {
            Exact::Integer(_) if dtype.kind() < Kind::Float => return self,
            // Going through an f64 would round twice.
            Exact::Integer(n) if dtype.real_part() == DType::F32 => (f64::from(n as f32), 0.0),
            Exact::Integer(n) => (n as f64, 0.0),
            Exact::Float(x) => (round(x), 0.0),
            Exact::Complex(re, im) => (round(re), round(im)),
        };
        if dtype.kind() == Kind::Complex { Exact::Complex(re, im) } else { Exact::Float(re) }
    }
}
