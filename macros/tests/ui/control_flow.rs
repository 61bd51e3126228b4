use kernsmith::op;

#[op]
fn unbounded(x: f32) -> f32 {
    while x > 1.0 {}
    x
}

#[op]
fn endless(x: f32) -> f32 {
    loop {}
}

#[op]
fn labelled(x: f32) -> f32 {
    'outer: for _ in 0..2 {}
    x
}

#[op]
fn stepped(x: f32) -> f32 {
    for _ in (0..8).step_by(2) {}
    x
}

#[op]
fn if_let(x: f32) -> f32 {
    if let 0.0 = x { 1.0 } else { x }
}

#[op]
fn let_else(x: f32) -> f32 {
    let 0.0 = x else { return x };
    x
}

#[op]
fn fallible(x: f32) -> f32 {
    x?
}

#[op]
fn recursive(x: f32) -> f32 {
    recursive(x)
}

#[op]
fn alternatives(x: f32) -> f32 {
    match (x, x) {
        (y, 0.0) | (0.0, y) => y,
        _ => x,
    }
}

fn main() {}
