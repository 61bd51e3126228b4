//! Two linear layers with 8-bit activations and 4-bit weights. The first GEMM adds its bias, applies GELU and
//! quantises in one kernel, so the hidden layer is never stored as floats.

use kernsmith::gemm::{Format, Quantized, dequantize, matmul, quantize};
use kernsmith::{DType, Device, Result};

const TOKENS: usize = 16;
const WIDTH: usize = 128;
const HIDDEN: usize = 256;

fn main() -> Result<()> {
    let device = Device::best()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = |count| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<f32>>();
    let biases = sample(HIDDEN);
    let bias = device.upload(&biases, [HIDDEN])?;
    let mut matrix = |rows, columns, format| {
        quantize(&device.upload(&sample(rows * columns), [rows, columns])?).run(format)
    };
    let x = matrix(TOKENS, WIDTH, Format::MXFP8)?;
    let up = matrix(HIDDEN, WIDTH, Format::NVFP4)?;
    let down = matrix(WIDTH, HIDDEN, Format::NVFP4)?;

    let hidden = matmul(&x, &up).bias(&bias).gelu().run_quantized(Format::MXFP8)?;
    let y = matmul(&hidden, &down).run(DType::F32)?.typed::<f32>()?;

    // Each layer against plain Rust on its own inputs. e4m3 rounds by up to a sixteenth.
    let gelu = |x: f32| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x.powi(3))).tanh());
    let sums = product(&x, &up)?.into_iter().zip(biases.iter().cycle());
    let activated: Vec<f32> = sums.map(|(sum, bias)| gelu(sum + bias)).collect();
    assert!(relative_error(&floats(&hidden)?, &activated) < 1.0 / 16.0);
    assert!(relative_error(&y.to_vec()?, &product(&hidden, &down)?) < 1e-3);
    println!("{:?} through {} {:?} to {:?} on {device}", x.shape(), hidden.format, hidden.shape(), y.shape());
    Ok(())
}

fn floats(matrix: &Quantized) -> Result<Vec<f32>> {
    dequantize(matrix).run(DType::F32)?.typed()?.to_vec()
}

fn product(x: &Quantized, w: &Quantized) -> Result<Vec<f32>> {
    let depth = x.shape()[1];
    let x = floats(x)?;
    let w = floats(w)?;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    Ok(x.chunks(depth).flat_map(|row| w.chunks(depth).map(move |weights| dot(row, weights))).collect())
}

fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let error: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|b| b * b).sum::<f32>()).sqrt()
}
