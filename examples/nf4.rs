//! A weight format of your own: NF4, from "QLoRA" (Dettmers and others, 2023).
//!
//! One op says what a block's bytes mean, and it is compiled into the kernels that multiply and dequantise.

use kernsmith::gemm::{Quantized, block_format, dequantize, matmul};
use kernsmith::{DType, Device, Result, bf16, op};

/// Quantiles of the normal distribution, scaled to reach 1.
const LEVELS: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_04,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];
const BLOCK_LENGTH: usize = 64;
const BLOCK_BYTES: usize = 4 + BLOCK_LENGTH / 2;

/// A block is an `f32` scale, and then a nibble for each weight, the first in the high half of its byte.
#[op]
fn nf4(block: &[u8], position: u32) -> f32 {
    let bits = block[0] as u32 | (block[1] as u32) << 8 | (block[2] as u32) << 16 | (block[3] as u32) << 24;
    let byte = block[4 + position / 2];
    let code = if position % 2 == 0 { byte >> 4 } else { byte & 15 };
    LEVELS[code] * f32::from_bits(bits)
}

fn encode(weights: &[f32]) -> Vec<u8> {
    let scale = weights.iter().fold(f32::MIN_POSITIVE, |largest, weight| largest.max(weight.abs()));
    let code = |weight: f32| {
        LEVELS.windows(2).filter(|pair| weight / scale > pair[0].midpoint(pair[1])).count() as u8
    };
    let codes = weights.chunks(2).map(|pair| code(pair[0]) << 4 | code(pair[1]));
    scale.to_le_bytes().into_iter().chain(codes).collect()
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let [n, k] = [128, 256];
    let weights: Vec<f32> = (0..n * k).map(|position| (position as f32).sin()).collect();
    let bytes: Vec<u8> = weights.chunks(BLOCK_LENGTH).flat_map(encode).collect();

    let format = block_format(nf4::op(), BLOCK_LENGTH, BLOCK_BYTES)?;
    let w = Quantized::from_blocks(format, device.upload(&bytes, [n, format.stored_columns(k)])?)?;
    let restored = dequantize(&w).run(DType::F32)?.typed::<f32>()?.to_vec()?;
    let error =
        weights.iter().zip(&restored).map(|(weight, restored)| (weight - restored).abs()).fold(0.0, f32::max);
    println!("{n} x {k} weights in {} bytes, each within {error:.2}", bytes.len());

    let x: Vec<bf16> = weights[..k].iter().copied().map(bf16::from_f32).collect();
    let y = matmul(&device.upload(&x, [1, k])?, &w).run(DType::F32)?.typed::<f32>()?.to_vec()?;
    let exact: f32 = weights[..k].iter().map(|weight| weight * weight).sum();
    println!("the first row times itself is {:.1}, and unquantised {exact:.1}", y[0]);
    assert!((y[0] - exact).abs() < 0.03 * exact);
    Ok(())
}
