//! Generates tokens, each by one replay of a graph.

use anyhow::{Result, bail, ensure};
use kernsmith::{Graph, Tensor};

use crate::Model;
use crate::model::Context;
use crate::ops::sample;

/// A prompt is read in pieces of this many tokens, which bounds the memory of its activations.
const PROMPT_CHUNK: usize = 2048;

/// How a token is drawn from its logits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// 0 always takes the likeliest.
    pub temperature: f32,
    /// The same seed gives the same text.
    pub seed: u64,
}

/// The tokens that follow a prompt.
pub struct Generator {
    /// Takes `token` through the model, and replaces it by the next.
    step: Graph,
    token: Tensor<i64>,
    first_logits: Tensor<f32>,
    later_logits: Tensor<f32>,
    given: usize,
    count: usize,
}

impl Generator {
    /// Reads the prompt, and makes room for `count` more tokens.
    pub fn new(model: &Model, prompt: &[u32], count: usize, sampling: Sampling) -> Result<Generator> {
        let limit = model.config().max_position_embeddings;
        ensure!(!prompt.is_empty(), "the prompt has no tokens");
        ensure!(
            prompt.len().saturating_add(count) <= limit,
            "{} tokens of prompt and {count} more are over the model's {limit}",
            prompt.len()
        );
        ensure!(
            sampling.temperature >= 0.0 && sampling.temperature.is_finite(),
            "the temperature must be finite, and 0 or more"
        );

        let device = model.device();
        let mut context = model.context(prompt.len() + count)?;
        let prompt =
            device.upload(&Vec::from_iter(prompt.iter().map(|&id| i64::from(id))), [prompt.len()])?;
        let mut token = device.zeros([1])?;
        let mut first_logits = device.zeros([0])?;
        for start in (0..prompt.shape()[0]).step_by(PROMPT_CHUNK) {
            let end = prompt.shape()[0].min(start + PROMPT_CHUNK);
            first_logits = model.forward(&mut context, prompt.view().slice(0, start..end)?)?;
        }
        sampling.draw(&first_logits, &context, &mut token)?;

        let mut later_logits = device.zeros([0])?;
        let step = device.capture(|| {
            later_logits = model.forward(&mut context, token.view())?;
            sampling.draw(&later_logits, &context, &mut token)
        })?;
        Ok(Generator { step, token, first_logits, later_logits, given: 0, count })
    }

    /// Those that the last token was drawn from.
    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(if self.given > 1 { &self.later_logits } else { &self.first_logits }.to_vec()?)
    }

    fn advance(&mut self) -> Result<u32> {
        self.given += 1;
        if self.given > 1 {
            self.step.launch()?;
        }
        let Ok(token) = self.token.to_vec()?[0].try_into() else {
            self.count = self.given;
            bail!("the model gave NaN among the logits of token {}", self.given);
        };
        Ok(token)
    }
}

impl Iterator for Generator {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        (self.given < self.count).then(|| self.advance())
    }
}

impl Sampling {
    /// The context's length is the noise's offset, so each replay draws anew.
    fn draw(self, logits: &Tensor<f32>, context: &Context, token: &mut Tensor<i64>) -> kernsmith::Result<()> {
        sample::into(logits, self.temperature, self.seed, &context.length, token)
    }
}
