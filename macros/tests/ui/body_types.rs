use kernsmith::{Float, Number, op};

#[op]
fn mixed(a: f32, b: f64) -> f32 {
    a + b
}

#[op]
fn bound_too_wide<T: Number>(x: T) -> T {
    x.sin()
}

#[op]
fn bits_of_a_float<T: Float>(x: T) -> T {
    x & x
}

#[op]
fn number_as_condition(x: i32) -> i32 {
    if x { 1 } else { 0 }
}

#[op]
fn out_of_range(x: u8) -> u8 {
    x + 256
}

fn main() {}
