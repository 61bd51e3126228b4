//! What keeps kernels and launches fast, held without timing anything.

use std::alloc::{self, GlobalAlloc, System};
use std::cell::Cell;
use std::collections::HashSet;

use kernsmith::catalog::{add, cast, logical_and, mul, pow};
use kernsmith::{Arg, Cache, DType, Device, Float, Layout, Op, Sku, Stats, Target, f16, op, reduce};
use rayon::prelude::*;

use crate::support::{compiler, cpp_config, cpp_device};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it hands everything to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: alloc::Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[op]
fn momentum<T: Float>(p: &mut T, v: &mut T, g: T, rate: T, decay: T) {
    *v = decay * *v + g;
    *p -= rate * *v;
}

#[test]
fn a_warm_call_does_not_allocate() {
    let [a, b, mut out, mut other] = [(); 4].map(|()| cpp_device().zeros::<f32>([8, 24]).unwrap());
    let text = Op::parse("a * b + 1").unwrap();
    let mut calls = || {
        add::into(&a, &b, &mut out).unwrap();
        add::into(a.view().fix([1]).unwrap(), b.view().slice(0, ..1).unwrap().step(1, -1).unwrap(), &mut out)
            .unwrap();
        mul::assign(&mut out, 2.0).unwrap();
        momentum::into(&mut out, &mut other, &a, 0.1, 0.9).unwrap();
        text.run([(&a).into(), (&b).into(), (&mut out).into()]).unwrap();
    };
    let [cold, warm] = [(); 2].map(|()| {
        let before = ALLOCATIONS.get();
        calls();
        ALLOCATIONS.get() - before
    });
    assert!(cold > 0, "the counter works");
    assert_eq!(warm, 0);
}

#[test]
fn a_thousand_lengths_need_two_kernels() {
    let device = Device::open(&cpp_config()).unwrap();
    let x = device.upload(&[f16::ONE; 1000], [1000]).unwrap();
    for length in 1..=1000 {
        let part = x.view().slice(0, ..length).unwrap();
        assert_eq!(add(part, part).unwrap().to_vec().unwrap(), vec![f16::from_f32(2.0); length]);
    }
    assert_eq!(device.loaded().len(), 2, "with and without a partial vector");
}

fn stats(sku: &Sku) -> Stats {
    let stats = compiler().inspect(&sku.for_target(Target::sm(90))).unwrap().stats();
    assert_eq!((stats.spill_bytes, stats.stack_bytes), (0, 0), "{sku} uses local memory");
    stats
}

fn dense(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).unwrap()
}

/// `wide` is how many operands must be loaded in 16 bytes at once. Returns the count of narrower loads.
fn assert_wide(op: Op, dtype: DType, layouts: &[Layout], wide: usize) -> usize {
    let plan =
        op.plan(layouts.iter().map(|&layout| Arg::described(dtype, layout)).collect::<Vec<_>>()).unwrap();
    let Stats { global_loads: loads, global_stores: stores, .. } = stats(plan.sku());
    let count = |accesses: &std::collections::BTreeMap<usize, usize>, wide: bool| -> usize {
        accesses.iter().filter(|(bytes, _)| (**bytes == 16) == wide).map(|(_, count)| count).sum()
    };
    // One narrow store serves the elements that are outside whole vectors.
    assert!(count(&stores, true) > 0 && count(&stores, false) <= 1, "{}: stores {stores:?}", plan.sku());
    assert!(count(&loads, true) >= wide * count(&stores, true), "{}: loads {loads:?}", plan.sku());
    count(&loads, false)
}

#[test]
fn takes_sorts_and_lists_use_no_local_memory() {
    let skus = crate::compilers::indexing(Target::sm(90)).unwrap();
    let all: Vec<Stats> = skus.par_iter().map(stats).collect();
    assert!(all[0].global_loads.contains_key(&16) && all[0].global_stores.keys().eq(&[16]), "{}", skus[0]);
}

#[test]
fn contiguous_data_moves_in_16_bytes() {
    let pair = [dense(&[1 << 20]); 2];
    for dtype in add::op().dtypes() {
        assert_eq!(assert_wide(add::op(), dtype, &pair, 2), 0, "{dtype}");
    }
    assert_eq!(assert_wide(add::op(), DType::F16, &[dense(&[1001]); 2], 2), 2);
    assert_eq!(assert_wide(logical_and::op(), DType::Bool, &pair, 2), 0);
    assert_eq!(assert_wide(pow::op(), DType::F16, &pair, 2), 0);
    assert_eq!(assert_wide(Op::parse("silu(a) * b").unwrap(), DType::BF16, &pair, 2), 0);

    let narrowing = cast::op().with_types([DType::F32, DType::F16]).unwrap();
    let stats = stats(narrowing.plan([Arg::described(DType::F32, pair[0])]).unwrap().sku());
    assert!(stats.global_loads.contains_key(&16) && stats.global_stores.contains_key(&8), "{stats:?}");
}

#[test]
fn strided_and_broadcast_data_moves_in_16_bytes_where_it_can() {
    let square = dense(&[8192, 8192]);
    let odd = dense(&[8191, 8193]);
    let half = dense(&[8192, 16384]).slice(1, 8192..).unwrap();
    let channels_last = dense(&[64, 64, 64, 256]).permute([0, 3, 1, 2]).unwrap();
    let wholly_wide = [
        [square, dense(&[8192])],
        [half, half],
        [square.permute([1, 0]).unwrap(), square],
        [channels_last, dense(&[64, 256, 64, 64])],
    ];
    let partly_wide = [
        ([Layout::new([1 << 20], [1], 1).unwrap(), dense(&[1 << 20])], 2),
        ([odd, dense(&[8193])], 2),
        ([square, dense(&[8192, 1])], 1),
        ([dense(&[1 << 24, 3]), dense(&[3])], 1),
    ];
    for dtype in [DType::F16, DType::F32] {
        for layouts in wholly_wide {
            assert!(assert_wide(add::op(), dtype, &layouts, 2) <= 2, "{layouts:?}");
        }
        for (layouts, wide) in partly_wide {
            assert_wide(add::op(), dtype, &layouts, wide);
        }
    }
}

#[test]
fn sums_load_only_16_bytes_at_a_time() {
    for axes in [&[0][..], &[1], &[0, 1]] {
        let plan = reduce::sum(Arg::described(DType::BF16, dense(&[8192, 8192]))).over(axes).plan().unwrap();
        assert_eq!(stats(&plan.skus()[0]).global_loads.into_keys().collect::<Vec<_>>(), [16], "{axes:?}");
    }
}

fn assert_none_spills(skus: HashSet<Sku>) {
    // Other tests' host launches need the global pool meanwhile.
    let pool = rayon::ThreadPoolBuilder::new().build().unwrap();
    pool.install(|| skus.par_iter().for_each(|sku| drop(stats(sku))));
}

#[test]
fn reductions_do_not_spill() {
    // Few outputs ask for the largest blocks, whose threads have the fewest registers.
    let cases: [(Layout, &[usize]); 7] = [
        (dense(&[32, 32000]), &[1]),
        (dense(&[32, 50257]), &[1]),
        (dense(&[32, 64000]).step(1, 2).unwrap(), &[1]),
        (dense(&[500, 1001]), &[0]),
        (Layout::new([500, 1024], [1024, 1], 1).unwrap(), &[0]),
        (dense(&[31, 33, 1001]), &[0, 2]),
        (dense(&[5, 6, 7, 1024]), &[1, 3]),
    ];
    let mut skus = HashSet::new();
    for dtype in [DType::U8, DType::BF16, DType::F32] {
        for (layout, axes) in cases {
            let x = || Arg::described(dtype, layout);
            let plans = [
                reduce::sum(x()).over(axes).plan(),
                reduce::max(x()).over(axes).plan(),
                reduce::argmax(x()).over(axes).plan(),
                reduce::sum(mul::op().lazy([x(), x()])).over(axes).plan(),
            ];
            skus.extend(plans.into_iter().flat_map(|plan| plan.unwrap().skus().to_vec()));
        }
    }
    assert_none_spills(skus);
}

#[test]
fn tiles_of_many_inputs_do_not_spill() {
    let mut skus = HashSet::new();
    for (text, turned) in [("a + b + c", 3), ("a + b + c + d", 2), ("a + b + c + d + e + f", 6)] {
        let op = Op::parse(text).unwrap();
        for dtype in [DType::U8, DType::E4M3, DType::F16, DType::F32] {
            for rows in [4096, 4095] {
                let across = dense(&[4096, rows]).permute([1, 0]).unwrap();
                let along = dense(&[rows, 4096]);
                let inputs = (0..op.parameters().count())
                    .map(|position| Arg::described(dtype, if position < turned { across } else { along }));
                skus.insert(op.plan(inputs.collect::<Vec<_>>()).unwrap().sku().clone());
            }
        }
    }
    assert_none_spills(skus);
}

#[test]
fn indices_are_32_bits_where_the_span_allows() {
    let sku =
        |layout| add::op().plan([Arg::described(DType::U8, layout), 1u8.into()]).unwrap().sku().to_string();
    assert!(sku(dense(&[1 << 29])).contains(".i32."));
    assert!(sku(dense(&[1 << 31])).contains(".i64."));
    assert!(sku(Layout::new([3], [1 << 30], 0).unwrap()).contains(".i64."));
}

#[test]
fn tuning_leaves_data_alone_and_is_remembered() {
    let folder = tempfile::tempdir().unwrap();
    let config = cpp_config().cache_dir(folder.path()).tune(true);
    let step = |device: &Device| {
        let [mut p, mut v, g] =
            [10.0f32, 2.0, 1.0].map(|value| device.upload(&[value; 3001], [3001]).unwrap());
        let p_part = p.view_mut().slice(0, 1..).unwrap();
        let v_part = v.view_mut().slice(0, 1..).unwrap();
        momentum(p_part, v_part, g.view().slice(0, 1..).unwrap(), 2.0, 0.5).unwrap();
        assert_eq!(p.to_vec().unwrap(), [&[10.0][..], &[6.0; 3000]].concat());
        assert_eq!(v.to_vec().unwrap(), [2.0; 3001]);
        device.loaded()
    };
    let tried = step(&Device::open(&config).unwrap());
    assert!(tried.len() > 2, "{tried:?}");
    assert_eq!(Cache::new(&config).stats().unwrap().entries, tried.len() + 1, "the kernels and the choice");

    let restarted = Device::open(&config).unwrap();
    let chosen = step(&restarted);
    assert!(chosen.len() == 1 && tried.contains(&chosen[0]), "{chosen:?}");
    assert_eq!(restarted.counters().compiles, 0);
}
