//! Arithmetic on plain numbers. On integers, as in Python, it neither wraps nor truncates.
//!
//! Functions are those of the `libm` crate, so that a kernel's text does not depend on the machine that wrote it.

use crate::value::Exact;

/// Leaves room to negate any result.
const LIMIT: u128 = 1 << 126;

/// The value of `a operator b` or why it has none, if that needs no kernel to tell.
pub(super) fn numbers(operator: &str, a: Exact, b: Exact) -> Option<Result<Exact, &'static str>> {
    match (a, b) {
        (Exact::Integer(a), Exact::Integer(b)) if operator != "/" => integers(operator, a, b),
        _ => floats(operator, a.real()?, b.real()?).map(|value| Ok(Exact::Float(value))),
    }
}

/// The value of one of the catalog's functions, if it is of those that constants are written with.
pub(super) fn function(name: &str, x: Exact) -> Option<Exact> {
    let function = match name {
        "sqrt" => libm::sqrt,
        "rsqrt" => |x| libm::sqrt(x).recip(),
        "cbrt" => libm::cbrt,
        "exp" => libm::exp,
        "exp2" => libm::exp2,
        "log" => libm::log,
        "log2" => libm::log2,
        "log10" => libm::log10,
        "sin" => libm::sin,
        "cos" => libm::cos,
        "tan" => libm::tan,
        _ => return None,
    };
    Some(Exact::Float(with_one_nan(function(x.real()?))))
}

/// Processors differ in the sign of the NaN that they make.
fn with_one_nan(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value }
}

fn floats(operator: &str, a: f64, b: f64) -> Option<f64> {
    let value = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "**" => libm::pow(a, b),
        _ => return None,
    };
    Some(with_one_nan(value))
}

fn integers(operator: &str, a: i128, b: i128) -> Option<Result<Exact, &'static str>> {
    // Past the width of an i128, only whether a count is odd still matters.
    let count = || b.min(i128::from(i128::BITS) + b % 2) as u32;
    let exact = match (operator, b) {
        ("//" | "%", 0) | ("<<" | ">>", ..0) => return Some(Err("this has no value")),
        ("**", ..0) => return Some(Ok(Exact::Float(libm::pow(a as f64, b as f64)))),
        ("**", _) => a.checked_pow(count()),
        ("+", _) => a.checked_add(b),
        ("-", _) => a.checked_sub(b),
        ("*", _) => a.checked_mul(b),
        ("//", _) => Some((a * b.signum()).div_euclid(b.abs())),
        ("%", _) => Some((a * b.signum()).rem_euclid(b.abs()) * b.signum()),
        ("<<", _) => (0..count()).try_fold(a, |n, _| n.checked_mul(2)),
        (">>", _) => Some(a.unbounded_shr(count())),
        ("&", _) => Some(a & b),
        ("|", _) => Some(a | b),
        ("^", _) => Some(a ^ b),
        _ => return None,
    };
    let exact = exact.filter(|n| n.unsigned_abs() < LIMIT).map(Exact::Integer);
    Some(exact.ok_or("this integer is too large; write a float, as in `2.0 ** 200`"))
}
