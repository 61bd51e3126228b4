//! The answers are NumPy's.

use kernsmith::{Arg, Op, Result};

use crate::support::{assert_says, device};

/// `x` is [[3, 1, 2], [0, 9, 5]] and `i` is [1, -2].
fn evaluate(text: &str) -> Result<(Vec<usize>, Vec<i64>)> {
    let x = device().upload(&[3i64, 1, 2, 0, 9, 5], [2, 3])?;
    let i = device().upload(&[1, -2], [2])?;
    let op = Op::parse(text)?;
    let args: Vec<Arg> =
        op.parameters().map(|name| if name == "x" { (&x).into() } else { (&i).into() }).collect();
    let result = op.call(args)?.remove(0).typed::<i64>()?;
    Ok((result.shape().to_vec(), result.to_vec()?))
}

#[test]
fn sorts_and_takes_have_numpys_defaults() {
    let cases: &[(&str, &[usize], &[i64])] = &[
        ("sort(x)", &[2, 3], &[1, 2, 3, 0, 5, 9]),
        ("sort(x, axis=None)", &[6], &[0, 1, 2, 3, 5, 9]),
        ("argsort(-x, axis=0) * 2", &[2, 3], &[0, 2, 2, 2, 0, 0]),
        ("take(x, i)", &[2], &[1, 9]),
        ("take(x + 1, i, axis=0)", &[2, 3], &[1, 10, 6, 4, 2, 3]),
        ("take(x, 2, axis=1)", &[2], &[2, 5]),
        ("take_along_axis(x, argsort(x), axis=1) - sort(x)", &[2, 3], &[0; 6]),
        ("cumsum(sort(x), axis=1) + sum(take(x, i))", &[2, 3], &[11, 13, 16, 10, 15, 24]),
    ];
    for &(text, shape, expected) in cases {
        let found = evaluate(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((&found.0[..], &found.1[..]), (shape, expected), "{text}");
    }
}

#[test]
fn mistakes_are_named() {
    for (text, words) in [
        ("sort(x, 0)", "the axis is a keyword"),
        ("sort(x, axis=2)", "no axis 2"),
        ("sort(x, keepdims=True)", "no keyword `keepdims`"),
        ("take(x, i * 0.5)", "must hold integers"),
        ("take(x)", "2"),
    ] {
        assert_says(evaluate(text), words);
    }
}
