//! The weights and the forward pass.

use std::path::Path;

use indicatif::{ProgressBar, ProgressIterator};
use kernsmith::attention::{Attention, attention};
use kernsmith::gemm::{Checkpoint, Format, Gating, dequantize};
use kernsmith::index::index_copy;
use kernsmith::{DType, Device, Result, Tensor, View, bf16, catalog};

use crate::Config;
use crate::ops::{normalize, positions_after, rotate};
use crate::weight::{Loader, Weight};

/// A model's weights on a device.
pub struct Model {
    config: Config,
    embedding: Weight,
    layers: Vec<Layer>,
    last_gain: Tensor<f32>,
    /// None if it is the embedding.
    head: Option<Weight>,
    frequencies: Tensor<f32>,
}

struct Layer {
    attention_gain: Tensor<f32>,
    qkv: Weight,
    output: Weight,
    mlp_gain: Tensor<f32>,
    gate_up: Weight,
    down: Weight,
}

/// What a model has seen of one sequence.
pub struct Context {
    /// How many tokens. It is on the device, so that one graph serves every step.
    pub length: Tensor<u64>,
    /// For each layer, `[capacity, heads, size]`, with the heads of keys and then those of values.
    caches: Vec<Tensor<bf16>>,
}

impl Model {
    /// Loads a folder's weights as they are, or quantises them to a format. The bar counts layers.
    pub fn load(
        device: &Device,
        folder: &Path,
        format: Option<Format>,
        bar: ProgressBar,
    ) -> anyhow::Result<Model> {
        let config = Config::read(folder)?;
        let loader = Loader { checkpoint: Checkpoint::open(folder)?, device, format };
        bar.set_length(config.num_hidden_layers as u64);
        let layers = (0..config.num_hidden_layers)
            .progress_with(bar)
            .map(|number| Layer::load(&loader, &config, number));
        let frequencies = config.frequencies();
        let has_head = !config.tie_word_embeddings || loader.checkpoint.shape("lm_head.weight").is_some();
        Ok(Model {
            layers: layers.collect::<anyhow::Result<_>>()?,
            embedding: loader.weight(["model.embed_tokens".into()])?,
            last_gain: loader.gain("model.norm")?,
            head: has_head.then(|| loader.weight(["lm_head".into()])).transpose()?,
            frequencies: device.upload(&frequencies, [frequencies.len()])?,
            config,
        })
    }

    /// What its `config.json` says.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn device(&self) -> &Device {
        self.frequencies.device()
    }

    /// An empty one, with room for this many tokens.
    pub(crate) fn context(&self, capacity: usize) -> Result<Context> {
        let shape = [capacity, 2 * self.config.key_heads(), self.config.head_size()];
        let caches = self.layers.iter().map(|_| self.device().zeros(shape)).collect::<Result<_>>()?;
        Ok(Context { length: self.device().zeros([1])?, caches })
    }

    /// Adds some tokens to a context, and gives the logits of the next one as `[1, vocabulary]`.
    pub(crate) fn forward(&self, context: &mut Context, tokens: View<i64>) -> Result<Tensor<f32>> {
        let count = tokens.shape()[0];
        let mut scratch = Scratch::new(self, count)?;
        positions_after::into(&context.length, &mut scratch.positions)?;
        catalog::add::assign(&mut context.length, count as u64)?;

        let epsilon = self.config.rms_norm_eps;
        let mut x: Tensor<f32> =
            dequantize(self.embedding.matrix()).gather(tokens).run(DType::F32)?.typed()?;
        for (layer, cache) in self.layers.iter().zip(&mut context.caches) {
            let qkv = layer.qkv.apply(&normalize(&x, &layer.attention_gain, epsilon)?).run(DType::F32)?;
            let mixed = self.attend(qkv.typed()?, &context.length, cache, &mut scratch)?;
            layer.output.apply(mixed).accumulate(1f32).to(&mut x).run()?;

            let normalized = normalize(&x, &layer.mlp_gain, epsilon)?;
            let hidden = layer.gate_up.apply(&normalized).swiglu(Gating::Halves).run(DType::BF16)?;
            layer.down.apply(&hidden).accumulate(1f32).to(&mut x).run()?;
        }
        let last = normalize(x.view().slice(0, count - 1..)?, &self.last_gain, epsilon)?;
        self.head.as_ref().unwrap_or(&self.embedding).apply(&last).run(DType::F32)?.typed()
    }

    /// Rotates the projections, stores the keys and values, and gives the heads' results side by side.
    fn attend<'s>(
        &self,
        qkv: Tensor<f32>,
        length: &Tensor<u64>,
        cache: &mut Tensor<bf16>,
        Scratch { positions, rotated, mixed }: &'s mut Scratch,
    ) -> Result<View<'s, bf16>> {
        let heads = self.config.num_attention_heads;
        let key_heads = self.config.key_heads();
        let qkv = qkv.reshape(rotated.shape())?;
        rotate::into(&qkv, &*positions, &self.frequencies, (heads + key_heads) as u64, &mut *rotated)?;
        // No position repeats, so they need no order.
        index_copy(&mut *cache, &*positions, rotated.view().slice(1, heads..)?, 0).atomic().run()?;

        let q = by_head(rotated.view().slice(1, ..heads)?)?;
        let k = by_head(cache.view().slice(1, ..key_heads)?)?;
        let v = by_head(cache.view().slice(1, key_heads..)?)?;
        let call = self.config.window().into_iter().fold(attention(q, k, v).causal(), Attention::window);
        call.lengths(length).to(mixed.view_mut().transpose(0, 1)?.unsqueeze(0)?).run()?;
        mixed.view().reshape([qkv.shape()[0], heads * self.config.head_size()])
    }
}

/// What every layer of one pass uses in turn. Each has an entry for each token.
struct Scratch {
    positions: Tensor<u64>,
    /// The heads of queries, of keys and of values.
    rotated: Tensor<bf16>,
    /// What attention gives for each head.
    mixed: Tensor<bf16>,
}

impl Scratch {
    fn new(model: &Model, tokens: usize) -> Result<Scratch> {
        let (device, config) = (model.device(), model.config());
        let heads = |count| device.zeros([tokens, count, config.head_size()]);
        Ok(Scratch {
            positions: device.zeros([tokens])?,
            rotated: heads(config.all_heads())?,
            mixed: heads(config.num_attention_heads)?,
        })
    }
}

/// `[tokens, heads, size]` as a batch of one `[heads, tokens, size]`.
fn by_head(view: View<bf16>) -> Result<View<bf16>> {
    view.transpose(0, 1)?.unsqueeze(0)
}

impl Layer {
    fn load(loader: &Loader, config: &Config, number: usize) -> anyhow::Result<Layer> {
        let name = |part: &str| format!("model.layers.{number}.{part}");
        let qkv = loader.weight(["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"].map(name))?;
        let (rows, stated) = (qkv.matrix().shape()[0], config.all_heads() * config.head_size());
        anyhow::ensure!(
            rows == stated,
            "the heads in config.json need {stated} rows of projections, and layer {number} has {rows}"
        );
        Ok(Layer {
            attention_gain: loader.gain(&name("input_layernorm"))?,
            qkv,
            output: loader.weight([name("self_attn.o_proj")])?,
            mlp_gain: loader.gain(&name("post_attention_layernorm"))?,
            gate_up: loader.weight(["mlp.gate_proj", "mlp.up_proj"].map(name))?,
            down: loader.weight([name("mlp.down_proj")])?,
        })
    }
}
