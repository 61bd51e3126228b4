//! Times each tensor-parallel form beside the plain GEMM of a rank's own share. Start a process for each GPU:
//!
//! ```sh
//! cargo build --release --features nccl --example scaling
//! torchrun --nproc-per-node 8 --no-python target/release/examples/scaling
//! ```

use std::time::Instant;

use kernsmith::gemm::distributed::{Communicator, Form, Options, World};
use kernsmith::gemm::{Format, Quantized, matmul, quantize};
use kernsmith::{Config, Device, Result, bf16};

/// M, N and K of the whole GEMM.
const SHAPES: [[usize; 3]; 3] = [[8192, 8192, 8192], [4096, 7168, 16384], [16, 8192, 8192]];
const ROUNDS: usize = 9;
const CALLS: usize = 20;

fn random(device: &Device, format: Format, shape @ [rows, columns]: [usize; 2]) -> Result<Quantized> {
    let mut rng = fastrand::Rng::with_seed(0);
    let elements: Vec<f32> = (0..rows * columns).map(|_| rng.f32() - rng.f32()).collect();
    quantize(&device.upload(&elements, shape)?).run(format)
}

/// The median microseconds of a call that is plain, and of one that is not. The two take turns.
fn time(device: &Device, mut call: impl FnMut(bool) -> Result<()>) -> Result<[f64; 2]> {
    let mut times = [vec![], vec![]];
    for turn in 0..2 * ROUNDS {
        device.synchronize()?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call(turn % 2 == 0))?;
        device.synchronize()?;
        times[turn % 2].push(1e6 * start.elapsed().as_secs_f64() / CALLS as f64);
    }
    Ok(times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1))
}

fn main() -> Result<()> {
    let world @ World { rank, size, .. } = &World::from_env()?;
    let device = Device::open(&Config::new().device(format!("cuda:{}", world.local_rank)))?;
    let mut ranks = Communicator::from_world(&device, world, &Options::new())?;
    let print = |line: String| (*rank == 0).then(|| println!("{line}"));
    print(format!(
        "| us on {size} x {} | form | plain | distributed | ratio |\n|---|---|--:|--:|--:|",
        device.model()
    ));
    for [m, n, k] in SHAPES {
        for (form, [a_rows, out_rows], [n_part, k_part]) in [
            (Form::AllGather, [m / size, m], [n / size, k]),
            (Form::ReduceScatter, [m, m / size], [n, k / size]),
            (Form::AllReduce, [m, m], [n, k / size]),
        ] {
            let activations = |rows| random(&device, Format::FP8_VEC128, [rows, k_part]);
            let a = activations(a_rows)?;
            let whole_a = activations(m)?;
            let b = random(&device, Format::FP8_BLOCK128, [n_part, k_part])?;
            let mut out = device.zeros::<bf16>([out_rows, n_part])?;
            let mut whole_out = device.zeros::<bf16>([m, n_part])?;
            let [plain, shared] = time(&device, |is_plain| match is_plain {
                true => matmul(&whole_a, &b).to(&mut whole_out).run(),
                false => ranks.run(form, matmul(&a, &b).to(&mut out)),
            })?;
            print(format!(
                "| {m} x {n} x {k} | {form:?} | {plain:.1} | {shared:.1} | {:.3} |",
                shared / plain
            ));
        }
    }
    Ok(())
}
