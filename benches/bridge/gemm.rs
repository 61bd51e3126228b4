//! GEMMs and conversions, as `gemm.py` describes them.

use std::collections::HashMap;
use std::error::Error;

use kernsmith::catalog::rms_norm;
use kernsmith::gemm::{Format, Gating, Matmul, Matrix, dequantize, matmul, quantize};
use kernsmith::{Arg, Float, Row, op};
use serde::Deserialize;

#[op]
fn add_rms_norm<T: Float>(x: Row<T>, residual: &mut Row<T>, gain: Row<T>) -> Row<T> {
    *residual += x;
    rms_norm(*residual, gain, 1e-6)
}

#[derive(Deserialize)]
pub struct Job {
    /// Of each operand. A matrix's scales follow it as `NAME.scales` and `NAME.tensor_scale`.
    names: Vec<String>,
    formats: HashMap<String, String>,
    activation: Option<String>,
    portable: bool,
    tf32: bool,
}

struct Operands<'a> {
    args: HashMap<&'a str, Arg<'a>>,
    formats: &'a HashMap<String, String>,
}

impl<'a> Operands<'a> {
    fn take(&mut self, name: &str) -> Result<Arg<'a>, Box<dyn Error>> {
        Ok(self.args.remove(name).ok_or_else(|| format!("{name} is missing"))?)
    }

    fn matrix(&mut self, name: &str) -> Result<Matrix<'a>, Box<dyn Error>> {
        let Some(format) = self.formats.get(name) else { return Ok(self.take(name)?.into()) };
        let matrix =
            Matrix::new(format.parse::<Format>()?, self.take(name)?, self.take(&format!("{name}.scales"))?);
        Ok(self.take(&format!("{name}.tensor_scale")).into_iter().fold(matrix, Matrix::tensor_scale))
    }
}

impl Job {
    /// `op` is `matmul`, `quantize`, `dequantize` or `add_rms_norm`, whose result is quantised.
    pub fn run(&self, op: &str, views: Vec<kernsmith::ViewMut>) -> Result<(), Box<dyn Error>> {
        let mut args = HashMap::new();
        let mut floats = HashMap::new();
        let mut bytes = HashMap::new();
        for (name, view) in self.names.iter().map(String::as_str).zip(views) {
            match name {
                "workspace" | "mask" => _ = bytes.insert(name, view.typed::<u8>()?),
                "amax" | "d_scale" | "static_scale" | "beta" => _ = floats.insert(name, view.typed::<f32>()?),
                _ => _ = args.insert(name, view.into()),
            }
        }
        let mut operands = Operands { args, formats: &self.formats };
        let mut mask = bytes.remove("mask");
        let amax = floats.remove("amax");
        let workspace = bytes.remove("workspace");
        let job = match op {
            "dequantize" => dequantize(operands.matrix("a")?).to(operands.take("d")?),
            "add_rms_norm" => {
                let args = [operands.take("x")?, operands.take("residual")?, operands.take("gain")?];
                quantize(add_rms_norm::op().lazy(args)).to(operands.matrix("d")?)
            }
            "quantize" => {
                let call = quantize(operands.take("a")?);
                floats
                    .get("static_scale")
                    .into_iter()
                    .fold(call, |call, scale| call.tensor_scale(scale.view()))
                    .to(operands.matrix("d")?)
            }
            _ => {
                let mut call = matmul(operands.matrix("a")?, operands.matrix("b")?);
                if let Some(beta) = floats.get("beta") {
                    call = call.add(beta.view(), operands.take("c")?);
                }
                call = operands.take("bias").into_iter().fold(call, |call, bias| call.bias(bias));
                call = match self.activation.as_deref() {
                    Some("relu") => mask.take().into_iter().fold(call.relu(), |call, mask| call.mask(mask)),
                    Some("gelu") => {
                        operands.take("aux").into_iter().fold(call.gelu(), |call, aux| call.aux(aux))
                    }
                    Some("dgelu") => call.dgelu(operands.take("aux")?),
                    Some("swiglu") => call.swiglu(Gating::Halves),
                    Some("interleaved swiglu") => call.swiglu(Gating::Interleaved),
                    _ => call,
                };
                call = operands.take("offsets").into_iter().fold(call, Matmul::grouped);
                call = operands.take("rows").into_iter().fold(call, Matmul::gather);
                call = operands.take("bias_gradient_a").into_iter().fold(call, Matmul::bias_gradient_a);
                call = operands.take("bias_gradient_b").into_iter().fold(call, Matmul::bias_gradient_b);
                call = if self.tf32 { call.tf32() } else { call };
                call = amax.into_iter().fold(call, |call, amax| call.amax(amax));
                call = floats.get("d_scale").into_iter().fold(call, |call, scale| call.d_scale(scale.view()));
                if self.portable { call.portable() } else { call }.to(operands.matrix("d")?)
            }
        };
        Ok(job.workspace(workspace.ok_or("the workspace is missing")?).run()?)
    }
}
