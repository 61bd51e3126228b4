// Checks the rank and estimates the condition number, as sparse/assess.cuh and sparse/confirm.cuh explain.

// With up to this many entries in a row, the longest column gives M's norm within a factor of 2.
const FEW_IN_A_ROW = 16;

fn probes_at(item: i32, j: i32) -> vec4f {
    return vec4f(read_probes(item, j, 0), read_probes(item, j, 1), read_probes(item, j, 2), read_probes(item, j, 3));
}

// The estimate of 1 / d for a scaled column.
fn growth_of(item: i32, j: i32) -> f32 {
    let solved = probes_at(item, j);
    let scale = balancing_scale(greatest(greatest(solved.x, solved.y), greatest(solved.z, solved.w)));
    return div_f32(0.5 * sqrt_f32(dot(solved * scale, solved * scale)), scale);
}

// What turns an unknown of a scaled column into one of M, at its overall scale.
fn relative_exponent(item: i32, j: i32) -> i32 {
    return field_f32(get_scales(item, j)) - field_f32(overall_scale(item));
}

// How nearly parallel the probes are tells what share of the inverse's squares its greatest singular value has.
fn norm_of_inverse(item: i32, reach: f32) -> f32 {
    var squares = vec4f();
    var neighbours = vec4f();
    var opposites = vec4f();
    for (var j = own(); j < p.probes_rows; j += ALL) {
        let exponent = relative_exponent(item, j) - field_f32(reach);
        let solved = probes_at(item, j);
        let x = vec4f(scale_f32(solved.x, exponent), scale_f32(solved.y, exponent), scale_f32(solved.z, exponent), scale_f32(solved.w, exponent));
        squares += x * x;
        neighbours += x * x.yzwx;
        opposites += x * x.zwxy;
    }
    squares = fold_team(squares, THREADS, false);
    neighbours = fold_team(neighbours, THREADS, false);
    opposites = fold_team(opposites, THREADS, false);
    let parallel = dot(neighbours, neighbours) + dot(opposites.xy, opposites.xy);
    let most_parallel = dot(squares, squares.yzwx) + dot(squares.xy, squares.zw);
    let norm = scale_f32(sqrt_f32(dot(squares, vec4f(0.25)) * div_f32(parallel, most_parallel)), field_f32(reach));
    return select(select(infinity_f32(), norm, is_finite_f32(reach)), 0.0, is_zero_f32(reach));
}

// Of a row at the overall scale: with itself, or else with the first probe.
fn row_product(item: i32, row: i32, is_with_itself: bool) -> f32 {
    let scale = overall_scale(item);
    var sum = 0.0;
    for (var k = row_span(row).x; k < row_span(row).y; k++) {
        let entry = get_entries(item, term_at(k).x) * scale;
        sum += entry * select(read_probes(item, term_at(k).y, 0), entry, is_with_itself);
    }
    return sum;
}

// At its overall scale. It uses up the probes.
fn norm_of_matrix(item: i32) -> f32 {
    let longest = longest_of(item) * overall_scale(item);
    if p.fullest_row <= FEW_IN_A_ROW {
        return longest * sqrt_f32(sqrt_f32(f32(p.fullest_row)));
    }

    // A step of power iteration from the longest row.
    var own_row = 0;
    var own_squares = 0.0;
    for (var i = own(); i < p.m_rows; i += ALL) {
        let squares = row_product(item, i, true);
        own_row = select(own_row, i, squares > own_squares);
        own_squares = max(own_squares, squares);
    }
    let row_squares = greatest_of_all(own_squares);
    let row = min(-highest_of_all(select(-p.m_rows, -own_row, own_squares == row_squares)), p.m_rows - 1);
    meet();
    for (var j = own(); j < p.probes_rows; j += ALL) {
        write_probes(item, j, 0, 0.0);
    }
    meet();
    for (var k = row_span(row).x + own(); k < row_span(row).y; k += ALL) {
        write_probes(item, term_at(k).y, 0, get_entries(item, term_at(k).x) * overall_scale(item));
    }
    meet();
    var squares = no_squares();
    for (var i = own(); i < p.m_rows; i += ALL) {
        squares = add_square(squares, row_product(item, i, false));
    }
    return max_f32(longest, div_f32(length_of_all(squares), sqrt_f32(row_squares)));
}

// A workgroup takes an item. One whose rank is in doubt gets NOT_CONVERGED, and the host then looks into it.
fn assess(item: i32) {
    var live = 0;
    var dead = 0;
    // The greatest of 1 / d: for the scaled columns, for the columns of M, and against the threshold.
    var peaks = vec3f();
    for (var j = own(); j < p.probes_rows; j += ALL) {
        let is_live = get_pivot_rows(item, j) >= 0;
        live += i32(is_live);
        // An empty column is dead beyond doubt.
        dead += i32(!is_live && gt_f32(get_lengths(item, j), 0.0));
        let growth = growth_of(item, j);
        if !is_zero_f32(growth) {
            let reach = scale_f32(growth, relative_exponent(item, j));
            let doubt = growth * limit_of(p.doubtful, p.doubtful_is_of_longest, item, j);
            peaks = vec3f(greatest(peaks.x, growth), greatest(peaks.y, reach), greatest(peaks.z, doubt));
        }
    }
    peaks = fold_team(vec4f(peaks, 0.0), THREADS, true).xyz;
    let has_dead = count_of_all(dead) > 0;
    var rank = count_of_all(live) + p.revived;
    var inverse_norm = norm_of_inverse(item, peaks.y);
    let norm = norm_of_matrix(item);

    // A wide A above its damping has these singular values, and the damping itself for each further column.
    if p.is_transposed == 1 && gt_f32(p.damping, p.least_damping * longest_of(item)) {
        rank += p.m_rows - 2 * p.probes_rows;
        inverse_norm = recip_f32(p.damping * overall_scale(item));
    }
    let is_in_doubt = !lt_f32(peaks.z, 1.0) || (has_dead && ge_f32(peaks.x, p.doubtful_growth));
    set_rank(item, 0, rank);
    set_status(item, 0, select(NOT_FINITE, select(OK, NOT_CONVERGED, is_in_doubt), is_finite_item(item)));
    set_condition(item, 0, select(nan_f32(), greatest(1.0, norm * inverse_norm), is_finite_item(item)));
}

// A thread takes a row of some random sums of the dead columns, each over its limit.
fn sum_dead(group: i32) {
    let item = group % p.sums_items;
    let row = group / p.sums_items * ALL + own();
    for (var side = 0; side < p.sums_columns && row < p.sums_rows; side++) {
        var sum = 0.0;
        for (var k = row_span(row).x; k < row_span(row).y; k++) {
            let column = term_at(k).y;
            if get_pivot_rows(item, column) < 0 && !is_zero_f32(get_lengths(item, column)) {
                let scaled = get_entries(item, term_at(k).x) * get_scales(item, column);
                sum += scaled * div_f32(probe(column, side), dead_limit(item, column));
            }
        }
        write_sums(item, row, side, sum);
    }
}

// A workgroup takes an item, and puts it in doubt unless the live columns leave little of those sums, by small multiples.
fn confirm(item: i32) {
    var dead = 0;
    var gain = 0.0;
    for (var column = own(); column < p.multiples_rows; column += ALL) {
        let row = get_pivot_rows(item, column);
        dead += i32(row < 0);
        var squares = 0.0;
        for (var side = 0; side < p.sums_columns && row >= 0; side++) {
            let multiple = read_multiples(item, column, side) * dead_limit(item, column);
            squares += multiple * multiple;
            write_sums(item, row, side, 0.0);
        }
        gain = greatest(gain, squares);
    }
    meet();
    var remainder = 0.0;
    for (var n = own(); n < p.sums_rows * p.sums_columns; n += ALL) {
        let left = read_sums(item, n % p.sums_rows, n / p.sums_rows);
        remainder += left * left;
    }
    let sides = f32(p.sums_columns);
    let is_spanned = le_f32(sum_of_all(remainder), sides);
    let is_well_chosen = le_f32(greatest_of_all(gain), p.most_gain * p.most_gain * f32(count_of_all(dead)) * sides);
    if !(is_spanned && is_well_chosen) {
        set_status(item, 0, NOT_CONVERGED);
    }
}
