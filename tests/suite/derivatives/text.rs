use fastrand::Rng;
use kernsmith::{Arg, Op, Result, check_gradient};

use super::{check, doubles, sample, singles, values};
use crate::support::assert_says;

#[test]
fn grad_has_its_variables_shape() -> Result<()> {
    let x = singles(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
    let w = singles(&[10.0, 20.0], &[2]);
    let op = Op::parse(
        "grad(x * w * w, w), x - grad(mean(x * x), x), grad(x, x), grad(x, w), grad(x * detach(x), x)",
    )?;
    let results = Vec::from_iter(op.call([(&x).into(), (&w).into()])?.iter().map(values));
    let expected: [&[f32]; 5] =
        [&[80.0, 240.0], &[0.5, 1.0, 1.5, 2.0], &[1.0; 4], &[0.0; 2], &[1.0, 2.0, 3.0, 4.0]];
    assert_eq!(results, expected);

    assert_says(Op::parse("grad(x, 2 * x)"), "is a variable");
    assert_says(Op::parse("grad(x, x, axis=0)"), "takes no keywords");
    assert_says(Op::parse("grad(x > 0, x)")?.call([(&x).into()]), "its expression is bool");
    assert_says(Op::parse("grad(x * n, n)")?.call([(&x).into(), 2i32.into()]), "`n` is i32");
    Ok(())
}

#[test]
fn a_result_with_no_gradient_leaks_no_nan() -> Result<()> {
    let x = singles(&[0.0], &[1]);
    let op = Op::parse("sqrt(x), x * scale")?;
    let mut args = [(&x).into(), 3i64.into(), 1f64.into()];
    let backward = op.backward_from([1], ["x"])?.adapt_numbers(&mut args)?;
    assert_eq!(backward.call(args)?.remove(0).typed::<f32>()?.to_vec()?, [3.0]);
    assert_says(op.backward_from([2], ["x"]), "some of [0, 1]");
    Ok(())
}

#[test]
fn gradients_pass_through_sorts_and_takes() -> Result<()> {
    let x = sample(1, &[3, 4]);
    let i = doubles().upload(&[2i64, -1, 0, 0, 1, 2], [3, 2])?;
    let texts = [
        "take(x, i, axis=1), take(x * x, i)",
        "take_along_axis(sum(x, axis=0, keepdims=True), i, axis=1) * cumsum(max(sort(x, axis=0), axis=1, keepdims=True), axis=0)",
        "grad(take(x, i, axis=0) ** 3, x)",
    ];
    texts.iter().try_for_each(|text| check_gradient(&Op::parse(text)?, [Arg::from(&x), (&i).into()]))?;
    check(&Op::parse("cumsum(x) * sort(x, axis=None)")?, &[&[3, 4]], vec![]);
    Ok(())
}

/// An expression that broadcasts to `[3, 4]`.
fn random_text(rng: &mut Rng, depth: u32) -> String {
    const FORMS: [&str; 16] = [
        "(A + B)",
        "(A - B)",
        "(A * B)",
        "(A / (2 + sin(B)))",
        "tanh(A)",
        "silu(A)",
        "hypot(A, B)",
        "maximum(A, 0.9 * B)",
        "where(A > 0.5, B, sqrt(0.51 - A))",
        "softmax(A * x, axis=I)",
        "cumsum(A + x, axis=I)",
        "cumprod(cos(A * x), axis=I)",
        "mean(A * x, axis=I, keepdims=True)",
        "var(A * x, axis=I, keepdims=True)",
        "logsumexp(A - x, keepdims=True)",
        "grad(A * x * B, x)",
    ];
    if depth == 0 {
        return ["x", "row", "column"][rng.usize(..3)].to_owned();
    }
    let form = FORMS[rng.usize(..FORMS.len())].replace('I', &rng.u8(..2).to_string());
    let [a, b] = [depth - 1, rng.u32(..depth)].map(|depth| random_text(rng, depth));
    form.replace('A', &a).replace('B', &b)
}

#[test]
fn random_programs_agree_with_finite_differences() {
    for seed in 0..6 {
        let op = Op::parse(&random_text(&mut Rng::with_seed(seed), 3)).unwrap();
        let shape = |name| match name {
            "x" => &[3, 4][..],
            "row" => &[4],
            _ => &[3, 1],
        };
        check(&op, &Vec::from_iter(op.parameters().map(shape)), vec![]);
    }
}
