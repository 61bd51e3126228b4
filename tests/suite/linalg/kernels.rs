//! What the kernels compile to, with no GPU.

use std::collections::HashSet;

use kernsmith::linalg::{Job, Side, Transpose, geqrf, lstsq, ormqr};
use kernsmith::{Arg, DType, Layout, Sku, Target};
use rayon::prelude::*;

use super::stored::described;
use crate::support::compiler;

fn jobs(dtype: DType, [items, m, n]: [usize; 3]) -> [Job<'static>; 2] {
    let column_major = Layout::contiguous([items, n, m]).unwrap().permute([0, 2, 1]).unwrap();
    let matrix = || Arg::described(dtype, column_major);
    let tau = || described(dtype, &[items, m.min(n)]);
    [geqrf(matrix(), tau()), ormqr(Side::Left, Transpose::Conjugate, matrix(), tau(), matrix())]
}

fn skus<'a>(jobs: impl IntoIterator<Item = Job<'a>>, target: Target) -> HashSet<Sku> {
    jobs.into_iter().flat_map(|job| job.plan_for(target).unwrap().skus().to_vec()).collect()
}

#[test]
fn tiles_stay_in_registers_and_blocks_use_tensor_cores() {
    let shapes = [[10000, 16, 16], [1000, 64, 64], [1000, 512, 32]];
    let jobs = [DType::F32, DType::F64].into_iter().flat_map(|dtype| shapes.map(|shape| jobs(dtype, shape)));
    skus(jobs.flatten(), Target::sm(90)).par_iter().for_each(|sku| {
        let stats = compiler().inspect(sku).unwrap().stats();
        let name = sku.to_string();
        // A few addresses may spill, but no array is this small.
        assert!(stats.stack_bytes <= 32, "{name}: {stats:?}");
        assert_eq!(stats.tensor_core_instructions > 0, name.contains(":larf"), "{name}");
    });
}

#[test]
#[ignore = "takes a minute or two, and `.ci/slow` runs it"]
fn least_squares_keeps_its_arrays_in_registers() {
    let job = |dtype, [items, m, n]: [usize; 3], damping| {
        let floats = |shape: &[usize]| described(dtype, shape);
        let counts = || described(DType::I32, &[items]);
        let call = lstsq(floats(&[items, m, n]), floats(&[items, m])).damping(damping);
        call.to(floats(&[items, n]), floats(&[items]), counts(), counts())
    };
    let jobs = [
        job(DType::F64, [100_000, 64, 7], 0.0),
        job(DType::F32, [10_000, 32, 32], 0.0),
        job(DType::F64, [10_000, 64, 64], 0.0),
        job(DType::F64, [1, 1_000_000, 32], 1.0),
        job(DType::F64, [1, 300, 300], 0.0),
    ];
    let is_its_own = |sku: &&Sku| {
        ["lstsq", "rank", "columns", "misfit", "leaves"].iter().any(|word| sku.to_string().contains(word))
    };
    skus(jobs, Target::sm(90)).par_iter().filter(is_its_own).for_each(|sku| {
        let stats = compiler().inspect(sku).unwrap().stats();
        // Pivoting has more addresses than registers, and waits on memory anyway.
        let allowed = if sku.to_string().contains("pivot") { 256 } else { 32 };
        assert!(stats.stack_bytes <= allowed, "{sku}: {stats:?}");
    });
}

#[test]
#[ignore = "takes a minute or two, and `.ci/slow` runs it"]
fn older_gpus_have_kernels_too() {
    let job = |dtype| jobs(dtype, [1, 4096, 9]).into_iter().skip(1);
    [(75, DType::F32), (80, DType::C32)].par_iter().for_each(|&(capability, dtype)| {
        for sku in skus(job(dtype), Target::sm(capability)) {
            let stats = compiler().inspect(&sku).unwrap().stats();
            assert_eq!(stats.tensor_core_instructions > 0, capability == 80, "{sku}");
        }
    });
}

#[test]
fn square_matrices_up_to_512_need_few_kernels() {
    let all = (1..=512).step_by(7).flat_map(|order| jobs(DType::F64, [100, order, order]));
    let count = skus(all, Target::sm(90)).len();
    assert!(count <= 40, "{count}");
}
