//! RMSNorm as one op, which becomes one kernel that reads each element once.

use kernsmith::{Device, Float, Result, Row, bf16, op};

const ROWS: usize = 8;
const WIDTH: usize = 1024;
const EPSILON: f32 = 1e-6;

#[op]
fn rms_norm<T: Float>(x: Row<T>, gain: Row<T>, epsilon: f32) -> Row<T> {
    x * gain * ((x * x).mean() + T::unrounded(epsilon)).rsqrt()
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let values: Vec<bf16> =
        (0..ROWS * WIDTH).map(|at| bf16::from_f32((at as f32).sin() * at as f32)).collect();
    let gains: Vec<bf16> = (0..WIDTH).map(|at| bf16::from_f32(1.0 + at as f32 / WIDTH as f32)).collect();
    let x = device.upload(&values, [ROWS, WIDTH])?;
    let gain = device.upload(&gains, [WIDTH])?;

    let y = rms_norm(&x, &gain, EPSILON)?;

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
