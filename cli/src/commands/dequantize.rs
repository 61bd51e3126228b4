use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kernsmith::gemm::dequantize;
use serde_json::json;

use crate::kernels::Kernels;
use crate::matrix::{OutputDType, Stored};
use crate::report::Report;

#[derive(Args)]
pub struct Dequantize {
    /// A safetensors file from `quantize`
    input: PathBuf,

    /// The .npy file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// The output's dtype
    #[arg(long, value_enum, default_value_t = OutputDType::F32)]
    dtype: OutputDType,

    #[command(flatten)]
    kernels: Kernels,
}

impl Dequantize {
    pub fn execute(self) -> Result<Report> {
        let device = self.kernels.device(&[&self.input], &self.output)?;
        let stored = Stored::read(&self.input)?;
        let Stored { format, shape, .. } = &stored;
        let x = dequantize(&stored.upload(&device, shape.columns())?).run(self.dtype.computed())?;
        let staged = self.dtype.stage(&self.output, x, shape)?;

        let path = self.output.to_string_lossy();
        let dtype = self.dtype.stored();
        let json =
            json!({ "path": path, "format": format.to_string(), "dtype": dtype, "shape": shape.sizes() });
        let json = self.kernels.finish(&device, [staged], json)?;
        Ok(Report::new(format!("{path}: {dtype} {shape} from {format}, computed on {device}"), json))
    }
}
