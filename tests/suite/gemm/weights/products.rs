//! Products with weights that are decoded one by one, on every kernel.

use fastrand::Rng;
use kernsmith::gemm::{Format, Gating, Matrix, dequantize, matmul, quantize};
use kernsmith::{DType, Result, Target, Tensor};

use super::sample::{FORMATS, Sample, assert_near, named, product};
use crate::gemm::oracle::{floats, kernels, numbers};
use crate::gemm::reference::is_hopper;
use crate::support::{checked, compiler, cpp_device};

/// Rounding each weight to bf16 moves a sum by about 2^-9 of its usual size, and a few by several times that.
const BF16_LIMIT: f64 = 0.02;
const F16_LIMIT: f64 = 0.003;

fn activations(dtype: DType, shape: &[usize], random: &mut Rng) -> (Tensor, Vec<f64>) {
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| f64::from(random.i8(-8..=8)) / 8.0).collect();
    (floats(cpp_device(), dtype, &values, shape), values)
}

/// The host's one kernel has no more to show at more rows.
fn row_counts() -> &'static [usize] {
    if is_hopper() { &[3, 29, 64, 100, 300] } else { &[19] }
}

fn check_formats(names: &[&str], dtype: DType, limit: f64) -> Result<()> {
    let mut random = Rng::with_seed(1);
    for name in names {
        let format = named(name);
        let n = 136;
        let k = 1100usize
            .next_multiple_of(format.column_unit().max(32) / 8 * 8)
            .next_multiple_of(format.column_unit());
        let w = Sample::new(cpp_device(), format, &[n, k], &mut random);
        for (turn, &m) in row_counts().iter().enumerate() {
            let (x, values) = activations(dtype, &[m, k], &mut random);
            for kernel in kernels(cpp_device()).into_iter().take(if turn == 0 { 2 } else { 1 }) {
                let y = kernel(matmul(&x, &w.matrix)).run(DType::F32)?;
                assert_near(&numbers(&y), &product(&values, &w.values, k), limit, (name, m));
            }
        }
    }
    Ok(())
}

#[test]
fn integers_in_groups_multiply_bf16() -> Result<()> {
    check_formats(&FORMATS[..6], DType::BF16, BF16_LIMIT)
}

#[test]
fn ggufs_blocks_multiply_bf16() -> Result<()> {
    check_formats(&FORMATS[6..11], DType::BF16, BF16_LIMIT)
}

#[test]
fn k_quants_and_an_authors_blocks_multiply_bf16() -> Result<()> {
    check_formats(&FORMATS[11..], DType::BF16, BF16_LIMIT)
}

#[test]
fn floats_are_decoded_exactly() -> Result<()> {
    check_formats(&["mxfp4", "nvfp4", "mxfp8", "e5m2-row"], DType::BF16, 1e-5)?;
    check_formats(&["nvfp4", "fp8"], DType::F16, 1e-5)
}

#[test]
fn weights_multiply_f16() -> Result<()> {
    check_formats(&["int4-zp", "int8", "q5_k", "q6_k"], DType::F16, F16_LIMIT)?;
    // Their scales need bf16's range.
    check_formats(&["int4-g96-bf16-zp", "custom32"], DType::F16, BF16_LIMIT)
}

#[test]
fn the_checked_host_finds_no_fault() -> Result<()> {
    let mut random = Rng::with_seed(2);
    for (name, k) in [("q5_1", 96), ("q6_k", 256), ("custom24", 72)] {
        let w = Sample::new(checked(), named(name), &[19, k], &mut random);
        let x = floats(checked(), DType::BF16, &vec![0.5; 3 * k], [3, k]);
        let y = matmul(&x, &w.matrix).run(DType::F32)?;
        assert_near(&numbers(&y), &product(&vec![0.5; 3 * k], &w.values, k), BF16_LIMIT, name);
    }
    Ok(())
}

#[test]
fn any_format_can_be_on_the_other_side() -> Result<()> {
    let mut random = Rng::with_seed(3);
    let k = 512;
    for (a, b) in [
        ("q4_k", "bf16"),
        ("custom32", "q5_0"),
        ("mxfp8", "int4"),
        ("fp8-vec128", "q6_k"),
        ("int8", "fp8-block128"),
    ] {
        for m in [5, 200] {
            let x = Sample::new(cpp_device(), named(a), &[m, k], &mut random);
            let w = Sample::new(cpp_device(), named(b), &[40, k], &mut random);
            let y = matmul(&x.matrix, &w.matrix).run(DType::F32)?;
            assert_near(&numbers(&y), &product(&x.values, &w.values, k), 2.0 * BF16_LIMIT, (a, b, m));
        }
    }
    Ok(())
}

fn swiglu(both: &[f64], n: usize, gating: Gating) -> Vec<f64> {
    let output = |row: &[f64], j: usize| {
        let (gate, up) =
            if gating == Gating::Halves { (row[j], row[n + j]) } else { (row[2 * j], row[2 * j + 1]) };
        gate / (1.0 + (-gate).exp()) * up
    };
    both.chunks(2 * n).flat_map(|row| (0..n).map(move |j| output(row, j))).collect()
}

#[test]
fn gates_biases_and_quantised_outputs_follow_decoded_weights() -> Result<()> {
    let mut random = Rng::with_seed(4);
    let k = 512;
    for (name, gating, n) in [("q5_k", Gating::Halves, 150), ("mxfp4", Gating::Interleaved, 256)] {
        let w = Sample::new(cpp_device(), named(name), &[2 * n, k], &mut random);
        let (bias, bias_values) = activations(DType::F32, &[2 * n], &mut random);
        for &m in row_counts() {
            let (x, values) = activations(DType::BF16, &[m, k], &mut random);
            let sums = product(&values, &w.values, k);
            let biased: Vec<f64> =
                sums.iter().zip(bias_values.iter().cycle()).map(|(sum, bias)| sum / 16.0 + bias).collect();
            let want = swiglu(&biased, n, gating);
            let call = || matmul(&x, &w.matrix).alpha(1.0 / 16.0).bias(&bias).swiglu(gating);
            assert_near(&numbers(&call().run(DType::BF16)?), &want, 0.1, (name, m));

            let fused = call().run_quantized(Format::FP8_VEC128)?;
            let restored = numbers(&dequantize(&fused).run(DType::F32)?);
            assert!(crate::gemm::oracle::error(&restored, &want) < 0.04, "{name} {m}");
        }
    }
    Ok(())
}

#[test]
fn experts_and_batches_have_weights_of_their_own() -> Result<()> {
    let mut random = Rng::with_seed(5);
    let [experts, n, k] = [4, 200, 512];
    for name in ["q6_k", "nvfp4", "custom32"] {
        let w = Sample::new(cpp_device(), named(name), &[experts, n, k], &mut random);
        let of_expert = |expert: usize| &w.values[expert * n * k..][..n * k];
        for &unit in row_counts().iter().step_by(2) {
            let offsets = [0, unit, unit, 3 * unit + 1, 3 * unit + 2];
            let (x, values) = activations(DType::BF16, &[offsets[experts], k], &mut random);
            let bounds = cpp_device().upload(&offsets.map(|offset| offset as u32), [experts + 1])?;
            let y = matmul(&x, &w.matrix).grouped(&bounds).run(DType::F32)?;
            let group = |expert: usize| {
                product(&values[offsets[expert] * k..offsets[expert + 1] * k], of_expert(expert), k)
            };
            assert_near(
                &numbers(&y),
                &(0..experts).flat_map(group).collect::<Vec<_>>(),
                BF16_LIMIT,
                (name, unit),
            );
        }
        let (x, values) = activations(DType::BF16, &[7, k], &mut random);
        let want: Vec<f64> = (0..experts).flat_map(|expert| product(&values, of_expert(expert), k)).collect();
        assert_near(&numbers(&matmul(&x, &w.matrix).run(DType::F32)?), &want, BF16_LIMIT, name);
    }
    Ok(())
}

#[test]
#[ignore = "needs sm_90"]
fn every_tile_and_split_of_k_gives_the_portable_kernels_sums() -> Result<()> {
    let mut random = Rng::with_seed(6);
    let mut kernels = String::new();
    // The first two give the blocks of a cluster different numbers of rounds.
    for [n, k] in [[256, 8736], [2048, 4608], [1024, 4096], [4104, 2080], [6100, 4192], [20000, 512]] {
        let (w, _) = activations(DType::BF16, &[n, k], &mut random);
        let w = quantize(&w).run(Format::MXFP4)?;
        for m in [1, 32, 40, 90, 128, 200, 256, 300, 700, 1024] {
            let (x, _) = activations(DType::BF16, &[m, k], &mut random);
            // Every sum is exact, so their order does not matter.
            let want = matmul(&x, &w).portable().run(DType::BF16)?.to_bytes()?;
            assert!(matmul(&x, &w).run(DType::BF16)?.to_bytes()? == want, "{m} x {n} x {k}");
            let mut y = cpp_device().zeros_of(DType::BF16, [m, n])?;
            kernels += &matmul(&x, &w).to(&mut y).plan()?.skus()[0].to_string();
        }
    }
    for kind in [".c1.", ".c2.", ".c4.", ".c2w.", "mixed.48x", "mixed.96x", "mixed.192x"] {
        assert!(kernels.contains(kind), "none of {kernels} has {kind}");
    }
    Ok(())
}

#[test]
fn decoded_weights_need_no_workspace_and_spill_nothing() -> Result<()> {
    let cases = [
        ("mxfp4", 1),
        ("q4_k", 16),
        ("int4-zp", 64),
        ("q6_k", 128),
        ("nvfp4", 256),
        ("q8_0", 4096),
        ("int4-g32-zp", 8),
        ("q4_k", 224),
        ("int4-zp", 640),
        ("custom32", 32),
    ];
    for (name, m) in cases {
        let described = |name, shape| Matrix::described(named(name), shape);
        let call = matmul(described("bf16", [m, 8192])?, described(name, [8192, 8192])?);
        let plan = call.to(described("bf16", [m, 8192])?).plan_for(Target::sm(90))?;
        assert_eq!(plan.workspace_size(), 0, "{name}");
        let [sku] = plan.skus() else { panic!("{plan:?}") };
        assert!(sku.to_string().contains(":mixed."), "{sku}");
        let inspection = compiler().inspect(sku)?;
        assert_eq!(inspection.stats().spill_bytes, 0, "{sku}");
        assert!(!inspection.log().contains("Potential Performance Loss"), "{sku}");
    }
    Ok(())
}
