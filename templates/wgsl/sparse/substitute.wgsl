// Applies Q, and solves with R or with its transpose. A workgroup takes a front through `steps` of its strips from
// `step` on, so that no dispatch runs for long. A dead pivot's unknown is zero.

// A probe's solution stops here, as an infinity would spread NaN to columns that have nothing to do with it.
const SATURATION = 0x1p100f;

fn end_of_steps(front: Front) -> i32 {
    return min(p.step + p.steps, span_length(front.strips));
}

// For a strip of `c`. The front's rows of that are gathered in `a` meanwhile.
fn reflect_fronts(group: i32) {
    let tiles = parts_of(p.c_columns, STRIP);
    let item = group / tiles % p.items;
    let number = p.first_front + group / tiles / p.items;
    let left = group % tiles * STRIP;
    let front = front_at(number);
    let strips = span_length(front.strips);
    if p.step >= strips {
        return;
    }
    let top = front.sources.x - front_at(p.first_front).sources.x;
    let a = leading(trailing(matrix_a(item), top, left), outcome_of(item, number).rows, STRIP);

    for (var i = own(); i < a.rows && p.step == 0; i += ALL) {
        for (var j = 0; j < a.columns; j++) {
            store_a(at(a, i, j), read_c(item, get_rows(item, front.sources.x + i), left + j));
        }
    }
    meet();
    for (var step = p.step; step < end_of_steps(front); step++) {
        apply_strip(item, front.strips.x + select(strips - 1 - step, step, p.is_adjoint == 1), a, p.is_adjoint == 1);
    }
    for (var i = own(); i < a.rows && end_of_steps(front) == strips; i += ALL) {
        for (var j = 0; j < a.columns; j++) {
            write_c(item, get_rows(item, front.sources.x + i), left + j, load_a(at(a, i, j)));
        }
    }
}

// The values of a strip's columns.
var<workgroup> known: array<f32, STRIP>;

// Copies the rows of a strip's own pivots to `triangle`, and returns their number.
fn load_triangle(r: Matrix, left: i32) -> i32 {
    let own_rows = trailing(r, left, 0);
    for (var n = own(); n < STRIP * own_rows.columns; n += ALL) {
        if n % STRIP < own_rows.rows {
            triangle[n % STRIP][n / STRIP] = load_r(at(own_rows, n % STRIP, n / STRIP));
        }
    }
    return own_rows.rows;
}

fn over_diagonal(value: f32, j: i32) -> f32 {
    return select(value / triangle[j][j], 0.0, triangle[j][j] == 0.0);
}

// For one right-hand side. `b` has a row for each row of M, and any further columns of `x` solve for probes.
fn back_substitute(group: i32) {
    let side = group % p.x_columns;
    let item = group / p.x_columns % p.items;
    let front = front_at(p.first_front + group / p.x_columns / p.items);
    let is_probe = side >= p.b_columns;
    for (var i = own(); i < front.pivots && p.step == 0; i += ALL) {
        let column = column_at(front, i);
        let row = get_pivot_rows(item, column);
        let given = select(read_b(item, max(row, 0), select(side, 0, is_probe)), probe(column, side - p.b_columns), is_probe);
        write_x(item, column, side, select(given, 0.0, row < 0));
    }

    for (var step = p.step; step < end_of_steps(front); step++) {
        meet();
        let strip = strip_at(front.strips.y - 1 - step);
        let r = r_of(item, front, strip);
        let pivots = load_triangle(r, strip.left);
        if own() < r.columns {
            known[thread] = read_x(item, column_at(front, strip.left + own()), side);
        }
        workgroupBarrier();
        for (var j = pivots - 1; j >= 0 && thread == 0u; j--) {
            var rest = known[j];
            for (var k = j + 1; k < r.columns; k++) {
                rest -= triangle[j][k] * known[k];
            }
            let unknown = over_diagonal(rest, j);
            known[j] = select(unknown, clamp_f32(unknown, -SATURATION, SATURATION), is_probe);
            write_x(item, column_at(front, strip.left + j), side, known[j]);
        }
        workgroupBarrier();
        for (var i = own(); i < min(r.rows, strip.left); i += ALL) {
            var rest = read_x(item, column_at(front, i), side);
            for (var left = 0; left < STRIP; left += 4) {
                let place = places(r, i, left);
                let factors = vec4f(load_r(place.x), load_r(place.y), load_r(place.z), load_r(place.w));
                let unknowns = vec4f(known[left], known[left + 1], known[left + 2], known[left + 3]);
                rest -= dot(factors, select(vec4f(), unknowns, left + vec4i(0, 1, 2, 3) < vec4i(r.columns)));
            }
            write_x(item, column_at(front, i), side, rest);
        }
    }
}

// For one right-hand side. `x` has a row for each row of M, of which only the live columns' are written. At each
// column of each front, `carried` has its unknown if it is a pivot, and else what is owed to it.
fn forward_substitute(group: i32) {
    let side = group % p.x_columns;
    let item = group / p.x_columns % p.items;
    let front = front_at(p.first_front + group / p.x_columns / p.items);
    let j = own() / i32(TILE_THREADS);
    let lane = own() % i32(TILE_THREADS);
    for (var step = p.step; step < end_of_steps(front); step++) {
        meet();
        let strip = strip_at(front.strips.x + step);
        let r = r_of(item, front, strip);
        let pivots = load_triangle(r, strip.left);
        var owed = 0.0;
        for (var n = strip.links.x + lane; n < strip.links.y; n += i32(TILE_THREADS)) {
            let link = link_at(n);
            if link.destination == strip.left + j {
                owed += read_carried(item, front_at(link.child).columns.x + link.source, side);
            }
        }
        for (var i = lane; i < min(r.rows, strip.left) && j < r.columns; i += i32(TILE_THREADS)) {
            owed -= load_r(at(r, i, j)) * read_carried(item, front.columns.x + i, side);
        }
        owed = sum_of_team(owed, TILE_THREADS);
        if lane == 0 {
            known[j] = owed + select(0.0, read_b(item, column_at(front, strip.left + min(j, r.columns - 1)), side), j < pivots);
        }
        workgroupBarrier();
        for (var k = 0; k < r.columns && thread == 0u; k++) {
            for (var i = 0; i < min(k, pivots); i++) {
                known[k] -= triangle[i][k] * known[i];
            }
            if k < pivots {
                known[k] = over_diagonal(known[k], k);
                let row = get_pivot_rows(item, column_at(front, strip.left + k));
                if row >= 0 {
                    write_x(item, row, side, known[k]);
                }
            }
            write_carried(item, front.columns.x + strip.left + k, side, known[k]);
        }
    }
}
