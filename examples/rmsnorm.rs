//! RMSNorm in two kernels: a reduction with an op fused in front, and an op that broadcasts its result.

use kernsmith::{Device, Float, Result, bf16, op, reduce};

const ROWS: usize = 8;
const WIDTH: usize = 1024;
const EPSILON: f32 = 1e-6;

#[op]
fn square<T: Float>(x: T) -> f32 {
    x as f32 * x as f32
}

#[op]
fn normalize<T: Float>(x: T, gain: T, sum_of_squares: f32, width: f32) -> T {
    (x as f32 / (sum_of_squares / width + EPSILON).sqrt() * gain as f32) as T
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let values: Vec<bf16> =
        (0..ROWS * WIDTH).map(|at| bf16::from_f32((at as f32).sin() * at as f32)).collect();
    let gains: Vec<bf16> = (0..WIDTH).map(|at| bf16::from_f32(1.0 + at as f32 / WIDTH as f32)).collect();
    let x = device.upload(&values, [ROWS, WIDTH])?;
    let gain = device.upload(&gains, [WIDTH])?;

    // The squares are never stored.
    let sums = reduce::sum(square::lazy(&x)).over([1]).keep_dims().run()?;
    let y = normalize(&x, &gain, &sums, WIDTH as f32)?;

    for (row, results) in values.chunks(WIDTH).zip(y.to_vec()?.chunks(WIDTH)) {
        let rms = (row.iter().map(|x| x.to_f64().powi(2)).sum::<f64>() / WIDTH as f64).sqrt();
        for ((x, gain), result) in row.iter().zip(&gains).zip(results) {
            let exact = x.to_f64() / rms * gain.to_f64();
            assert!((result.to_f64() - exact).abs() <= exact.abs() * bf16::EPSILON.to_f64());
        }
    }
    println!("normalised {:?} on {device}, to within a step of bf16", y.shape());
    Ok(())
}
