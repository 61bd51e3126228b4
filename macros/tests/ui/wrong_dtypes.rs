use kernsmith::catalog::{add, bitwise_and, exp};
use kernsmith::Tensor;

fn floats_only(x: &Tensor<i32>) {
    exp(x);
}

fn integers_only(x: &Tensor<f32>) {
    bitwise_and(x, x);
}

fn operands_must_match(a: &Tensor<f32>, b: &Tensor<f64>) {
    add(a, b);
}

fn outputs_must_match(a: &Tensor<f32>, out: &mut Tensor<f64>) {
    add::into(a, a, out);
}

fn main() {}
