use kernsmith::catalog::{self, cast, cross_entropy, dropout, layer_norm, mul, rms_norm};
use kernsmith::{Arg, Complex64, DType, Op, Result, bf16, check_gradient};

use super::{check, doubles, sample, singles, values};

/// The calls of all the elementwise ops that take this dtype, many to an expression.
fn expressions(dtype: DType) -> Vec<Op> {
    let is_plain =
        |op: &&Op| !op.is_rowwise() && op.name() != "cast" && !op.parameters().any(|name| name == "seed");
    let ops = catalog::all().iter().filter(is_plain).filter(|op| op.dtypes().contains(&dtype));
    let call = |op: &Op| match op.name() {
        "acosh" => "acosh(a + 1)".to_owned(),
        "select" => "select(a < b, b, c)".to_owned(),
        name => format!("{name}({})", ["a", "b", "c"][..op.parameters().count()].join(", ")),
    };
    let calls = Vec::from_iter(ops.filter(|op| op.backward(op.parameters().last()).is_ok()).map(call));
    let calls = calls.into_iter().filter(|call| dtype == DType::F64 || !call.contains('<'));
    Vec::from_iter(calls).chunks(12).map(|calls| Op::parse(&calls.join(", ")).unwrap()).collect()
}

#[test]
fn every_elementwise_op_agrees_with_finite_differences() {
    let expressions = expressions(DType::F64);
    assert!(expressions.len() >= 5);
    for op in expressions {
        check(&op, &vec![&[9][..]; op.parameters().count()], vec![]);
    }
    check(&dropout::op(), &[&[20]], vec![0.5f32.into(), 1u64.into(), 0u64.into()]);
    check(&cast::op().with_types([DType::F64, DType::C64]).unwrap(), &[&[3]], vec![]);
}

#[test]
fn and_so_do_those_of_complex_numbers() -> Result<()> {
    let z = |turn: f64| {
        doubles().upload(&[0.4, 1.3, 2.9, -2.0].map(|angle| Complex64::from_polar(turn, angle * turn)), [4])
    };
    let tensors = [z(0.9)?, z(1.4)?];
    for op in expressions(DType::C64) {
        check_gradient(&op, Vec::from_iter(tensors.iter().take(op.parameters().count()).map(Arg::from)))?;
    }
    // As in PyTorch, the gradient of |z|^2 is 2z.
    let gradient = Op::parse("grad(abs(z) ** 2, z)")?.call([(&tensors[0]).into()])?.remove(0);
    let pairs = gradient.typed::<Complex64>()?.to_vec()?.into_iter().zip(tensors[0].to_vec()?);
    assert!(pairs.map(|(gradient, z)| (gradient - 2.0 * z).norm()).all(|error| error < 1e-14));
    Ok(())
}

#[test]
fn and_so_does_every_row_op() {
    let labels = doubles().upload(&[4i64, -1, 0], [3]).unwrap();
    for op in catalog::all().iter().filter(|op| op.is_rowwise()) {
        match op.name() {
            name if name == rms_norm::op().name() => check(op, &[&[3, 5], &[5]], vec![1e-3f32.into()]),
            name if name == layer_norm::op().name() => {
                check(op, &[&[3, 5], &[5], &[5]], vec![1e-3f32.into()])
            }
            name if name == cross_entropy::op().name() => check(op, &[&[3, 5]], vec![(&labels).into()]),
            _ => check(op, &[&[3, 5]], vec![]),
        }
    }
}

#[test]
fn ties_and_kinks_are_pytorchs() -> Result<()> {
    let a = singles(&[0.0, 1.0, 2.0, f32::NAN], &[4]);
    let b = singles(&[0.0, 1.0, 1.0, 1.0], &[4]);
    let cases = [
        ("maximum(a, b)", [0.5, 0.5, 1.0, 1.0]),
        ("minimum(b, a)", [0.5, 0.5, 0.0, 1.0]),
        ("fmax(a, b)", [1.0, 1.0, 1.0, 0.0]),
        ("fmin(b, a)", [0.0, 0.0, 0.0, 0.0]),
        ("clamp(a, b, 1.5)", [1.0, 1.0, 0.0, 0.0]),
        ("relu(a - b)", [0.0, 0.0, 1.0, 1.0]),
        ("abs(fmax(a, 0) - b)", [0.0, 0.0, 1.0, 0.0]),
        ("a % (b + 1)", [1.0, 1.0, 1.0, 1.0]),
        ("a ** (b * 0)", [0.0, 0.0, 0.0, 0.0]),
    ];
    for (text, expected) in cases {
        let op = Op::parse(text)?;
        let mut args =
            Vec::from_iter(op.parameters().map(|name| Arg::from(if name == "a" { &a } else { &b })));
        args.push(1f32.into());
        assert_eq!(values(&op.backward(["a"])?.call(args)?[0]), expected, "{text}");
    }

    let x = singles(&[3.0, 1.0, 3.0, 3.0, 0.0, 2.0, 5.0, 1.0], &[2, 4]);
    let gradient = |text| Ok::<_, kernsmith::Error>(values(&Op::parse(text)?.call([(&x).into()])?[0]));
    assert_eq!(gradient("grad(3 * max(x, axis=1), x)")?, [1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 3.0, 0.0]);
    assert_eq!(gradient("grad(prod(x, axis=1), x)")?, [9.0, 27.0, 9.0, 9.0, 10.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn activations_have_no_nan_far_from_zero() -> Result<()> {
    let x = singles(&[f32::NEG_INFINITY, -200.0, 200.0, f32::INFINITY], &[4]);
    assert_eq!(values(&catalog::sigmoid::backward(&x, 1.0)?), [0.0; 4]);
    assert_eq!(values(&catalog::silu::backward(&x, 1.0)?), [0.0, 0.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn a_broadcast_inputs_gradient_is_summed_unrounded() -> Result<()> {
    // In bf16 a sum of ones stops at 256.
    let ones = cast::<_, bf16>(&singles(&[1.0; 3000], &[1000, 3]))?;
    let gain = cast::<_, bf16>(&singles(&[1.0, 2.0, 3.0], &[3]))?;
    let (d_ones, d_gain) = mul::backward(&ones, &gain, &ones)?;
    assert_eq!((d_ones.shape(), &values(&d_ones)[..3]), (&[1000, 3][..], &[1.0, 2.0, 3.0][..]));
    assert_eq!(values(&d_gain), [1000.0; 3]);

    let (_, d_number) = mul::backward(&gain, 0.5, &gain)?;
    assert_eq!((d_number.shape(), values(&d_number)), (&[][..], vec![14.0]));
    let (_, of_none) = mul::backward(ones.view().slice(0, ..0)?, &gain, 1.0)?;
    assert_eq!(values(&of_none), [0.0; 3]);

    let [x, column] = [sample(1, &[300, 7]), sample(2, &[300, 1])];
    let twice = [(); 2].map(|()| mul::backward(&x, &column, &x).unwrap().1.to_vec().unwrap());
    assert_eq!(twice[0], twice[1]);
    Ok(())
}
