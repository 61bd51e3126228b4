use kernsmith::{kernel, op};

#[op]
fn binding(x: f32) -> f32 {
    #[cfg(any())]
    let x = x + 1.0;
    x
}

#[op]
fn statement(x: &mut f32) {
    #[cfg(any())]
    {
        *x += 1.0;
    }
}

#[op]
fn arm(x: i32) -> i32 {
    match x {
        #[cfg(any())]
        0 => 1,
        _ => x,
    }
}

#[op]
fn hiding<const N: u32>(x: u32) -> u32 {
    const N: u32 = 3;
    x + N
}

kernel! {
    unsafe fn parameter(x: &mut [f32], #[cfg(any())] count: u32) = "absent.cuh";
}

fn main() {}
