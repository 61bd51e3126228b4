//! A linear layer as it is held on the device.

use anyhow::{Context, Result};
use kernsmith::gemm::{Checkpoint, Format, Linear, Matmul, Matrix, Quantized, dequantize, matmul, quantize};
use kernsmith::{DType, Device, Tensor, catalog};

/// Reads a checkpoint onto a device.
pub struct Loader<'a> {
    pub checkpoint: Checkpoint<'a>,
    pub device: &'a Device,
    /// What the weights are quantised to, if anything.
    pub format: Option<Format>,
}

pub struct Weight {
    values: Values,
    bias: Option<Tensor<f32>>,
}

enum Values {
    Plain(Tensor),
    Quantized(Box<Quantized>),
}

impl Loader<'_> {
    /// These projections, one above the other.
    pub fn weight<const COUNT: usize>(&self, names: [String; COUNT]) -> Result<Weight> {
        let Linear { weight, bias, .. } = self.checkpoint.linear(self.device, &names)?;
        let is_plain = weight.format == Format::plain(weight.format.code());
        let plain = || dequantize(&weight).run(DType::BF16);
        let values = match self.format {
            Some(format) => {
                let quantized = quantize(&plain()?).run(format);
                Values::Quantized(quantized.with_context(|| format!("cannot quantise {}", names[0]))?.into())
            }
            None if is_plain => Values::Plain(plain()?),
            None => Values::Quantized(weight.into()),
        };
        Ok(Weight { values, bias })
    }

    pub fn gain(&self, name: &str) -> Result<Tensor<f32>> {
        let stored = self.checkpoint.tensor(self.device, &format!("{name}.weight"))?;
        let widen = catalog::cast::op().with_types([stored.dtype(), DType::F32])?;
        Ok(widen.call([(&stored).into()])?.remove(0).typed()?)
    }
}

impl Weight {
    pub fn matrix(&self) -> Matrix<'_> {
        match &self.values {
            Values::Plain(values) => values.into(),
            Values::Quantized(values) => values.as_ref().into(),
        }
    }

    /// The layer's output for `x`, to which an epilogue can be added.
    pub fn apply<'a>(&'a self, x: impl Into<Matrix<'a>>) -> Matmul<'a> {
        self.bias.iter().fold(matmul(x, self.matrix()), Matmul::bias)
    }
}
