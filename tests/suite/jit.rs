//! Compiling and caching within one process. The program's own tests cover what takes several.

use std::collections::HashSet;
use std::fs;
use std::sync::Barrier;

use kernsmith::catalog::{add, mul, neg};
use kernsmith::{
    Arg, Cache, Compiler, Config, Counters, DType, Device, Error, Launch, Layout, Op, Record, Result, Sku,
    Target, reduce,
};
use tempfile::{TempDir, tempdir};

use crate::kernels::{broken, power};
use crate::support::{compiler, cpp_config};

/// Settings with an empty cache, which lasts as long as its folder.
fn cold() -> (Config, TempDir) {
    compiler();
    let folder = tempdir().unwrap();
    (cpp_config().cache_dir(folder.path()), folder)
}

pub fn described(dtype: DType, shape: &[usize]) -> Arg<'static> {
    Arg::described(dtype, Layout::contiguous(shape).unwrap())
}

/// The host's kernel for an expression over contiguous f32s.
pub fn sku_of(expression: &str) -> Sku {
    let op = Op::parse(expression).unwrap();
    let args: Vec<Arg> = op.parameters().map(|_| described(DType::F32, &[4])).collect();
    op.plan(args).unwrap().sku().clone()
}

/// A kernel of the same name, after an edit to its source or its headers.
pub fn edited(sku: &Sku, old: &str, new: &str) -> Sku {
    let folder = tempdir().unwrap();
    let path = folder.path().join("record.json");
    Record::from_iter([sku.clone()]).save(&path).unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
    let edited = Record::load(&path).unwrap().skus()[0].clone();
    assert!(edited != *sku && edited.to_string() == sku.to_string());
    edited
}

fn is_compiled(config: &Config, sku: &Sku) -> bool {
    let compiler = Compiler::new(config);
    compiler.binary(sku).unwrap();
    compiler.counters().compiles == 1
}

/// Memory hits, disk hits and compiles.
fn origins(device: &Device) -> [u64; 3] {
    let Counters { memory_hits, disk_hits, compiles, .. } = device.counters();
    [memory_hits, disk_hits, compiles]
}

fn assert_doubles(device: &Device) {
    let x = device.upload(&[1.0f32, 2.0, 3.0, 4.0], [4]).unwrap();
    assert_eq!(add(&x, &x).unwrap().to_vec().unwrap(), [2.0, 4.0, 6.0, 8.0]);
}

#[test]
fn counters_follow_a_kernel_from_compiler_to_disk_to_memory() -> Result<()> {
    let (config, _folder) = cold();
    for expected in [[2, 0, 1], [2, 1, 0]] {
        let device = Device::open(&config)?;
        (0..3).for_each(|_| assert_doubles(&device));
        assert_eq!(origins(&device), expected);
        assert_eq!(device.counters().compile_time.is_zero(), expected[2] == 0);
    }
    Ok(())
}

#[test]
fn sixteen_new_threads_compile_a_kernel_once() -> Result<()> {
    let device = Device::open(&cpp_config().no_disk_cache())?;
    let start = Barrier::new(16);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                start.wait();
                assert_doubles(&device);
            });
        }
    });
    assert_eq!(origins(&device), [15, 0, 1]);
    Ok(())
}

#[test]
fn lengths_1_to_1000_cost_two_compiles() -> Result<()> {
    let device = Device::open(&cpp_config().no_disk_cache())?;
    let values: Vec<i32> = (0..1000).collect();
    for length in 1..=values.len() {
        let negated = neg(&device.upload(&values[..length], [length])?)?.to_vec()?;
        assert!(negated.into_iter().eq(values[..length].iter().map(|value| -value)));
    }
    assert_eq!(device.counters().compiles, 2, "one for whole vectors and one for a tail");
    Ok(())
}

#[test]
fn a_changed_include_option_or_target_is_a_miss() -> Result<()> {
    let (config, _folder) = cold();
    let host = power::sku::<i32, 2>(Target::HOST)?;
    let gpu = power::sku::<i32, 2>(Target::sm(90))?;
    let cases = [
        (config.clone(), gpu.clone()),
        (config.clone(), edited(&gpu, "OFFSET = 100", "OFFSET = 101")),
        (config.clone(), edited(&gpu, "WARP_SIZE = 32", "WARP_SIZE = 0x20")),
        (config.clone().line_info(true), gpu.clone()),
        (config.clone(), gpu.for_target(Target::sm(80))),
        (config.clone(), host.clone()),
        (config.checked(true), host),
    ];
    for is_new in [true, false] {
        for (number, (config, sku)) in cases.iter().enumerate() {
            assert_eq!(is_compiled(config, sku), is_new, "case {number}");
        }
    }
    Ok(())
}

#[test]
fn a_bad_kernel_fails_each_time_and_writes_nothing() -> Result<()> {
    let (config, _folder) = cold();
    let device = Device::open(&config)?;
    let mut x = device.upload(&[7, 7], [2])?;
    for _ in 0..3 {
        // SAFETY: it never runs.
        let outcome = unsafe { broken(Launch::new(1, 1), &mut x) };
        assert!(matches!(outcome, Err(Error::Compile { .. })), "{outcome:?}");
    }
    assert_eq!(x.to_vec()?, [7, 7]);
    assert_eq!((device.loaded().len(), Cache::new(&config).stats()?.entries), (0, 0));
    Ok(())
}

#[test]
fn the_least_recently_used_entry_goes_first_and_foreign_files_stay() -> Result<()> {
    let (config, _folder) = cold();
    let [a, b, c, d] =
        ["x + 1", "x + 2", "x + 3", "x + 4"].map(|text| sku_of(text).for_target(Target::sm(90)));
    let cache = Cache::new(&config);
    assert!([&a, &b, &c].into_iter().all(|sku| is_compiled(&config, sku)));
    let limit = cache.stats()?.bytes * 7 / 6;
    let foreign = cache.dir().unwrap().join("mine.kernel");
    fs::write(&foreign, vec![0; limit as usize]).unwrap();

    let config = config.cache_limit(limit);
    assert!(!is_compiled(&config, &a) && is_compiled(&config, &d));
    assert_eq!(cache.skus()?, [d, a, c]);
    assert!(cache.stats()?.bytes <= limit && foreign.exists());
    Ok(())
}

#[test]
fn after_warming_no_call_compiles() -> Result<()> {
    let device = Device::open(&cpp_config().no_disk_cache())?;
    let x = device.upload(&[1.0f32, 2.0, 3.0, 4.0], [4])?;
    device.warm(&[sku_of("a * b"), sku_of("a * b").for_target(Target::sm(80))])?;
    assert_eq!(device.counters().compiles, 1);

    let warming = device.warm_in_background(vec![sku_of("a + b"), neg::plan(&x)?.sku().clone()])?;
    assert_doubles(&device);
    warming.wait()?;
    assert_eq!(neg(&mul(&x, &x)?)?.to_vec()?, [-1.0, -4.0, -9.0, -16.0]);
    assert_eq!((device.counters().compiles, device.loaded().len()), (3, 3));

    let failed = device.warm_in_background(vec![broken::sku(Target::HOST)?])?.wait();
    assert!(matches!(failed, Err(Error::Compile { .. })), "{failed:?}");
    Ok(())
}

#[test]
fn a_dropped_warming_leaves_no_compile_running() -> Result<()> {
    let device = Device::open(&cpp_config().no_disk_cache())?;
    let skus: Vec<Sku> = (0..1000).map(|n| sku_of(&format!("a * b + {n}"))).collect();
    let warming = device.warm_in_background(skus.clone())?;
    device.warm(&skus[..1])?;
    drop(warming);
    let loaded = device.loaded();
    assert!(loaded.len() < skus.len());

    // This gives a stray compile the time to end.
    device.warm(&[sku_of("a - b"), sku_of("a / b")])?;
    assert_eq!(device.loaded().len(), loaded.len() + 2);
    Ok(())
}

#[test]
fn nvrtc_is_not_run_on_the_callers_thread() {
    // Its stack is too small for NVRTC.
    let compiler = compiler();
    let sku = sku_of("a * b").for_target(Target::sm(90));
    let caller = std::thread::Builder::new().stack_size(64 << 10).spawn(move || compiler.inspect(&sku));
    assert!(caller.unwrap().join().unwrap().unwrap().ptx().contains("mul"));
}

#[test]
fn warming_runs_none_of_a_users_code() -> Result<()> {
    kernsmith::kernel! {
        #[allow(dead_code)]
        unsafe fn initialiser(x: &mut [i32]) = "kernels/initialiser.cuh";
    }
    let host = Device::open(&cpp_config().device("host"))?;
    let sku = initialiser::sku(Target::HOST)?;
    host.warm(std::slice::from_ref(&sku))?;
    assert_eq!(host.loaded(), [sku]);
    Ok(())
}

fn names<'a>(skus: impl IntoIterator<Item = &'a Sku>) -> HashSet<String> {
    skus.into_iter().map(Sku::to_string).collect()
}

/// Every small size, and a seeded sample of each magnitude up to `largest`.
fn sizes_up_to(largest: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(5);
    let sampled = (7..=largest.ilog2())
        .flat_map(|bits| [bits; 12])
        .map(|bits| random.usize(1 << (bits - 1)..=1 << bits));
    (1..=70).chain(sampled.flat_map(|size| [size, size.next_multiple_of(8)])).collect()
}

#[test]
fn an_op_reaches_just_the_kernels_that_brute_force_finds() -> Result<()> {
    let transposed = |rows, columns| Layout::contiguous([columns, rows]).unwrap().permute([1, 0]).unwrap();
    let families: [&dyn Fn(usize) -> [Arg<'static>; 2]; 3] = [
        &|size| [described(DType::F16, &[3, size]), described(DType::F16, &[size])],
        &|size| [described(DType::F16, &[size, 24]), described(DType::F16, &[size, 1])],
        &|size| [described(DType::F16, &[40, size]), Arg::described(DType::F16, transposed(40, size))],
    ];
    let op = add::op();
    let largest = 1 << 31;
    for operands in families {
        let plans = sizes_up_to(largest)
            .into_iter()
            .map(|size| op.plan(operands(size)))
            .collect::<Result<Vec<_>>>()?;
        let reachable = op.reachable([1..=largest], |sizes| Ok(operands(sizes[0])))?;
        assert_eq!(names(&reachable), names(plans.iter().map(|plan| plan.sku())));
    }
    Ok(())
}

#[test]
fn a_reduction_reaches_just_the_kernels_that_brute_force_finds() -> Result<()> {
    let copy = kernsmith::catalog::copy::op();
    for (axis, range) in [(0, 1..=300), (1, 1..=300), (1, (1 << 25) - 150..=(1 << 25) + 150)] {
        let sum = |size| reduce::sum(copy.lazy([described(DType::BF16, &[32, size])])).over([axis]);
        let plans = range.clone().map(|size| sum(size).plan()).collect::<Result<Vec<_>>>()?;
        let reachable = reduce::reachable([range], |sizes| Ok(sum(sizes[0])))?;
        assert_eq!(names(&reachable), names(plans.iter().flat_map(|plan| plan.skus())));
    }
    Ok(())
}
