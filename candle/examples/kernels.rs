//! Our kernels beside candle's own, as a Markdown table: `cargo run --release -p kernsmith-candle --features cuda --example kernels`
//!
//! Both are called through candle, allocate their results, and are timed by the clock over many calls.

use std::time::{Duration, Instant};

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::ops;
use kernsmith::catalog::add;
use kernsmith_candle::{self as fused, ApplyOp};

const ROUND: Duration = Duration::from_millis(20);
const ROUNDS: usize = 9;
const SHAPES: [(usize, usize); 4] = [(65536, 1000), (16384, 4096), (4096, 8192), (64, 1024)];

/// Of a matrix, its transpose's shape, and a row.
type Call = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;

/// Each has a name, candle's call, and ours.
const CASES: [(&str, Call, Call); 6] = [
    ("broadcast add", |x, _, row| x.broadcast_add(row), |x, _, row| x.apply_op(&add::op(), (row,))),
    (
        "transposed add",
        |x, turned, _| x + turned.t()?,
        |x, turned, _| x.apply_op(&add::op(), (&turned.t()?,)),
    ),
    ("softmax", |x, _, _| ops::softmax_last_dim(x), |x, _, _| fused::softmax(x, 1)),
    ("RMSNorm", |x, _, gain| ops::rms_norm(x, gain, 1e-6), |x, _, gain| fused::rms_norm(x, gain, 1e-6)),
    ("cumsum", |x, _, _| x.cumsum(1), |x, _, _| fused::cumsum(x, 1)),
    ("argsort", |x, _, _| x.arg_sort_last_dim(true), |x, _, _| fused::argsort(x, 1, true)),
];

/// The microseconds that each call takes, as the median of some rounds. They take turns.
fn time(device: &Device, calls: [impl Fn() -> Result<Tensor>; 2]) -> Result<[f64; 2]> {
    let round = |side: usize, count: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..count).try_for_each(|_| calls[side]().map(drop))?;
        device.synchronize()?;
        Ok(start.elapsed() / count)
    };
    let mut times = [vec![], vec![]];
    for side in [0, 1].repeat(ROUNDS) {
        let count = ROUND.div_duration_f64(round(side, 3)?).ceil() as u32;
        times[side].push(round(side, count)?);
    }
    Ok(times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e6))
}

/// The greatest difference, as a share of the greatest value. Positions are compared by the values that they pick.
fn difference(x: &Tensor, results: [Tensor; 2]) -> Result<f32> {
    let [a, b] = results.map(|y| if y.dtype().is_int() { x.gather(&y, 1)? } else { y }.to_dtype(DType::F32));
    let [a, b] = [a?, b?];
    ((&a - b)?.abs()?.max(1)?.max(0)? / a.abs()?.max(1)?.max(0)?)?.to_scalar()
}

fn main() -> Result<()> {
    let device = Device::new_cuda(0)?;
    let random = |shape: &[usize]| Tensor::randn(0f32, 1.0, shape, &device)?.to_dtype(DType::BF16);
    println!("| us, bf16 | shape | candle | kernsmith | gain |\n|---|---|--:|--:|--:|");
    for (name, theirs, ours) in CASES {
        for (rows, columns) in SHAPES {
            let [x, turned, row] =
                [random(&[rows, columns])?, random(&[columns, rows])?, random(&[columns])?];
            let results = [theirs(&x, &turned, &row)?, ours(&x, &turned, &row)?];
            assert!(difference(&x, results)? < 0.02, "{name} differs");
            let (x, turned, row) = (&x, &turned, &row);
            let [theirs, ours] = time(&device, [theirs, ours].map(|call| move || call(x, turned, row)))?;
            println!("| {name} | {rows} x {columns} | {theirs:.1} | {ours:.1} | {:.2} |", theirs / ours);
        }
    }
    Ok(())
}
