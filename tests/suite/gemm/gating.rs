//! Products whose activation takes two accumulators.

use kernsmith::gemm::{Format, Gating, Matmul, Matrix, matmul};
use kernsmith::{DType, Device, Float, Op, Target, op};
use rayon::prelude::*;

use super::oracle::{Data, Stored, assert_equal, error, floats, format, kernels, numbers, rounded};
use super::products::operands;
use super::quantizing::{assert_stored, poisoned, reference};
use crate::support::{checked, cpp_device};

pub const GATINGS: [Gating; 2] = [Gating::Halves, Gating::Interleaved];

/// `join` of each gate and its up, in rows of `n` columns of both.
pub fn joined(product: &[f64], n: usize, gating: Gating, join: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let sides = |j| if gating == Gating::Halves { [j, n / 2 + j] } else { [2 * j, 2 * j + 1] };
    product.chunks(n).flat_map(|row| (0..n / 2).map(|j| join(row[sides(j)[0]], row[sides(j)[1]]))).collect()
}

/// It is exact on small integers, and tells its two arguments apart.
#[op]
pub fn lopsided<T: Float>(gate: T, up: T) -> T {
    gate + 0.25 * up
}

pub fn lopsidedly(call: Matmul, gating: Gating) -> Matmul {
    call.gated(gating, lopsided::op(), [])
}

fn check(
    device: &Device,
    names: [&str; 2],
    shape @ [m, n, _]: [usize; 3],
    gating: Gating,
    out: Option<Format>,
) {
    let [a, b] = operands(names, shape, Data::SmallIntegers);
    let biases: Vec<f64> = (0..n).map(|j| (j % 7) as f64).collect();
    let x = a.upload(device);
    let w = b.upload(device);
    let bias = floats(device, DType::BF16, &biases, [n]);
    let sums: Vec<f64> = a.times(&b).iter().zip(biases.iter().cycle()).map(|(x, bias)| x + bias).collect();
    let want = joined(&sums, n, gating, |gate, up| gate + 0.25 * up);
    for kernel in kernels(device) {
        let call = lopsidedly(kernel(matmul(&x, &w)).bias(&bias), gating);
        if let Some(format) = out {
            let mut out = poisoned(device, format, &[m, n / 2]);
            call.to(&mut out).run().unwrap();
            assert_stored(&Stored::download(&out), &reference(format, [1, m, n / 2], &want, None));
        } else {
            assert_equal(&numbers(&call.run(DType::F32).unwrap()), &want, (names, shape, gating));
        }
    }
}

#[test]
fn both_orders_are_exact_with_a_bias_and_quantize_by_the_rule() {
    GATINGS.par_iter().for_each(|&gating| {
        // The ups start within a block of scales, and at an odd column.
        check(
            cpp_device(),
            ["fp8-vec128", "fp8-block128"],
            [37, 2 * 151, 160],
            gating,
            Some(Format::FP8_VEC128),
        );
        check(cpp_device(), ["fp8-row", "nvfp4"], [9, 2 * 76, 80], gating, None);
    });
}

/// On sm_90, two tiles share their weights in the first, and blocks share K in the others, unevenly.
const CLUSTERED: [([&str; 2], [usize; 3], &str); 3] = [
    (["fp8-vec128", "fp8-block128"], [200, 2 * 4352, 48], ".c2x1."),
    (["mxfp4", "mxfp4"], [13, 2 * 40, 4200], ".c2."),
    (["bf16", "mxfp4"], [13, 2 * 40, 4200], ".c8."),
];

#[test]
fn gated_tiles_take_clusters_and_a_plan_holds_to_its_gating() {
    let described = |name, shape: [usize; 2]| Matrix::described(format(name), shape).unwrap();
    for ([a, b], [m, n, k], cluster) in CLUSTERED {
        let call = matmul(described(a, [m, k]), described(b, [n, k])).swiglu(Gating::Halves);
        let name = call
            .to(described("fp8-vec128", [m, n / 2]))
            .plan_for(Target::sm(90))
            .unwrap()
            .skus()
            .last()
            .unwrap()
            .to_string();
        assert!(name.contains(cluster), "{name}");
    }
    let [x, w] =
        operands(["bf16", "bf16"], [4, 6, 16], Data::Random).map(|matrix| matrix.upload(cpp_device()));
    let mut out = cpp_device().zeros::<f32>([4, 3]).unwrap();
    let plan = matmul(&x, &w).swiglu(Gating::Halves).to(&mut out).plan().unwrap();
    let error = plan.run(matmul(&x, &w).swiglu(Gating::Interleaved).to(&mut out)).unwrap_err();
    assert!(error.to_string().contains("gating"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_tile_is_exact() {
    let pairings = [
        ["fp8-vec128", "fp8-block128"],
        ["fp8-vec128", "fp8-vec128"],
        ["fp8-row", "fp8-row"],
        ["bf16", "bf16"],
        ["bf16", "mxfp4"],
    ];
    let shapes = [[13, 2 * 360, 272], [200, 2 * 1048, 272], [1100, 2 * 2080, 144]];
    let cases: Vec<_> = pairings.iter().flat_map(|&names| shapes.map(|shape| (names, shape))).collect();
    cases.par_iter().enumerate().for_each(|(number, &(names, shape))| {
        let outputs = [None, Some(Format::FP8_VEC128)];
        check(cpp_device(), names, shape, Gating::Halves, outputs[number % 2]);
        check(cpp_device(), names, shape, Gating::Interleaved, outputs[1 - number % 2]);
    });
    for (names, shape, _) in CLUSTERED {
        check(cpp_device(), names, shape, Gating::Halves, Some(Format::FP8_VEC128));
    }
    check(cpp_device(), pairings[0], [150, 2 * 333, 272], Gating::Interleaved, None);
}

#[test]
fn swiglu_agrees_with_f64_and_keeps_both_sides_as_aux() {
    let shape @ [m, n, _] = [20, 48, 64];
    let gating = Gating::Halves;
    let [a, b] = operands(["bf16", "bf16"], shape, Data::Random);
    let x = a.upload(cpp_device());
    let w = b.upload(cpp_device());
    let mut aux = cpp_device().zeros::<f32>([m, n]).unwrap();
    for alpha in [0.1, 100.0] {
        let y = matmul(&x, &w).alpha(alpha as f32).aux(&mut aux).swiglu(gating).run(DType::F32).unwrap();
        let sums: Vec<f64> = a.times(&b).iter().map(|x| alpha * x).collect();
        assert!(error(&numbers(&aux), &sums) < 1e-6);
        assert!(
            error(&numbers(&y), &joined(&sums, n, gating, |gate, up| gate / (1.0 + (-gate).exp()) * up))
                < 1e-5
        );
    }
}

#[test]
fn an_op_from_text_has_operands_of_the_outputs_shape_in_a_batch() {
    let mut random = fastrand::Rng::with_seed(1);
    let gating = Gating::Interleaved;
    let [a, b] = [[2, 5, 32], [2, 12, 32]]
        .map(|shape| Stored::sample(Format::FP8, shape, Data::SmallIntegers, &mut random));
    let shifts: Vec<f64> = (0..30).map(f64::from).collect();
    let x = a.upload(cpp_device());
    let w = b.upload(cpp_device());
    let shift = floats(cpp_device(), DType::F16, &shifts, [5, 6]);
    let op = Op::parse("relu(gate) * up + shift").unwrap();
    let y = matmul(&x, &w).gated(gating, op, [(&shift).into()]).run(DType::BF16).unwrap();
    let gated = joined(&a.times(&b), 12, gating, |gate, up| gate.max(0.0) * up);
    let want: Vec<f64> = gated.iter().zip(shifts.iter().cycle()).map(|(x, shift)| x + shift).collect();
    assert_eq!(y.shape(), [2, 5, 6]);
    assert_equal(&numbers(&y), &rounded(DType::BF16, &want), "y");
}

#[test]
fn it_is_clean_under_the_checker() {
    check(checked(), ["bf16", "mxfp4"], [3, 2 * 11, 32], Gating::Halves, None);
}
