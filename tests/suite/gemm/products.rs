//! Products against f64.

use kernsmith::catalog::copy;
use kernsmith::gemm::{Format, Matrix, matmul};
use kernsmith::{DType, Device, Layout, Tensor};
use rayon::prelude::*;

use super::oracle::{Data, Stored, assert_equal, bits, error, floats, format, kernels, numbers};
use crate::support::{checked, cpp_config, cpp_device};

/// cuBLASLt's pairings of scale modes and of FP8 types, then those beyond it.
pub const PAIRINGS: [[&str; 2]; 19] = [
    ["fp8", "fp8"],
    ["fp8-row", "e5m2-row"],
    ["e5m2-vec128", "fp8-vec128"],
    ["fp8-vec128", "fp8-block128"],
    ["fp8-block128", "fp8-vec128"],
    ["mxfp8", "mxfp8"],
    ["e5m2-mx", "mxfp8"],
    ["nvfp4", "nvfp4"],
    ["mxfp4", "mxfp4"],
    ["mxfp8", "mxfp4"],
    ["bf16", "bf16"],
    ["f16", "f16"],
    ["bf16", "fp8-block128"],
    ["f16", "fp8-row"],
    ["bf16", "mxfp4"],
    ["bf16", "nvfp4"],
    ["f16", "nvfp4"],
    ["f16", "mxfp4"],
    ["fp8-vec128", "nvfp4"],
];

pub fn operands(names: [&str; 2], [m, n, k]: [usize; 3], data: Data) -> [Stored; 2] {
    let mut random = fastrand::Rng::with_seed((m * n + k) as u64);
    [(names[0], m), (names[1], n)]
        .map(|(name, rows)| Stored::sample(format(name), [1, rows, k], data, &mut random))
}

fn check(device: &Device, [a, b]: &[Stored; 2], data: Data) {
    let want = a.times(b);
    let x = a.upload(device);
    let w = b.upload(device);
    for (number, kernel) in kernels(device).into_iter().enumerate() {
        let got = numbers(&kernel(matmul(&x, &w)).run(DType::F32).unwrap());
        let context =
            format!("{} {:?} by {} {:?}, {data:?}, kernel {number}", a.format, a.shape, b.format, b.shape);
        match data {
            Data::SmallIntegers => assert_equal(&got, &want, context),
            _ => assert!(error(&got, &want) < 1e-3, "{context}: {}", error(&got, &want)),
        }
    }
}

#[test]
fn every_pairing_agrees_with_f64_at_ragged_sizes() {
    PAIRINGS.par_iter().for_each(|&names| {
        for data in [Data::SmallIntegers, Data::Random, Data::Positive] {
            check(cpp_device(), &operands(names, [131, 139, 406], data), data);
        }
    });
}

#[test]
fn few_rows_take_their_own_tiles() {
    let pairings = [PAIRINGS[3], PAIRINGS[7], PAIRINGS[14]];
    for (names, shape) in
        pairings.into_iter().flat_map(|names| [[1, 70, 1200], [19, 33, 64]].map(|shape| (names, shape)))
    {
        check(cpp_device(), &operands(names, shape, Data::SmallIntegers), Data::SmallIntegers);
    }
}

#[test]
fn small_products_are_clean_under_the_checker() {
    for (names, shape) in [(PAIRINGS[3], [33, 35, 150]), (PAIRINGS[7], [3, 9, 550])] {
        check(checked(), &operands(names, shape, Data::SmallIntegers), Data::SmallIntegers);
    }
}

#[test]
fn long_sums_keep_their_small_terms() {
    let mut row = vec![0.25; 8192];
    row[0] = 256.0;
    let a = floats(cpp_device(), DType::E4M3, &row, [1, 8192]);
    for kernel in kernels(cpp_device()) {
        let got = numbers(&kernel(matmul(&a, &a)).run(DType::F32).unwrap())[0];
        assert!((got - 66047.9375).abs() <= 8.0, "{got}");
    }
    check(cpp_device(), &operands(["e4m3", "e4m3"], [8, 16, 16384], Data::Positive), Data::Positive);
}

#[test]
fn every_code_and_the_ends_of_each_scale_are_exact() {
    // Each product has one term, whose other factor is 1.
    for (name, scales) in [
        ("mxfp8", [127, 3, 245]),
        ("e5m2-mx", [127, 10, 238]),
        ("mxfp4", [127, 0, 252]),
        ("nvfp4", [0x38, 1, 0x7e]),
    ] {
        let [mut a, mut b] = operands([name, "bf16"], [256, 1, 32], Data::SmallIntegers);
        let count = if name.contains("fp4") { 16 } else { 256 };
        a.codes = (0..256 * 32).map(|at| if at % 32 == 0 { at / 32 % count } else { 0 }).collect();
        b.codes.fill(0x3f80);
        a.tensor_scale = None;
        for scale in scales {
            a.scales.fill(scale);
            check(cpp_device(), &[a.clone(), b.clone()], Data::SmallIntegers);
        }
    }
}

#[test]
fn f16_keeps_all_its_bits_beside_mx_scales() {
    let [a, mut b] = operands(["f16", "mxfp4"], [131, 139, 406], Data::Random);
    b.scales.fill(127 + 40);
    let got = numbers(&matmul(&a.upload(cpp_device()), &b.upload(cpp_device())).run(DType::F32).unwrap());
    assert!(error(&got, &a.times(&b)) < 1e-5);
}

#[test]
fn batches_may_share_either_operand() {
    let mut random = fastrand::Rng::with_seed(1);
    for names in [PAIRINGS[1], PAIRINGS[3], PAIRINGS[7]] {
        for items in [[3, 3], [1, 3], [3, 1]] {
            let mut sample = |side: usize, rows| {
                Stored::sample(
                    format(names[side]),
                    [items[side], rows, 144],
                    Data::SmallIntegers,
                    &mut random,
                )
            };
            check(cpp_device(), &[sample(0, 130), sample(1, 21)], Data::SmallIntegers);
        }
    }
}

/// A copy of a matrix in another layout, in a buffer that is otherwise full of NaN.
fn moved(values: &Tensor, layout: Layout) -> Tensor {
    let bytes = vec![0xff; (layout.span().end + 64) * values.dtype().size()];
    let mut buffer = values.device().upload_bytes(&bytes, values.dtype(), [layout.span().end + 64]).unwrap();
    copy::op().run([values.into(), buffer.view_mut().with_layout(layout).unwrap().into()]).unwrap();
    buffer
}

#[test]
fn any_layout_of_operands_and_output_gives_the_same_result() {
    let [m, n, k] = [131, 138, 203];
    let layouts = |rows: usize, columns: usize| {
        let down = rows as isize;
        let across = columns as isize;
        let strides = [
            ([across / 16 * 16 + 32, 1], 16),
            ([across + 3, 1], 1),
            ([1, down + 2], 0),
            ([-across, 1], (rows - 1) * columns),
        ];
        strides.map(|(strides, offset)| Layout::new([rows, columns], strides, offset).unwrap())
    };
    for names in [PAIRINGS[1], PAIRINGS[12]] {
        let [a, b] = operands(names, [m, n, k], Data::SmallIntegers);
        let want = a.times(&b);
        let x = a.upload(cpp_device());
        let w = b.upload(cpp_device());
        for (turn, kernel) in
            (0..4).flat_map(|turn| kernels(cpp_device()).into_iter().map(move |kernel| (turn, kernel)))
        {
            let of_a = layouts(m, k)[turn];
            let of_b = layouts(n, k)[turn];
            let of_d = layouts(m, n)[turn];
            let a = moved(&x.values, of_a);
            let b = moved(&w.values, of_b);
            let mut d = moved(&cpp_device().zeros_of(DType::F32, [m, n]).unwrap(), of_d);
            let a = x.with(a.view().with_layout(of_a).unwrap());
            let b = w.with(b.view().with_layout(of_b).unwrap());
            kernel(matmul(a, b)).to(d.view_mut().with_layout(of_d).unwrap()).run().unwrap();
            let expected = moved(&floats(cpp_device(), DType::F32, &want, [m, n]), of_d);
            assert_equal(&numbers(&d), &numbers(&expected), (names, turn));
        }
    }
}

#[test]
fn empty_sides_write_what_they_can() {
    let zeros = |shape: [usize; 2]| cpp_device().zeros_of(DType::BF16, shape).unwrap();
    let bias = floats(cpp_device(), DType::F32, &[1.0, 2.0], [2]);
    let no_terms = matmul(&zeros([2, 0]), &zeros([2, 0])).bias(&bias).run(DType::F32).unwrap();
    assert_eq!(numbers(&no_terms), [1.0, 2.0, 1.0, 2.0]);
    assert_eq!(matmul(&zeros([3, 8]), &zeros([0, 8])).run(DType::F32).unwrap().shape(), [3, 0]);

    let mut amax = cpp_device().upload(&[7.0f32], []).unwrap();
    let mut gradient = cpp_device().upload(&[7.0f32; 2], [2]).unwrap();
    let a = zeros([0, 8]);
    let b = zeros([2, 8]);
    let no_rows =
        matmul(&a, &b).amax(&mut amax).bias_gradient(&mut gradient).run_quantized(Format::NVFP4).unwrap();
    assert_eq!((no_rows.shape(), numbers(&amax), numbers(&gradient)), (vec![0, 2], vec![0.0], vec![0.0; 2]));
}

#[test]
fn one_plan_serves_any_number_of_rows_with_one_kernel() {
    let own = Device::open(&cpp_config()).unwrap();
    let described = |name, shape| Matrix::described(format(name), shape).unwrap();
    let job = matmul(described("fp8-vec128", [200, 256]), described("fp8-block128", [40, 256]))
        .to(described("f32", [200, 40]));
    let plan = job.plan_for(own.target()).unwrap();
    assert_eq!((plan.workspace_size(), plan.precision().accumulator), (0, Some(DType::F32)));
    for m in [1, 17, 300] {
        let [a, b] = operands(PAIRINGS[3], [m, 40, 256], Data::SmallIntegers);
        let mut d = own.zeros::<f32>([m, 40]).unwrap();
        plan.run(matmul(&a.upload(&own), &b.upload(&own)).to(&mut d)).unwrap();
        assert_equal(&numbers(&d), &a.times(&b), m);
        assert!(plan.run(matmul(&a.upload(&own), &b.upload(&own)).portable().to(&mut d)).is_err());
    }
    assert_eq!(own.loaded(), plan.skus());
}

#[test]
fn tuning_leaves_an_accumulated_output_right() {
    let own = Device::open(&cpp_config().tune(true)).unwrap();
    let [a, b] = operands(["fp8", "fp8"], [9, 24, 64], Data::SmallIntegers);
    let mut d = own.upload(&[1.0f32; 9 * 24], [9, 24]).unwrap();
    matmul(&a.upload(&own), &b.upload(&own)).accumulate(2.0).to(&mut d).run().unwrap();
    assert_equal(&numbers(&d), &a.times(&b).iter().map(|x| x + 2.0).collect::<Vec<_>>(), "tuned");
}

/// Products long enough for the rules to choose a cluster.
const CLUSTERED: [([&str; 2], [usize; 3], &str); 2] =
    [(["bf16", "bf16"], [1040, 512, 4096], ".c2x1."), (["bf16", "bf16"], [2100, 320, 4096], ".c1x2.")];

#[test]
fn long_products_take_both_kinds_of_cluster() {
    for ([a, b], [m, n, k], cluster) in CLUSTERED {
        let described = |name, shape| Matrix::described(format(name), shape).unwrap();
        let job = matmul(described(a, [m, k]), described(b, [n, k])).to(described("f32", [m, n]));
        let name = super::kernels::unplanned(job, kernsmith::Target::sm(90))[0].to_string();
        assert!(name.contains(cluster), "{name}");
    }
}

/// Tiles of every height, and blocks that make several tiles.
#[test]
#[ignore = "needs a GPU"]
fn large_products_are_exact_in_both_kernels() {
    let shapes = [
        [7, 9000, 2304],
        [30, 4100, 640],
        [40, 600, 4200],
        [64, 2880, 320],
        [60, 7168, 384],
        [100, 7000, 512],
        [700, 2112, 400],
        [2100, 2112, 400],
        [4000, 2900, 144],
    ];
    let cases: Vec<_> = [0, 2, 3, 7, 10]
        .into_iter()
        .flat_map(|pairing| shapes.map(|shape| (PAIRINGS[pairing], shape)))
        .collect();
    check_both_kernels(cases);
}

#[test]
#[ignore = "needs a GPU"]
fn clusters_are_exact() {
    check_both_kernels(CLUSTERED.map(|(names, shape, _)| (names, shape)).to_vec());
}

fn check_both_kernels(cases: Vec<([&str; 2], [usize; 3])>) {
    cases.into_par_iter().for_each(|(names, [m, n, k])| {
        let [a, b] = operands(names, [m, n, k], Data::SmallIntegers);
        let x = a.upload(cpp_device());
        let w = b.upload(cpp_device());
        for dtype in [DType::F32, DType::BF16] {
            let [own, portable] =
                [matmul(&x, &w), matmul(&x, &w).portable()].map(|call| call.run(dtype).unwrap());
            assert!(
                own.to_bytes().unwrap() == portable.to_bytes().unwrap(),
                "{names:?} {:?} {dtype}",
                [m, n, k]
            );
        }
        // D v = A (Bᵀ v) checks every element at a cost that is only quadratic.
        let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).fold(0.0, |sum, (x, y)| sum + x * y);
        let v: Vec<f64> = (0..n).map(|j| (j * j % 31 + 1) as f64).collect();
        let mut folded = vec![0.0; k];
        b.values().iter().enumerate().for_each(|(at, value)| folded[at % k] += value * v[at / k]);
        let d = matmul(&x, &w).run(DType::F32).unwrap().typed::<f32>().unwrap().to_vec().unwrap();
        let got: Vec<f64> =
            d.chunks(n).map(|row| row.iter().zip(&v).map(|(&d, v)| f64::from(d) * v).sum()).collect();
        assert_equal(
            &got,
            &a.values().chunks(k).map(|row| dot(row, &folded)).collect::<Vec<_>>(),
            (names, [m, n, k]),
        );
    });
}

#[test]
fn results_repeat_bit_for_bit() {
    let [x, w] =
        operands(PAIRINGS[3], [131, 139, 406], Data::Random).map(|matrix| matrix.upload(cpp_device()));
    let [first, second] = [(); 2].map(|()| bits(&matmul(&x, &w).run(DType::F32).unwrap()));
    assert_eq!(first, second);
}
