//! The commands, a file each.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use kernsmith::{Adapter, Device, Target};

use crate::report::Report;

mod bench;
mod bundle;
mod cache;
mod demo;
mod dequantize;
mod doctor;
mod factor;
mod gemm;
mod inspect;
mod list;
mod lstsq;
mod quantize;
mod run;
mod setup;

#[derive(Subcommand)]
pub enum Command {
    /// Declare an op, then compile, run, check and time it
    Demo(demo::Demo),
    /// Fetch NVRTC for this user, through pip
    Setup(setup::Setup),
    /// Say what was found, and what to do about what was not
    Doctor,
    /// Evaluate an expression over .npy files
    Run(run::Run),
    /// Quantise an .npy file to FP8, FP4 or integers with scales, in a safetensors file
    Quantize(quantize::Quantize),
    /// Turn a quantised file back into an .npy file
    Dequantize(dequantize::Dequantize),
    /// Multiply x by w transposed, in a float of any width or a quantised format
    Gemm(gemm::Gemm),
    /// Factor a matrix or a batch of them
    #[command(subcommand)]
    Factor(factor::Factor),
    /// Solve least-squares problems
    Lstsq(lstsq::Lstsq),
    /// List the catalog's ops
    List,
    /// Show a kernel's source, PTX, SASS, WGSL or figures; needs no GPU
    Inspect(inspect::Inspect),
    /// Look after the compiled kernels on disk
    #[command(subcommand)]
    Cache(cache::Action),
    /// Compile kernels ahead of time into one file; needs no GPU
    Bundle(bundle::Build),
    /// Time kernels on this device
    Bench(bench::Bench),
}

impl Command {
    pub fn execute(self) -> Result<Report> {
        match self {
            Command::Demo(demo) => demo.execute(),
            Command::Setup(setup) => setup.execute(),
            Command::Doctor => Ok(doctor::execute()),
            Command::Run(run) => run.execute(),
            Command::Quantize(quantize) => quantize.execute(),
            Command::Dequantize(dequantize) => dequantize.execute(),
            Command::Gemm(gemm) => gemm.execute(),
            Command::Factor(factor) => factor.execute(),
            Command::Lstsq(lstsq) => lstsq.execute(),
            Command::List => Ok(list::execute()),
            Command::Inspect(inspect) => inspect.execute(),
            Command::Cache(action) => action.execute(),
            Command::Bundle(build) => build.execute(),
            Command::Bench(bench) => bench.execute(),
        }
    }
}

/// `host`, or a GPU with its model and architecture.
fn describe(device: &Device) -> String {
    match device.target() {
        Target::HOST => device.to_string(),
        Target::WEBGPU => format!("{device} ({})", device.model()),
        target => format!("{device} ({}, {target})", device.model()),
    }
}

/// What to say if kernels run on the host although WebGPU could reach a GPU.
fn unused_gpu(device: &Device) -> Option<String> {
    if device.target() != Target::HOST {
        return None;
    }
    if !Adapter::IS_BUILT {
        return Some("for an AMD, Intel or Apple GPU, build with `--features webgpu`".to_owned());
    }
    let gpu = Adapter::all().into_iter().find(|adapter| adapter.is_gpu)?;
    Some(format!("{} is going unused; set KERNSMITH_DEVICE=webgpu to run on it", gpu.model))
}

fn gigabytes_per_second(bytes: usize, time: Duration) -> f64 {
    bytes as f64 / time.as_secs_f64() / 1e9
}
