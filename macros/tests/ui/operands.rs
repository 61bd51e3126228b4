use kernsmith::catalog::exp;
use kernsmith::{Float, Result, Tensor, op};

fn a_result_is_lent(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    exp(exp(x)?)
}

fn a_dtype_is_stated(x: &Tensor) {
    exp(x);
}

#[op]
fn two_dtypes<T: Float>(x: T, eps: f32) -> T {
    x + eps
}

fn main() {}
