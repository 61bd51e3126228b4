//! A linear layer with quantised weights.

use std::sync::Arc;

use candle_core::{D, DType, Module, Result, Tensor};
use kernsmith::gemm::{Format, Quantized, dequantize, matmul, quantize};

use crate::Wrap;
use crate::autograd::{attach, constant, is_tracked};
use crate::memory::{Input, Output, device_of};

/// `x @ weight.t() + bias`, where the weights stay quantised and are decoded as they are multiplied.
///
/// The weights are frozen. Gradients reach `x` and the bias, so layers beside it and before it can be trained.
#[derive(Clone, Debug)]
pub struct QuantizedLinear {
    weight: Arc<Quantized>,
    bias: Option<Tensor>,
}

impl QuantizedLinear {
    /// Quantises weights of `[outputs, inputs]`.
    pub fn new(weight: &Tensor, bias: Option<Tensor>, format: Format) -> Result<QuantizedLinear> {
        weight.dims2()?;
        let device = device_of(weight.device())?;
        let weight = quantize(Input::of(weight)?.view(&device)?).run(format).wrap()?;
        Ok(QuantizedLinear::from_quantized(weight, bias))
    }

    /// Takes weights that are on the inputs' [device](crate::device_of), as from a checkpoint.
    pub fn from_quantized(weight: Quantized, bias: Option<Tensor>) -> QuantizedLinear {
        QuantizedLinear { weight: Arc::new(weight), bias }
    }

    /// The weights as floats, like those of `x`.
    fn dequantized(&self, x: &Tensor) -> Result<Tensor> {
        let device = device_of(x.device())?;
        let dtype = Input::of(x)?.view(&device)?.dtype();
        // SAFETY: it is all written next.
        let mut weight = unsafe { Output::new(x.device(), dtype, &self.weight.shape())? };
        dequantize(&*self.weight).to(weight.view(&device)?).run().wrap()?;
        Ok(constant(weight))
    }

    fn input_gradient(&self, gradient: &Tensor) -> Result<Tensor> {
        // candle multiplies no bf16 on the CPU.
        let factor = if gradient.device().is_cpu() { widened(gradient)? } else { gradient.clone() };
        factor.matmul(&self.dequantized(&factor)?)?.to_dtype(gradient.dtype())
    }

    fn product(&self, rows: &Tensor) -> Result<Output> {
        let device = device_of(rows.device())?;
        let input = Input::of(rows)?;
        let bias = self.bias.as_ref().map(Input::of).transpose()?;
        let view = input.view(&device)?;
        // SAFETY: the product writes all of it.
        let mut output =
            unsafe { Output::new(rows.device(), view.dtype(), &[rows.dim(0)?, self.weight.shape()[0]])? };
        let mut product = matmul(view, &*self.weight);
        if let Some(bias) = &bias {
            product = product.bias(bias.view(&device)?);
        }
        product.to(output.view(&device)?).run().wrap()?;
        Ok(output)
    }
}

/// In `f32` at least.
fn widened(x: &Tensor) -> Result<Tensor> {
    x.to_dtype(if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 })
}

impl Module for QuantizedLinear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let width = x.dim(D::Minus1)?;
        let batch = &x.dims()[..x.rank() - 1];
        let rows = x.reshape((batch.iter().product::<usize>(), width))?;
        let output = self.product(&rows)?;

        let bias = self.bias.clone().filter(is_tracked);
        let tracks_x = is_tracked(&rows);
        let inputs: Vec<Tensor> = tracks_x.then_some(rows).into_iter().chain(bias.clone()).collect();
        let layer = self.clone();
        let y = attach(output, &inputs, move |gradient| {
            let of_x = tracks_x.then(|| layer.input_gradient(gradient));
            let of_bias = bias.as_ref().map(|bias| widened(gradient)?.sum(0)?.to_dtype(bias.dtype()));
            of_x.into_iter().chain(of_bias).collect()
        })?;
        y.reshape([batch, &y.dims()[1..]].concat())
    }
}
