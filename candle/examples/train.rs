//! Trains a transformer block twice from the same weights: in plain candle, and with our norm, activation and loss.
//!
//! `cargo run --release -p kernsmith-candle --example train`, with `--features cuda` for a GPU, where the block is larger.

use std::time::{Duration, Instant};

use candle_core::{D, Device, Result, Tensor, Var};
use candle_nn::{AdamW, Optimizer, loss, ops};
use kernsmith::{Float, catalog::silu, op};
use kernsmith_candle::{self as fused, ApplyOp};

const STEPS: usize = 20;
const HEADS: usize = 4;
const EPSILON: f32 = 1e-5;
const LEARNING_RATE: f64 = 1e-3;

#[op]
fn swiglu<T: Float>(gate: T, up: T) -> T {
    silu(gate) * up
}

/// What the two runs differ in.
struct Kernels {
    norm: fn(&Tensor, &Tensor, f32) -> Result<Tensor>,
    softmax: fn(&Tensor, D) -> Result<Tensor>,
    gate: fn(&Tensor, &Tensor) -> Result<Tensor>,
    loss: fn(&Tensor, &Tensor) -> Result<Tensor>,
}

/// candle's own fused norm and softmax give no gradients, so it trains with those that are made of steps.
const PLAIN: Kernels = Kernels {
    norm: ops::rms_norm_slow,
    softmax: ops::softmax,
    gate: |gate, up| gate.silu()? * up,
    loss: loss::cross_entropy,
};

const FUSED: Kernels = Kernels {
    norm: fused::rms_norm,
    softmax: fused::softmax,
    gate: |gate, up| gate.apply_op(&swiglu::op(), (up,)),
    loss: fused::cross_entropy,
};

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    tokens: usize,
    width: usize,
    vocabulary: usize,
}

struct Model {
    embedding: Var,
    gains: [Var; 3],
    /// The query, key, value and output.
    attention: [Var; 4],
    /// The gate, up and down.
    mlp: [Var; 3],
    /// It hides later tokens.
    mask: Tensor,
    sizes: Sizes,
}

impl Model {
    fn new(sizes: Sizes, device: &Device) -> Result<Model> {
        let Sizes { tokens, width, vocabulary, .. } = sizes;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut matrix = |rows: usize, columns: usize| {
            let values = (0..rows * columns).map(|_| (rng.f32() - 0.5) / (columns as f32).sqrt());
            Var::from_vec(values.collect(), (rows, columns), device)
        };
        let gain = || Var::ones(width, candle_core::DType::F32, device);
        let hidden =
            (0..tokens * tokens).map(|n| if n % tokens > n / tokens { f32::NEG_INFINITY } else { 0.0 });
        Ok(Model {
            embedding: matrix(vocabulary, width)?,
            gains: [gain()?, gain()?, gain()?],
            attention: [
                matrix(width, width)?,
                matrix(width, width)?,
                matrix(width, width)?,
                matrix(width, width)?,
            ],
            mlp: [matrix(4 * width, width)?, matrix(4 * width, width)?, matrix(width, 4 * width)?],
            mask: Tensor::from_vec(hidden.collect(), (tokens, tokens), device)?,
            sizes,
        })
    }

    fn variables(&self) -> Vec<Var> {
        [&self.embedding]
            .into_iter()
            .chain(&self.gains)
            .chain(&self.attention)
            .chain(&self.mlp)
            .cloned()
            .collect()
    }

    fn attend(&self, x: &Tensor, kernels: &Kernels) -> Result<Tensor> {
        let Sizes { batch, tokens, width, .. } = self.sizes;
        let [query, key, value, output] = &self.attention;
        let head_size = width / HEADS;
        let heads = |weight: &Var| {
            linear(x, weight)?.reshape((batch, tokens, HEADS, head_size))?.transpose(1, 2)?.contiguous()
        };
        let scores = (heads(query)?.matmul(&heads(key)?.t()?)? / (head_size as f64).sqrt())?;
        let weights = (kernels.softmax)(&scores.broadcast_add(&self.mask)?, D::Minus1)?;
        linear(&weights.matmul(&heads(value)?)?.transpose(1, 2)?.reshape(x.shape())?, output)
    }

    fn loss(&self, ids: &Tensor, labels: &Tensor, kernels: &Kernels) -> Result<Tensor> {
        let norm = |x: &Tensor, number: usize| (kernels.norm)(x, &self.gains[number], EPSILON);
        let [gate, up, down] = &self.mlp;
        let x = self.embedding.index_select(ids, 0)?;
        let x = (self.attend(&norm(&x, 0)?, kernels)? + x)?;
        let normed = norm(&x, 1)?;
        let x = (linear(&(kernels.gate)(&linear(&normed, gate)?, &linear(&normed, up)?)?, down)? + x)?;
        (kernels.loss)(&linear(&norm(&x, 2)?, &self.embedding)?, labels)
    }
}

fn linear(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.matmul(&weight.t()?)
}

/// Gives each step's loss, and the median time of one. The model learns that each token is followed by the next number.
fn train(sizes: Sizes, kernels: &Kernels, device: &Device) -> Result<(Vec<f32>, Duration)> {
    let model = Model::new(sizes, device)?;
    let mut optimizer = AdamW::new_lr(model.variables(), LEARNING_RATE)?;
    let ids = |first: usize| {
        let count = sizes.batch * sizes.tokens;
        Tensor::from_iter((first..first + count).map(|n| (n % sizes.vocabulary) as u32), device)
    };
    let [ids, labels] = [ids(0)?, ids(1)?];
    let mut losses = vec![];
    let mut times = vec![];
    for _ in 0..STEPS {
        let start = Instant::now();
        let loss = model.loss(&ids, &labels, kernels)?;
        optimizer.backward_step(&loss)?;
        losses.push(loss.to_scalar()?);
        device.synchronize()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok((losses, times[STEPS / 2]))
}

fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    let sizes = match device.is_cuda() {
        true => Sizes { batch: 8, tokens: 512, width: 512, vocabulary: 32000 },
        false => Sizes { batch: 2, tokens: 8, width: 32, vocabulary: 50 },
    };
    let (plain, plain_time) = train(sizes, &PLAIN, &device)?;
    let (ours, our_time) = train(sizes, &FUSED, &device)?;
    for (step, (plain, ours)) in plain.iter().zip(&ours).enumerate() {
        println!("step {step:2}: {plain:.5} in plain candle, {ours:.5} with kernsmith");
        assert!((plain - ours).abs() < 1e-3 * plain, "the losses have parted");
    }
    assert!(ours[STEPS - 1] < 0.95 * ours[0], "it has not learnt");
    println!("a step takes {plain_time:.1?} in plain candle, and {our_time:.1?} with kernsmith");
    Ok(())
}
