use kernsmith::op;

#[op]
fn by_reference(x: &f32) -> f32 {
    *x
}

#[op]
fn slice(x: [f32; 2]) -> f32 {
    0.0
}

#[op]
fn writes_nothing(x: f32) {}

#[op]
fn pattern((a, b): (f32, f32)) -> f32 {
    a
}

#[op]
fn foreign_bound<T: Copy>(x: T) -> T {
    x
}

#[op]
fn where_clause<T>(x: T) -> T
where
    T: kernsmith::Float,
{
    x
}

#[op]
fn narrow_index(#[index] i: u32) -> u32 {
    i
}

#[op]
fn safe_cpp(x: f32) -> f32 {
    cuda!("return x;")
}

#[op]
async fn later(x: f32) -> f32 {
    x
}

fn main() {}
