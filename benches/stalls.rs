//! Times calls at shapes that are fixed and new, while their kernels are compiled in the background.
//! `compare.py` runs it, and it prints the rows of a table.

use std::time::{Duration, Instant};

use kernsmith::catalog::add;
use kernsmith::gemm::matmul;
use kernsmith::{Config, Device, Result, Tensor, bf16};

const SHAPES: usize = 200;
/// The shapes whose steady speed is timed, and the calls of each.
const TIMED_SHAPES: usize = 5;
const CALLS: usize = 50;
const SIDE: usize = 4096;

/// A call at one of the shapes, with its width fixed or not.
type Call = fn(&Buffers, &mut Tensor<bf16>, usize, bool) -> Result<()>;

struct Buffers {
    x: Tensor<bf16>,
    w: Tensor<bf16>,
}

fn width(shape: usize) -> usize {
    SIDE - 8 * shape
}

fn fixed_axes(fixes: bool) -> &'static [usize] {
    if fixes { &[0, 1] } else { &[] }
}

fn add_bias(Buffers { x, w }: &Buffers, out: &mut Tensor<bf16>, shape: usize, fixes: bool) -> Result<()> {
    let x = x.view().slice(1, ..width(shape))?.fix(fixed_axes(fixes))?;
    let bias = w.view().slice(0, ..1)?.slice(1, ..width(shape))?;
    add::into(x, bias, out.view_mut().slice(1, ..width(shape))?)
}

fn multiply(Buffers { x, w }: &Buffers, out: &mut Tensor<bf16>, shape: usize, fixes: bool) -> Result<()> {
    let w = w.view().slice(0, ..width(shape))?.fix(fixed_axes(fixes))?;
    matmul(x.view().slice(0, ..256)?, w).to(out.view_mut().slice(0, ..256)?.slice(1, ..width(shape))?).run()
}

struct Bench {
    device: Device,
    buffers: Buffers,
    out: Tensor<bf16>,
    call: Call,
}

impl Bench {
    fn new(config: &Config, call: Call) -> Result<Bench> {
        let device = Device::open(config)?;
        let buffers = Buffers { x: device.zeros([SIDE; 2])?, w: device.zeros([SIDE; 2])? };
        Ok(Bench { out: device.zeros([SIDE; 2])?, device, buffers, call })
    }

    /// The caller's longest time in one call, over all the shapes.
    fn longest_call(&mut self, fixes: bool) -> Result<Duration> {
        let mut longest = Duration::ZERO;
        for shape in 0..SHAPES {
            let start = Instant::now();
            (self.call)(&self.buffers, &mut self.out, shape, fixes)?;
            longest = longest.max(start.elapsed());
        }
        self.device.synchronize()?;
        Ok(longest)
    }

    /// The time of a call until the GPU is done, at the best of a few tries.
    fn steady(&mut self) -> Result<Duration> {
        let mut time = || {
            let start = Instant::now();
            for call in 0..TIMED_SHAPES * CALLS {
                (self.call)(&self.buffers, &mut self.out, call / CALLS, true)?;
            }
            self.device.synchronize().map(|()| start.elapsed() / (TIMED_SHAPES * CALLS) as u32)
        };
        (0..5).try_fold(Duration::MAX, |best, _| Ok(best.min(time()?)))
    }
}

fn main() -> Result<()> {
    let config = Config::new().no_disk_cache();
    for (name, call) in [("bias add", add_bias as Call), ("bf16 product", multiply)] {
        let mut bench = Bench::new(&config, call)?;
        bench.longest_call(false)?;
        let first = bench.longest_call(true)?;
        assert_eq!(bench.device.counters().general_runs, SHAPES as u64);
        bench.device.finish_specializing();
        let loading = bench.longest_call(true)?;
        let waiting = Bench::new(&config.clone().specialize_in_background(false), call)?.steady()?;
        let cells =
            [first, loading, bench.steady()?, waiting].map(|time| format!("{:.1}", time.as_secs_f64() * 1e6));
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}
