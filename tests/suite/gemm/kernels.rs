//! What the kernels compile to, with no GPU.

use kernsmith::gemm::{Format, Gating, Job, Matmul, Matrix, dequantize, matmul, quantize, reachable};
use kernsmith::{Arg, Bundle, DType, Layout, Op, Sku, Target};
use rayon::prelude::*;

use super::oracle::format;
use crate::support::{compiler, cpp_device};

pub const HOPPER: Target = Target::sm(90);

pub fn matrix(name: &str, shape: [usize; 2]) -> Matrix<'static> {
    Matrix::described(format(name), shape).unwrap()
}

pub fn tensor(dtype: DType, shape: &[usize]) -> Arg<'static> {
    Arg::described(dtype, Layout::contiguous(shape).unwrap())
}

pub fn job<'a>(
    [a, b, d]: [&str; 3],
    [m, n, k]: [usize; 3],
    epilogue: impl FnOnce(Matmul<'a>) -> Matmul<'a>,
) -> Job<'a> {
    epilogue(matmul(matrix(a, [m, k]), matrix(b, [n, k]))).to(matrix(d, [m, n]))
}

/// The kernels that `Job::run` takes.
pub fn unplanned(job: Job, target: Target) -> Vec<Sku> {
    let mut job = Some(job);
    reachable(target, [], |_| Ok(job.take().unwrap())).unwrap()
}

/// The jobs' kernels, planned and not.
fn skus<'a>(jobs: impl IntoIterator<Item = Job<'a>>, target: Target) -> Vec<Sku> {
    let both_forms = |job: Job| [job.plan_for(target).unwrap().skus(), &unplanned(job, target)].concat();
    let mut skus: Vec<Sku> = jobs.into_iter().flat_map(both_forms).collect();
    skus.sort_by_key(Sku::to_string);
    skus.dedup();
    skus
}

#[test]
#[ignore = "takes a minute or two, and `.ci/slow` runs it"]
fn hopper_kernels_neither_spill_nor_draw_notes() {
    let modes = [
        ["fp8-row", "fp8-row"],
        ["fp8-vec128", "fp8-block128"],
        ["fp8-vec128", "fp8-vec128"],
        ["mxfp4", "mxfp4"],
        ["bf16", "fp8-block128"],
        ["fp8-block128", "fp8-vec128"],
    ];
    let shapes = [[8192, 8192, 8192], [4096, 2112, 7168], [128, 7168, 16384], [16, 8192, 8192]];
    let mut jobs: Vec<Job> = modes
        .iter()
        .flat_map(|&[a, b]| shapes.map(|shape| job([a, b, "bf16"], shape, |call| call)))
        .collect();
    let mut all = vec![];
    for [a, b] in [modes[1], modes[2], modes[3]] {
        let shape @ [m, n, _] = [4096, 7168, 2048];
        let vector = || tensor(DType::BF16, &[n]);
        let full = || tensor(DType::BF16, &[m, n]);
        jobs.extend(
            ["fp8-vec128", "mxfp8"].map(|d| job([a, b, d], shape, |call| call.bias(vector()).gelu())),
        );
        jobs.push(job([a, b, "nvfp4"], shape, |call| call.bias(vector()).gelu().d_scale(2.0)));
        jobs.push(job([a, b, "f32"], shape, |call| call.add(1.0, full()).bias(vector()).gelu().aux(full())));
        let mut mask = cpp_device().zeros::<u8>([m, n / 8]).unwrap();
        let mut amax = cpp_device().zeros::<f32>([]).unwrap();
        let forward = job([a, b, "e4m3"], shape, |call| call.relu().mask(&mut mask).amax(&mut amax));
        all.extend(skus([forward], HOPPER));
        all.extend(skus([job([a, b, "bf16"], shape, |call| call.drelu(&mask))], HOPPER));
        jobs.push(job([a, b, "bf16"], shape, |call| call.dgelu(full()).bias_gradient(vector())));
        jobs.push(job([a, b, "bf16"], shape, |call| call.apply(Op::parse("silu(x) * y").unwrap(), [full()])));
    }
    let [a, b] = modes[1];
    let [n, k] = [24576, 4096];
    for (m, gating) in [(16, Gating::Halves), (4096, Gating::Halves), (4096, Gating::Interleaved)] {
        jobs.push(matmul(matrix(a, [m, k]), matrix(b, [n, k])).swiglu(gating).to(matrix(a, [m, n / 2])));
    }
    let experts = Matrix::described(format(b), [8, n, k]).unwrap();
    let offsets = tensor(DType::I32, &[9]);
    jobs.push(matmul(matrix(a, [32768, k]), experts).grouped(offsets).to(matrix("bf16", [32768, n])));
    all.extend(skus(jobs, HOPPER));
    let faults: Vec<String> = all
        .par_iter()
        .filter_map(|sku| {
            let inspection = compiler().inspect(sku).unwrap();
            let stats = inspection.stats();
            let is_product = sku.to_string().starts_with("gemm:");
            let is_sound = stats.spill_bytes + stats.stack_bytes == 0 && !inspection.log().contains("(C75");
            (!is_sound || is_product != (stats.tensor_core_instructions > 0))
                .then(|| format!("{sku}\n{}", inspection.log()))
        })
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn large_products_on_hopper_use_wgmma_and_few_rows_keep_weights_narrow() {
    let plan = |formats, m, portable| {
        job(formats, [m, 8192, 8192], |call| if portable { call.portable() } else { call })
            .plan_for(HOPPER)
            .unwrap()
    };
    let main = |plan: &kernsmith::gemm::Plan| plan.skus().last().unwrap().to_string();
    let fp8 = ["fp8", "fp8", "bf16"];
    let fp4 = ["nvfp4", "nvfp4", "bf16"];
    for (formats, m, portable, kernel, math, has_workspace) in [
        (fp8, 4096, false, "wgmma", DType::E4M3, false),
        (fp8, 4096, true, "mma", DType::F16, false),
        (fp4, 8192, false, "wgmma", DType::BF16, true),
        (fp4, 4096, false, "mixed", DType::BF16, true),
        (fp4, 16, false, "mma", DType::BF16, false),
    ] {
        let plan = plan(formats, m, portable);
        assert!(main(&plan).contains(&format!(":{kernel}.")), "{}", main(&plan));
        assert_eq!((plan.precision().math, plan.workspace_size() > 0), (math, has_workspace));
    }
}

#[test]
fn conversions_move_16_bytes_at_a_time() {
    let formats = ["fp8", "fp8-row", "fp8-vec128", "fp8-block128", "mxfp8", "nvfp4"];
    let quantizing =
        formats.map(|name| quantize(tensor(DType::BF16, &[4096, 4096])).to(matrix(name, [4096; 2])));
    skus(quantizing, HOPPER).par_iter().for_each(|sku| {
        let stats = compiler().inspect(sku).unwrap().stats();
        assert!(stats.global_loads.contains_key(&16) && stats.stack_bytes == 0, "{sku}: {stats:?}");
        assert!(
            stats.global_stores.keys().any(|&width| width >= 8) || sku.to_string().contains("measure"),
            "{sku}: {stats:?}"
        );
    });
}

#[test]
fn a_sample_compiles_for_every_architecture() {
    let conversions = || {
        let plain = || tensor(DType::BF16, &[256, 256]);
        [quantize(plain()).to(matrix("nvfp4", [256; 2])), dequantize(matrix("mxfp8", [256; 2])).to(plain())]
    };
    let products = || {
        [
            job(["fp8-vec128", "fp8-block128", "mxfp8"], [4096; 3], |call| {
                call.bias(tensor(DType::BF16, &[4096])).gelu()
            }),
            job(["bf16", "nvfp4", "bf16"], [8, 4096, 4096], |call| call),
        ]
    };
    let mut all = skus(conversions(), Target::sm(75));
    for target in [80, 86, 89, 90, 100, 120].map(Target::sm) {
        all.extend([skus(conversions(), target), skus(products(), target)].concat());
    }
    all.par_iter().for_each(|sku| {
        assert_eq!(compiler().inspect(sku).unwrap().stats().spill_bytes, 0, "{sku}");
        let shared = sku
            .source()
            .split_once("SHARED_BYTES = ")
            .map(|(_, rest)| rest.split(';').next().unwrap().parse::<usize>().unwrap());
        assert!(sku.target() == HOPPER || shared <= Some(99 << 10), "{sku}");
    });
}

#[test]
fn few_kernels_serve_every_m_and_a_bundle_leaves_hoppers_to_hopper() {
    let describe =
        |sizes: &[usize]| Ok(job(["fp8-vec128", "fp8-block128", "bf16"], [sizes[0], 512, 256], |call| call));
    let reached = reachable(HOPPER, [1..=10_000], describe).unwrap();
    assert!((2..=10).contains(&reached.len()), "{reached:?}");
    assert!(reached.contains(&unplanned(describe(&[1 << 20]).unwrap(), HOPPER)[0]));

    let bundle = Bundle::build(compiler(), &reached[..1], &[Target::sm(80), HOPPER], |_| {}).unwrap();
    assert_eq!(bundle.skus(), &reached[..1]);
}

#[test]
fn two_dozen_kernels_serve_every_m_of_decoded_weights() {
    for [n, k] in [[1024, 4096], [4096, 4096], [4096, 14336], [6144, 4096], [28672, 8192]] {
        let describe =
            |sizes: &[usize]| Ok(job(["bf16", "int4", "bf16"], [16 * sizes[0], n, k], |call| call));
        let reached = reachable(HOPPER, [1..=256], describe).unwrap();
        assert!((8..=24).contains(&reached.len()), "{n} x {k}: {}", reached.len());
    }
}

#[test]
fn formats_print_as_they_parse() {
    for name in [
        "fp8",
        "fp8-row",
        "fp8-vec128",
        "fp8-block128",
        "mxfp8",
        "mxfp4",
        "nvfp4",
        "e5m2-row",
        "bf16",
        "e4m3",
    ] {
        assert_eq!(format(name).to_string(), name);
    }
    assert_eq!(format("e2m1-nv"), Format::NVFP4);
}
