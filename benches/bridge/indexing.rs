//! Takes, sorts, and an optimiser's step over many tensors.

use std::error::Error;

use kernsmith::catalog::square;
use kernsmith::index::{index_add, take};
use kernsmith::sort::top_k;
use kernsmith::{ViewMut, op, reduce};

pub const ROUTINES: [&str; 4] = ["take", "index_add", "top_k", "sort"];

/// The operands are the inputs and then the outputs. A sort gives the positions too, as PyTorch's does.
pub fn run(routine: &str, views: Vec<ViewMut>) -> Result<(), Box<dyn Error>> {
    let [first, second, third] = <[_; 3]>::try_from(views).map_err(|_| "it takes three tensors")?;
    let k = *second.shape().last().ok_or("the second tensor has no axis")?;
    Ok(match routine {
        "take" => take(first.view(), second.view(), 0).to(third).run(),
        "index_add" => index_add(first, second.view(), third.view(), 0).run(),
        "top_k" => top_k(first.view(), k).to(second, third).run(),
        _ => top_k(first.view(), k).ascending().to(second, third).run(),
    }?)
}

#[derive(Clone, Copy)]
struct Adam {
    rate: f32,
    beta1: f32,
    beta2: f32,
    epsilon: f32,
    step: i32,
}

/// PyTorch's defaults, at the first step.
const ADAM: Adam = Adam { rate: 1e-3, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, step: 1 };

#[op]
fn step(weight: &mut f32, mean: &mut f32, variance: &mut f32, gradient: f32, squares: f32, adam: Adam) {
    let gradient = gradient * squares.rsqrt().min(1.0);
    *mean += (1.0 - adam.beta1) * (gradient - *mean);
    *variance += (1.0 - adam.beta2) * (gradient * gradient - *variance);
    let rate = adam.rate / (1.0 - adam.beta1.powi(adam.step));
    let correction = (1.0 - adam.beta2.powi(adam.step)).rsqrt();
    *weight -= rate * *mean / (variance.sqrt() * correction + adam.epsilon);
}

/// Clips the gradients to a norm of 1. The operands are the weights, means, variances and gradients, list by list.
pub fn clipped_adam(views: Vec<ViewMut>) -> Result<(), Box<dyn Error>> {
    let count = views.len() / 4;
    let mut views = views.into_iter().map(ViewMut::typed::<f32>);
    let mut list = || views.by_ref().take(count).collect::<Result<Vec<_>, _>>();
    let [weights, means, variances, gradients] = [list()?, list()?, list()?, list()?];
    let gradients: Vec<_> = gradients.iter().map(ViewMut::view).collect();

    let squares = reduce::sum(square::many(gradients.clone())).run()?;
    Ok(step::many(weights, means, variances, gradients, &squares, ADAM).run()?)
}
