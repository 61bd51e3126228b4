//! Right answers, worked out with none of kernsmith's code, and the means to hold a device to them.

pub mod format;
pub mod reference;
pub mod samples;
pub mod tolerance;

use std::fmt::Display;

use format::Format;
use kernsmith::{
    Arg, Complex32, Complex64, DType, Device, Element, Op, Sku, Target, Tensor, bf16, e4m3, e5m2, f16,
};
use rayon::prelude::*;

pub use self::Number::{Complex, Int, Real};
use crate::support::{compiler, is_webgpu};

/// An element of any dtype. A bool is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Real(f64),
    Complex(Complex64),
}

pub fn complex(re: f64, im: f64) -> Number {
    Complex(Complex64::new(re, im))
}

/// The least and the greatest value of a bool or an integer dtype.
pub fn limits(dtype: DType) -> Option<(i128, i128)> {
    let count = || 1i128 << (8 * dtype.size());
    match &dtype.name()[..1] {
        _ if dtype == DType::Bool => Some((0, 1)),
        "i" => Some((-count() / 2, count() / 2 - 1)),
        "u" => Some((0, count() - 1)),
        _ => None,
    }
}

pub fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::C32 | DType::C64)
}

impl Number {
    pub fn parts(self) -> Complex64 {
        match self {
            Int(n) => (n as f64).into(),
            Real(x) => x.into(),
            Complex(z) => z,
        }
    }

    pub fn is_true(self) -> bool {
        self.parts() != Complex64::ZERO
    }

    /// With zeros for what is subnormal in the type that `dtype` computes in, if the device under test may flush that.
    pub fn flushed(self, dtype: DType) -> Number {
        let least = if matches!(dtype, DType::F64 | DType::C64) {
            f64::MIN_POSITIVE
        } else {
            f32::MIN_POSITIVE.into()
        };
        let flush = |x: f64| if x.abs() < least && is_webgpu() { 0f64.copysign(x) } else { x };
        match self {
            Int(_) => self,
            Real(x) => Real(flush(x)),
            Complex(z) => complex(flush(z.re), flush(z.im)),
        }
    }

    /// The value of `dtype` that a cast must give.
    pub fn cast(self, dtype: DType) -> Number {
        let Complex64 { re, im } = self.parts();
        match (self, limits(dtype)) {
            _ if dtype == DType::Bool => Int(self.is_true().into()),
            (Int(n), Some((least, most))) => Int((n.wrapping_sub(least) & (most - least)) + least),
            (_, Some((least, most))) => Int((re as i128).clamp(least, most)),
            (_, None) => {
                let format = Format::of(dtype);
                let re = if let Int(n) = self { format.round_integer(n) } else { format.round(re) };
                if is_complex(dtype) { complex(re, format.round(im)) } else { Real(re) }
            }
        }
    }

    pub fn from_code(dtype: DType, code: u128) -> Number {
        let part = |code: u128| Format::of(dtype).decode(code as u64);
        match limits(dtype) {
            Some(_) => Int(code as i128).cast(dtype),
            None if is_complex(dtype) => complex(part(code), part(code >> (4 * dtype.size()))),
            None => Real(part(code)),
        }
    }

    fn code(self, dtype: DType) -> u128 {
        let part = |x| u128::from(Format::of(dtype).encode(x));
        match self.cast(dtype) {
            Int(n) => n as u128,
            Real(x) => part(x),
            Complex(z) => part(z.re) | part(z.im) << (4 * dtype.size()),
        }
    }
}

pub fn upload_codes(device: &Device, dtype: DType, codes: &[u128]) -> Tensor {
    let bytes: Vec<u8> =
        codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(dtype.size())).collect();
    device.upload_bytes(&bytes, dtype, [codes.len()]).unwrap()
}

pub fn upload(device: &Device, dtype: DType, numbers: &[Number]) -> Tensor {
    upload_codes(device, dtype, &numbers.iter().map(|number| number.code(dtype)).collect::<Vec<_>>())
}

pub fn download_codes<T>(tensor: &Tensor<T>) -> Vec<u128> {
    let code = |bytes: &[u8]| bytes.iter().rfold(0, |code, &byte| code << 8 | u128::from(byte));
    tensor.to_bytes().unwrap().chunks(tensor.dtype().size()).map(code).collect()
}

pub fn download<T>(tensor: &Tensor<T>) -> Vec<Number> {
    download_codes(tensor).into_iter().map(|code| Number::from_code(tensor.dtype(), code)).collect()
}

pub fn arguments(tensors: &[Tensor]) -> Vec<Arg<'_>> {
    tensors.iter().map(Arg::from).collect()
}

/// Runs an op on whole tensors.
#[track_caller]
pub fn call(op: &Op, tensors: &[Tensor]) -> Vec<Tensor> {
    op.call(arguments(tensors)).unwrap_or_else(|error| panic!("{op}: {error}"))
}

/// Equal to the bit, but for which NaN.
#[track_caller]
pub fn assert_same(got: Number, want: Number, context: impl Display) {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    let agree = match (got, want) {
        (Real(a), Real(b)) => same(a, b),
        (Complex(a), Complex(b)) => same(a.re, b.re) && same(a.im, b.im),
        _ => got == want,
    };
    assert!(agree, "{context}: got {got:?}, not {want:?}");
}

/// NVRTC must make an H100 cubin of each that is in C++.
pub fn assert_cubins(skus: &[Sku]) {
    let compiler = compiler();
    skus.par_iter().filter(|sku| sku.target() != Target::WEBGPU).for_each(|sku| {
        let cubin =
            compiler.binary(&sku.for_target(Target::sm(90))).unwrap_or_else(|error| panic!("{error}"));
        assert!(cubin.starts_with(b"\x7fELF"), "{sku}");
    });
}

/// A Rust element, as the oracle sees it.
pub trait Plain: Element {
    fn from_code(code: u128) -> Self;
    fn code(self) -> u128;

    fn of(number: Number) -> Self {
        Self::from_code(number.code(Self::DTYPE))
    }

    fn number(self) -> Number {
        Number::from_code(Self::DTYPE, self.code())
    }
}

macro_rules! plain {
    ($($($type:ty),* => |$code:ident| $from_code:expr, |$value:ident| $to_code:expr;)*) => {
        $(plain!(@ [$($type),*] $code, $from_code, $value, $to_code);)*
    };
    (@ [$($type:ty),*] $code:ident, $from_code:expr, $value:ident, $to_code:expr) => {$(
        impl Plain for $type {
            fn from_code($code: u128) -> Self {
                $from_code
            }

            fn code(self) -> u128 {
                let $value = self;
                $to_code
            }
        }
    )*};
}

plain! {
    bool => |code| code != 0, |flag| flag.into();
    i8, i16, i32, i64, u8, u16, u32, u64 => |code| code as Self, |n| n as u128;
    e4m3, e5m2, f16, bf16, f32, f64 => |code| Self::from_bits(code as _), |x| x.to_bits().into();
    Complex32, Complex64 =>
        |code| Self::new(Plain::from_code(code), Plain::from_code(code >> (4 * size_of::<Self>()))),
        |z| z.re.code() | z.im.code() << (4 * size_of::<Self>());
}

/// Calls a generic function with each of the 17 element types, after any types given here.
macro_rules! for_every_type {
    ($function:ident $(<$first:ty>)? ($($argument:expr),*)) => {
        for_every_type!(@ $function [$($first)?] ($($argument),*) bool i8 u8 i16 u16 i32 u32 i64 u64 kernsmith::e4m3
            kernsmith::e5m2 kernsmith::f16 kernsmith::bf16 f32 f64 kernsmith::Complex32 kernsmith::Complex64)
    };
    (@ $function:ident [] $arguments:tt $($type:ty)*) => {{ $($function::<$type> $arguments;)* }};
    (@ $function:ident [$first:ty] $arguments:tt $($type:ty)*) => {{ $($function::<$first, $type> $arguments;)* }};
}
pub(crate) use for_every_type;
