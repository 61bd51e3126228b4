use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kernsmith::gemm::dequantize;
use serde_json::json;

use crate::kernels::Kernels;
use crate::matrix::{Dense, OutputDType, Stored, Weight, stage};
use crate::report::Report;

#[derive(Args)]
pub struct Dequantize {
    /// A safetensors file from `quantize`; or with --tensor, a model
    input: PathBuf,

    /// Take this weight of a GGUF file, a safetensors file or a model's folder
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,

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
        let weight = self.tensor.as_ref().map(|name| Weight::open(&self.input, name)).transpose()?;
        let inputs = weight.as_ref().map_or(vec![&*self.input], Weight::files);
        let device = self.kernels.device(&inputs, &self.output)?;
        let (x, shape, format) = match &weight {
            Some(weight) => {
                let (Dense(rows), format) = weight.decode(&device)?;
                (rows.upload(&device, rows.shape.columns())?, rows.shape, format)
            }
            None => {
                let stored = Stored::read(&self.input).map_err(|cause| Weight::advise(cause, &self.input))?;
                let quantized = stored.upload(&device, stored.shape.columns())?;
                (dequantize(&quantized).run(self.dtype.computed())?, stored.shape, stored.format.to_string())
            }
        };
        let staged = stage(&self.output, x, self.dtype.stored(), &shape)?;

        let path = self.output.to_string_lossy();
        let dtype = self.dtype.stored();
        let json = json!({ "path": path, "format": format, "dtype": dtype, "shape": shape.sizes() });
        let json = self.kernels.finish(&device, [staged], json)?;
        Ok(Report::new(format!("{path}: {dtype} {shape} from {format}, computed on {device}"), json))
    }
}
