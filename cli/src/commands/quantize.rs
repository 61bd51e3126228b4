use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use kernsmith::gemm::{Format, quantize};
use serde_json::json;

use crate::kernels::Kernels;
use crate::matrix::{Dense, Stored, Weight, padded_columns, scaled_format};
use crate::report::Report;

#[derive(Args)]
pub struct Quantize {
    /// The .npy file to quantise, with blocks along its last axis; or with --tensor, a model
    input: PathBuf,

    /// Take this weight of a GGUF file, a safetensors file or a model's folder
    #[arg(long, value_name = "NAME")]
    tensor: Option<String>,

    /// fp8, fp8-row, fp8-vec128, fp8-block128, mxfp8, mxfp4, nvfp4, int4, int4-zp, int8, int8-zp, or an element type and a scaling such as e5m2-row or int4-g64
    #[arg(long, value_parser = scaled_format)]
    format: Format,

    /// The safetensors file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Round MX scales down by the OCP's rule, which clips the largest values
    #[arg(long)]
    ocp_floor: bool,

    /// The scale of fp8, or the tensor scale of nvfp4 [default: measured]
    #[arg(long, value_name = "SCALE", allow_negative_numbers = true)]
    tensor_scale: Option<f32>,

    #[command(flatten)]
    kernels: Kernels,
}

impl Quantize {
    pub fn execute(self) -> Result<Report> {
        let weight = self.tensor.as_ref().map(|name| Weight::open(&self.input, name)).transpose()?;
        let inputs = weight.as_ref().map_or(vec![&*self.input], Weight::files);
        let device = self.kernels.device(&inputs, &self.output)?;
        let dense = match &weight {
            Some(weight) => weight.decode(&device)?.0,
            None => Dense::read(&self.input).map_err(|cause| Weight::advise(cause, &self.input))?,
        };
        let format = self.format;
        let shape = &dense.0.shape;
        let x = dense.upload_as_floats(&device, padded_columns(format, shape)?)?;
        let mut call = quantize(&x);
        if self.ocp_floor {
            call = call.ocp_floor();
        }
        if let Some(scale) = self.tensor_scale {
            call = call.tensor_scale(scale);
        }
        let quantized =
            call.run(format).with_context(|| format!("cannot make {format} of {}", self.input.display()))?;
        let staged = Stored::download(&quantized, shape.clone())?.stage(&self.output)?;

        let path = self.output.to_string_lossy();
        let json = json!({ "path": path, "format": format.to_string(), "shape": shape.sizes() });
        let json = self.kernels.finish(&device, [staged], json)?;
        Ok(Report::new(format!("{path}: {format} {shape}, computed on {device}"), json))
    }
}
