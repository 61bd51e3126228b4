use kernsmith::op;

#[op]
fn sized(table: &[f32; 4]) -> f32 {
    table[0]
}

#[op]
fn as_a_number(x: f32, table: &[f32]) -> f32 {
    x * table
}

#[op]
fn too_few_indices(n: u32, table: &[[f32]]) -> f32 {
    table[n]
}

#[op]
fn by_a_float(x: f32, table: &[f32]) -> f32 {
    table[x]
}

#[op]
fn written(n: u32, table: &mut [f32]) {
    table[n] = 0.0;
}

#[op]
fn named_axis(#[index(last)] n: u64) -> u64 {
    n
}

fn main() {}
