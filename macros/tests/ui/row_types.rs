use kernsmith::catalog::{add, cross_entropy};
use kernsmith::{Row, op};

#[op]
fn branches(x: Row<f32>) -> Row<f32> {
    if x > 0.0 { x } else { -x }
}

#[op]
fn twice(x: Row<f32>) -> f32 {
    x.sum().mean()
}

#[op]
fn forgets_to_reduce(x: Row<f32>) -> f32 {
    x * x
}

#[op]
fn mixes(x: Row<f32>, scale: f64) -> Row<f32> {
    x * scale
}

#[op]
fn gathers(x: Row<f32>, indices: Row<i32>) -> f32 {
    x[indices]
}

#[op]
fn wrong_state(x: Row<f32>) -> f32 {
    (x, x).fold((0.0, 0.0), add).0
}

#[op]
fn row_for_a_scalar(x: Row<f32>, labels: Row<i64>) -> Row<f32> {
    cross_entropy(x, labels)
}

#[op]
fn mean_of_integers(x: Row<i32>) -> i32 {
    x.mean()
}

fn main() {}
