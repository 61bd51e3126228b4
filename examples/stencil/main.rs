//! Adds a family of kernels to kernsmith from outside, and uses it to spread heat over a plate.

mod kernel;
mod stencil;

use kernsmith::{Config, Device, Float, Result, op};
use stencil::stencil;

const SIDE: usize = 65;
const STEPS: usize = 20;
const HEAT: f32 = 1000.0;

/// One explicit step of the heat equation.
#[op]
fn diffuse<T: Float>(centre: T, north: T, south: T, west: T, east: T) -> T {
    centre + 0.2 * (north + south + west + east - 4.0 * centre)
}

fn main() -> Result<()> {
    let device = Device::open(&Config::new().tune(true))?;
    let middle = SIDE * SIDE / 2;
    let mut cold = vec![0.0; SIDE * SIDE];
    cold[middle] = HEAT;
    let plate = device.upload(&cold, [SIDE, SIDE])?;
    let mut later = device.zeros::<f32>([SIDE, SIDE])?;

    let plan = stencil(diffuse::op(), STEPS, &plate, &mut later).plan()?;
    println!("{} needs {} bytes of workspace", plan.skus()[0], plan.workspace_size());
    let mut workspace = device.zeros::<u8>([plan.workspace_size()])?;
    plan.run(stencil(diffuse::op(), STEPS, &plate, &mut later).workspace(&mut workspace))?;

    let later = later.to_vec()?;
    let total: f32 = later.iter().sum();
    println!("after {STEPS} steps on {device}, the middle has {:.1} of {total:.1}", later[middle]);
    assert!((total - HEAT).abs() < 0.1, "the plate's edges keep all its heat in");
    Ok(())
}
