//! How WGSL says each type, constant and cast.

use crate::dtype::{DType, Kind};
use crate::op::signature::Form;
use crate::value::Exact;
use crate::wgsl::interface::WORD;

/// The type that a value is computed in.
pub fn value_type(dtype: DType) -> &'static str {
    match (dtype.compute(), dtype.kind()) {
        (DType::I64 | DType::U64, _) => "vec2u",
        (DType::F64, _) => "Double",
        (DType::C32, _) => "Complex32",
        (_, Kind::Bool) => "bool",
        (_, Kind::Signed) => "i32",
        (_, Kind::Unsigned) => "u32",
        (_, Kind::Float) => "f32",
        (_, Kind::Complex) => "Complex64",
    }
}

pub fn form_type(form: Form, dtype: DType) -> &'static str {
    match form {
        Form::Element | Form::Coordinate(_) => value_type(dtype),
        Form::Table(_) => "Table",
        Form::Alarm => "u32",
    }
}

/// The words that an element's code takes.
pub fn words_of(dtype: DType) -> usize {
    dtype.size().div_ceil(WORD)
}

/// The type of an element's bits.
pub fn code_type(dtype: DType) -> &'static str {
    match words_of(dtype) {
        1 => "u32",
        2 => "vec2u",
        _ => "vec4u",
    }
}

/// What picks a code out of a `vec4u`.
pub fn swizzle(dtype: DType) -> &'static str {
    &"xyzw"[..words_of(dtype)]
}

/// The words of a value of `dtype`, which is no narrow float.
pub fn code(value: Exact, dtype: DType) -> Vec<u32> {
    let bits = match value {
        Exact::Integer(n) => n as u64,
        Exact::Float(x) if dtype == DType::F32 => (x as f32).to_bits().into(),
        Exact::Float(x) => x.to_bits(),
        Exact::Complex(re, im) => {
            return [re, im].map(|part| code(Exact::Float(part), dtype.real_part())).concat();
        }
    };
    [bits as u32, (bits >> 32) as u32][..words_of(dtype)].to_vec()
}

/// A value that `dtype` holds exactly. A compiler must not see a zero or what is not finite, as it would reason wrongly.
pub fn literal(value: Exact, dtype: DType) -> String {
    let dtype = dtype.compute();
    match (value, &code(value, dtype)[..]) {
        (Exact::Complex(re, im), _) => {
            let [re, im] = [re, im].map(|part| literal(Exact::Float(part), dtype.real_part()));
            format!("{}({re}, {im})", value_type(dtype))
        }
        (Exact::Integer(_), [low, high]) => format!("vec2u({low}u, {high}u)"),
        (Exact::Integer(n), _) if dtype == DType::Bool => (n != 0).to_string(),
        (Exact::Integer(n), _) if dtype.kind() == Kind::Signed => format!("i32({n})"),
        (Exact::Integer(n), _) => format!("{n}u"),
        (Exact::Float(_), [low, high]) => format!("from_bits_f64(vec2u({low:#x}u, opaque({high:#x}u)))"),
        (Exact::Float(x), _) if (x as f32).is_normal() => format!("{:?}f", x as f32),
        (Exact::Float(x), _) => format!("bitcast<f32>(opaque({:#x}u))", (x as f32).to_bits()),
    }
}

pub fn zero(dtype: DType) -> String {
    literal(Exact::Integer(0).converted(dtype.compute()), dtype)
}

/// The nearest value to `x` that `to` can store. If `x` is complex, it is a name.
pub fn cast(x: &str, from: DType, to: DType) -> String {
    let is_word = |dtype: DType| dtype.kind() < Kind::Float && dtype.size() <= WORD;
    let is_narrow = to != to.compute();
    match (from.kind(), to.kind()) {
        _ if from == to => x.to_owned(),
        (_, Kind::Bool) => format!("is_nonzero_{from}({x})"),
        (Kind::Complex, Kind::Complex) => {
            let [re, im] =
                ["re", "im"].map(|part| cast(&format!("{x}.{part}"), from.real_part(), to.real_part()));
            format!("{}({re}, {im})", value_type(to))
        }
        (Kind::Complex, _) => cast(&format!("{x}.re"), from.real_part(), to),
        (_, Kind::Complex) => {
            format!("{}({}, {})", value_type(to), cast(x, from, to.real_part()), zero(to.real_part()))
        }
        (own, other) if own.max(other) < Kind::Float => format!("from_long_{to}(to_long_{from}({x}))"),
        _ if from == DType::F32 && is_word(to) => format!("truncate_{to}({x})"),
        _ if to == DType::F32 && is_word(from) => format!("keep_f32(f32({x}))"),
        _ if is_narrow && from == DType::F32 => format!("nearest_{to}({x})"),
        _ if is_narrow => format!("nearest_{to}(pack_to_odd(unpack_{from}({x})))"),
        _ => format!("pack_{to}(unpack_{from}({x}))"),
    }
}
