use crate::{Float, op};

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
const ROUNDS: u32 = 10;

/// 128 random bits: Philox4x32-10, with `seed` as its key and `index` and `offset` as its counter. It is for ops of your own to call.
#[op]
pub fn philox(seed: u64, offset: u64, index: u64) -> (u32, u32, u32, u32) {
    let (mut key0, mut key1) = halves(seed);
    let (mut a, mut b) = halves(index);
    let (mut c, mut d) = halves(offset);
    for _ in 0..ROUNDS {
        let (low_a, high_a) = halves(a as u64 * MULTIPLIERS[0]);
        let (low_c, high_c) = halves(c as u64 * MULTIPLIERS[1]);
        (a, b, c, d) = (high_c ^ b ^ key0, low_c, high_a ^ d ^ key1, low_a);
        key0 += KEY_STEPS[0];
        key1 += KEY_STEPS[1];
    }
    (a, b, c, d)
}

#[op]
fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// From 0 to below 1, with as many random digits as `T` is computed with.
#[op]
fn fraction<T: Float>(high: u32, low: u32) -> T {
    const SPARE_OF_F32: u32 = u32::BITS - f32::MANTISSA_DIGITS;
    const SPARE_OF_F64: u32 = u64::BITS - f64::MANTISSA_DIGITS;
    const STEP_OF_F64: f64 = f64::EPSILON / 2.0;
    if T::BITS == 64 {
        T::unrounded(((high as u64) << 32 | low as u64) >> SPARE_OF_F64) * T::unrounded(STEP_OF_F64)
    } else {
        T::unrounded(high >> SPARE_OF_F32) * T::unrounded(f32::EPSILON / 2.0)
    }
}

/// Random numbers from 0 to below 1, as in `uniform::into(seed, offset, &mut out)`. Give each call a new `offset`.
#[op]
pub fn uniform<T: Float>(seed: u64, offset: u64, #[index] index: u64) -> T {
    let (high, low, _, _) = philox(seed, offset, index);
    // A narrow float would round the greatest up to 1.
    let steps = 2.0 / T::EPSILON;
    (fraction::<T>(high, low) * steps).floor() / steps
}

/// Normal random numbers with mean 0 and variance 1, by the Box-Muller transform. It is called as [`uniform()`] is.
#[op]
pub fn normal<T: Float>(seed: u64, offset: u64, #[index] index: u64) -> T {
    const STEP: f64 = 1.0 / (1u128 << 64) as f64;
    let (high, low, angle_high, angle_low) = philox(seed, offset, index);
    // It is never 0, and the smallest keep all their digits, so the tails reach past 9 deviations.
    let tail = (T::unrounded((high as u64) << 32 | low as u64) + 0.5) * T::unrounded(STEP);
    (-2.0 * tail.ln()).sqrt() * (T::TAU * fraction::<T>(angle_high, angle_low)).cos()
}

/// 0 with probability `p`, and otherwise `x / (1 - p)`. The same call on a gradient drops the same elements.
/// A `p` that is no probability gives NaN.
#[op]
pub fn dropout<T: Float>(x: T, p: f32, seed: u64, offset: u64, #[index] index: u64) -> T {
    if !(0.0 <= p && p <= 1.0) {
        return T::NAN;
    }
    let (high, low, _, _) = philox(seed, offset, index);
    if fraction::<f32>(high, low) < p { 0.0 } else { x * (1.0 - T::unrounded(p)).recip() }
}
