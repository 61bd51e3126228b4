// The values of the factored matrix, M, as sparse/values.cuh has them. `longest` is the words of an f64.

fn longest_of(item: i32) -> f32 {
    return pack_f32(unpack_f64(from_bits_f64(bitcast<vec2u>(vec2i(get_longest(item, 0), get_longest(item, 1))))));
}

fn is_finite_item(item: i32) -> bool { return is_finite_f32(longest_of(item)); }
fn overall_scale(item: i32) -> f32 { return balancing_scale(longest_of(item)); }
// Whether the damping is longer than every column without it.
fn is_damping_dominant(item: i32) -> bool { return gt_f32(1.4142 * p.damping, longest_of(item)); }

// A fraction of a column's own length or of the longest column's, as a length of the scaled column.
fn limit_of(fraction: f32, is_of_longest: i32, item: i32, column: i32) -> f32 {
    let size = select(get_lengths(item, column), longest_of(item), is_of_longest == 1);
    return select(fraction * mul_f32(size, get_scales(item, column)), 0.0, fraction == 0.0);
}

fn dead_limit(item: i32, column: i32) -> f32 {
    return limit_of(p.dead, p.dead_is_of_longest, item, column);
}

// A weight of zero drops its row, whatever that holds.
fn times_root(element: f32, root: f32) -> f32 {
    return select(mul_f32(element, root), 0.0, is_zero_f32(root));
}

fn weighted_side(item: i32, row: i32, element: f32) -> f32 {
    if p.roots_rows == 0 {
        return element;
    }
    return times_root(element, get_roots(item, row));
}

fn column_of_entry(entry: i32) -> i32 {
    var span = vec2i(0, p.lengths_rows);
    while span_length(span) > 1 {
        let middle = (span.x + span.y) / 2;
        span = select(vec2i(span.x, middle), vec2i(middle, span.y), column_span(middle).x <= entry);
    }
    return span.x;
}

fn gathered_entry(item: i32, entry: i32) -> f32 {
    let origins = span_at(p.origin_starts + entry);
    // The origins past the given values are the damping's.
    if get_tables(0, p.origins + origins.x) >= p.given_rows {
        return p.damping;
    }
    var sum = 0.0;
    for (var k = origins.x; k < origins.y; k++) {
        sum += get_given(item, get_tables(0, p.origins + k));
    }
    if p.weights_rows == 0 {
        return sum;
    }
    let row_of_a = select(entry_row(entry), column_of_entry(entry), p.is_transposed == 1);
    return times_root(sum, sqrt_f32(get_weights(item, row_of_a)));
}

// A thread takes an entry, and the weight of that number.
fn gather_entries(group: i32) {
    let item = group % p.entries_items;
    let number = group / p.entries_items * ALL + own();
    if number < p.weights_rows {
        set_roots(item, number, sqrt_f32(get_weights(item, number)));
    }
    if number < p.entries_rows {
        set_entries(item, number, gathered_entry(item, number));
    }
}

const MEASURING_THREADS = 8;

// A few threads take a column. Finite entries whose length overflows get the greatest number, which scales them well enough.
fn measure_columns(group: i32) {
    let item = group % p.entries_items;
    let column = (group / p.entries_items * ALL + own()) / MEASURING_THREADS;
    let span = select(vec2i(), column_span(min(column, p.lengths_rows - 1)), column < p.lengths_rows);
    var squares = no_squares();
    for (var k = span.x + own() % MEASURING_THREADS; k < span.y; k += MEASURING_THREADS) {
        squares = add_square(squares, get_entries(item, k));
    }
    let found = length_of_team(squares, u32(MEASURING_THREADS));
    let are_finite = is_finite_f32(sum_of_team(squares.sum, u32(MEASURING_THREADS)));
    let size = select(found, GREATEST, are_finite && !is_finite_f32(found));
    if column < p.lengths_rows && own() % MEASURING_THREADS == 0 {
        set_lengths(item, column, size);
        set_scales(item, column, balancing_scale(size));
    }
}

// A workgroup takes an item.
fn find_longest(item: i32) {
    var longest = 0.0;
    for (var column = own(); column < p.lengths_rows; column += ALL) {
        longest = greatest(longest, get_lengths(item, column));
    }
    let words = bitcast<vec2i>(to_bits_f64(pack_f64(unpack_f32(greatest_of_all(longest)))));
    if thread < 2u {
        set_longest(item, own(), words[thread]);
    }
}
