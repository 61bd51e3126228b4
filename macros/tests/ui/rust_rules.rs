use kernsmith::op;

#[op]
fn not_exhaustive(x: u8) -> u8 {
    match x {
        0..200 => 1,
    }
}

#[op]
fn not_mutable(x: f32) -> f32 {
    x += 1.0;
    x
}

#[op]
unsafe fn raw(x: f32) -> f32 {
    cuda!("return x;")
}

#[op]
fn hides_cpp(x: f32) -> f32 {
    raw(x)
}

fn main() {
    let _ = raw::op();
}
