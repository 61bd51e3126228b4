// Takes right-hand sides into the units of the factors and solutions out of them, as sparse/sides.cuh and
// sparse/residual.cuh do.

// If A's transpose is factored, it is A's rows that have been scaled.
fn row_scale(item: i32, row: i32) -> f32 {
    if p.is_transposed == 0 {
        return 1.0;
    }
    return select(div_f32(get_scales(item, row), overall_scale(item)), 0.0, is_zero_f32(get_lengths(item, row)));
}

// [b; 0] and [0; A^T b / damping] have one solution. Reflections would find a small one from the first as a
// difference of large terms.
fn move_to_damping(item: i32, side: i32) {
    meet();
    for (var column = own(); column < p.scaled_rows - p.b_rows; column += ALL) {
        var sum = 0.0;
        // A column's last entry is the damping.
        for (var k = column_span(column).x; k < column_span(column).y - 1; k++) {
            sum += div_f32(get_entries(item, k), p.damping) * read_scaled(item, entry_row(k), side);
        }
        write_scaled(item, p.b_rows + column, side, sum);
    }
    meet();
    for (var i = own(); i < p.b_rows; i += ALL) {
        write_scaled(item, i, side, 0.0);
    }
}

// A workgroup takes a right-hand side. Any rows of `scaled` past those of `b` are the damping's.
fn scale_sides(group: i32) {
    let item = group / p.b_columns;
    let side = group % p.b_columns;
    var size = 0.0;
    for (var i = own(); i < p.b_rows; i += ALL) {
        size = greatest(size, weighted_side(item, i, read_b(item, i, side)));
    }
    let scale = balancing_scale(greatest_of_all(size));
    for (var i = own(); i < p.scaled_rows; i += ALL) {
        var scaled = 0.0;
        if i < p.b_rows {
            scaled = mul_f32(weighted_side(item, i, read_b(item, i, side)), scale) * row_scale(item, i);
        }
        write_scaled(item, i, side, scaled);
    }
    set_side_scales(item, side, scale);
    if p.is_transposed == 0 && is_damping_dominant(item) {
        move_to_damping(item, side);
    }
}

// A wide A's x is A^T / damping times the damping's unknowns, which no cancellation has spoilt.
fn from_damping(item: i32, row: i32, side: i32) -> f32 {
    var sum = 0.0;
    for (var k = row_span(row).x; k < row_span(row).y; k++) {
        let term = term_at(k);
        sum += div_f32(get_entries(item, term.x), p.damping) * read_scaled(item, p.x_rows + term.y, side);
    }
    return sum;
}

// A thread takes an element of x.
fn unscale_solutions(group: i32) {
    let item = group % p.x_items;
    let number = group / p.x_items * ALL + own();
    let row = number / p.x_columns;
    let side = number % p.x_columns;
    if row >= p.x_rows {
        return;
    }
    var unknown = read_scaled(item, row, side);
    var scale = overall_scale(item);
    if p.is_transposed == 0 {
        scale = get_scales(item, row);
    } else if is_damping_dominant(item) {
        unknown = from_damping(item, row, side);
    }
    write_x(item, row, side, scale_f32(unknown, field_f32(scale) - field_f32(get_side_scales(item, side))));
}

// A thread takes an item, and hands on what is known of it.
fn tell_verdicts(group: i32) {
    let item = group * ALL + own();
    if item < p.told_rank_items {
        set_told_rank(item, 0, get_rank(item, 0));
        set_told_status(item, 0, get_status(item, 0));
        set_told_condition(item, 0, get_condition(item, 0));
    }
}

// One row of A times x. The damping's entries lie past the end of x.
fn row_times_x(item: i32, row: i32, side: i32) -> f32 {
    let span = select(row_span(row), column_span(row), p.is_transposed == 1);
    var sum = 0.0;
    for (var k = span.x; k < span.y; k++) {
        let term = select(term_at(k), vec2i(k, entry_row(k)), p.is_transposed == 1);
        if term.y < p.x_rows {
            sum += get_entries(item, term.x) * read_x(item, term.y, side);
        }
    }
    return sum;
}

// A workgroup takes a right-hand side. It measures b - A x with A itself, and flags its item if that is not finite.
fn measure_residual(group: i32) {
    let item = group / p.x_columns;
    let side = group % p.x_columns;
    var squares = no_squares();
    for (var i = own(); i < p.b_rows; i += ALL) {
        squares = add_square(squares, weighted_side(item, i, read_b(item, i, side)) - row_times_x(item, i, side));
    }
    var size = length_of_all(squares);
    if !is_finite_f32(size) || !is_finite_item(item) {
        size = nan_f32();
        for (var i = own(); i < p.x_rows; i += ALL) {
            write_x(item, i, side, size);
        }
        set_status(item, 0, NOT_FINITE);
    }
    set_residual(item, side, size);
}
