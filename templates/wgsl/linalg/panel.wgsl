// Householder QR of a strip of columns by one workgroup, and applying its reflectors to another strip.
//
// A shader that uses these has the arrays `a`, which is worked on, `v`, which has the reflectors under an implied
// unit diagonal, and `t`. That has their taus on its diagonal, and their products with each other above it.

const STRIP = 16;
// The threads that share a tile of 4 x 4 of a product of two strips.
const TILE_THREADS = THREADS / 16u;
// A sum of squares within these has lost nothing to underflow, and is well short of overflow.
const SAFE_EXPONENT = 90;

// A row of a strip, in fours.
alias Row = mat4x4f;

// Half of the threads' shares of 16 sums. The padding spreads those who add them up over the banks.
var<workgroup> shares: array<array<f32, THREADS / 2u + 1u>, 16>;
var<workgroup> tile_sums: array<f32, 256>;
var<workgroup> totals: array<f32, STRIP>;
// Columns take turns with these.
var<workgroup> diagonal_rows: array<Row, 2>;
var<workgroup> taus: array<f32, STRIP>;
var<workgroup> triangle: array<array<f32, STRIP>, STRIP>;
// The multiple of each reflector that each column loses, in fours of columns.
var<workgroup> weights: array<array<vec4f, 4>, STRIP>;

// Where four neighbours of a row lie. Those past the last column repeat it.
fn places(m: Matrix, i: i32, left: i32) -> vec4i {
    return m.first + i * m.row_stride + min(left + vec4i(0, 1, 2, 3), vec4i(m.columns - 1)) * m.column_stride;
}

fn four_of_a(a: Matrix, i: i32, left: i32) -> vec4f {
    let place = places(a, i, left);
    return vec4f(load_a(place.x), load_a(place.y), load_a(place.z), load_a(place.w));
}

fn four_of_v(v: Matrix, i: i32, left: i32) -> vec4f {
    let place = places(v, i, left);
    let columns = left + vec4i(0, 1, 2, 3);
    let stored = vec4f(load_v(place.x), load_v(place.y), load_v(place.z), load_v(place.w));
    return select(stored, vec4f(columns == vec4i(i)), columns >= vec4i(i));
}

fn set_four(a: Matrix, i: i32, left: i32, values: vec4f) {
    let place = places(a, i, left);
    if left < a.columns { store_a(place.x, values.x); }
    if left + 1 < a.columns { store_a(place.y, values.y); }
    if left + 2 < a.columns { store_a(place.z, values.z); }
    if left + 3 < a.columns { store_a(place.w, values.w); }
}

fn row_of(a: Matrix, i: i32) -> Row {
    var x = Row();
    x[0] = four_of_a(a, i, 0);
    if a.columns > 4 { x[1] = four_of_a(a, i, 4); }
    if a.columns > 8 { x[2] = four_of_a(a, i, 8); }
    if a.columns > 12 { x[3] = four_of_a(a, i, 12); }
    return x;
}

fn set_row(a: Matrix, i: i32, x: Row) {
    set_four(a, i, 0, x[0]);
    if a.columns > 4 { set_four(a, i, 4, x[1]); }
    if a.columns > 8 { set_four(a, i, 8, x[2]); }
    if a.columns > 12 { set_four(a, i, 12, x[3]); }
}

fn without_first(x: Row) -> Row {
    return Row(vec4f(x[0].yzw, x[1].x), vec4f(x[1].yzw, x[2].x), vec4f(x[2].yzw, x[3].x), vec4f(x[3].yzw, 0.0));
}

fn shares_at(place: u32, first: u32) -> vec4f {
    return vec4f(shares[first][place], shares[first + 1u][place], shares[first + 2u][place], shares[first + 3u][place]);
}

fn set_shares(place: u32, first: u32, values: vec4f) {
    shares[first][place] = values.x;
    shares[first + 1u][place] = values.y;
    shares[first + 2u][place] = values.z;
    shares[first + 3u][place] = values.w;
}

fn set_all_shares(place: u32, values: Row) {
    set_shares(place, 0u, values[0]);
    set_shares(place, 4u, values[1]);
    set_shares(place, 8u, values[2]);
    set_shares(place, 12u, values[3]);
}

// Adds up 16 numbers over the threads of each tile, into `tile_sums`.
fn sum_by_tiles(values: Row) {
    const HALF = TILE_THREADS / 2u;
    let place = thread / TILE_THREADS * HALF + thread % HALF;
    if thread % TILE_THREADS >= HALF {
        set_all_shares(place, values);
    }
    workgroupBarrier();
    if thread % TILE_THREADS < HALF {
        set_all_shares(place, values + Row(shares_at(place, 0u), shares_at(place, 4u), shares_at(place, 8u), shares_at(place, 12u)));
    }
    workgroupBarrier();
    for (var n = thread; n < 256u; n += THREADS) {
        var sum = 0.0;
        for (var k = 0u; k < HALF; k++) {
            sum += shares[n % 16u][n / 16u * HALF + k];
        }
        tile_sums[n] = sum;
    }
    workgroupBarrier();
}

fn four_totals(first: i32) -> vec4f {
    return vec4f(totals[first], totals[first + 1], totals[first + 2], totals[first + 3]);
}

// Adds up 16 numbers over all the threads.
fn sum_rows(values: Row) -> Row {
    sum_by_tiles(values);
    if own() < STRIP {
        var sum = 0.0;
        for (var tile = 0u; tile < 16u; tile++) {
            sum += tile_sums[tile * 16u + thread];
        }
        totals[thread] = sum;
    }
    workgroupBarrier();
    return Row(four_totals(0), four_totals(4), four_totals(8), four_totals(12));
}

// Row i's share of the products that decide the reflector of column j, which is the first of x and has row `diagonal`.
fn share_of(x: Row, i: i32, j: i32, diagonal: i32) -> Row {
    if i == diagonal {
        diagonal_rows[j % 2] = x;
    }
    return x * select(0.0, x[0].x, i > diagonal);
}

// Makes the reflectors in the first columns of `v`, and returns their number. Columns must have lengths near 1.
// The shader's `takes_row(j, row, length)` says whether column j, of which this length is left, gets that row. It is
// -1 if none is left.
//
// A thread keeps to its own rows. One sweep of them applies a reflector and sums the products that decide the next.
fn factor_panel(a: Matrix, v: Matrix) -> i32 {
    var products = Row();
    for (var i = own(); i < a.rows; i += ALL) {
        products += share_of(row_of(a, i), i, 0, 0);
    }
    var count = 0;
    for (var j = 0; j < a.columns; j++) {
        let sums = sum_rows(products);
        let diagonal_row = diagonal_rows[j % 2];
        let has_row = count < a.rows;
        let alpha = select(0.0, diagonal_row[0].x, has_row);
        let squares = sums[0].x + alpha * alpha;
        // What is lost to underflow is far less than the rounding of a column of length 1.
        let is_seen = abs(field_f32(squares)) < SAFE_EXPONENT;
        let size = select(0.0, sqrt_f32(squares), is_seen);
        let reflects = takes_row(j, select(-1, count, has_row), size);
        let is_identity = !is_seen || sums[0].x == 0.0;
        let beta = select(neg_f32(copysign_f32(size, alpha)), alpha, is_identity);
        let tau = select(div_f32(beta - alpha, beta), keep_f32(0.0), is_identity);
        let factor = select(recip_f32(alpha - beta), keep_f32(0.0), is_identity);
        let lost = without_first((sums * factor + diagonal_row) * tau);
        if reflects && thread == 0u {
            taus[count] = tau;
        }

        let rest = trailing(a, 0, j);
        products = Row();
        for (var i = own(); i < a.rows; i += ALL) {
            let x = row_of(rest, i);
            var next = without_first(x);
            if reflects && i >= count {
                let element = select(x[0].x * factor, 1.0, i == count);
                next -= lost * element;
                set_row(trailing(rest, 0, 1), i, next);
                if i == count {
                    store_a(at(rest, i, 0), beta);
                } else {
                    store_v(at(v, i, count), element);
                }
            }
            products += share_of(next, i, j + 1, count + i32(reflects));
        }
        count += i32(reflects);
    }
    meet();
    return count;
}

// Four rows of V for a product, which are `TILE_THREADS` apart. Those past the last are zeros.
fn block_of_v(v: Matrix, rows: vec4i, left: i32) -> mat4x4f {
    let inside = min(rows, vec4i(v.rows - 1));
    let kept = vec4f(rows < vec4i(v.rows));
    return mat4x4f(
        four_of_v(v, inside.x, left) * kept.x,
        four_of_v(v, inside.y, left) * kept.y,
        four_of_v(v, inside.z, left) * kept.z,
        four_of_v(v, inside.w, left) * kept.w,
    );
}

fn block_of_a(a: Matrix, rows: vec4i, left: i32) -> mat4x4f {
    let inside = min(rows, vec4i(a.rows - 1));
    return mat4x4f(four_of_a(a, inside.x, left), four_of_a(a, inside.y, left), four_of_a(a, inside.z, left), four_of_a(a, inside.w, left));
}

// Leaves V^T A, or else V^T V, for `product_at` to read.
fn multiply_strips(v: Matrix, a: Matrix, is_by_v: bool) {
    let tile = i32(thread / TILE_THREADS);
    let of_v = tile % 4 * 4;
    let of_a = tile / 4 * 4;
    var sums = mat4x4f();
    if of_v < v.columns && of_a < a.columns {
        for (var i = i32(thread % TILE_THREADS); i < v.rows; i += 4 * i32(TILE_THREADS)) {
            let rows = i + vec4i(0, 1, 2, 3) * i32(TILE_THREADS);
            let left = block_of_v(v, rows, of_v);
            if is_by_v {
                sums += left * transpose(block_of_v(v, rows, of_a));
            } else {
                sums += left * transpose(block_of_a(a, rows, of_a));
            }
        }
    }
    sum_by_tiles(sums);
}

fn product_at(i: i32, j: i32) -> f32 {
    return tile_sums[(j / 4 * 4 + i / 4) * 16 + j % 4 * 4 + i % 4];
}

// Writes `t` from the reflectors and `taus`.
fn build_triangle(v: Matrix, t: Matrix) {
    multiply_strips(v, v, true);
    for (var n = own(); n < STRIP * v.columns; n += ALL) {
        let i = n % STRIP;
        let j = n / STRIP;
        if i <= j {
            store_t(at(t, i, j), select(product_at(i, j), taus[j], i == j));
        }
    }
}

// Finds how much of each reflector four columns lose. Each meets what those before it have left.
fn find_weights(count: i32, four: i32, is_adjoint: bool) {
    for (var step = 0; step < STRIP; step++) {
        let k = select(count - 1 - step, step, is_adjoint);
        if step >= count {
            weights[step][four] = vec4f();
            continue;
        }
        var dots = vec4f(product_at(k, 4 * four), product_at(k, 4 * four + 1), product_at(k, 4 * four + 2), product_at(k, 4 * four + 3));
        for (var earlier = 0; earlier < step; earlier++) {
            let i = select(count - 1 - earlier, earlier, is_adjoint);
            dots -= triangle[min(i, k)][max(i, k)] * weights[i][four];
        }
        weights[k][four] = triangle[k][k] * dots;
    }
}

fn weighted(elements: vec4f, first: i32, four: i32) -> vec4f {
    return mat4x4f(weights[first][four], weights[first + 1][four], weights[first + 2][four], weights[first + 3][four]) * elements;
}

fn lost_by(elements: Row, four: i32) -> vec4f {
    return weighted(elements[0], 0, four) + weighted(elements[1], 4, four) + weighted(elements[2], 8, four) + weighted(elements[3], 12, four);
}

// Multiplies a strip by the reflectors of `v`, which has as many rows and at least one column.
fn apply_panel(v: Matrix, t: Matrix, a: Matrix, is_adjoint: bool) {
    for (var n = own(); n < STRIP * v.columns; n += ALL) {
        triangle[n % STRIP][n / STRIP] = load_t(at(t, min(n % STRIP, n / STRIP), n / STRIP));
    }
    multiply_strips(v, a, false);
    if thread < 4u {
        find_weights(v.columns, own(), is_adjoint);
    }
    workgroupBarrier();
    for (var i = own(); i < v.rows; i += ALL) {
        let elements = Row(four_of_v(v, i, 0), four_of_v(v, i, 4), four_of_v(v, i, 8), four_of_v(v, i, 12));
        var x = row_of(a, i);
        x[0] -= lost_by(elements, 0);
        if a.columns > 4 { x[1] -= lost_by(elements, 1); }
        if a.columns > 8 { x[2] -= lost_by(elements, 2); }
        if a.columns > 12 { x[3] -= lost_by(elements, 3); }
        set_row(a, i, x);
    }
    meet();
}
