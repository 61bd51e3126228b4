use anyhow::{Result, ensure};
use clap::Args;
use kernsmith::__private::Tool;
use kernsmith::{Compiler, Config, Device, Error, Float, Target, f16, op};
use serde_json::json;

use super::setup::Setup;
use super::{describe, gigabytes_per_second, unused_gpu};
use crate::report::{Report, fields};

#[derive(Args)]
pub struct Demo {
    /// First fetch NVRTC, if it is missing
    #[arg(long)]
    setup: bool,
}

/// Declares an op, and keeps its text to show.
macro_rules! shown {
    ($op:item) => {
        #[op]
        $op
        const DECLARATION: &str = stringify!($op);
    };
}

shown! {
    fn swiglu<T: Float>(gate: T, up: T) -> T {
        gate / (1.0 + (-gate).exp()) * up
    }
}

const GPU_ROWS: usize = 8192;
const HOST_ROWS: usize = 256;
const COLUMNS: usize = 4096;
/// The gate repeats with this period, which shares no factor with a row's length.
const PERIOD: usize = 1021;
/// One step of f16, relative to the value.
const TOLERANCE: f64 = 1.0 / 1024.0;

impl Demo {
    pub fn execute(self) -> Result<Report> {
        let compiler = Compiler::new(&Config::new());
        if self.setup && compiler.locate(Tool::Nvrtc).is_err() {
            Setup::default().execute()?;
        }
        let device = Device::best()?;
        let rows = if device.target() == Target::HOST { HOST_ROWS } else { GPU_ROWS };
        let shape = [rows, COLUMNS];
        let spread = |step: usize, steps: usize| f16::from_f32(8.0 * step as f32 / steps as f32 - 4.0);
        let gates: Vec<f16> = (0..rows * COLUMNS).map(|at| spread(at % PERIOD, PERIOD)).collect();
        let ups: Vec<f16> = (0..COLUMNS).map(|at| spread(at, COLUMNS)).collect();
        let gate = device.upload(&gates, shape)?;
        let up = device.upload(&ups, [COLUMNS])?;

        let mut y = swiglu(&gate, &up)?;
        let error = largest_error(&gates, &ups, &y.to_vec()?);
        ensure!(error <= TOLERANCE, "the kernel's results are off by {error:e} of their size");
        let time = device.time(|| swiglu::into(&gate, &up, &mut y))?;
        let speed = gigabytes_per_second((2 * gates.len() + ups.len()) * size_of::<f16>(), time);

        let sku = swiglu::plan(&gate, &up)?.sku().clone();
        let is_shader = sku.target() == Target::WEBGPU;
        let counters = device.counters();
        let target = Target::sm(sku.target().capability().unwrap_or(90));
        let (stats, on_gpu) = match compiler.inspect(&sku.for_target(target)).map(|kernel| kernel.stats()) {
            _ if is_shader => (None, "not needed".to_owned()),
            Ok(stats) => {
                let widest = stats.global_loads.keys().max().unwrap_or(&0);
                let line = format!("{} registers and {widest}-byte loads on {target}", stats.registers);
                (Some(stats), line)
            }
            Err(Error::Missing { .. }) => (None, "not found; `kernsmith setup` fetches it".to_owned()),
            Err(error) => return Err(error.into()),
        };
        let origin = match counters.compiles {
            _ if is_shader => "by the adapter's driver".to_owned(),
            0 => "earlier, and found in the disk cache".to_owned(),
            _ => format!("in {:.0?}", counters.compile_time),
        };
        let hint = unused_gpu(&device).map_or(String::new(), |hint| format!("; {hint}"));
        let summary = fields([
            ("device", describe(&device) + &hint),
            ("operands", format!("f16 {shape:?} and f16 [{COLUMNS}]")),
            ("kernel", sku.to_string()),
            ("compiled", origin),
            ("checked", format!("{} results against f64; largest relative error {error:.1e}", gates.len())),
            ("timed", format!("{time:.1?}, {speed:.1} GB/s")),
            ("NVRTC", on_gpu),
        ]);
        let json = json!({
            "device": device.to_string(),
            "sku": sku.to_string(),
            "compiles": counters.compiles,
            "elements": gates.len(),
            "max_relative_error": error,
            "seconds": time.as_secs_f64(),
            "gb_per_second": speed,
            "stats": stats,
        });
        Ok(Report::new(format!("#[op]\n{DECLARATION}\n\n{summary}"), json))
    }
}

/// Relative to each exact result, or to the least normal f16. A NaN counts as the largest.
fn largest_error(gates: &[f16], ups: &[f16], results: &[f16]) -> f64 {
    let errors = gates.iter().zip(ups.iter().cycle()).zip(results).map(|((gate, up), result)| {
        let exact = gate.to_f64() / (1.0 + (-gate.to_f64()).exp()) * up.to_f64();
        ((result.to_f64() - exact) / exact.abs().max(f16::MIN_POSITIVE.to_f64())).abs()
    });
    errors.max_by(f64::total_cmp).unwrap_or(0.0)
}
