//! Times what surrounds a kernel: launching, compiling, loading, and the host device's loop.
//! `compare.py` runs it, and it prints one line of `name<TAB>figure<TAB>unit` for each measurement.

use std::error::Error;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;
use std::{ptr, thread};

use kernsmith::catalog::add;
use kernsmith::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, result};
use kernsmith::cudarc::nvrtc::Ptx;
use kernsmith::{Arg, Compiler, Config, DType, Device, Layout, Op, Sku, Target, f16};
use rayon::prelude::*;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const LENGTH: usize = 1024;
/// Few enough that the driver's queue never fills, which would time the GPU and not the call.
const CALLS: usize = 500;
const ROUNDS: usize = 101;

/// `c[i] = a[i] + b[i]`, with the four parameters that anyone would give it.
const BARE_ADD: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry bare_add(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 n) {
  .reg .u32 i, count; .reg .u64 at, pa, pb, pc; .reg .f32 x, y; .reg .pred past;
  mov.u32 i, %tid.x; ld.param.u32 count, [n]; setp.ge.u32 past, i, count; @past ret;
  mul.wide.u32 at, i, 4; ld.param.u64 pa, [a]; ld.param.u64 pb, [b]; ld.param.u64 pc, [c];
  add.u64 pa, pa, at; add.u64 pb, pb, at; add.u64 pc, pc, at;
  ld.global.f32 x, [pa]; ld.global.f32 y, [pb]; add.f32 x, x, y; st.global.f32 [pc], x; ret;
}";

fn main() -> Outcome {
    if Device::best()?.stream().is_some() {
        launches()?;
        compiles()?;
    }
    look_ups()?;
    host_add()
}

fn report(name: &str, figure: f64, unit: &str) {
    println!("{name}\t{figure:.2}\t{unit}");
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn seconds(work: impl FnOnce() -> Outcome) -> Outcome<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// The median microseconds of one call of each contender. They take turns, so that drift treats them alike.
fn race<const N: usize>(
    calls: usize,
    mut contenders: [&mut dyn FnMut() -> Outcome; N],
    settle: impl Fn() -> Outcome,
) -> Outcome<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(seconds(|| (0..calls).try_for_each(|_| contender()))? * 1e6 / calls as f64);
            settle()?;
        }
    }
    Ok(samples.map(median))
}

fn launches() -> Outcome {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let device = Device::on_stream(stream.clone(), &Config::new())?;
    let ones = [1.0f32; LENGTH];
    let a = device.upload(&ones, [LENGTH])?;
    let b = device.upload(&ones, [LENGTH])?;
    let mut out = device.zeros::<f32>([LENGTH])?;
    let mut planned_out = device.zeros::<f32>([LENGTH])?;
    let mut bare_out = device.zeros::<f32>([LENGTH])?;
    let slice_a = stream.clone_htod(&ones)?;
    let slice_b = stream.clone_htod(&ones)?;
    let mut slice_out = stream.alloc_zeros::<f32>(LENGTH)?;
    let mut builder_out = stream.alloc_zeros::<f32>(LENGTH)?;
    let plan = add::plan(&a, &b)?;

    let function = context.load_module(Ptx::from_src(BARE_ADD))?.load_function("bare_add")?;
    let mut words = [
        a.view().buffer_address(),
        b.view().buffer_address(),
        bare_out.view_mut().buffer_address(),
        LENGTH as u64,
    ];
    let mut pointers = words.each_mut().map(|word| ptr::from_mut(word).cast::<c_void>());
    let (grid_dim, block_dim) = ((1, 1, 1), (LENGTH as u32, 1, 1));

    let [bare, planned, owned, borrowed, builder] = race(
        CALLS,
        [
            &mut || {
                // SAFETY: the kernel stays within three buffers of this length.
                Ok(unsafe {
                    result::launch_kernel(
                        function.cu_function(),
                        grid_dim,
                        block_dim,
                        0,
                        stream.cu_stream(),
                        &mut pointers,
                    )
                }?)
            },
            &mut || Ok(plan.run([(&a).into(), (&b).into(), (&mut planned_out).into()])?),
            &mut || Ok(add::into(&a, &b, &mut out)?),
            &mut || {
                Ok(add::into(
                    device.view(&slice_a)?,
                    device.view(&slice_b)?,
                    device.view_mut(&mut slice_out)?,
                )?)
            },
            &mut || {
                let mut launch = stream.launch_builder(&function);
                launch.arg(&slice_a).arg(&slice_b).arg(&mut builder_out).arg(&(LENGTH as u32));
                // SAFETY: the same.
                Ok(unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }
                    .map(drop)?)
            },
        ],
        || Ok(device.synchronize()?),
    )?;
    for sums in [
        bare_out.to_vec()?,
        planned_out.to_vec()?,
        out.to_vec()?,
        stream.clone_dtoh(&slice_out)?,
        stream.clone_dtoh(&builder_out)?,
    ] {
        assert_eq!(sums, [2.0; LENGTH]);
    }
    report("warm call: bare cuLaunchKernel", bare, "us");
    report("warm call: kernsmith, planned", planned, "us");
    report("warm call: kernsmith `add::into`", owned, "us");
    report("warm call: kernsmith on cudarc slices, with event tracking", borrowed, "us");
    report("warm call: cudarc's builder, with event tracking", builder, "us");
    Ok(())
}

/// Kernels that no cache has seen.
fn fresh_skus(first: usize, count: usize, target: Target) -> Outcome<Vec<Sku>> {
    let operand = || Layout::contiguous([LENGTH]).map(|layout| Arg::described(DType::F32, layout));
    let sku =
        |k| Ok(Op::parse(&format!("a * b + {k}"))?.plan([operand()?, operand()?])?.sku().for_target(target));
    (first..first + count).map(sku).collect()
}

fn compiles() -> Outcome {
    let folder = tempfile::tempdir()?;
    let config = Config::new().cache_dir(folder.path());
    let device = Device::open(&config)?;
    let (a, b) = (device.upload(&[2.0f32; LENGTH], [LENGTH])?, device.upload(&[3.0f32; LENGTH], [LENGTH])?);
    let mut out = device.zeros::<f32>([LENGTH])?;
    let mut first_call = |k: usize| {
        let time = seconds(|| {
            Op::parse(&format!("a * b + {k}"))?.run([(&a).into(), (&b).into(), (&mut out).into()])?;
            Ok(device.synchronize()?)
        });
        assert_eq!(out.to_vec()?, [6.0 + k as f32; LENGTH]);
        time
    };
    report("first kernel of a process: kernsmith", first_call(0)? * 1e3, "ms");
    report("new kernel: kernsmith", median((1..16).map(first_call).collect::<Outcome<_>>()?) * 1e3, "ms");

    let [serial, parallel] = [100, 200].map(|first| fresh_skus(first, 64, device.target()));
    let (serial, parallel) = (serial?, parallel?);
    report(
        "64 cold kernels, one by one",
        seconds(|| Ok(serial.chunks(1).try_for_each(|sku| device.warm(sku))?))? * 1e3,
        "ms",
    );
    report("64 cold kernels, in parallel", seconds(|| Ok(device.warm(&parallel)?))? * 1e3, "ms");

    let restarted = Device::open(&config)?;
    let loads = serial.chunks(1).map(|sku| seconds(|| Ok(restarted.warm(sku)?))).collect::<Outcome<_>>()?;
    assert_eq!(restarted.counters().disk_hits, 64);
    report("SKU to loaded kernel, from the disk cache", median(loads) * 1e3, "ms");
    let identified = seconds(|| Ok(Compiler::new(&config).binary(&serial[0]).map(drop)?))?;
    report(
        "a new compiler's first binary from the disk cache, finding NVRTC's file included",
        identified * 1e3,
        "ms",
    );
    Ok(())
}

/// The whole warm path but the driver, whose own lock would hide any contention on the cache.
fn look_ups() -> Outcome {
    let device = Device::host();
    for threads in [1, 8] {
        let start = Barrier::new(threads);
        let worker = || -> Outcome<f64> {
            let (a, mut out) = (device.upload(&[f16::ONE; 8], [8])?, device.zeros::<f16>([8])?);
            start.wait();
            Ok(race(4 * CALLS, [&mut || Ok(add::into(&a, &a, &mut out)?)], || Ok(()))?[0])
        };
        let times: Outcome<Vec<f64>> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
            workers.into_iter().map(|worker| worker.join().expect("no panic")).collect()
        });
        report(
            &format!("warm call on the host device, one kernel from {threads} thread(s)"),
            median(times?),
            "us",
        );
    }
    Ok(())
}

fn host_add() -> Outcome {
    let (device, length) = (Device::host(), 1 << 25);
    let a: Vec<f32> = (0..length).map(|i| (i % 1000) as f32).collect();
    let (b, mut ours, mut theirs) = (a.clone(), vec![0.0; length], vec![0.0; length]);
    let [kernsmith, rayon] = race(
        1,
        [
            &mut || {
                Ok(add::into(
                    device.view_slice(&a)?,
                    device.view_slice(&b)?,
                    device.view_slice_mut(&mut ours)?,
                )?)
            },
            &mut || {
                black_box(&mut theirs).par_iter_mut().zip(&a).zip(&b).for_each(|((sum, a), b)| *sum = a + b);
                Ok(())
            },
        ],
        || Ok(()),
    )?;
    assert!(ours == theirs);
    report("f32 add of 2^25 on the host: kernsmith", kernsmith / 1e3, "ms");
    report("f32 add of 2^25 on the host: a rayon loop", rayon / 1e3, "ms");
    Ok(())
}
