//! A small model with random weights, as files and as plain loops.

use std::collections::BTreeMap;
use std::path::Path;

use kernsmith::bf16;
use safetensors::tensor::{Dtype, TensorView};
use serde_json::json;

pub const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz .,:<>";
const WIDTH: usize = 64;
const HEADS: usize = 4;
const KEY_HEADS: usize = 2;
const SIZE: usize = 32;
const HIDDEN: usize = 96;
const THETA: f32 = 500.0;
const EPSILON: f32 = 1e-5;

pub struct Tiny {
    layers: usize,
    /// Each is a shape and its elements.
    tensors: BTreeMap<String, (Vec<usize>, Vec<bf16>)>,
}

impl Tiny {
    pub fn new(layers: usize) -> Tiny {
        let mut shapes = vec![
            ("model.embed_tokens".to_owned(), vec![LETTERS.len(), WIDTH]),
            ("lm_head".to_owned(), vec![LETTERS.len(), WIDTH]),
            ("model.norm".to_owned(), vec![WIDTH]),
        ];
        for layer in 0..layers {
            let parts = [
                ("input_layernorm", vec![WIDTH]),
                ("self_attn.q_proj", vec![HEADS * SIZE, WIDTH]),
                ("self_attn.k_proj", vec![KEY_HEADS * SIZE, WIDTH]),
                ("self_attn.v_proj", vec![KEY_HEADS * SIZE, WIDTH]),
                ("self_attn.o_proj", vec![WIDTH, HEADS * SIZE]),
                ("post_attention_layernorm", vec![WIDTH]),
                ("mlp.gate_proj", vec![HIDDEN, WIDTH]),
                ("mlp.up_proj", vec![HIDDEN, WIDTH]),
                ("mlp.down_proj", vec![WIDTH, HIDDEN]),
            ];
            shapes.extend(parts.map(|(part, shape)| (format!("model.layers.{layer}.{part}"), shape)));
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let tensors = shapes.into_iter().map(|(name, shape)| {
            let centre = if shape.len() == 1 { 1.0 } else { 0.0 };
            let elements =
                (0..shape.iter().product()).map(|_| bf16::from_f32(centre + 0.5 * rng.f32() - 0.25));
            (format!("{name}.weight"), (shape, elements.collect()))
        });
        Tiny { layers, tensors: tensors.collect() }
    }

    pub fn save(&self, folder: &Path) {
        let bytes =
            |elements: &[bf16]| Vec::from_iter(elements.iter().flat_map(|element| element.to_le_bytes()));
        let stored = Vec::from_iter(
            self.tensors.iter().map(|(name, (shape, elements))| (name, shape, bytes(elements))),
        );
        let views = stored
            .iter()
            .map(|(name, shape, bytes)| (name, TensorView::new(Dtype::BF16, shape.to_vec(), bytes).unwrap()));
        safetensors::serialize_to_file(views, None, &folder.join("model.safetensors")).unwrap();

        let config = json!({
            "model_type": "llama", "hidden_act": "silu", "num_hidden_layers": self.layers, "hidden_size": WIDTH,
            "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "head_dim": SIZE,
            "max_position_embeddings": 512, "rms_norm_eps": EPSILON, "rope_theta": THETA, "rope_scaling": null,
        });
        let vocabulary = BTreeMap::from_iter(LETTERS.chars().map(String::from).zip(0..));
        let tokenizer = json!({
            "version": "1.0", "added_tokens": [], "decoder": { "type": "Fuse" },
            "model": { "type": "BPE", "vocab": vocabulary, "merges": [] },
        });
        let settings = json!({ "chat_template": "{% for message in messages %}<{{ message.role }}>{{ message.content }}{% endfor %}:" });
        for (name, contents) in [("config", config), ("tokenizer", tokenizer), ("tokenizer_config", settings)]
        {
            std::fs::write(folder.join(format!("{name}.json")), contents.to_string()).unwrap();
        }
    }

    /// For each token, the logits of the next.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f32>> {
        let embedding = self.tensor("model.embed_tokens");
        let mut xs =
            Vec::from_iter(tokens.iter().map(|&token| embedding[token as usize * WIDTH..][..WIDTH].to_vec()));
        for layer in 0..self.layers {
            let name = |part: &str| format!("model.layers.{layer}.{part}");
            let (mut keys, mut values) = (vec![], vec![]);
            for (position, x) in xs.iter_mut().enumerate() {
                let normalized = self.normalize(&name("input_layernorm"), x);
                let [q, k, v] = ["q", "k", "v"]
                    .map(|part| self.multiply(&name(&format!("self_attn.{part}_proj")), &normalized));
                keys.push(rotate(&k, position));
                values.push(v);
                add(
                    x,
                    self.multiply(&name("self_attn.o_proj"), &attend(&rotate(&q, position), &keys, &values)),
                );

                let normalized = self.normalize(&name("post_attention_layernorm"), x);
                let [gate, up] =
                    ["mlp.gate_proj", "mlp.up_proj"].map(|part| self.multiply(&name(part), &normalized));
                let hidden =
                    Vec::from_iter(gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up));
                add(x, self.multiply(&name("mlp.down_proj"), &hidden));
            }
        }
        xs.iter().map(|x| self.multiply("lm_head", &self.normalize("model.norm", x))).collect()
    }

    fn tensor(&self, name: &str) -> Vec<f32> {
        self.tensors[&format!("{name}.weight")].1.iter().map(|element| element.to_f32()).collect()
    }

    fn multiply(&self, name: &str, x: &[f32]) -> Vec<f32> {
        self.tensor(name).chunks(x.len()).map(|row| dot(row, x)).collect()
    }

    fn normalize(&self, name: &str, x: &[f32]) -> Vec<f32> {
        let root = (dot(x, x) / WIDTH as f32 + EPSILON).sqrt();
        x.iter().zip(self.tensor(name)).map(|(x, gain)| x / root * gain).collect()
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(x: &mut [f32], more: Vec<f32>) {
    x.iter_mut().zip(more).for_each(|(x, more)| *x += more);
}

fn rotate(heads: &[f32], position: usize) -> Vec<f32> {
    let mut rotated = heads.to_vec();
    for head in rotated.chunks_mut(SIZE) {
        for pair in 0..SIZE / 2 {
            let (sin, cos) = (position as f32 * THETA.powf(-2.0 * pair as f32 / SIZE as f32)).sin_cos();
            let (a, b) = (head[pair], head[pair + SIZE / 2]);
            (head[pair], head[pair + SIZE / 2]) = (a * cos - b * sin, b * cos + a * sin);
        }
    }
    rotated
}

fn attend(q: &[f32], keys: &[Vec<f32>], values: &[Vec<f32>]) -> Vec<f32> {
    let mut mixed = vec![0.0; q.len()];
    for (head, (query, out)) in q.chunks(SIZE).zip(mixed.chunks_mut(SIZE)).enumerate() {
        let start = head / (HEADS / KEY_HEADS) * SIZE;
        let weights =
            Vec::from_iter(keys.iter().map(|key| (dot(query, &key[start..]) / (SIZE as f32).sqrt()).exp()));
        let total: f32 = weights.iter().sum();
        for (weight, value) in weights.iter().zip(values) {
            add(out, value[start..].iter().map(|value| weight / total * value).collect());
        }
    }
    mixed
}
