//! Prints numbers.

use crate::dtype::{DType, Kind};
use crate::value::Exact;

impl Exact {
    /// A C++ expression for a value that `dtype` holds exactly.
    pub(crate) fn to_cpp(self, dtype: DType) -> String {
        match self {
            Exact::Integer(n) if dtype.kind() == Kind::Bool => (n != 0).to_string(),
            Exact::Integer(n) if n.unsigned_abs() <= i32::MAX as u128 => format!("{dtype}({n})"),
            Exact::Integer(n) => format!("{dtype}({:#x}ull)", n as u64),
            Exact::Float(x) => float(x, dtype),
            Exact::Complex(re, im) => {
                let part = dtype.real_part();
                let im = if im.to_bits() == 0 { "0".to_owned() } else { float(im, part) };
                format!("{dtype}{{{}, {im}}}", float(re, part))
            }
        }
    }

    /// The same for a real number, as a constant that can initialise an array.
    pub(crate) fn to_literal(self, dtype: DType) -> String {
        match self {
            Exact::Float(x) if x.is_nan() => format!("{dtype}(__builtin_nan(\"\"))"),
            Exact::Float(x) if x.is_infinite() => {
                format!("{dtype}({}__builtin_huge_val())", if x < 0.0 { "-" } else { "" })
            }
            _ => self.to_cpp(dtype),
        }
    }
}

fn float(x: f64, dtype: DType) -> String {
    match (dtype, x.is_finite()) {
        (DType::F64, true) => format!("{x:?}"),
        (DType::F64, false) => format!("bit_cast<f64>({:#x}ull)", x.to_bits()),
        (_, true) => format!("{:?}f", x as f32),
        (_, false) => format!("bit_cast<f32>({:#x}u)", (x as f32).to_bits()),
    }
}
