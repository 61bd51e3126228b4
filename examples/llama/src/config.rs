//! A model's `config.json`.

use std::f32::consts::TAU;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::files::read_json;

const MODEL_TYPES: [&str; 3] = ["llama", "mistral", "qwen2"];
const DEFAULT_ROPE_THETA: f32 = 10_000.0;

/// What a forward pass depends on, under the names that transformers gives it.
#[derive(Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Config {
    model_type: String,
    pub num_hidden_layers: usize,
    pub hidden_size: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    hidden_act: String,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    rope_theta: Option<f32>,
    rope_parameters: Option<Rope>,
    rope_scaling: Option<Rope>,
}

/// How rotary embeddings are stretched for a long context.
#[derive(Debug, Deserialize)]
struct Rope {
    rope_theta: Option<f32>,
    #[serde(flatten)]
    stretch: Stretch,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum Stretch {
    Default,
    Llama3 { factor: f32, low_freq_factor: f32, high_freq_factor: f32, original_max_position_embeddings: f32 },
}

impl Config {
    /// It refuses a model that this program would get wrong.
    pub fn read(folder: &Path) -> Result<Config> {
        #[derive(Deserialize)]
        struct Kind {
            model_type: String,
        }
        let path = folder.join("config.json");
        let Kind { model_type } = read_json(&path)?;
        ensure!(
            MODEL_TYPES.contains(&&*model_type),
            "the model's type is {model_type}, and must be one of {MODEL_TYPES:?}"
        );
        let config: Config = read_json(&path)?;
        ensure!(config.hidden_act == "silu", "the activation is {}, and must be silu", config.hidden_act);
        ensure!(config.num_attention_heads > 0, "the model has no heads");
        if config.model_type == "qwen2" && config.use_sliding_window == Some(true) {
            bail!("a window in only some layers is not supported");
        }
        Ok(config)
    }

    /// Of keys, and of values.
    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    /// Of queries, keys and values together.
    pub fn all_heads(&self) -> usize {
        self.num_attention_heads + 2 * self.key_heads()
    }

    /// The columns of one head.
    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// How many keys a query sees, if not all.
    pub fn window(&self) -> Option<usize> {
        self.sliding_window.filter(|_| self.model_type == "mistral")
    }

    /// The radians by which each pair of a head's columns turns from one position to the next.
    pub fn frequencies(&self) -> Vec<f32> {
        let rope = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref());
        let theta = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(DEFAULT_ROPE_THETA);
        let pairs = self.head_size() / 2;
        let plain = (0..pairs).map(|pair| theta.powf(pair as f32 / pairs as f32).recip());
        plain.map(|frequency| rope.map_or(frequency, |rope| rope.stretch.apply(frequency))).collect()
    }
}

impl Stretch {
    /// Llama 3 slows the pairs that turn seldom within its first context, and leaves those that turn often.
    fn apply(&self, frequency: f32) -> f32 {
        let Stretch::Llama3 { factor, low_freq_factor, high_freq_factor, original_max_position_embeddings } =
            self
        else {
            return frequency;
        };
        let turns = original_max_position_embeddings * frequency / TAU;
        let kept = ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    }
}
