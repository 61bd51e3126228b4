//! The ops that a model needs beside products and attention.

use kernsmith::catalog::{rms_norm, uniform};
use kernsmith::{Row, bf16, op};

/// The residual stream is kept in `f32`, and products take `bf16`.
#[op]
pub fn normalize(x: Row<f32>, gain: Row<f32>, epsilon: f32) -> Row<bf16> {
    rms_norm(x, gain, epsilon) as bf16
}

/// Those of the tokens that follow `length` others.
#[op]
pub fn positions_after(length: u64, #[index] token: u64) -> u64 {
    length + token
}

/// Rotary embedding of `[tokens, heads, size]`, where a column pairs with the one half a head away. The heads of
/// values come last, and are only rounded.
#[op]
pub fn rotate(
    heads: &[[[f32]]],
    positions: &[u64],
    frequencies: &[f32],
    first_value_head: u64,
    #[index(0)] token: u64,
    #[index(1)] head: u64,
    #[index(2)] column: u64,
) -> bf16 {
    let own = heads[token][head][column];
    if head >= first_value_head {
        return own as bf16;
    }
    let half = frequencies.len() as u64;
    let other =
        if column < half { -heads[token][head][column + half] } else { heads[token][head][column - half] };
    let angle = positions[token] as f32 * frequencies[column % half];
    (own * angle.cos() + other * angle.sin()) as bf16
}

/// Draws from the softmax of `logits / temperature`, by adding Gumbel noise and taking the greatest. At 0 it is greedy.
/// It gives -1 if a logit is NaN.
#[op]
pub fn sample(logits: Row<f32>, temperature: f32, seed: u64, step: u64) -> i64 {
    let drawn = perturb(logits, temperature, seed, step, logits.positions()).argmax();
    if logits.max().is_nan() { -1 } else { drawn }
}

#[op]
fn perturb(logit: f32, temperature: f32, seed: u64, step: u64, token: u64) -> f32 {
    if temperature == 0.0 {
        return logit;
    }
    let chance: f32 = uniform(seed, step, token);
    logit - temperature * (-chance.ln()).ln()
}
