use kernsmith::op;

#[op]
fn closure(x: f32) -> f32 {
    let twice = |y| y + y;
    x
}

#[op]
fn array(x: f32) -> f32 {
    [x, x][0]
}

#[op]
fn reference(x: f32) -> f32 {
    let y = &x;
    x
}

#[op]
fn structure(x: f32) -> f32 {
    Point { x }
}

#[op]
fn field(x: f32) -> f32 {
    x.length
}

#[op]
fn text(x: f32) -> f32 {
    "one"
}

#[op]
fn printing(x: f32) -> f32 {
    println!("{x}");
    x
}

#[op]
fn inner_function(x: f32) -> f32 {
    fn helper() {}
    x
}

#[op]
fn wide(x: f32) -> f32 {
    x as i128 as f32
}

#[op]
fn conversion(x: f32) -> f32 {
    x.into()
}

#[op]
fn c_name(x: f32) -> f32 {
    x.expm1()
}

#[op]
fn checked(x: f32) -> f32 {
    1i32.checked_add(1)
}

#[op]
fn unknown(x: f32) -> f32 {
    x.gamma()
}

#[op]
fn part_of_a_tuple(x: f32) -> f32 {
    let mut pair = (x, x);
    pair.0 = x;
    x
}

#[op]
fn missing_star(x: &mut f32) -> f32 {
    x + 1.0
}

fn main() {}
