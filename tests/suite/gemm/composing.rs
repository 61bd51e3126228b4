//! Every option of a product counts, or the call is refused.

use kernsmith::catalog::{add, atan2};
use kernsmith::gemm::{Format, Gating, Matmul, Matrix, matmul, quantize};
use kernsmith::{DType, Float, Op, Tensor, op};

use super::oracle::{assert_equal, bits, floats, kernels, numbers};
use super::refusals::assert_refused;
use crate::support::cpp_device;

/// Operands whose product is the one row `[-2, 5, 3, -1]`. As gates and ups, those are (-2, 3) and (5, -1).
fn operands() -> [Tensor; 2] {
    let weights = [-2.0, 5.0, 3.0, -1.0].map(|value| [value / 8.0; 8]).concat();
    [
        floats(cpp_device(), DType::BF16, &[1.0; 8], [1, 8]),
        floats(cpp_device(), DType::BF16, &weights, [4, 8]),
    ]
}

fn vector(values: &[f64]) -> Tensor {
    floats(cpp_device(), DType::F32, values, [values.len()])
}

fn text(expression: &str) -> Op {
    Op::parse(expression).unwrap()
}

#[track_caller]
fn assert_gives(call: Matmul, want: &[f64]) {
    let got = numbers(&call.run(DType::F32).unwrap());
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-4),
        "{got:?}"
    );
}

fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

#[test]
fn alphas_terms_and_biases_all_count() {
    let [x, w] = operands();
    let tens = vector(&[10.0, 20.0, 30.0, 40.0]);
    let ones = vector(&[1.0; 4]);
    let half = cpp_device().upload(&[0.5f32], []).unwrap();
    for kernel in kernels(cpp_device()) {
        let start = || kernel(matmul(&x, &w));
        assert_gives(start().alpha(2.0).alpha(3.0).alpha(&half).alpha(-1.0), &[6.0, -15.0, -9.0, 3.0]);
        assert_gives(
            start().bias(&tens).add(2.0, &tens).bias(&ones).add(3.0, &ones),
            &[32.0, 69.0, 97.0, 123.0],
        );

        let mut out = cpp_device().upload(&[100.0f32; 4], [1, 4]).unwrap();
        start().accumulate(1.0).add(1.0, &tens).to(&mut out).run().unwrap();
        assert_eq!(numbers(&out), [108.0, 125.0, 133.0, 139.0]);
        assert_gives(start().add(1.0, &tens).accumulate(1.0), &[8.0, 25.0, 33.0, 39.0]);
    }
}

#[test]
fn activations_apply_in_the_order_written() {
    let [x, w] = operands();
    let pair = vector(&[10.0, 20.0]);
    let ones = vector(&[1.0; 4]);
    for kernel in kernels(cpp_device()) {
        let start = || kernel(matmul(&x, &w));
        assert_gives(start().relu().apply(add::op(), [(&ones).into()]), &[1.0, 6.0, 4.0, 1.0]);
        let residual = start().swiglu(Gating::Halves).apply(add::op(), [(&pair).into()]);
        assert_gives(residual, &[silu(-2.0) * 3.0 + 10.0, 20.0 - silu(5.0)]);

        // Each op has its own operands, and the mask is that of the ReLU's input.
        let mut mask = cpp_device().zeros::<u8>([1, 1]).unwrap();
        let call = start().apply(text("a - x * b"), [(&ones).into(), 2f32.into()]).relu().mask(&mut mask);
        assert_gives(call.apply(text("x * x + c"), [0.5f32.into()]), &[25.5, 0.5, 0.5, 9.5]);
        assert_eq!(bits(&mask), [0b1001]);
        assert_gives(start().gated(Gating::Halves, text("gate * up"), []).apply(text("-x"), []), &[6.0, 5.0]);
    }
}

#[op]
fn up_first<T: Float>(up: T, gate: T) -> T {
    10.0 * gate + up
}

#[test]
fn gate_up_and_x_bind_by_name() {
    let [x, w] = operands();
    let gated =
        |op, operands: &[f32]| matmul(&x, &w).gated(Gating::Halves, op, operands.iter().map(|&x| x.into()));
    for swiglu in ["up * silu(gate)", "silu(gate) * up", "up * silu(g)", "u * silu(gate)", "silu(g) * u"] {
        assert_gives(gated(text(swiglu), &[]), &[-0.71522, -silu(5.0)]);
    }
    assert_gives(gated(text("gate * silu(up)"), &[]), &[-2.0 * silu(3.0), 5.0 * silu(-1.0)]);
    assert_gives(gated(text("a * up - b * gate"), &[1.0, 10.0]), &[23.0, -51.0]);
    assert_refused(gated(text("s * silu(gate) * u"), &[2.0]).run(DType::F32), "both `gate` and `up`");
    assert_gives(gated(up_first::op(), &[]), &[-17.0, 49.0]);

    assert_gives(matmul(&x, &w).apply(text("y - x"), [1f32.into()]), &[3.0, -4.0, -2.0, 2.0]);
    assert_gives(matmul(&x, &w).apply(text("x - y"), [1f32.into()]), &[-3.0, 4.0, 2.0, -2.0]);
    let angles = [-2.0f64, 5.0, 3.0, -1.0].map(|y| y.atan2(1.0));
    assert_gives(matmul(&x, &w).apply(atan2::op(), [1f32.into()]), &angles);
}

#[test]
fn alpha_and_the_bias_keep_their_places_in_the_formula() {
    let [x, w] = operands();
    let bias = vector(&[3.0, 1.0, -2.0, 4.0]);
    assert_gives(matmul(&x, &w).relu().bias(&bias).alpha(2.0), &[0.0, 11.0, 4.0, 2.0]);
}

#[test]
fn steps_out_of_order_are_refused() {
    let [x, w] = operands();
    let ones = vector(&[1.0; 4]);
    let start = || matmul(&x, &w);
    for (call, phrase) in [
        (start().swiglu(Gating::Halves).add(1.0, &ones), "`add` is called after an activation"),
        (start().gelu().accumulate(1.0), "`accumulate` is called after an activation"),
        (start().relu().swiglu(Gating::Halves), "`swiglu` is called after an activation"),
        (start().swiglu(Gating::Halves).gated(Gating::Halves, add::op(), []), "`gated` is called after"),
    ] {
        assert_refused(call.run(DType::F32), phrase);
    }
}

#[test]
fn an_option_that_can_count_only_once_is_refused_twice() {
    let [x, w] = operands();
    let ones = vector(&[1.0; 4]);
    let indices = cpp_device().upload(&[0i32, 1], [2]).unwrap();
    let start = || matmul(&x, &w);
    let [mut first, mut second] = [(); 2].map(|()| cpp_device().zeros::<f32>([1, 4]).unwrap());
    assert_refused(start().aux(&mut first).aux(&mut second).run(DType::F32), "`aux` is given twice");
    assert_refused(start().amax(&mut first).amax(&mut second).run(DType::F32), "`amax` is given twice");
    for (call, phrase) in [
        (start().d_scale(2.0).d_scale(2.0), "`d_scale` is given twice"),
        (start().grouped(&indices).grouped(&indices), "`offsets` is given twice"),
        (start().gather(&indices).gather(&indices), "`rows` is given twice"),
        (start().add(1.0, &ones).c_scale(2.0).c_scale(2.0), "`c_scale` is given twice"),
        (start().add(1.0, &ones).add(1.0, &ones).c_scale(2.0), "a c_scale is for one C"),
    ] {
        assert_refused(call.run(DType::F32), phrase);
    }
    let [mut one, mut other] = [(); 2].map(|()| cpp_device().zeros::<u8>([1, 1]).unwrap());
    assert_refused(start().relu().relu().mask(&mut one).run(DType::F32), "more than one ReLU");
    let job = start().to(&mut first).workspace(&mut one).workspace(&mut other);
    assert_refused(job.plan(), "`workspace` is given twice");
    assert_refused(job.run(), "`workspace` is given twice");

    let twice = quantize(&x).tensor_scale(1.0).tensor_scale(2.0);
    assert_refused(twice.run(Format::FP8), "`tensor_scale` is given twice");
    let nvfp4 = quantize(&x).run(Format::NVFP4).unwrap();
    let rescaled = Matrix::from(&nvfp4).tensor_scale(2f32);
    assert_refused(matmul(rescaled, &w).run(DType::F32), "`a.tensor_scale` is given twice");
}

#[test]
fn an_epilogue_is_as_long_as_a_kernels_parameters_allow() {
    let [x, w] = operands();
    let ones = vector(&[1.0; 4]);
    let biases = |count| (0..count).fold(matmul(&x, &w), |call, _| call.bias(&ones));
    assert_equal(&numbers(&biases(62).run(DType::F32).unwrap()), &[60.0, 67.0, 65.0, 61.0], "the most steps");
    assert_refused(biases(63).run(DType::F32), "63 steps");
    let terms = |count| (0..count).fold(matmul(&x, &w), |call, _| call.add(1.0, &ones));
    assert_equal(&numbers(&terms(51).run(DType::F32).unwrap()), &[49.0, 56.0, 54.0, 50.0], "the most bytes");
    assert_refused(terms(52).run(DType::F32), "3328 bytes");
}
