//! Expressions that call row ops. The answers are NumPy's and SciPy's.

use kernsmith::{Arg, DType, Layout, Op, Result, Row, bf16, catalog, op};

use super::assert_close;
use crate::support::{assert_says, device};

#[op]
fn span(x: Row<f64>, scale: f64) -> f64 {
    (x.max() - x.min()) * scale
}

/// `x` is [[1, 2, 3], [4, 6, 8]], `v` is [1, 10] and `one` is [5].
fn evaluate(text: &str) -> Result<(usize, Vec<usize>, Vec<f64>)> {
    let x = device().upload(&[1.0, 2.0, 3.0, 4.0, 6.0, 8.0], [2, 3])?;
    let v = device().upload(&[1.0, 10.0], [2])?;
    let one = device().upload(&[5.0], [1])?;
    let op = Op::parse_with(text, &[span::op()])?;
    let named = |name| {
        Arg::from(if name == "x" {
            &x
        } else if name == "v" {
            &v
        } else {
            &one
        })
    };
    let args: Vec<Arg> = op.parameters().map(named).collect();
    let kernels = op.plan(&args)?.skus().len();
    let result = op.call(args)?.remove(0);
    let cast = catalog::cast::op().with_types([result.dtype(), DType::F64])?;
    Ok((kernels, result.shape().to_vec(), cast.call([(&result).into()])?.remove(0).typed()?.to_vec()?))
}

#[test]
fn keywords_and_defaults_are_numpys_and_one_frame_is_one_kernel() {
    let cases: &[(&str, usize, &[usize], &[f64])] = &[
        ("sum(x)", 1, &[], &[24.0]),
        ("prod(x, axis=0)", 1, &[3], &[4.0, 12.0, 24.0]),
        ("mean(x, axis=-1, keepdims=True)", 1, &[2, 1], &[2.0, 6.0]),
        ("var(x, axis=1, ddof=1) * v", 1, &[2], &[1.0, 40.0]),
        ("argmax(x, axis=None) + 10 * argmin(-x, axis=(0, 1))", 1, &[], &[55.0]),
        ("max(x > 7, axis=1) | all(x - 1, axis=1)", 1, &[2], &[0.0, 1.0]),
        ("cumsum(x)", 1, &[6], &[1.0, 3.0, 6.0, 10.0, 16.0, 24.0]),
        ("cumprod(x, axis=0) - min(x, axis=0)", 1, &[2, 3], &[0.0, 0.0, 0.0, 3.0, 10.0, 21.0]),
        ("softmax(log(x)) * 24", 1, &[2, 3], &[1.0, 2.0, 3.0, 4.0, 6.0, 8.0]),
        ("exp(logsumexp(log(x), axis=1))", 1, &[2], &[6.0, 18.0]),
        ("x / sum(x, axis=1, keepdims=True) * 18", 1, &[2, 3], &[3.0, 6.0, 9.0, 4.0, 6.0, 8.0]),
        ("span(x, v)", 1, &[2], &[2.0, 40.0]),
        ("sum(one) + sum(one, axis=())", 2, &[1], &[10.0]),
        ("sum(max(x, axis=0)) + mean(v)", 3, &[], &[23.5]),
        ("x - mean(x, axis=0) - max(x)", 2, &[2, 3], &[-9.5, -10.0, -10.5, -6.5, -6.0, -5.5]),
        ("sum(v) * x", 2, &[2, 3], &[11.0, 22.0, 33.0, 44.0, 66.0, 88.0]),
    ];
    for &(text, kernels, shape, expected) in cases {
        let found = evaluate(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((found.0, &found.1[..]), (kernels, shape), "{text}");
        assert_close(&found.2, expected, 1e-14);
    }
}

#[test]
fn one_expression_serves_any_shapes() -> Result<()> {
    let op = Op::parse("x - sum(x, axis=1)")?;
    let [square, column] = [device().upload(&[1, 2, 3, 4], [2, 2])?, device().upload(&[1, 2], [2, 1])?];
    for (x, expected) in [(&square, [-2, -5, 0, -3]), (&column, [0, -1, 1, 0]), (&square, [-2, -5, 0, -3])] {
        assert_eq!(op.call([x.into()])?.remove(0).typed::<i64>()?.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn each_result_has_numpys_dtype() -> Result<()> {
    use DType::*;
    let op = Op::parse("sum(x), mean(x), var(x), cumsum(x, axis=0), any(x)")?;
    let cases = [
        (Bool, [I64, F64, F64, I64, Bool]),
        (U8, [U64, F64, F64, U64, Bool]),
        (E4M3, [F32, E4M3, E4M3, F32, Bool]),
        (F16, [F16, F16, F16, F16, Bool]),
        (C32, [C32, C32, F32, C32, Bool]),
    ];
    for (dtype, expected) in cases {
        assert_eq!(op.plan([Arg::described(dtype, Layout::contiguous([3, 4])?)])?.result_dtypes(), expected);
    }
    Ok(())
}

#[test]
fn a_narrow_float_is_not_rounded_between_kernels() -> Result<()> {
    let x = device().upload(&[256.0, 1.0, -256.0, 0.0].map(bf16::from_f32), [2, 2])?;
    let total = Op::parse("sum(sum(x, axis=1))")?.call([(&x).into()])?.remove(0);
    assert_eq!(total.typed::<bf16>()?.to_vec()?, [bf16::ONE]);
    Ok(())
}

#[test]
fn a_plain_call_shares_the_catalogs_kernel() -> Result<()> {
    let x = [Arg::described(DType::F32, Layout::contiguous([3, 4])?)];
    assert_eq!(Op::parse("softmax(x, axis=-1)")?.plan(&x)?.sku(), catalog::softmax::op().plan(&x)?.sku());
    Ok(())
}

#[test]
fn mistakes_are_named() {
    let cases = [
        ("sum(x, axis=2)", "sum: there is no axis 2 in rank 2"),
        ("sum(x, axis=-3)", "there is no axis -3 in rank 2"),
        ("sum(x, axis=(1, -1))", "axis 1 is given twice"),
        ("sum(x, axis=0.5)", "`axis` is an integer"),
        ("sum(x, axis=v)", "expected a number"),
        ("sum(x, axis=", "found the end"),
        ("sum(x, axis=(0 1))", "expected `,` or `)`"),
        ("sum(x, axis=0, axis=1)", "`axis` is given twice"),
        ("sum(x, dim=0)", "`sum` has no keyword `dim`"),
        ("softmax(x, keepdims=True)", "`softmax` has no keyword `keepdims`"),
        ("sum(axis=0, x)", "a keyword, as those come last"),
        ("exp(x, axis=0)", "`exp` takes no keywords"),
        ("max(x, 0)", "write `max(x, axis=1)`, or `maximum(a, b)`"),
        ("sum(2)", "given only numbers"),
        ("x = 1", "to compare, write `==`"),
        ("sum(x, axis=0) + v", "do not broadcast"),
    ];
    for (text, words) in cases {
        assert_says(evaluate(text), words);
    }
    let empty = [Arg::described(DType::F32, Layout::contiguous([2, 0]).unwrap())];
    assert_says(Op::parse("max(x, axis=1)").unwrap().plan(empty), "max of no elements has no value");
}
