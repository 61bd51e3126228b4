use kernsmith::op;

fn helper(x: f32) -> f32 {
    x
}

#[op]
fn calls_plain_rust(x: f32) -> f32 {
    helper(x)
}

fn main() {}
