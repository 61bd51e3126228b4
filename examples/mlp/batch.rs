//! Random tokens and a random router, and how far a pass over them is from the reference.

use fastrand::Rng;
use kernsmith::{Device, Result, Tensor, bf16};

use super::layer::Layer;
use super::pass::Choices;

/// Rounding to `bf16` costs 0.2%, and an activation that lies between two quantised values may go to either.
pub const TOLERANCE: f64 = 0.01;

pub struct Batch {
    pub x: Vec<bf16>,
    /// How many experts each token has.
    pub each: usize,
    pub experts: Vec<u32>,
    pub weights: Vec<f32>,
    width: usize,
}

impl Batch {
    pub fn new(layer: &Layer, tokens: usize, random: &mut Rng) -> Batch {
        let [width, _] = layer.widths();
        let experts = layer.experts().unwrap_or(1) as u32;
        let each = experts.min(2) as usize;
        Batch {
            x: (0..tokens * width).map(|_| bf16::from_f32(2.0 * random.f32() - 1.0)).collect(),
            each,
            experts: (0..tokens).flat_map(|_| random.choose_multiple(0..experts, each)).collect(),
            weights: (0..tokens * each)
                .map(|_| if layer.experts().is_some() { random.f32() } else { 1.0 })
                .collect(),
            width,
        }
    }

    /// Its first tokens, their choices, and room for their outputs.
    pub fn upload(&self, device: &Device, tokens: usize) -> Result<(Tensor<bf16>, Choices, Tensor<bf16>)> {
        let shape = [tokens, self.width];
        let chosen = [tokens, self.each];
        let choices = Choices {
            experts: device.upload(&self.experts[..tokens * self.each], chosen)?,
            weights: device.upload(&self.weights[..tokens * self.each], chosen)?,
        };
        Ok((device.upload(&self.x[..tokens * self.width], shape)?, choices, device.zeros(shape)?))
    }

    /// What the layer should give, from every expert's output for every token.
    pub fn expected(&self, outputs: &[Vec<f64>]) -> Vec<f64> {
        let element = |at: usize| {
            let choices = at / self.width * self.each..(at / self.width + 1) * self.each;
            choices.map(|i| f64::from(self.weights[i]) * outputs[self.experts[i] as usize][at]).sum()
        };
        (0..self.x.len()).map(element).collect()
    }
}

pub fn relative_error(found: &[bf16], expected: &[f64]) -> f64 {
    let error: f64 = found.iter().zip(expected).map(|(a, b)| (a.to_f64() - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}
