//! What NVRTC makes of the kernels.

use kernsmith::attention::attention;
use kernsmith::{Arg, DType, Layout, Limits, Op, Sku, Target, bf16};

use crate::support::{compiler, cpp_device};

/// The kernels for 32 heads on 8, with a context of 4096.
pub fn skus(
    target: Target,
    queries: usize,
    size: usize,
    is_paged_fp8: bool,
    score: Option<&str>,
) -> Vec<Sku> {
    let described = |dtype, shape: &[usize]| Arg::described(dtype, Layout::contiguous(shape).unwrap());
    let [q, mut out] = [(); 2].map(|()| cpp_device().zeros::<bf16>([1, 32, queries, size]).unwrap());
    let cache = || match is_paged_fp8 {
        true => described(DType::E4M3, &[256, 8, 16, size]),
        false => described(DType::BF16, &[1, 8, 4096, size]),
    };
    let mut call = attention(&q, cache(), cache()).causal();
    if is_paged_fp8 {
        call = call.pages(described(DType::I32, &[1, 256])).lengths(described(DType::I32, &[1]));
    }
    call = score.into_iter().fold(call, |call, text| call.score(Op::parse(text).unwrap(), []));
    call.to(&mut out).plan_for(target).unwrap().skus().to_vec()
}

#[test]
fn they_use_tensor_cores_and_neither_spill_nor_wait_for_each_wgmma() {
    let cap = Some("30 * tanh(score / 30)");
    let cases = [
        (1, 128, false, None),
        (1, 128, true, None),
        (128, 128, false, None),
        (128, 128, true, None),
        (128, 256, false, None),
        (128, 128, false, cap),
    ];
    for (queries, size, is_paged_fp8, score) in cases {
        let sku = &skus(Target::HOPPER, queries, size, is_paged_fp8, score)[0];
        let inspection = compiler().inspect(sku).unwrap();
        assert_eq!(inspection.ptx().contains("wgmma"), queries > 1, "{sku}");
        assert!(inspection.stats().tensor_core_instructions > 0, "{sku}");
        assert_eq!(inspection.stats().spill_bytes, 0, "{sku}");
        assert!(!inspection.log().contains("serialized"), "{sku}: {}", inspection.log());
    }
}

#[test]
fn those_of_a_bare_target_serve_any_count_of_multiprocessors() {
    let described = |shape: [usize; 4]| Arg::described(DType::BF16, Layout::contiguous(shape).unwrap());
    let skus = |limits: Limits, batch| {
        let [q, mut out] = [(); 2].map(|()| cpp_device().zeros::<bf16>([batch, 32, 1, 128]).unwrap());
        let cache = || described([batch, 8, 8192, 128]);
        attention(&q, cache(), cache()).to(&mut out).plan_for(limits).unwrap().skus().to_vec()
    };
    for nominal in [Target::HOPPER, Target::sm(80)].map(Limits::from) {
        for batch in [1, 2, 5, 15, 16, 40, 64, 128] {
            let listed = skus(nominal, batch);
            for count in [20, 58, 108, 114, 170] {
                let needed = skus(nominal.with_multiprocessors(count), batch);
                assert!(needed.iter().all(|sku| listed.contains(sku)), "{batch} on {count}: {needed:?}");
            }
        }
    }
}

#[test]
fn the_largest_heads_compile_for_a_gpu_with_little_shared_memory() {
    let sku = &skus(Target::sm(75), 128, 256, false, None)[0];
    assert!(sku.to_string().contains("warps2x1/keys16x2"), "{sku}");
    compiler().binary(sku).unwrap();
}
