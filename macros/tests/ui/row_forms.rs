use kernsmith::op;

#[op]
fn not_a_row(x: f32) -> f32 {
    x.sum()
}

#[op]
fn no_length(x: f32) -> Row<f32> {
    x
}

#[op]
fn slice(x: &mut [f32]) {}

#[op]
fn walks(x: Row<f32>) -> f32 {
    let mut total = 0.0;
    for i in 0..x.len() {
        total += x[i];
    }
    total
}

#[op]
fn closure(x: Row<f32>) -> f32 {
    x.fold(0.0, |a, b| a + b)
}

#[op]
fn pokes(x: &mut Row<f32>) {
    x[0] = 1.0;
}

#[op]
fn halves(x: Row<f32>) -> f32 {
    x[..4].sum()
}

#[op]
fn with_axis(x: Row<f32>) -> f32 {
    x.mean(1)
}

#[op]
fn iterates(x: Row<f32>) -> f32 {
    x.iter().sum()
}

#[op]
fn from_the_end(x: Row<f32>) -> f32 {
    x[-1]
}

fn main() {}
