//! Matrix products, on numbers whose sums are exact.

use fastrand::Rng;
use kernsmith::catalog::cast;
use kernsmith::gemm::matmul;
use kernsmith::{DType, Device, Result, Tensor, bf16, f16, op};

use super::adapter;

fn small(device: &Device, rng: &mut Rng, shape: &[usize]) -> (Vec<f32>, Tensor<f32>) {
    let elements: Vec<f32> = (0..shape.iter().product()).map(|_| rng.i8(-4..=4).into()).collect();
    let tensor = device.upload(&elements, shape).unwrap();
    (elements, tensor)
}

#[op]
fn shifted(x: f32, by: f32, #[index(-1)] column: u64, scales: &[f32]) -> f32 {
    (x + by) * scales[column as usize % 2]
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn any_size_and_order_with_a_bias_and_an_op() -> Result<()> {
    let device = adapter();
    let rng = &mut Rng::with_seed(1);
    let scales = device.upload(&[1.0f32, -2.0], [2])?;
    for [items, m, n, k] in [[1, 1, 1, 1], [2, 65, 3, 17], [3, 5, 130, 100], [1, 4, 4, 0], [2, 0, 3, 5]] {
        let (a, on_a) = small(&device, rng, &[items, m, k]);
        let (b, on_b) = small(&device, rng, &[k, n]);
        let (bias, on_bias) = small(&device, rng, &[n]);
        let (by, on_by) = small(&device, rng, &[m, 1]);
        let product =
            |row: usize, j: usize| (0..k).map(|depth| a[row * k + depth] * b[depth * n + j]).sum::<f32>();
        let element = |at: usize| {
            ((2.0 * product(at / n, at % n) + bias[at % n]).max(0.0) + by[at / n % m])
                * [1.0, -2.0][at % n % 2]
        };
        let expected: Vec<f32> = (0..items * m * n).map(element).collect();

        let [half_a, half_b] = [cast::<_, f16>(&on_a)?, cast(&on_b)?];
        let calls =
            [matmul(&on_a, on_b.view().transpose(0, 1)?), matmul(&half_a, half_b.view().transpose(0, 1)?)];
        for (call, dtype) in calls.into_iter().zip([DType::F32, DType::F16]) {
            let found = call
                .alpha(2.0)
                .bias(&on_bias)
                .relu()
                .apply(shifted::op(), [(&on_by).into(), (&scales).into()])
                .run(dtype)?;
            let found = kernsmith::Op::parse("f32(x)")?.call([(&found).into()])?.remove(0);
            assert_eq!(found.typed::<f32>()?.to_vec()?, expected, "{items} x {m} x {n} x {k} in {dtype}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn batches_terms_and_gelu_are_as_on_the_host() -> Result<()> {
    let [found, expected] =
        [adapter(), Device::open(&crate::support::config().device("host"))?].map(|device| {
            let rng = &mut Rng::with_seed(2);
            let mut new = |shape: &[usize]| small(&device, rng, shape).1;
            let [a, b] =
                [new(&[2, 1, 5, 16]), new(&[3, 7, 16])].map(|matrix| cast::<_, bf16>(&matrix).unwrap());
            let [alpha, c, bias, mut out] = [new(&[2, 3]), new(&[5, 7]), new(&[3, 7]), new(&[2, 3, 5, 7])];
            matmul(&a, &b)
                .alpha(&alpha)
                .add(0.5, &c)
                .accumulate(2.0)
                .bias(&bias)
                .gelu()
                .to(&mut out)
                .run()
                .unwrap();
            out.to_vec().unwrap()
        });
    assert!(
        found.iter().zip(&expected).all(|(x, y)| (x - y).abs() <= 1e-5 * (1.0 + y.abs())),
        "{found:?} {expected:?}"
    );
    Ok(())
}
