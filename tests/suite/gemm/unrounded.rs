//! Products of f32, f64 and i8.

use std::collections::HashSet;

use fastrand::Rng;
use kernsmith::gemm::{Format, Gating, Matmul, dequantize, matmul, quantize};
use kernsmith::{Arg, DType, Device, Result, Tensor, catalog, op};

use super::kernels::{HOPPER, job, unplanned};
use super::oracle::{assert_equal, assert_none_wrong, error, kernels};
use super::reference::{download, is_hopper, product, small_integers, upload};
use super::weights::sample::{Sample, named};
use crate::support::{assert_says, checked, compiler, cpp_device};

const TYPES: [(DType, DType); 3] =
    [(DType::F32, DType::F32), (DType::F64, DType::F64), (DType::I8, DType::I32)];
/// The least that is split into bf16s on sm_90, and ragged along every axis.
const SPLIT: [usize; 3] = [1030, 1028, 1100];

fn of(tensor: &Tensor) -> Vec<f64> {
    download(tensor.view())
}

fn matrices(dtype: DType, [m, n, k]: [usize; 3], mut value: impl FnMut() -> f64) -> [Tensor; 2] {
    [m, n]
        .map(|rows| upload(cpp_device(), dtype, &Vec::from_iter((0..rows * k).map(|_| value())), &[rows, k]))
}

/// A size for the kernel that most work goes to. The host has one kernel, and is slow.
fn large() -> [usize; 3] {
    if is_hopper() { SPLIT } else { [20, 40, 1100] }
}

fn check_exact(device: &Device, shapes: &[[usize; 3]]) -> Result<()> {
    let mut random = Rng::with_seed(1);
    for (dtype, out) in TYPES {
        for &[m, n, k] in shapes {
            let a = small_integers(device, dtype, &[m, k], &mut random);
            let b = small_integers(device, dtype, &[n, k], &mut random);
            let want = product(&a, &b);
            for kernel in kernels(device) {
                assert_equal(&of(&kernel(matmul(&a, &b)).run(out)?), &want, (dtype, m, n, k));
            }
            if dtype == DType::F32 && device.target() == HOPPER {
                assert_equal(&of(&matmul(&a, &b).tf32().run(out)?), &want, ("tf32", m, n, k));
            }
        }
    }
    Ok(())
}

#[test]
fn small_integers_are_exact_at_ragged_sizes() -> Result<()> {
    check_exact(cpp_device(), &[[1, 1, 1], [3, 5, 0], [17, 33, 531], [70, 130, 37]])
}

#[test]
fn the_checked_host_finds_no_fault() -> Result<()> {
    check_exact(checked(), &[[3, 34, 131]])
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact() -> Result<()> {
    check_exact(
        cpp_device(),
        &[[32, 4000, 300], [32, 8400, 100], [500, 1000, 200], [2000, 1100, 130], SPLIT, [2100, 4090, 260]],
    )
}

/// The error of adding f32 products one by one, as SGEMM does, and then ours.
fn f32_errors(a: &Tensor, b: &Tensor, call: Matmul) -> Result<[f64; 2]> {
    let k = a.shape()[1];
    let [rows, columns] = [a, b].map(of);
    let dot = |row: &[f64], column: &[f64]| {
        f64::from(row.iter().zip(column).fold(0f32, |sum, (&x, &y)| (x as f32).mul_add(y as f32, sum)))
    };
    let rows = rows.chunks(k).take(20);
    let plain: Vec<f64> =
        rows.flat_map(|row| columns.chunks(k).map(move |column| dot(row, column))).collect();
    let want = &product(a, b)[..plain.len()];
    Ok([error(&plain, want), error(&of(&call.run(DType::F32)?)[..plain.len()], want)])
}

#[test]
fn f32_is_no_less_accurate_than_a_plain_sum() -> Result<()> {
    let mut random = Rng::with_seed(2);
    type Draw = fn(&mut Rng) -> f64;
    let kinds: [(&str, Draw); 5] = [
        ("signed", |random| random.f64() - 0.5),
        ("positive", |random| random.f64()),
        ("widely scaled", |random| (random.f64() - 0.5) * 2f64.powi(random.i32(-40..40))),
        ("with subnormal results", |random| random.f64() * 2f64.powi(-70)),
        ("too large to split", |random| random.f64() * 2f64.powi(58)),
    ];
    for (kind, value) in kinds {
        let [a, b] = matrices(DType::F32, large(), || value(&mut random));
        for kernel in kernels(cpp_device()) {
            let [plain, ours] = f32_errors(&a, &b, kernel(matmul(&a, &b)))?;
            println!("{kind}: {ours:.2e}, where a plain sum has {plain:.2e}");
            assert!(ours <= plain, "{kind}: {ours:e} against {plain:e}");
        }
    }
    Ok(())
}

#[test]
fn infinities_nans_and_subnormals_are_right() -> Result<()> {
    let [m, n, k] = large();
    let subnormal = f64::from(f32::from_bits(0x0012_3457));
    for special in [f64::INFINITY, f64::NAN, subnormal, f64::from(f32::MAX)] {
        // Only a column of `a` counts, so each result is one product.
        let mut a = vec![0.0; m * k];
        a[3 * k + 70] = special;
        a[4 * k + 70] = 1.5;
        let b: Vec<f64> = (0..n * k).map(|at| [1.0, -0.5, 0.0, 1024.0][at / k % 4]).collect();
        let [a, b] =
            [(a, m), (b, n)].map(|(values, rows)| upload(cpp_device(), DType::F32, &values, &[rows, k]));
        for [a, b] in [[&a, &b], [&b, &a]] {
            let want: Vec<f64> = product(a, b).into_iter().map(|x| f64::from(x as f32)).collect();
            assert_equal(&of(&matmul(a, b).run(DType::F32)?), &want, special);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs sm_90"]
fn tf32_is_only_by_choice_and_rounds_to_nearest() -> Result<()> {
    let mut random = Rng::with_seed(3);
    let [a, b] = matrices(DType::F32, [300, 200, 512], || random.f64());
    let want = product(&a, &b);
    assert!(error(&of(&matmul(&a, &b).run(DType::F32)?), &want) < 1e-7);
    // Truncating would take 6e-4 off these sums.
    let rounded = error(&of(&matmul(&a, &b).tf32().run(DType::F32)?), &want);
    assert!((1e-6..5e-5).contains(&rounded), "{rounded:e}");
    Ok(())
}

#[test]
fn f32_pairs_with_any_format_and_rounds_no_weight() -> Result<()> {
    let mut random = Rng::with_seed(4);
    let shapes = if is_hopper() { &[[5, 70], [2048, 1100]][..] } else { &[[5, 70]] };
    for name in ["bf16", "fp8-row", "fp8-block128", "nvfp4", "int4-zp", "q6_k", "custom32"] {
        for &[m, n] in shapes {
            let k = 1024;
            let w = Sample::new(cpp_device(), named(name), &[n, k], &mut random);
            let [x, _] = matrices(DType::F32, [m, 0, k], || random.f64() - 0.5);
            let decoded = upload(cpp_device(), DType::F64, &w.values, &[n, k]);
            assert!(
                error(&of(&matmul(&x, &w.matrix).run(DType::F32)?), &product(&x, &decoded)) < 4e-7,
                "{name} {m}"
            );
            if m < n && name.contains(['p', 'q']) {
                assert!(
                    error(&of(&matmul(&w.matrix, &x).run(DType::F32)?), &product(&decoded, &x)) < 4e-7,
                    "{name}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn the_longest_sum_of_i8s_is_exact_and_a_longer_one_is_refused() -> Result<()> {
    let least = |k| upload(cpp_device(), DType::I8, &vec![-128.0; k], &[1, k]);
    let longest = least(131_071);
    for kernel in kernels(cpp_device()) {
        assert_eq!(of(&kernel(matmul(&longest, &longest)).run(DType::I32)?), [131_071.0 * 16384.0]);
    }
    assert_says(matmul(&least(131_072), &least(131_072)).run(DType::I32), "could pass i32");
    Ok(())
}

#[test]
fn i8s_with_row_scales_give_floats() -> Result<()> {
    let mut random = Rng::with_seed(5);
    let plain = matrices(DType::F32, [150, 72, 200], || random.f64() - 0.5);
    let [a, b] = [&plain[0], &plain[1]].map(|x| quantize(x).run(Format::I8_ROW).unwrap());
    assert!(of(&a.values).chunks(200).all(|row| row.iter().any(|code| code.abs() == 127.0)));
    let [x, w] = [&a, &b].map(|matrix| dequantize(matrix).run(DType::F32).unwrap());
    assert!(error(&of(&x), &of(&plain[0])) < 0.005);
    for kernel in kernels(cpp_device()) {
        assert!(error(&of(&kernel(matmul(&a, &b)).run(DType::F32)?), &product(&x, &w)) < 3e-7);
        let fused = kernel(matmul(&a, &b)).run_quantized(Format::FP8_VEC128)?;
        assert!(error(&of(&dequantize(&fused).run(DType::F32)?), &product(&x, &w)) < 0.04);
    }
    Ok(())
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

#[track_caller]
fn assert_near(got: &Tensor, want: &[f64], limit: f64) {
    assert_none_wrong(&of(got), want, limit, |got, want| {
        got.is_nan() || (got - want).abs() > limit * (1.0 + want.abs())
    });
}

#[test]
fn an_epilogue_has_the_products_own_precision() -> Result<()> {
    let mut random = Rng::with_seed(6);
    for (dtype, [m, n, k], limit) in [(DType::F64, [37, 50, 40], 1e-13), (DType::F32, large(), 2e-5)] {
        let [a, b] = matrices(dtype, [m, n, k], || random.f64() - 0.5);
        let [c, bias] = matrices(dtype, [m, 1, n], || random.f64());
        let [of_c, of_bias] = [&c, &bias].map(of);
        let terms = product(&a, &b).into_iter().enumerate();
        let x: Vec<f64> = terms.map(|(at, sum)| 0.1 * sum + 0.3 * of_c[at] + of_bias[at % n]).collect();
        let y: Vec<f64> = x.iter().zip(&of_c).map(|(&x, c)| gelu(x) * c).collect();

        let [mut aux, mut amax, mut gradient] =
            [&[m, n][..], &[1], &[n]].map(|shape| cpp_device().zeros_of(dtype, shape).unwrap());
        let call = matmul(&a, &b).alpha(0.1).add(0.3, &c).bias(&bias).aux(&mut aux).gelu();
        let out = call
            .apply(catalog::mul::op(), [(&c).into()])
            .amax(&mut amax)
            .bias_gradient(&mut gradient)
            .run(dtype)?;
        assert_near(&aux, &x, limit);
        assert_near(&out, &y, limit);
        assert_near(&amax, &[y.iter().fold(0.0, |most, y| y.abs().max(most))], limit);
        assert_near(&gradient, &Vec::from_iter((0..n).map(|j| y.iter().skip(j).step_by(n).sum())), limit);

        let slope = |x: f64| (gelu(x + 1e-5) - gelu(x - 1e-5)) / 2e-5;
        let want: Vec<f64> = product(&a, &b).iter().zip(&of_c).map(|(sum, &c)| sum * slope(c)).collect();
        assert_near(&matmul(&a, &b).dgelu(&c).run(dtype)?, &want, limit.max(1e-9));
        let swiglu = |pair: &[f64]| pair[0] / (1.0 + (-pair[0]).exp()) * pair[1];
        let want: Vec<f64> = product(&a, &b).chunks(2).map(swiglu).collect();
        assert_near(&matmul(&a, &b).swiglu(Gating::Interleaved).run(dtype)?, &want, limit);
    }
    Ok(())
}

#[op]
fn shifted(x: i32, by: i32) -> i32 {
    x >> by
}

#[test]
fn an_epilogue_into_i32_is_exact_and_saturates() -> Result<()> {
    let mut random = Rng::with_seed(7);
    let [m, n, k] = [200, 72, 3000];
    let [a, b] = matrices(DType::I8, [m, n, k], || f64::from(random.i8(100..)));
    let sums = product(&a, &b);
    assert!(sums.iter().any(|&sum| f64::from(sum as f32) != sum));
    let bias =
        upload(cpp_device(), DType::I32, &Vec::from_iter((0..n).map(|j| -38_600_001.0 - j as f64)), &[n]);
    let of_bias = of(&bias);
    for kernel in kernels(cpp_device()) {
        let y =
            kernel(matmul(&a, &b)).bias(&bias).relu().apply(shifted::op(), [Arg::from(1)]).run(DType::I32)?;
        let want = sums.iter().enumerate().map(|(at, sum)| ((sum + of_bias[at % n]).max(0.0) / 2.0).floor());
        assert_equal(&of(&y), &Vec::from_iter(want), "bias");

        let mut total = kernel(matmul(&a, &b)).run(DType::I32)?;
        kernel(matmul(&a, &b)).alpha(3).accumulate(-1).to(&mut total).run()?;
        assert_equal(&of(&total), &Vec::from_iter(sums.iter().map(|sum| 2.0 * sum)), "accumulated");
        assert_equal(
            &of(&kernel(matmul(&a, &b)).alpha(100).run(DType::I32)?),
            &vec![f64::from(i32::MAX); m * n],
            "large",
        );
    }
    Ok(())
}

#[test]
fn rows_are_grouped_and_gathered() -> Result<()> {
    let mut random = Rng::with_seed(8);
    let [m, n, k] = if is_hopper() { [2100, 1028, 1104] } else { [40, 24, 48] };
    for (dtype, out) in TYPES {
        let a = small_integers(cpp_device(), dtype, &[50, k], &mut random);
        let b = small_integers(cpp_device(), dtype, &[2, n, k], &mut random);
        let picks: Vec<i32> = (0..m).map(|_| random.i32(-1..50)).collect();
        let cut = m / 3;
        let offsets = cpp_device().upload(&[0, cut as i32, m as i32], [3])?;
        let all = super::reference::batched_product(a.view(), b.view(), &[2]);
        let row = |(i, &pick): (usize, &i32)| match usize::try_from(pick) {
            Ok(pick) => all[(usize::from(i >= cut) * 50 + pick) * n..][..n].to_vec(),
            Err(_) => vec![0.0; n],
        };
        let y = matmul(&a, &b).gather(&cpp_device().upload(&picks, [m])?).grouped(&offsets).run(out)?;
        assert_equal(&of(&y), &Vec::from_iter(picks.iter().enumerate().flat_map(row)), dtype);
    }
    Ok(())
}

#[test]
fn what_does_not_pair_is_refused() {
    let plan = |formats| job(formats, [16, 16, 32], |call| call).plan();
    assert_says(plan(["f64", "f32", "f64"]), "f64 pairs only with f64");
    assert_says(plan(["bf16", "i8", "f32"]), "i8 pairs only with i8");
    assert_says(plan(["i32", "i32", "i32"]), "not an operand");
    assert_says(plan(["f32", "f32", "i32"]), "only a product of i8s writes i32");
    assert_says(plan(["bf16", "bf16", "f64"]), "writes f64");
    assert_says(plan(["i8-row", "i8", "i32"]), "has no scales");
    assert_says(plan(["f64", "f64", "mxfp8"]), "has no scales");
    assert_says(plan(["i8", "i8", "i8"]), "cannot write narrow integers");
    assert_says(job(["f32"; 3], [16; 3], |call| call.alpha(1e300)).plan(), "which f32 does not hold");
}

#[test]
fn vast_quantised_weights_are_never_split() {
    let plan = job(["f32", "int4", "f32"], [512, 128_256, 8192], |call| call).plan_for(HOPPER).unwrap();
    assert_eq!(plan.workspace_size(), 0);
}

#[test]
fn each_has_its_kernel_and_none_spills() {
    let cases = [
        (["f32", "f32", "f32"], 4096, false, "split"),
        (["f32", "q4_k", "bf16"], 4096, false, "split"),
        (["f32", "mxfp4", "f32"], 1, false, "direct.16x32"),
        (["f32", "f32", "f32"], 4096, true, "wgmma"),
        (["f64", "f64", "f64"], 4096, false, "direct.128x128"),
        (["i8", "i8", "i32"], 4096, false, "wgmma"),
        (["i8-row", "i8-row", "bf16"], 100, false, "wgmma"),
    ];
    let mut all = HashSet::new();
    for (formats, m, tf32, kind) in cases {
        let describe = || job(formats, [m, 4096, 4096], |call| if tf32 { call.tf32() } else { call });
        let skus = unplanned(describe(), HOPPER);
        assert!(skus.iter().any(|sku| sku.to_string().contains(kind)), "{skus:?}");
        all.extend(skus.into_iter().chain(unplanned(describe(), kernsmith::Target::sm(80))));
    }
    for sku in all {
        let inspection = compiler().inspect(&sku).unwrap();
        assert_eq!(inspection.stats().spill_bytes, 0, "{sku}");
        assert!(!inspection.log().contains("Potential Performance Loss"), "{sku}");
    }
}
