use anyhow::Result;
use clap::{Args, ValueEnum};
use kernsmith::{Arg, DType, Device, Target, Tensor};
use serde_json::{Value, json};

use super::describe;
use crate::report::Report;

mod bandwidth;
mod gemm;

const GPU_SIZE: u32 = 8192;
const HOST_SIZE: u32 = 1024;
const HOST_GEMM_SIZE: u32 = 256;
/// The oldest compute capability that can run a GEMM.
const MIN_GEMM_CAPABILITY: u32 = 80;

#[derive(Args)]
pub struct Bench {
    /// The family to time [default: all]
    #[arg(value_enum)]
    family: Option<Family>,

    /// The operands are squares with this side [default: 8192 on a GPU; 1024 on the host, or 256 for gemm]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    size: Option<u32>,

    /// The dtypes to time, for elementwise and reduce
    #[arg(long = "dtype", value_name = "DTYPE", value_delimiter = ',', default_value = "bf16,f32")]
    dtypes: Vec<DType>,

    /// The formats to time, for gemm: one for both operands, or X:W
    #[arg(long = "format", value_name = "FORMAT", value_delimiter = ',', value_parser = gemm::formats)]
    #[arg(default_value = "bf16,fp8-vec128:fp8-block128,mxfp8,nvfp4")]
    formats: Vec<gemm::Formats>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Family {
    Elementwise,
    Reduce,
    Gemm,
}

/// A table of timings, and its rows as JSON.
type Section = (String, Vec<Value>);

impl Bench {
    pub fn execute(self) -> Result<Report> {
        let device = Device::best()?;
        let size = |on_host| {
            self.size.unwrap_or(if device.target() == Target::HOST { on_host } else { GPU_SIZE }) as usize
        };
        let is_chosen = |family| self.family.is_none_or(|chosen| chosen == family);
        let mut sections = vec![];
        if self.family != Some(Family::Gemm) {
            sections.push(bandwidth::measure(&device, size(HOST_SIZE), &self.dtypes, is_chosen)?);
        }
        // An older GPU, or WebGPU, can still time the rest.
        let multiplies = device.target() != Target::WEBGPU
            && device.target().capability().is_none_or(|capability| capability >= MIN_GEMM_CAPABILITY);
        if self.family.map_or(multiplies, |family| family == Family::Gemm) {
            sections.push(gemm::measure(&device, size(HOST_GEMM_SIZE), &self.formats)?);
        }

        let (tables, results): (Vec<_>, Vec<_>) = sections.into_iter().unzip();
        Ok(Report::new(
            format!("on {}\n\n{}", describe(&device), tables.join("\n")),
            json!({ "device": device.to_string(), "model": device.model(), "results": results.concat() }),
        ))
    }
}

#[kernsmith::op]
fn scattered<T: kernsmith::Element>(#[index] at: u64) -> T {
    ((at * 2654435761 % 1021) as f32 / 128.0 - 4.0) as T
}

/// Varied values, since a GPU moves zeros with less power and so sometimes faster.
fn sample(device: &Device, dtype: DType, shape: [usize; 2]) -> Result<Tensor> {
    let mut tensor = device.zeros_of(dtype, shape)?;
    scattered::op().run([Arg::from(&mut tensor)])?;
    Ok(tensor)
}
