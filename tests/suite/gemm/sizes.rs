//! N and K as arguments of the wgmma kernel, and as its constants.

use std::collections::HashSet;

use kernsmith::gemm::{Format, Gating, Job, Matrix, matmul, reachable};
use kernsmith::{Arg, Bundle, DType, Device, Layout, Sku, Target};
use rayon::prelude::*;

use super::kernels::{HOPPER, job, matrix, tensor, unplanned};
use super::oracle::{Data, assert_equal, bits, numbers};
use super::products::operands;
use crate::support::{compiler, cpp_config, cpp_device};

const MOST_KERNELS: usize = 24;
const TARGETS: [Target; 2] = [Target::sm(80), HOPPER];

/// The kernels of the jobs of these sizes.
fn kernels_of<'a>(target: Target, sizes: &[usize], describe: impl Fn(usize) -> Job<'a>) -> Vec<Sku> {
    reachable(target, [0..=sizes.len() - 1], |number| Ok(describe(sizes[number[0]]))).unwrap()
}

/// Every kind of remainder, and every width that fills a wave of some tile.
fn telling_sizes() -> Vec<usize> {
    let steps = [(1, 1, 80), (8, 24, 3000), (1000, 511, 20_000), (64, 64, 9000), (9216, 448, 70_000)];
    steps.into_iter().flat_map(|(first, step, last)| (first..=last).step_by(step)).collect()
}

#[test]
fn attention_needs_few_kernels_for_all_lengths() {
    let half = |shape: &[usize]| tensor(DType::BF16, shape);
    let lengths: Vec<usize> = (1..=512).collect();
    for target in TARGETS {
        let scores = |n| matmul(half(&[3, 3, 64]), half(&[3, n, 64])).to(half(&[3, 3, n]));
        let mixing = |n| matmul(half(&[3, 3, n]), half(&[3, 64, n])).to(half(&[3, 3, 64]));
        let all = [kernels_of(target, &lengths, scores), kernels_of(target, &lengths, mixing)].concat();
        let all: HashSet<Sku> = all.into_iter().collect();
        println!("{target}: {} kernels", all.len());
        assert!(all.len() <= MOST_KERNELS, "{all:#?}");
    }
}

#[test]
fn a_weights_gradient_needs_few_kernels_for_all_token_counts() {
    let turned = |tokens, width| {
        Arg::described(DType::BF16, Layout::contiguous([tokens, width]).unwrap().permute([1, 0]).unwrap())
    };
    for target in TARGETS {
        let gradient =
            |tokens| matmul(turned(tokens, 4096), turned(tokens, 1024)).to(matrix("f32", [4096, 1024]));
        let all = kernels_of(target, &telling_sizes(), gradient);
        println!("{target}: {} kernels", all.len());
        assert!(all.len() <= MOST_KERNELS, "{all:#?}");
    }
}

#[test]
fn any_range_of_n_or_of_k_needs_few_kernels() {
    let formats = [
        ["bf16", "bf16", "bf16"],
        ["bf16", "bf16", "f32"],
        ["fp8", "fp8", "bf16"],
        ["fp8-vec128", "fp8-block128", "fp8-vec128"],
        ["fp8-vec128", "fp8-vec128", "bf16"],
        ["bf16", "mxfp8", "bf16"],
    ];
    let rows = [16, 128, 256, 512, 1024, 2048, 8192];
    let mut cases: Vec<_> = formats.iter().flat_map(|&formats| rows.map(|m| (formats, m))).collect();
    // Decoded weights have tiles for the rows in between.
    cases.extend([48, 80, 160, 192, 384, 640, 768, 896].map(|m| (["bf16", "mxfp8", "bf16"], m)));
    let sizes = telling_sizes();
    let count = |&(formats, m): &([&str; 3], usize)| {
        let counts = TARGETS.map(|target| {
            let along_n = kernels_of(target, &sizes, |n| job(formats, [m, n, 8192], |call| call));
            let along_k = kernels_of(target, &sizes, |k| job(formats, [m, 4096, k], |call| call));
            let gated = kernels_of(target, &sizes, |n| {
                let call = matmul(matrix(formats[0], [m, 8192]), matrix(formats[1], [16 * n, 8192]));
                call.swiglu(Gating::Halves).to(matrix(formats[2], [m, 8 * n]))
            });
            [along_n.len(), along_k.len(), gated.len()]
        });
        println!("{formats:?} with {m} rows: {counts:?}");
        counts.as_flattened().iter().any(|&count| count > MOST_KERNELS).then(|| format!("{formats:?} {m}"))
    };
    let too_many: Vec<String> = cases.par_iter().filter_map(count).collect();
    assert!(too_many.is_empty(), "{too_many:#?}");
}

/// Such as `wgmma.256x128.c1x1.s4`.
fn tile_of(skus: &[Sku]) -> String {
    let name = skus.last().unwrap().to_string();
    name.split(':').nth(2).unwrap().split('.').take(4).collect::<Vec<_>>().join(".")
}

#[test]
fn a_models_weights_get_the_tile_of_a_plan() {
    let assert_same = |job: Job| {
        let planned = tile_of(job.plan_for(HOPPER).unwrap().skus());
        assert_eq!(tile_of(&unplanned(job, HOPPER)), planned);
    };
    let shapes = [
        [8192, 8192, 8192],
        [4096, 4096, 4096],
        [4096, 7168, 2048],
        [4096, 2112, 7168],
        [4096, 24576, 1536],
        [4096, 7168, 16384],
        [128, 7168, 16384],
        [64, 7168, 2048],
        [16, 8192, 8192],
    ];
    let fp8 = ["fp8-vec128", "fp8-block128"];
    for [a, b] in [["fp8", "fp8"], fp8, ["fp8-vec128", "fp8-vec128"], ["bf16", "bf16"]] {
        shapes.into_iter().for_each(|shape| assert_same(job([a, b, "bf16"], shape, |call| call)));
    }
    for m in [16, 256, 4096] {
        let call = matmul(matrix(fp8[0], [m, 4096]), matrix(fp8[1], [24576, 4096]));
        assert_same(call.swiglu(Gating::Halves).to(matrix(fp8[0], [m, 12288])));
        assert_same(job([fp8[0], fp8[1], "bf16"], [m, 4096, 12288], |call| call));
    }
    for m in [64, 128, 512] {
        assert_same(job(["bf16"; 3], [m, 8192, 8192], |call| call));
    }
}

#[test]
fn only_what_is_fixed_or_planned_is_a_constant() {
    let describe = |fixed: &[usize]| {
        let weights =
            Arg::described(DType::E4M3, Layout::contiguous([8192, 1024]).unwrap().fix(fixed).unwrap());
        let weights = Matrix::new(Format::FP8, weights, 1f32);
        matmul(matrix("fp8", [16, 1024]), weights).to(matrix("bf16", [16, 8192]))
    };
    for (fixed, sizes) in
        [(&[][..], ".n64x.r1x+"), (&[0], ".n8192.r1x+"), (&[1], ".n64x.r8+"), (&[0, 1], ".n8192.r8+")]
    {
        let name = unplanned(describe(fixed), HOPPER)[0].to_string();
        assert!(name.contains(sizes), "{name}");
    }
    assert_eq!(describe(&[]).plan_for(HOPPER).unwrap().skus(), unplanned(describe(&[0, 1]), HOPPER));
}

fn check_both_forms(names: [&str; 2], [m, n, k]: [usize; 3]) {
    let [a, b] = operands(names, [m, n, k], Data::SmallIntegers);
    let x = a.upload(cpp_device());
    let w = b.upload(cpp_device());
    let mut planned = cpp_device().zeros::<f32>([m, n]).unwrap();
    let plan = matmul(&x, &w).to(&mut planned).plan().unwrap();
    plan.run(matmul(&x, &w).to(&mut planned)).unwrap();
    let plain = matmul(&x, &w).run(DType::F32).unwrap();
    let portable = matmul(&x, &w).portable().run(DType::F32).unwrap();
    assert!(bits(&plain) == bits(&portable), "{names:?} {m} x {n} x {k}");
    assert!(bits(&planned) == bits(&portable), "{names:?} {m} x {n} x {k}, planned");
}

#[test]
fn a_planned_product_equals_a_plain_one() {
    check_both_forms(["fp8-vec128", "fp8-block128"], [19, 33, 400]);
}

/// Each class of N, and K with whole turns of the unrolled loop, with less than one, and with some rounds over.
#[test]
#[ignore = "needs a GPU"]
fn every_class_of_n_and_k_is_exact() {
    let pairings = [["fp8-vec128", "fp8-block128"], ["fp8-vec128", "fp8-vec128"], ["bf16", "bf16"]];
    let sizes = [[1024, 512], [1024, 1024], [1040, 128], [1000, 384], [1002, 640], [1001, 900], [8201, 48]];
    let shapes = [3, 128, 2100].map(|m| sizes.map(|[n, k]| [m, n, k]));
    let cases: Vec<_> =
        shapes.as_flattened().iter().flat_map(|&shape| pairings.map(|names| (names, shape))).collect();
    cases.into_par_iter().for_each(|(names, shape)| check_both_forms(names, shape));
}

#[test]
fn a_bundle_of_either_form_serves_both() {
    let shape @ [m, n, _] = [19, 40, 256];
    let [a, b] = operands(["bf16", "bf16"], shape, Data::SmallIntegers);
    let target = cpp_device().target();
    let describe = || job(["bf16", "bf16", "f32"], shape, |call| call);
    let plan = describe().plan_for(target).unwrap();
    for skus in [plan.skus(), &unplanned(describe(), target)] {
        let bundle = Bundle::build(compiler(), skus, &[target], |_| {}).unwrap();
        let own = Device::open(&cpp_config().bundle(bundle).forbid_compiling(true)).unwrap();
        let x = a.upload(&own);
        let w = b.upload(&own);
        let mut planned = own.zeros::<f32>([m, n]).unwrap();
        plan.run(matmul(&x, &w).to(&mut planned)).unwrap();
        assert_equal(&numbers(&planned), &a.times(&b), "planned");
        assert_equal(&numbers(&matmul(&x, &w).run(DType::F32).unwrap()), &a.times(&b), "plain");
        assert_eq!(own.loaded(), skus);
    }
}
