//! One step of the Adam optimiser as one kernel, which updates three tensors in place.

use kernsmith::{Device, Float, Result, op};

const BETA1: f32 = 0.9;
const BETA2: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// The weights may be narrow floats, while the moments stay in f32.
#[op]
fn adam<T: Float>(weight: &mut T, mean: &mut f32, variance: &mut f32, gradient: T, rate: f32, step: i32) {
    let gradient = gradient as f32;
    *mean = BETA1 * *mean + (1.0 - BETA1) * gradient;
    *variance = BETA2 * *variance + (1.0 - BETA2) * gradient * gradient;
    let unbiased_mean = *mean / (1.0 - BETA1.powi(step));
    let unbiased_variance = *variance / (1.0 - BETA2.powi(step));
    *weight = (*weight as f32 - rate * unbiased_mean / (unbiased_variance.sqrt() + EPSILON)) as T;
}

/// The gradient of the squared distance from a goal.
#[op]
fn slope<T: Float>(weight: T, goal: T) -> T {
    2.0 * (weight - goal)
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let goals = [3.0f32, -1.0, 0.5, 2.0];
    let goal = device.upload(&goals, [4])?;
    let mut weight = device.zeros::<f32>([4])?;
    let mut mean = device.zeros([4])?;
    let mut variance = device.zeros([4])?;

    for step in 1..=300 {
        let gradient = slope(&weight, &goal)?;
        // Plain numbers go by value, so a new rate or step needs no new kernel.
        adam(&mut weight, &mut mean, &mut variance, &gradient, 0.1, step)?;
    }

    let weights = weight.to_vec()?;
    println!("300 steps on {device} reached {weights:?} with {} kernels", device.loaded().len());
    assert!(weights.iter().zip(goals).all(|(weight, goal)| (weight - goal).abs() < 1e-3));
    Ok(())
}
