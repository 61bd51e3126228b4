//! The meaning of each op of the catalog, in i128 and f64.

use kernsmith::{Complex64, DType};

use super::format::Format;
use super::{Complex, Int, Number, Real};

/// The result before it is rounded or wrapped to its dtype.
pub fn evaluate(name: &str, dtype: DType, operands: &[Number]) -> Number {
    let [a, b, c] = [0, 1, 2].map(|position| operands[position.min(operands.len() - 1)]);
    if let Some(truth) = predicate(name, a, b) {
        return Int(truth.into());
    }
    match (name, a, b, c) {
        ("copy" | "fill", ..) => a,
        ("select", ..) => [c, b][usize::from(a.is_true())],
        ("clamp", ..) => evaluate("minimum", dtype, &[evaluate("maximum", dtype, &[a, b]), c]),
        ("square", ..) => evaluate("mul", dtype, &[a, a]),
        (_, Int(a), Int(b), _) => Int(integer(name, dtype, a, b)),
        (_, Real(a), Real(b), Real(c)) => Real(float(name, dtype, a, b, c)),
        _ => Complex(complex(name, a.parts(), b.parts())),
    }
}

fn predicate(name: &str, a: Number, b: Number) -> Option<bool> {
    let z = a.parts();
    let below = |a: Number, b: Number| {
        if let (Int(a), Int(b)) = (a, b) { a < b } else { a.parts().re < b.parts().re }
    };
    Some(match name {
        "equal" => a == b,
        "not_equal" => a != b,
        "less" => below(a, b),
        "less_equal" => below(a, b) || a == b,
        "greater" => below(b, a),
        "greater_equal" => below(b, a) || a == b,
        "isnan" => z.re.is_nan() || z.im.is_nan(),
        "isinf" => z.re.is_infinite() || z.im.is_infinite(),
        "isfinite" => z.re.is_finite() && z.im.is_finite(),
        "signbit" => z.re.is_sign_negative(),
        "logical_and" => a.is_true() && b.is_true(),
        "logical_or" => a.is_true() || b.is_true(),
        "logical_xor" => a.is_true() != b.is_true(),
        "logical_not" => !a.is_true(),
        _ => return None,
    })
}

fn integer(name: &str, dtype: DType, a: i128, b: i128) -> i128 {
    let count = if (0..64).contains(&b) { b } else { 64 };
    let floor = || (a * b.signum()).div_euclid(b.abs());
    match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a.wrapping_mul(b),
        "div" | "floor_divide" | "remainder" | "fmod" if b == 0 => 0,
        "div" => a / b,
        "fmod" => a % b,
        "floor_divide" => floor(),
        "remainder" => a - floor() * b,
        "pow" if b < 0 && a.abs() != 1 => 0,
        "pow" => {
            let high = (b.abs() >> 32) as u32;
            let low = b.unsigned_abs() as u32;
            a.wrapping_pow(high).wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_mul(a.wrapping_pow(low))
        }
        "neg" => -a,
        "abs" => a.abs(),
        "sign" => a.signum(),
        "relu" => a.max(0),
        "maximum" | "fmax" => a.max(b),
        "minimum" | "fmin" => a.min(b),
        "bitwise_and" => a & b,
        "bitwise_or" => a | b,
        "bitwise_xor" => a ^ b,
        "bitwise_not" if dtype == DType::Bool => 1 - a,
        "bitwise_not" => !a,
        "left_shift" => a.wrapping_mul(1 << count),
        "right_shift" => a.div_euclid(1 << count),
        "imag" => 0,
        "conj" | "real" | "floor" | "ceil" | "trunc" | "round" | "round_away" => a,
        _ => panic!("no reference for {name} on integers"),
    }
}

fn float(name: &str, dtype: DType, a: f64, b: f64, c: f64) -> f64 {
    let either_is_nan = a.is_nan() || b.is_nan();
    match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "pow" => libm::pow(a, b),
        "atan2" => libm::atan2(a, b),
        "hypot" => libm::hypot(a, b),
        "copysign" => a.copysign(b),
        "fmod" => libm::fmod(a, b),
        "floor_divide" => floor_divide(a, b),
        "remainder" if a % b == 0.0 => 0f64.copysign(b),
        "remainder" if (a < 0.0) == (b < 0.0) => a % b,
        "remainder" => a % b + b,
        "maximum" | "minimum" | "nextafter" if either_is_nan => f64::NAN,
        "fmax" | "fmin" if either_is_nan => a.max(b),
        "maximum" | "fmax" => std::cmp::max_by(a, b, f64::total_cmp),
        "minimum" | "fmin" => std::cmp::min_by(a, b, f64::total_cmp),
        "nextafter" if a == b => b,
        "nextafter" => {
            let format = Format::of(dtype);
            let next = format.ordinal(a) + if b > a { 1 } else { -1 };
            format.decode(next.unsigned_abs() as u64).copysign(if next == 0 { a } else { next as f64 })
        }
        "lerp" => a * (1.0 - c) + b * c,
        _ => unary(name)(a),
    }
}

fn floor_divide(a: f64, b: f64) -> f64 {
    let floor = (a / b).floor();
    if b == 0.0 || a == 0.0 || b.is_nan() {
        floor
    } else if a.is_infinite() {
        f64::NAN
    } else if floor == 0.0 {
        if (a < 0.0) == (b < 0.0) { floor } else { -1.0 }
    } else {
        // The division may have rounded up to a whole number. The fused remainder's sign tells.
        let overshot = floor.is_finite() && (-floor).mul_add(b, a) * b.signum() < 0.0;
        floor - f64::from(overshot)
    }
}

fn unary(name: &str) -> fn(f64) -> f64 {
    match name {
        "neg" => |x| -x,
        "abs" => f64::abs,
        "sign" => |x| if x.is_nan() { x } else { f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)) },
        "relu" => |x| if x > 0.0 || x.is_nan() { x } else { 0.0 },
        "reciprocal" => f64::recip,
        "conj" | "real" => |x| x,
        "imag" => |_| 0.0,
        "sqrt" => libm::sqrt,
        "rsqrt" => |x| 1.0 / x.sqrt(),
        "cbrt" => libm::cbrt,
        "exp" => libm::exp,
        "exp2" => libm::exp2,
        "expm1" => libm::expm1,
        "log" => libm::log,
        "log2" => libm::log2,
        "log10" => libm::log10,
        "log1p" => libm::log1p,
        "sin" => libm::sin,
        "cos" => libm::cos,
        "tan" => libm::tan,
        "asin" => libm::asin,
        "acos" => libm::acos,
        "atan" => libm::atan,
        "sinh" => libm::sinh,
        "cosh" => libm::cosh,
        "tanh" => libm::tanh,
        "asinh" => libm::asinh,
        "acosh" => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        "atanh" => libm::atanh,
        "erf" => libm::erf,
        "erfc" => libm::erfc,
        "floor" => libm::floor,
        "ceil" => libm::ceil,
        "trunc" => libm::trunc,
        "round" => libm::rint,
        "round_away" => libm::round,
        "sigmoid" => sigmoid,
        "silu" => |x| if x == f64::NEG_INFINITY { -0.0 } else { x * sigmoid(x) },
        "gelu" => |x| {
            if x == f64::NEG_INFINITY { -0.0 } else { x / 2.0 * libm::erfc(-x / std::f64::consts::SQRT_2) }
        },
        _ => panic!("no reference for {name} on floats"),
    }
}

fn sigmoid(x: f64) -> f64 {
    libm::exp(x.min(0.0)) / (1.0 + libm::exp(-x.abs()))
}

fn complex(name: &str, a: Complex64, b: Complex64) -> Complex64 {
    match name {
        "add" => a + b,
        "sub" => a - b,
        "mul" => a * b,
        "div" => a / b,
        "pow" => (b * a.ln()).exp(),
        "neg" => -a,
        "abs" => a.norm().into(),
        "reciprocal" => a.inv(),
        "conj" => a.conj(),
        "real" => a.re.into(),
        "imag" => a.im.into(),
        "sqrt" => a.sqrt(),
        "exp" => a.exp(),
        "log" => a.ln(),
        _ => panic!("no reference for {name} on complex numbers"),
    }
}
