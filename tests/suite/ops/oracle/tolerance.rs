//! The error bounds of docs/numerics.md. Its table is read here, so the two cannot disagree.

use kernsmith::DType;

use super::format::Format;
use super::{Int, Number, Real, assert_same, is_complex, limits, reference};

/// The most ulps between an op's result and the correctly rounded one.
pub fn documented_ulps(name: &str, dtype: DType) -> i128 {
    let page = include_str!("../../../../docs/numerics.md");
    let table = page.lines().skip_while(|line| !line.starts_with("| op | f32 | f64 |"));
    let quoted = format!("`{name}`");
    let Some(row) = table.take_while(|line| line.starts_with('|')).find(|row| row.contains(&quoted)) else {
        return 0;
    };
    let ulps = |column: usize| row.split('|').nth(column).unwrap().trim().parse().unwrap();
    match dtype {
        DType::F32 => ulps(2),
        DType::F64 => ulps(3),
        _ => 1,
    }
}

/// The steps from one value of `dtype` to another. NaN is far from all else, and so is the other zero.
pub fn ulps_between(dtype: DType, a: f64, b: f64) -> i128 {
    match (a.is_nan(), b.is_nan()) {
        (true, true) => 0,
        (false, false) if a.is_sign_negative() == b.is_sign_negative() => {
            (Format::of(dtype).ordinal(a) - Format::of(dtype).ordinal(b)).abs()
        }
        _ => i128::MAX,
    }
}

/// Holds a catalog op's results, of dtype `result`, to the reference for each row of operands of `dtype`.
pub fn assert_right(name: &str, dtype: DType, result: DType, rows: &[Vec<Number>], results: &[Number]) {
    assert_eq!(rows.len(), results.len());
    let is_float = limits(result).is_none() && !is_complex(dtype);
    let computed = if is_float && dtype != DType::F64 { DType::F32 } else { result };
    let documented = documented_ulps(name, dtype);
    // In f64 the reference has an error of its own.
    let allowed = documented + if documented > 0 && dtype == DType::F64 { 2 } else { 0 };
    for (operands, &got) in rows.iter().zip(results) {
        let exact = reference::evaluate(name, dtype, operands);
        let want = exact.cast(computed).cast(result);
        let is_close = match (got, want) {
            (_, Int(_)) => got == want,
            _ if is_complex(dtype) => is_near_in_norm(name, dtype, operands, got, exact),
            (Real(got), Real(want)) => {
                ulps_between(dtype, got, want) <= allowed
                    || absolute_bound(name, computed, operands).is_some_and(|bound| {
                        let ends =
                            [-bound, bound].map(|error| Format::of(dtype).round(exact.parts().re + error));
                        bound.is_infinite() || (ends[0]..=ends[1]).contains(&got)
                    })
            }
            _ => false,
        };
        if !is_close {
            assert_same(
                got.flushed(result),
                want.flushed(result),
                format_args!("{name} of {dtype} {operands:?}"),
            );
        }
    }
}

/// For ops whose formula cancels or underflows on the way. It is infinite where the formula overflows.
fn absolute_bound(name: &str, computed: DType, operands: &[Number]) -> Option<f64> {
    let format = Format::of(computed);
    let size = |position: usize| operands[position].parts().re.abs();
    let least_normal = format.decode(1 << format.mantissa_bits);
    match name {
        "sigmoid" => Some(least_normal),
        "silu" if size(0).is_finite() => Some(least_normal * size(0).min(1024.0)),
        "gelu" if size(0).is_finite() => Some(2.0 * format.epsilon() * size(0) + format.decode(1)),
        "lerp" => {
            let scale = format.round((size(0) + size(1)) * (1.0 + size(2)));
            Some(if scale.is_finite() {
                2.0 * format.epsilon() * scale + least_normal
            } else {
                f64::INFINITY
            })
        }
        _ => None,
    }
}

fn is_near_in_norm(name: &str, dtype: DType, operands: &[Number], got: Number, exact: Number) -> bool {
    let got = got.parts();
    let exact = exact.parts();
    let a = operands[0].parts();
    let scale = match name {
        // The special values have a table of their own.
        "pow" | "log" if a.norm() == 0.0 => return true,
        "div" | "reciprocal" if !exact.is_finite() => return !got.is_finite(),
        "log" => exact.norm() + 1.0,
        "pow" => exact.norm() * (1.0 + operands[1].parts().norm() * (1.0 + a.ln().norm())),
        _ => exact.norm(),
    };
    (got - exact).norm() <= 8.0 * Format::of(dtype).epsilon() * scale
}
