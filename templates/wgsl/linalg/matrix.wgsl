// Matrices, and what the threads of a workgroup find out together. Every thread must call each of the latter.

// An item's status, as src/linalg/status.rs reads it.
const OK = 0;
const NOT_FINITE = 1;
const NOT_CONVERGED = 2;

const EPSILON = 0x1p-23f;
const GREATEST = 0x1.fffffep127f;
// The step of a loop whose turns the threads share.
const ALL = i32(THREADS);

// Places in an array, which has its own `load` and `store`.
struct Matrix {
    first: i32,
    row_stride: i32,
    column_stride: i32,
    rows: i32,
    columns: i32,
}

fn own() -> i32 { return i32(thread); }
fn at(m: Matrix, i: i32, j: i32) -> i32 { return m.first + i * m.row_stride + j * m.column_stride; }
fn by_columns(first: i32, rows: i32, columns: i32) -> Matrix { return Matrix(first, 1, rows, rows, columns); }
fn parts_of(count: i32, size: i32) -> i32 { return (count + size - 1) / size; }

fn leading(m: Matrix, rows: i32, columns: i32) -> Matrix {
    return Matrix(m.first, m.row_stride, m.column_stride, min(m.rows, rows), min(m.columns, columns));
}

fn trailing(m: Matrix, top: i32, left: i32) -> Matrix {
    return Matrix(at(m, top, left), m.row_stride, m.column_stride, max(m.rows - top, 0), max(m.columns - left, 0));
}

// After it, each thread sees what the others have written anywhere.
fn meet() {
    storageBarrier();
    workgroupBarrier();
}

// The power of two that brings `size` nearest to [1, 2) while both it and its reciprocal are normal.
fn balancing_scale(size: f32) -> f32 {
    return power_of_two_f32(-clamp(field_f32(size), -126, 126));
}

// The greater magnitude, or NaN if either is.
fn greatest(a: f32, b: f32) -> f32 {
    return bitcast<f32>(max(magnitude_f32(a), magnitude_f32(b)));
}

// For teams of `size` neighbouring threads, which is a power of two.
var<workgroup> terms: array<vec4f, THREADS>;

fn fold_team(term: vec4f, size: u32, is_greatest: bool) -> vec4f {
    terms[thread] = term;
    workgroupBarrier();
    for (var half = size / 2u; half > 0u; half /= 2u) {
        if thread % size < half {
            let a = terms[thread];
            let b = terms[thread + half];
            let greater = max(bitcast<vec4u>(a) & vec4u(~SIGN), bitcast<vec4u>(b) & vec4u(~SIGN));
            terms[thread] = select(a + b, bitcast<vec4f>(greater), is_greatest);
        }
        workgroupBarrier();
    }
    let result = terms[thread / size * size];
    workgroupBarrier();
    return result;
}

fn sum_of_team(term: f32, size: u32) -> f32 { return fold_team(vec4f(term), size, false).x; }
fn greatest_of_team(term: f32, size: u32) -> f32 { return fold_team(vec4f(term), size, true).x; }
fn sum_of_all(term: f32) -> f32 { return sum_of_team(term, THREADS); }
fn greatest_of_all(term: f32) -> f32 { return greatest_of_team(term, THREADS); }

var<workgroup> tally: atomic<i32>;

fn fold_integers(term: i32, is_greatest: bool) -> i32 {
    atomicStore(&tally, select(0, -0x7fffffff, is_greatest));
    workgroupBarrier();
    if is_greatest {
        atomicMax(&tally, term);
    } else {
        atomicAdd(&tally, term);
    }
    workgroupBarrier();
    let result = atomicLoad(&tally);
    workgroupBarrier();
    return result;
}

fn count_of_all(term: i32) -> i32 { return fold_integers(term, false); }
fn highest_of_all(term: i32) -> i32 { return fold_integers(term, true); }

// A sum of squares at any scale: they are those of the terms over 2^exponent.
struct Squares {
    sum: f32,
    exponent: i32,
}

fn no_squares() -> Squares {
    return Squares(0.0, -126);
}

fn add_square(squares: Squares, term: f32) -> Squares {
    let exponent = max(squares.exponent, min(field_f32(term), 126));
    let scaled = term * power_of_two_f32(-exponent);
    return Squares(rescaled(squares, exponent) + scaled * scaled, exponent);
}

fn rescaled(squares: Squares, exponent: i32) -> f32 {
    return keep_f32(squares.sum * power_of_two_f32(max(2 * (squares.exponent - exponent), -126)));
}

// The 2-norm of all that a team has added.
fn length_of_team(squares: Squares, size: u32) -> f32 {
    let exponent = field_f32(greatest_of_team(power_of_two_f32(squares.exponent), size));
    return mul_f32(sqrt_f32(sum_of_team(rescaled(squares, exponent), size)), power_of_two_f32(exponent));
}

fn length_of_all(squares: Squares) -> f32 {
    return length_of_team(squares, THREADS);
}

// An element of a random vector, which has mean 0 and variance 1, and is the same every time and on every device.
fn probe(row: i32, number: i32) -> f32 {
    const ODD = vec2u(0x7f4a7c15u, 0x9e3779b9u);
    const ROOT_OF_3 = 1.7320508f;
    var bits = vec2u(u32(row) + 1u, u32(number));
    bits = mul_u64(bits ^ shr_u64(bits, 29u), ODD);
    bits = mul_u64(bits ^ shr_u64(bits, 29u), ODD);
    bits = mul_u64(bits ^ shr_u64(bits, 29u), ODD);
    return f32(i32(bits.y)) * (ROOT_OF_3 * 0x1p-31f);
}
