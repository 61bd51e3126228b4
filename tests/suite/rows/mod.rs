//! Row ops.

mod catalog;
mod language;
#[cfg(feature = "gemm")]
mod quantizing;
mod refusals;
mod spreads;
mod text;

use fastrand::Rng;

fn random(seed: u64, count: usize) -> Vec<f32> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(|_| 8.0 * rng.f32() - 4.0).collect()
}

/// Within `tolerance` of the larger of 1 and each expected size. NaN and infinities must match.
#[track_caller]
fn assert_close<T: Copy + Into<f64>>(found: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (position, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let found: f64 = found.into();
        let is_close = match expected.is_finite() {
            true => (found - expected).abs() <= tolerance * expected.abs().max(1.0),
            false => found == expected || found.is_nan() && expected.is_nan(),
        };
        assert!(is_close, "{found} at {position}, where {expected} is expected");
    }
}
