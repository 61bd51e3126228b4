//! Fixing a shape makes its sizes and strides constants in the kernel. This prints the PTX, so it needs NVRTC.

use kernsmith::{Device, Float, Result, op};

#[op]
fn add_bias<T: Float>(x: T, bias: T) -> T {
    (x + bias).max(0.0)
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let values: Vec<f32> = (0..64 * 96).map(|at| at as f32).collect();
    let x = device.upload(&values, [64, 96])?;
    let bias = device.upload(&[-100.0f32; 96], [96])?;

    // Each new size of a fixed axis costs a compile. `fix([1])` would leave the rows free to vary.
    let fixed = x.view().fix([0, 1])?;
    let y = add_bias(fixed, &bias)?;
    assert!(y.to_vec()?.iter().zip(&values).all(|(y, x)| *y == (x - 100.0).max(0.0)));

    let general = add_bias::plan(&x, &bias)?.ptx()?;
    let special = add_bias::plan(fixed, &bias)?.ptx()?;
    let [before, after] = [&general, &special].map(|ptx| ptx.matches("ld.param").count());
    println!("{special}\n// It loads {after} parameters, where the kernel for any shape loads {before}.");
    assert!(after < before);
    Ok(())
}
