//! Each step of an epilogue, in each kernel, against f64.

use kernsmith::gemm::{Format, Matmul, matmul};
use kernsmith::{DType, Device, Float, Op, Tensor, bf16, op};

use super::oracle::{
    Data, Stored, Uploaded, assert_equal, bits, error, floats, format, kernels, numbers, rounded,
};
use super::products::operands;
use super::quantizing::{assert_stored, poisoned, reference};
use crate::support::{checked, cpp_device};

/// A product of small integers, and a way to start it in one kernel.
struct Case<'a> {
    device: &'a Device,
    m: usize,
    n: usize,
    product: &'a [f64],
    operands: &'a [Uploaded; 2],
    kernel: for<'b> fn(Matmul<'b>) -> Matmul<'b>,
}

impl<'a> Case<'a> {
    fn start(&self) -> Matmul<'a> {
        (self.kernel)(matmul(&self.operands[0], &self.operands[1]))
    }

    /// `function` of each element's row, column and product.
    fn each(&self, function: impl Fn(usize, usize, f64) -> f64) -> Vec<f64> {
        self.product.iter().enumerate().map(|(at, &x)| function(at / self.n, at % self.n, x)).collect()
    }

    fn matrix(&self, dtype: DType, function: impl Fn(usize, usize) -> f64) -> Tensor {
        floats(self.device, dtype, &self.each(|i, j, _| function(i, j)), [self.m, self.n])
    }

    fn vector(&self, dtype: DType, function: impl Fn(usize) -> f64) -> Tensor {
        floats(self.device, dtype, &(0..self.n).map(function).collect::<Vec<_>>(), [self.n])
    }

    fn scalar(&self, value: f32) -> Tensor<f32> {
        self.device.upload(&[value], []).unwrap()
    }
}

fn on(device: &Device, shapes: &[[usize; 2]], test: impl Fn(&Case)) {
    for &[m, n] in shapes {
        let [a, b] = operands(["e4m3", "e4m3"], [m, n, 48], Data::SmallIntegers);
        let product = a.times(&b);
        let operands = [a.upload(device), b.upload(device)];
        kernels(device)
            .into_iter()
            .for_each(|kernel| test(&Case { device, m, n, product: &product, operands: &operands, kernel }));
    }
}

/// On a GPU there is also a shape that gets high tiles, whose output the TMA stores.
fn everywhere(n: usize, test: impl Fn(&Case)) {
    on(cpp_device(), &[[37, n], [1100, 2080]][..if cpp_device().stream().is_some() { 2 } else { 1 }], test);
}

fn small(i: usize, j: usize) -> f64 {
    ((3 * i + 5 * j) % 9) as f64 - 4.0
}

fn amax(values: &[f64]) -> Vec<f64> {
    vec![values.iter().fold(0.0, |most, x| x.abs().max(most))]
}

fn gelu_tanh(x: f64) -> f64 {
    ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()
}

fn gelu(x: f64) -> f64 {
    x * (1.0 + gelu_tanh(x)) / 2.0
}

fn forward(case: &Case) {
    let c = case.matrix(DType::E4M3, small);
    let bias = case.vector(DType::BF16, |j| 300.0 * small(0, j));
    let mut aux = case.matrix(DType::F16, small);
    let mut aux_amax = case.scalar(1e9);
    let mut d_amax = case.scalar(1e9);
    let mut mask = case.device.upload(&vec![0xaau8; case.m * 272], [case.m, 272]).unwrap();
    let alpha = case.scalar(0.5);
    let c_scale = case.scalar(4.0);
    let call = case.start().alpha(&alpha).add(-3.0, &c).c_scale(&c_scale).bias(&bias).relu().mask(&mut mask);
    let call = call.aux(&mut aux).aux_scale(0.25).aux_amax(&mut aux_amax).amax(&mut d_amax).d_scale(0.5);
    let d = call.run(DType::E4M3).unwrap();

    let bias = numbers(&bias);
    let x = case.each(|i, j, product| 0.5 * product - 12.0 * small(i, j) + bias[j]);
    let scaled = |values: &[f64], factor: f64, dtype| {
        rounded(dtype, &values.iter().map(|x| x * factor).collect::<Vec<_>>())
    };
    let y: Vec<f64> = x.iter().map(|x| x.max(0.0)).collect();
    assert_equal(&numbers(&d), &scaled(&y, 0.5, DType::E4M3), "d");
    assert_equal(&numbers(&aux), &scaled(&x, 0.25, DType::F16), "aux");
    assert_eq!([numbers(&aux_amax), numbers(&d_amax)], [amax(&x), amax(&y)]);
    let byte = |bits: &[f64]| bits.iter().rev().fold(0, |byte, &x| 2 * byte + u64::from(x > 0.0));
    let rows =
        x.chunks(case.n).flat_map(|row| row.chunks(8).map(byte).chain(std::iter::repeat(0xaa)).take(272));
    assert!(bits(&mask) == rows.collect::<Vec<_>>(), "mask");
}

fn backward(case: &Case) {
    let bytes = case.n.div_ceil(8);
    let mut random = fastrand::Rng::with_seed(3);
    let mask: Vec<u8> = (0..case.m * bytes).map(|_| random.u8(..)).collect();
    let uploaded = case.device.upload(&mask, [case.m, bytes]).unwrap();
    let mut gradient = case.vector(DType::BF16, |_| 7.0);
    let d = case.start().drelu(&uploaded).bias_gradient(&mut gradient).run(DType::BF16).unwrap();
    let y = case.each(|i, j, x| x * f64::from(mask[i * bytes + j / 8] >> (j % 8) & 1));
    assert_equal(&numbers(&d), &rounded(DType::BF16, &y), "drelu");
    assert_equal(&numbers(&gradient), &rounded(DType::BF16, &column_sums(&y, case.n)), "its bias gradient");
}

fn column_sums(values: &[f64], n: usize) -> Vec<f64> {
    (0..n).map(|j| values[j..].iter().step_by(n).sum()).collect()
}

#[test]
fn the_forward_steps_come_in_cublaslts_order() {
    everywhere(45, forward);
}

#[test]
fn drelu_reads_the_mask_and_sums_the_bias_gradient() {
    everywhere(45, backward);
}

#[test]
fn epilogues_are_clean_under_the_checker() {
    on(checked(), &[[5, 11]], |case| (forward(case), backward(case)).0);
}

#[test]
fn gelu_and_its_derivative_take_the_tanh_form() {
    everywhere(46, |case| {
        let bias = case.vector(DType::F32, |j| small(0, j) / 4.0);
        let mut aux = case.matrix(DType::BF16, small);
        let d = case.start().alpha(0.125).bias(&bias).gelu().aux(&mut aux).run(DType::F32).unwrap();
        let x = case.each(|_, j, product| product / 8.0 + small(0, j) / 4.0);
        assert!(error(&numbers(&d), &x.iter().map(|&x| gelu(x)).collect::<Vec<_>>()) < 1e-6);
        assert_equal(&numbers(&aux), &rounded(DType::BF16, &x), "aux");

        let saved = numbers(&aux);
        let mut gradient = case.vector(DType::F32, |_| 7.0);
        let d = case.start().dgelu(&aux).bias_gradient(&mut gradient).run(DType::F32).unwrap();
        let slope = |x: f64| (gelu(x + 1e-5) - gelu(x - 1e-5)) / 2e-5;
        let y = case.each(|i, j, product| product * slope(saved[i * case.n + j]));
        assert!(
            error(&numbers(&d), &y) < 1e-5 && error(&numbers(&gradient), &column_sums(&y, case.n)) < 1e-5
        );

        let huge = case.matrix(DType::BF16, |i, _| if i % 2 == 0 { 1e30 } else { -1e30 });
        let d = case.start().dgelu(&huge).bias_gradient(&mut gradient).run(DType::F32).unwrap();
        assert_equal(&numbers(&d), &case.each(|i, _, x| if i % 2 == 0 { x } else { 0.0 }), "far from zero");
    });
}

#[test]
fn the_output_can_be_c_and_a_beta_of_zero_does_not_read_it() {
    everywhere(46, |case| {
        let mut d = case.matrix(DType::F32, |_, _| f64::NAN);
        for (beta, times) in [(0.0, 1.0), (2.0, 3.0)] {
            case.start().accumulate(beta).to(&mut d).run().unwrap();
            assert_equal(&numbers(&d), &case.each(|_, _, x| times * x), beta);
        }
    });
}

#[test]
fn amax_keeps_a_nan() {
    on(cpp_device(), &[[37, 46]], |case| {
        let bias = case.vector(DType::F32, |j| if j == 45 { f64::NAN } else { 0.0 });
        let mut largest = case.scalar(0.0);
        case.start().bias(&bias).relu().amax(&mut largest).run(DType::F32).unwrap();
        assert!(numbers(&largest)[0].is_nan());
    });
}

#[test]
fn quantized_outputs_follow_the_rules_of_quantize() {
    for (name, d_scale) in [
        ("mxfp8", None),
        ("mxfp4", None),
        ("fp8-vec128", None),
        ("nvfp4", Some(4.0)),
        ("e5m2-scalar", Some(0.5)),
    ] {
        everywhere(150, |case| {
            let bias = case.vector(DType::F32, |j| 3.0 * small(0, j));
            let mut out = poisoned(case.device, format(name), &[case.m, case.n]);
            d_scale
                .into_iter()
                .fold(case.start().bias(&bias).relu(), Matmul::d_scale)
                .to(&mut out)
                .run()
                .unwrap();
            let y = case.each(|_, j, x| (x + 3.0 * small(0, j)).max(0.0));
            let want = reference(out.format, [1, case.m, case.n], &y, d_scale.map(|scale| 1.0 / scale));
            assert_stored(&Stored::download(&out), &want);
        });
    }
}

#[test]
fn a_quantized_output_is_the_next_operand() {
    on(cpp_device(), &[[37, 150]], |case| {
        let hidden = case.start().run_quantized(Format::MXFP8).unwrap();
        let [_, w] = operands(["mxfp8", "mxfp4"], [1, 20, 150], Data::Random);
        let got = matmul(&hidden, &w.upload(case.device)).run(DType::F32).unwrap();
        assert!(error(&numbers(&got), &Stored::download(&hidden).times(&w)) < 1e-5);
    });
}

#[op]
fn gated<T: Float>(x: T, by_row: T, by_column: T, by_element: T, shift: T, #[index] at: u64) -> T {
    x * by_row + by_column * by_element + shift + (at % 5) as T
}

#[op]
fn kept(x: f32, keep: bool, otherwise: bf16) -> f32 {
    if keep { x } else { otherwise as f32 }
}

#[test]
fn any_op_can_be_the_activation() {
    everywhere(46, |case| {
        let rows: Vec<f64> = (0..case.m).map(|i| small(i, 0)).collect();
        let by_row = floats(case.device, DType::F32, &rows, [case.m, 1]);
        let by_column = case.vector(DType::BF16, |j| small(0, j));
        let by_element = case.matrix(DType::F16, small);
        let operands = [(&by_row).into(), (&by_column).into(), (&by_element).into(), 0.5f32.into()];
        let d = case.start().apply(gated::op(), operands).run(DType::F32).unwrap();
        let want = case
            .each(|i, j, x| x * rows[i] + small(0, j) * small(i, j) + 0.5 + ((i * case.n + j) % 5) as f64);
        assert_equal(&numbers(&d), &want, "generic");

        let keep =
            case.device.upload(&(0..case.n).map(|j| j % 3 == 0).collect::<Vec<_>>(), [case.n]).unwrap();
        let d = case.start().apply(kept::op(), [(&keep).into(), bf16::ONE.into()]).run(DType::F32).unwrap();
        assert_equal(&numbers(&d), &case.each(|_, j, x| if j % 3 == 0 { x } else { 1.0 }), "typed");

        let d = case
            .start()
            .apply(Op::parse("relu(x) * y").unwrap(), [(&by_element).into()])
            .run(DType::F32)
            .unwrap();
        assert_equal(&numbers(&d), &case.each(|i, j, x| x.max(0.0) * small(i, j)), "text");
    });
}

#[test]
fn a_batch_has_factors_biases_and_gradients_for_each_item() {
    let mut random = fastrand::Rng::with_seed(4);
    let [a, b] = [[2, 20, 32], [1, 6, 32]]
        .map(|shape| Stored::sample(format("bf16"), shape, Data::SmallIntegers, &mut random));
    let x = a.upload(cpp_device());
    let w = b.upload(cpp_device());
    let alpha = cpp_device().upload(&[2.0f32, -1.0], [2]).unwrap();
    let bias = floats(cpp_device(), DType::F32, &(0..12).map(f64::from).collect::<Vec<_>>(), [2, 6]);
    let want = a
        .times(&b)
        .iter()
        .enumerate()
        .map(|(at, x)| x * [2.0, -1.0][at / 120] + (at / 120 * 6 + at % 6) as f64)
        .collect::<Vec<_>>();
    for kernel in kernels(cpp_device()) {
        let mut gradient = cpp_device().zeros::<f32>([2, 6]).unwrap();
        let d = kernel(matmul(&x, &w))
            .alpha(&alpha)
            .bias(&bias)
            .bias_gradient(&mut gradient)
            .run(DType::F32)
            .unwrap();
        assert_equal(&numbers(&d), &want, "d");
        assert_eq!(
            numbers(&gradient),
            want.chunks(120).flat_map(|item| column_sums(item, 6)).collect::<Vec<_>>()
        );
    }
}
