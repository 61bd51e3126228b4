//! Outputs whose scalar or tensor scale is measured.

use kernsmith::gemm::{Format, Gating, Matmul, Matrix, Quantized, dequantize, matmul, quantize};
use kernsmith::{DType, Device, Tensor};

use super::kernels::{job, unplanned};
use super::oracle::{Data, Stored, error, floats, format, kernels, numbers};
use super::quantizing::{assert_stored, poisoned};
use super::refusals::assert_refused;
use crate::support::{checked, cpp_device};

const MEASURED: [Format; 2] = [Format::FP8, Format::NVFP4];
const K: usize = 1024;

fn restored(matrix: &Quantized) -> Vec<f64> {
    numbers(&dequantize(matrix).run(DType::F32).unwrap())
}

/// The fused output is the plain one, quantised.
fn check<'a>(device: &Device, format: Format, call: impl Fn() -> Matmul<'a>) -> Quantized {
    let plain = call().run(DType::F32).unwrap();
    let want = Stored::download(&quantize(&plain).run(format).unwrap());
    let got = call().run_quantized(format).unwrap();
    assert_stored(&Stored::download(&got), &want);
    let mut out = poisoned(device, format, plain.shape());
    let call: Matmul = call();
    call.to(&mut out).run().unwrap();
    assert_stored(&Stored::download(&out), &want);
    got
}

#[test]
fn a_large_product_does_not_saturate() {
    let twos = floats(cpp_device(), DType::BF16, &[2.0; 16 * K], [16, K]);
    for format in MEASURED {
        for kernel in kernels(cpp_device()) {
            let got = restored(&check(cpp_device(), format, || kernel(matmul(&twos, &twos))));
            assert!(got.iter().all(|x| (x - 4096.0).abs() < 1e-3), "{format}: {}", got[0]);
        }
    }
    let mut codes = cpp_device().zeros_of(DType::E4M3, [16, 16]).unwrap();
    let mut scale = cpp_device().zeros::<f32>([]).unwrap();
    matmul(&twos, &twos).to(Matrix::from(&mut codes).tensor_scale(&mut scale)).run().unwrap();
    assert_eq!(numbers(&codes), [448.0; 256]);
    assert_eq!(scale.to_vec().unwrap(), [4096.0 / 448.0]);
}

#[test]
fn a_small_product_does_not_vanish() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = |deviation: f64| -> Tensor {
        let normal = |_| deviation * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
        floats(cpp_device(), DType::BF16, &(0..16 * K).map(normal).collect::<Vec<_>>(), [16, K])
    };
    let gradients = sample(1e-4);
    let weights = sample(0.02);
    let want = numbers(&matmul(&gradients, &weights).run(DType::F32).unwrap());
    for (format, limit) in [(Format::FP8, 0.04), (Format::NVFP4, 0.13)] {
        let got = restored(&check(cpp_device(), format, || matmul(&gradients, &weights)));
        assert!(error(&got, &want) < limit, "{format}: {}", error(&got, &want));
    }
}

fn check_batches_and_groups(device: &Device) {
    let mut random = fastrand::Rng::with_seed(2);
    let [x, w] = [[1, 9, 32], [2, 12, 32]]
        .map(|shape| Stored::sample(format("bf16"), shape, Data::Random, &mut random).upload(device));
    let alphas = device.upload(&[1e-6f32, 1e6], [2]).unwrap();
    check(device, Format::FP8, || matmul(&x, &w).alpha(&alphas));
    // The first row and the last two are in no group.
    let offsets = device.upload(&[1i32, 4, 7], [3]).unwrap();
    check(device, Format::NVFP4, || matmul(&x, &w).grouped(&offsets).swiglu(Gating::Halves));
}

#[test]
fn each_item_has_its_own_scale_and_groups_share_one() {
    check_batches_and_groups(cpp_device());
}

#[test]
fn measuring_is_clean_under_the_checker() {
    check_batches_and_groups(checked());
}

#[test]
fn a_d_scale_keeps_it_to_one_pass() {
    let target = cpp_device().target();
    for name in ["fp8", "nvfp4"] {
        let given = job(["bf16", "bf16", name], [128, 256, 128], |call| call.d_scale(2.0));
        assert_eq!(given.plan_for(target).unwrap().workspace_size(), 0);
        assert_eq!(unplanned(given, target).len(), 1);
        let measured = job(["bf16", "bf16", name], [128, 256, 128], |call| call).plan_for(target).unwrap();
        assert!(measured.workspace_size() >= 128 * 256 * size_of::<f32>());
    }
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let x = floats(cpp_device(), DType::BF16, &[2.0; 16 * 16], [16, 16]);
    for format in MEASURED {
        assert_refused(matmul(&x, &x).accumulate(1.0).run_quantized(format), "can accumulate");
    }
    let Quantized { mut values, mut scales, .. } =
        Quantized::zeros(cpp_device(), Format::NVFP4, [16, 16]).unwrap();
    let phrase = "needs a `tensor_scale`";
    assert_refused(matmul(&x, &x).to(Matrix::new(Format::NVFP4, &mut values, &mut scales)).run(), phrase);
    assert_refused(quantize(&x).to(Matrix::new(Format::NVFP4, &mut values, &mut scales)).run(), phrase);
}
