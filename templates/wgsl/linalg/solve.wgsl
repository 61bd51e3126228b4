// Solves pivoted triangles. `c` is Q^T b by both QRs, `y` the solutions by the pivots' columns alone, and `w` the
// shortest ones. Vectors of a matrix that all the items share have a stride of 0.

// Power iteration comes within a factor of 10 in this many rounds.
const POWER_ROUNDS = 2;
// The terms of the shortest solution may be this many times those of the pivots' own.
const GROWTH = 8.0;

// The triangle of `r`, or else that of `z`.
fn upper(item: i32, i: i32, j: i32, is_of_z: bool) -> f32 {
    if is_of_z {
        return read_z(item, i, j);
    }
    return read_r(item, i, j);
}

// Solves with one of those, or with its transpose, in place in a column of `y`.
fn substitute(item: i32, side: i32, order: i32, is_of_z: bool, is_transposed: bool) {
    for (var step = 0; step < order; step++) {
        let k = select(order - 1 - step, step, is_transposed);
        meet();
        let unknown = div_f32(read_y(item, k, side), upper(item, k, k, is_of_z));
        meet();
        for (var i = select(0, k, is_transposed) + own(); i < select(k + 1, order, is_transposed); i += ALL) {
            let rest = read_y(item, i, side) - unknown * upper(item, min(i, k), max(i, k), is_of_z);
            write_y(item, i, side, select(rest, unknown, i == k));
        }
    }
    meet();
}

// A workgroup takes a right-hand side. It leaves in `w` what the Q of `z` turns into the shortest solution over
// 2^unit, and in `y` the other solution.
fn solve_triangles(group: i32) {
    let item = group / p.c_columns;
    let side = group % p.c_columns;
    let rank = get_findings(item, RANK);
    let short_rank = select(rank, 0, rank == p.r_columns);
    var unit = EMPTY_COLUMN;
    for (var i = own(); i < short_rank; i += ALL) {
        unit = max(unit, exponent_of(Entry(read_c(item, i, side), 1.0, -get_z_exponents(item, i))));
    }
    unit = highest_of_all(unit);
    set_units(item, side, unit);
    for (var i = own(); i < short_rank; i += ALL) {
        write_y(item, i, side, scale_f32(read_c(item, i, side), -get_z_exponents(item, i) - unit));
    }
    substitute(item, side, short_rank, true, true);
    for (var i = own(); i < p.r_columns; i += ALL) {
        write_w(item, i, side, select(0.0, read_y(item, i, side), i < short_rank));
        write_y(item, i, side, select(0.0, read_c(item, min(i, rank - 1), side), i < rank));
    }
    substitute(item, side, rank, false, false);
}

// An unknown of the balanced problem.
fn unknown_at(item: i32, place: i32, side: i32, is_shortest: bool) -> f32 {
    if is_shortest {
        return scale_f32(read_w(item, get_z_rows(item, place), side), get_units(item, side) + exponent_at(item, place));
    }
    return read_y(item, place, side);
}

// The length of the balanced residual. The rows that were dropped still act on the solution.
fn residual_of(item: i32, side: i32, is_shortest: bool) -> f32 {
    let rank = get_findings(item, RANK);
    var squares = no_squares();
    for (var i = select(rank, 0, is_shortest) + own(); i < p.c_rows; i += ALL) {
        var misfit = read_c(item, i, side);
        for (var j = min(i, rank); j < p.r_columns && i < p.r_rows && is_shortest; j++) {
            misfit -= read_r(item, i, j) * unknown_at(item, j, side, true);
        }
        squares = add_square(squares, misfit);
    }
    return length_of_all(squares);
}

// The length of a solution's terms, for columns of length 1.
fn size_of_terms(item: i32, side: i32, is_shortest: bool) -> f32 {
    var squares = no_squares();
    for (var j = own(); j < p.r_columns; j += ALL) {
        squares = add_square(squares, unknown_at(item, j, side, is_shortest) * read_sizes(item, j, 0));
    }
    return length_of_all(squares);
}

// Whether the shortest solution fits about as well as the other, once it is rounded. It may not if extreme units make
// it a small difference of large terms.
fn fits(item: i32, side: i32, excess: f32) -> bool {
    var squares = no_squares();
    for (var i = own(); i < p.c_rows; i += ALL) {
        squares = add_square(squares, read_c(item, i, side));
    }
    let error = excess + EPSILON * size_of_terms(item, side, true);
    let allowed = sqrt(EPSILON) * length_of_all(squares) + GROWTH * exp2(p.log_tolerance) * size_of_terms(item, side, false);
    return select(le_f32(error, allowed), is_finite_f32(error), p.is_chosen == 1);
}

// The damping's share could be subtracted from the residual, but may be nearly all of it.
fn undamped_residual(item: i32, side: i32, is_shortest: bool) -> f32 {
    var squares = no_squares();
    for (var i = own(); i < p.b_rows; i += ALL) {
        var misfit = balanced(weighted_entry(item, i, read_b(item, i, side)), get_b_exponents(item, side));
        for (var j = 0; j < p.r_columns; j++) {
            let entry = weighted_entry(item, i, read_given(item, i, get_order(item, j)));
            misfit -= balanced(entry, exponent_at(item, j)) * unknown_at(item, j, side, is_shortest);
        }
        squares = add_square(squares, misfit);
    }
    return length_of_all(squares);
}

// A workgroup takes a right-hand side. It writes x and the residual in the user's units, and the status in `units`.
fn answer(group: i32) {
    let item = group / p.c_columns;
    let side = group % p.c_columns;
    let exponent = get_b_exponents(item, side);
    var status = select(get_findings(item, STATUS), NOT_FINITE, exponent == NOT_FINITE_COLUMN);
    var residual = residual_of(item, side, false);
    var is_shortest = get_findings(item, RANK) < p.r_columns && status == OK;
    if is_shortest {
        let of_shortest = residual_of(item, side, true);
        is_shortest = fits(item, side, of_shortest - residual);
        residual = select(residual, of_shortest, is_shortest);
        status = select(NOT_CONVERGED, OK, is_shortest);
    }
    if p.c_rows > p.b_rows {
        residual = undamped_residual(item, side, is_shortest);
    }
    residual = scale_f32(residual, exponent);

    var size = residual;
    for (var j = own(); j < p.r_columns; j += ALL) {
        let value = scale_f32(unknown_at(item, j, side, is_shortest), exponent - exponent_at(item, j));
        write_x(item, get_order(item, j), side, value);
        size = greatest(size, value);
    }
    status = select(NOT_FINITE, status, is_finite_f32(greatest_of_all(size)));
    for (var j = own(); j < p.r_columns && status == NOT_FINITE; j += ALL) {
        write_x(item, get_order(item, j), side, nan_f32());
    }
    meet();
    set_residual(item, side, select(residual, nan_f32(), status == NOT_FINITE));
    set_units(item, side, status);
}

// The triangle with the matrix's singular values has its columns times 2 to these.
fn unit_at(item: i32, j: i32, is_of_z: bool) -> i32 {
    return select(exponent_at(item, j), get_z_exponents(item, j), is_of_z);
}

// Scales the first column of `y` to length 1, after multiplying it by the units over 2^unit, or by their reciprocals.
// Returns the length that it had.
fn normalize_by_units(item: i32, rank: i32, is_of_z: bool, unit: i32, direction: i32) -> f32 {
    var squares = no_squares();
    for (var j = own(); j < rank; j += ALL) {
        write_y(item, j, 0, scale_f32(read_y(item, j, 0), direction * (unit_at(item, j, is_of_z) - unit)));
        squares = add_square(squares, read_y(item, j, 0));
    }
    let size = length_of_all(squares);
    for (var j = own(); j < rank; j += ALL) {
        write_y(item, j, 0, div_f32(read_y(item, j, 0), size));
    }
    return size;
}

// Multiplies the first column of `y` by that triangle or by its transpose, through `w`.
fn multiply_upper(item: i32, rank: i32, is_of_z: bool, is_transposed: bool) {
    meet();
    for (var i = own(); i < rank; i += ALL) {
        var sum = 0.0;
        for (var k = select(i, 0, is_transposed); k < select(rank, i + 1, is_transposed); k++) {
            sum += upper(item, min(i, k), max(i, k), is_of_z) * read_y(item, k, 0);
        }
        write_w(item, i, 0, sum);
    }
    meet();
    for (var i = own(); i < rank; i += ALL) {
        write_y(item, i, 0, read_w(item, i, 0));
    }
}

// The norm of that triangle over 2^unit if `direction` is 1, and of its inverse times 2^unit if it is -1.
fn estimate_norm(item: i32, rank: i32, is_of_z: bool, unit: i32, direction: i32) -> f32 {
    for (var j = own(); j < rank; j += ALL) {
        write_y(item, j, 0, probe(j, 0));
    }
    var norm = 0.0;
    for (var half = 0; half < 2 * POWER_ROUNDS; half++) {
        // Each half of a round gives a bound. The units come before the triangle, or after its transpose.
        let has_units_first = half % 2 == 0;
        normalize_by_units(item, rank, is_of_z, unit, select(0, direction, has_units_first));
        if direction > 0 {
            multiply_upper(item, rank, is_of_z, !has_units_first);
        } else {
            substitute(item, 0, rank, is_of_z, has_units_first);
        }
        let growth = normalize_by_units(item, rank, is_of_z, unit, select(direction, 0, has_units_first));
        norm = select(norm, growth, !has_units_first);
    }
    return norm;
}

fn condition_of(item: i32, rank: i32) -> f32 {
    let is_of_z = rank < p.r_columns;
    var units = vec2i(EMPTY_COLUMN);
    for (var j = own(); j < rank; j += ALL) {
        units = max(units, vec2i(1, -1) * unit_at(item, j, is_of_z));
    }
    let highest = highest_of_all(units.x);
    let lowest = -highest_of_all(units.y);
    let ratio = estimate_norm(item, rank, is_of_z, highest, 1) * estimate_norm(item, rank, is_of_z, lowest, -1);
    return select(max_f32(scale_f32(ratio, highest - lowest), 1.0), infinity_f32(), is_nan_f32(ratio));
}

// A workgroup takes an item, and tells of all its right-hand sides together.
fn conclude(item: i32) {
    let rank = get_findings(item, RANK);
    let is_finite = get_findings(item, STATUS) == OK;
    var worst = 0;
    for (var side = own(); side < p.c_columns; side += ALL) {
        worst = max(worst, select(i32(get_units(item, side) != OK), 2, get_units(item, side) == NOT_FINITE));
    }
    worst = select(2, highest_of_all(worst), is_finite);
    set_rank(item, 0, rank);
    set_status(item, 0, select(select(OK, NOT_CONVERGED, worst == 1), NOT_FINITE, worst == 2));
    if p.condition_rows > 0 {
        let condition = select(1.0, condition_of(item, rank), rank > 0);
        set_condition(item, 0, select(nan_f32(), condition, is_finite));
    }
}
