use std::ops::Range;

use kernsmith::gemm::distributed::{Axis, Form, Options, join, split};
use kernsmith::gemm::{Format, Gating, Quantized, matmul, quantize};
use kernsmith::{DType, Layout, Tensor, View, catalog};

use super::{on_ranks, sample};
use crate::gemm::gating::lopsidedly;
use crate::gemm::oracle::{Stored, assert_equal, error, floats, numbers};
use crate::gemm::reference::{download, is_hopper, small_integers, upload};
use crate::support::cpp_device;

const FORMS: [Form; 3] = [Form::AllGather, Form::ReduceScatter, Form::AllReduce];
const MODES: [[&str; 2]; 7] = [
    ["fp8", "fp8"],
    ["fp8-row", "fp8-row"],
    ["fp8-vec128", "fp8-block128"],
    ["fp8-block128", "fp8-vec128"],
    ["mxfp8", "mxfp8"],
    ["mxfp4", "mxfp4"],
    ["nvfp4", "nvfp4"],
];

fn axis(form: Form) -> Axis {
    if form == Form::AllGather { Axis::Rows } else { Axis::Columns }
}

/// The rows and the columns of the whole output that a rank gets.
fn share(form: Form, [m, n]: [usize; 2], rank: usize, size: usize) -> [Range<usize>; 2] {
    let own = |length: usize| rank * length / size..(rank + 1) * length / size;
    match form {
        Form::AllGather => [0..m, own(n)],
        Form::ReduceScatter => [own(m), 0..n],
        _ => [0..m, 0..n],
    }
}

fn part<'a>(whole: View<'a>, [rows, columns]: &[Range<usize>; 2]) -> View<'a> {
    whole.slice(0, rows.clone()).unwrap().slice(1, columns.clone()).unwrap()
}

fn numbers_in(view: View) -> Vec<f64> {
    numbers(&catalog::copy(view.typed::<f32>().unwrap()).unwrap())
}

fn ramp(shape: &[usize]) -> Tensor {
    floats(
        cpp_device(),
        DType::F32,
        &Vec::from_iter((0..shape.iter().product()).map(|i: usize| (i % 23) as f64 - 11.0)),
        shape,
    )
}

fn check_forms(size: usize, [a, b]: [&str; 2], [m, n, k]: [usize; 3], options: &Options) {
    check_product(size, [&sample(a, [m, k], 1), &sample(b, [n, k], 2)], DType::F32, options);
}

/// With a bias and a C, which must enter once, and an activation, which must see the whole sum.
fn check_product(size: usize, matrices @ [a, b]: [&Quantized; 2], dtype: DType, options: &Options) {
    let [m, n] = matrices.map(|matrix| matrix.shape()[0]);
    let bias = ramp(&[n]);
    let line = ramp(&[m + 2 * n]);
    let c = line.view().with_layout(Layout::new([m, n], [1, 2], 0).unwrap()).unwrap();
    let whole = matmul(a, b).alpha(2.0).add(3.0, c).bias(&bias).relu().run(dtype).unwrap();
    let parts = FORMS.map(|form| matrices.map(|matrix| split(matrix, axis(form), size).unwrap()));
    let what = format!("{} by {}, {m} x {n} on {size}", a.format, b.format);
    on_ranks(size, options, |mut ranks| {
        for (form, [a, b]) in FORMS.into_iter().zip(&parts) {
            let rank = ranks.rank();
            let own = share(form, [m, n], ranks.rank(), size);
            let [mut out, mut expected] =
                [0; 2].map(|_| cpp_device().zeros_of(dtype, [own[0].len(), own[1].len()]).unwrap());
            let call = matmul(&a[rank], &b[rank]).alpha(2.0).add(3.0, part(c, &own));
            ranks
                .run(form, call.bias(bias.view().slice(0, own[1].clone()).unwrap()).relu().to(&mut out))
                .unwrap();
            catalog::copy::op().run(&mut [part(whole.view(), &own).into(), (&mut expected).into()]).unwrap();
            assert!(
                out.to_bytes().unwrap() == expected.to_bytes().unwrap(),
                "{form:?} of {what}, rank {rank}"
            );
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn chunks_of_tall_tiles_and_of_clusters() {
    // Small integers, of which each block has the one that makes its scale a power of two.
    let integers = |format: Format, shape @ [rows, columns]: [usize; 2]| {
        let largest = if format == Format::MXFP4 { 6.0 } else { 7.0 };
        let mut rng = fastrand::Rng::with_seed(rows as u64);
        let period = Vec::from_iter(
            (0..16 * 4099).map(|i| if i % 16 == 0 { largest } else { f32::from(rng.i8(-2..=2)) }),
        );
        let elements = period.repeat(rows * columns / period.len() + 1);
        quantize(&cpp_device().upload(&elements[..rows * columns], shape).unwrap()).run(format).unwrap()
    };
    let cases = [
        ([Format::FP8; 2], [4096, 4096, 8192]),
        ([Format::FP8; 2], [2048, 2048, 16384]),
        ([Format::FP8_VEC128, Format::FP8_BLOCK128], [2 * 1101, 8192, 2048]),
        ([Format::MXFP8, Format::MXFP4], [2 * 1600, 4096, 8192]),
    ];
    std::thread::scope(|scope| {
        for ([a, b], [m, n, k]) in cases {
            scope.spawn(move || {
                check_product(2, [&integers(a, [m, k]), &integers(b, [n, k])], DType::BF16, &Options::new())
            });
        }
    });
}

#[test]
fn each_form_and_mode_has_the_bits_of_one_device() {
    for mode @ [a, b] in MODES {
        let rows = |name: &str, usual: usize| if name == "fp8-block128" { 128 } else { usual };
        for size in 1..=4 {
            let k = if a.ends_with("128") { 128 } else { 32 };
            check_forms(size, mode, [rows(a, 33) * size, rows(b, 2) * size, k * size], &Options::new());
        }
    }
}

fn check_chunks(mode: [&str; 2], k: usize) {
    // Shards that end with a unit of rows, within one, and several to a chunk.
    for (size, rows, chunks) in [(2, 512, 8), (3, 600, 8), (4, 300, 8), (2, 1100, 3)] {
        check_forms(size, mode, [rows * size, 2 * size, k * size], &Options::new().chunks(chunks));
    }
}

#[test]
fn chunks_need_not_end_where_shards_do() {
    // Its rows are not aligned, so each chunk's are copied first.
    check_chunks(["fp8-row", "fp8-row"], 6);
    check_chunks(["nvfp4", "nvfp4"], 32);
}

#[test]
fn one_rank_can_take_every_step() {
    for mode in [["fp8-row", "fp8-row"], ["nvfp4", "nvfp4"]] {
        check_forms(1, mode, [1100, 4, 64], &Options::new().without_shortcut());
    }
}

#[test]
#[ignore = "slow on the host"]
fn chunks_with_scales_that_change_along_k() {
    check_chunks(["fp8-vec128", "fp8-vec128"], 128);
}

#[test]
fn measuring_and_quantising_see_the_whole_sum() {
    let [m, n, k] = [1024, 64, 64];
    let size = 2;
    let a = sample("mxfp8", [m, k], 3);
    let b = sample("mxfp8", [n, k], 4);
    let plain = matmul(&a, &b).run(DType::F32).unwrap();
    let whole = matmul(&a, &b).run_quantized(Format::MXFP4).unwrap();
    for (form, joined_along) in FORMS.into_iter().zip([Some(Axis::Columns), Some(Axis::Rows), None]) {
        let [a, b] = [&a, &b].map(|matrix| split(matrix, axis(form), size).unwrap());
        let outputs = on_ranks(size, &Options::new(), |mut ranks| {
            let rank = ranks.rank();
            let own = share(form, [m, n], ranks.rank(), size);
            let mut out =
                Quantized::zeros(cpp_device(), Format::MXFP4, [own[0].len(), own[1].len()]).unwrap();
            let [mut amax, mut sums] =
                [1, own[1].len()].map(|length| cpp_device().zeros::<f32>([length]).unwrap());
            ranks
                .run(form, matmul(&a[rank], &b[rank]).amax(&mut amax).bias_gradient(&mut sums).to(&mut out))
                .unwrap();

            let values = numbers_in(part(plain.view(), &own));
            assert_eq!(numbers(&amax), [values.iter().fold(0.0, |most, x| x.abs().max(most))], "{form:?}");
            let column = |j| values.iter().skip(j).step_by(own[1].len()).sum::<f64>();
            assert_equal(&numbers(&sums), &Vec::from_iter((0..own[1].len()).map(column)), form);
            out
        });
        let outputs = match joined_along {
            Some(axis) => vec![join(&outputs, axis).unwrap()],
            None => outputs,
        };
        assert!(outputs.iter().all(|out| Stored::download(out) == Stored::download(&whole)), "{form:?}");
    }
}

#[test]
fn every_alpha_counts_and_each_rank_measures_its_own_output() {
    let [m, n, k] = [1024, 8, 64];
    let size = 2;
    let a = sample("mxfp8", [m, k], 3);
    let b = sample("mxfp8", [n, k], 4);
    let plain = matmul(&a, &b).alpha(512.0).run(DType::F32).unwrap();
    for form in FORMS {
        let [a, b] = [&a, &b].map(|matrix| split(matrix, axis(form), size).unwrap());
        on_ranks(size, &Options::new(), |mut ranks| {
            let rank = ranks.rank();
            let own = share(form, [m, n], rank, size);
            let mut out = Quantized::zeros(cpp_device(), Format::FP8, [own[0].len(), own[1].len()]).unwrap();
            ranks.run(form, matmul(&a[rank], &b[rank]).alpha(16.0).alpha(32.0).to(&mut out)).unwrap();
            let want = quantize(part(plain.view(), &own)).run(Format::FP8).unwrap();
            assert!(Stored::download(&out) == Stored::download(&want), "{form:?}");
        });
    }
}

#[test]
fn each_rank_may_have_its_own_scale_for_the_whole_matrix() {
    let [rows, k] = [33, 64];
    let shards = [1.0, 16.0].map(|scale| {
        floats(
            cpp_device(),
            DType::F32,
            &Vec::from_iter((0..rows * k).map(|i| scale * (i as f64).sin())),
            [rows, k],
        )
    });
    for format in [Format::FP8, Format::NVFP4] {
        let a = shards.each_ref().map(|x| quantize(x).run(format).unwrap());
        let b = sample(&format.to_string(), [4, k], 5);
        let expected = a.each_ref().map(|a| numbers(&matmul(a, &b).run(DType::F32).unwrap())).concat();
        on_ranks(2, &Options::new(), |mut ranks| {
            let mut out = cpp_device().zeros::<f32>([2 * rows, 4]).unwrap();
            ranks.run(Form::AllGather, matmul(&a[ranks.rank()], &b).to(&mut out)).unwrap();
            assert!(error(&numbers(&out), &expected) < 1e-6, "{format}");
        });
    }
}

#[test]
fn plain_operands_bf16_sums_and_empty_shapes() {
    for [m, n, k] in [[6, 4, 16], [0, 4, 16], [6, 0, 16], [6, 4, 0]] {
        let small = |rows| {
            floats(
                cpp_device(),
                DType::BF16,
                &Vec::from_iter((0..rows * k).map(|i| (i % 5) as f64 - 2.0)),
                [rows, k],
            )
        };
        let a = small(m);
        let b = small(n);
        let whole = matmul(&a, &b).run(DType::F32).unwrap();
        on_ranks(2, &Options::new().partial_sums(DType::BF16), |mut ranks| {
            for form in FORMS {
                let rank = ranks.rank();
                let axis = axis(form) as usize;
                let [a, b] = [&a, &b].map(|x| {
                    x.view()
                        .slice(axis, rank * x.shape()[axis] / 2..(rank + 1) * x.shape()[axis] / 2)
                        .unwrap()
                });
                let own = share(form, [m, n], rank, 2);
                let mut out = cpp_device().zeros::<f32>([own[0].len(), own[1].len()]).unwrap();
                ranks.run(form, matmul(a, b).to(&mut out)).unwrap();
                assert_equal(&numbers(&out), &numbers_in(part(whole.view(), &own)), (form, m, n, k));
            }
        });
    }
}

#[test]
fn a_gated_product_in_halves_is_cut_by_its_projections() {
    let size = 2;
    let [m, n, k] = [4, 16, 64];
    let x = sample("nvfp4", [m, k], 1);
    let mut sides = [2, 3].map(|seed| sample("nvfp4", [n, k], seed));
    sides[1].tensor_scale = Some(cpp_device().upload(&[8f32], [1]).unwrap().into_dyn());
    let merged = join(&sides, Axis::Rows).unwrap();
    let whole = lopsidedly(matmul(&x, &merged), Gating::Halves).run(DType::F32).unwrap();
    for form in [Form::AllGather, Form::ReduceScatter] {
        on_ranks(size, &Options::new(), |mut ranks| {
            let rank = ranks.rank();
            let own = |matrix: &Quantized| split(matrix, axis(form), size).unwrap().swap_remove(rank);
            let x = own(&x);
            let w = join(&sides.each_ref().map(own), Axis::Rows).unwrap();
            let expected = part(whole.view(), &share(form, [m, n], rank, size));
            let mut out = cpp_device().zeros::<f32>(expected.shape()).unwrap();
            ranks.run(form, lopsidedly(matmul(&x, &w), Gating::Halves).to(&mut out)).unwrap();
            assert_eq!(numbers(&out), numbers_in(expected), "{form:?}");
        });
    }
}

#[test]
fn f32_f64_and_i8_take_every_form() {
    let mut random = fastrand::Rng::with_seed(1);
    // On sm_90 each rank's f32s are split into parts, a chunk at a time.
    let [m, n, k] = if is_hopper() { [2048, 2048, 2048] } else { [1024, 8, 32] };
    for (dtype, out_dtype, large) in
        [(DType::F32, DType::F32, 1e3), (DType::F64, DType::F64, 1e15), (DType::I8, DType::I32, 1e9)]
    {
        let [a, b] = [m, n].map(|rows| small_integers(cpp_device(), dtype, &[rows, k], &mut random));
        // No narrower type holds the results.
        let bias = upload(cpp_device(), out_dtype, &vec![large; n], &[n]);
        let whole = matmul(&a, &b).alpha(3).bias(&bias).run(out_dtype).unwrap();
        on_ranks(2, &Options::new(), |mut ranks| {
            let rank = ranks.rank();
            for form in FORMS {
                let own = share(form, [m, n], rank, 2);
                let along = usize::from(form != Form::AllGather);
                let [a, b] = [&a, &b].map(|matrix| {
                    let length = matrix.shape()[along] / 2;
                    matrix.view().slice(along, rank * length..(rank + 1) * length).unwrap()
                });
                let mut out = cpp_device().zeros_of(out_dtype, [own[0].len(), own[1].len()]).unwrap();
                let call = matmul(a, b).alpha(3).bias(bias.view().slice(0, own[1].clone()).unwrap());
                ranks.run(form, call.to(&mut out)).unwrap();
                assert_equal(&download(out.view()), &download(part(whole.view(), &own)), (form, dtype));
            }
        });
    }
}
