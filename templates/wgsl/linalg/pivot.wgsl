// Finds the rank of each balanced triangle `r` by a QR with column pivoting, in place.
//
// `order` says which column stands where. `sizes` has each one's first length, and then what is left of it. `findings`
// has the rank so far, the status, and the bits of the score that a pivot must pass.

const RANK = 0;
const STATUS = 1;
const BAR = 2;
// The score of a column that has nothing left.
const NO_SCORE = -1e30f;
// The threads that share a column.
const COLUMN_THREADS = 16;

fn exponent_at(item: i32, place: i32) -> i32 {
    return get_exponents(item, get_order(item, place));
}

// The length of a column from row `top` on, for the threads that share it.
fn column_length(item: i32, top: i32, j: i32) -> f32 {
    var squares = no_squares();
    for (var i = top + own() % COLUMN_THREADS; i < p.r_rows && j < p.r_columns; i += COLUMN_THREADS) {
        squares = add_square(squares, read_r(item, i, j));
    }
    return length_of_team(squares, u32(COLUMN_THREADS));
}

fn column_of(group: i32) -> i32 {
    return group / p.r_items * (ALL / COLUMN_THREADS) + own() / COLUMN_THREADS;
}

// Takes the triangle out of the packed factors.
fn start_pivoting(group: i32) {
    let item = group % p.r_items;
    let j = column_of(group);
    for (var i = own() % COLUMN_THREADS; i < p.r_rows && j < p.r_columns; i += COLUMN_THREADS) {
        write_r(item, i, j, select(0.0, read_packed(item, i, j), i <= j));
    }
    let size = column_length(item, 0, j);
    if own() % COLUMN_THREADS == 0 && j < p.r_columns {
        set_order(item, j, j);
        write_sizes(item, j, 0, size);
        write_sizes(item, j, 1, size);
    }
    if group < p.r_items {
        var highest = 0;
        for (var column = own(); column < p.r_columns; column += ALL) {
            highest = max(highest, get_exponents(item, column));
        }
        set_findings(item, STATUS, select(OK, NOT_FINITE, highest_of_all(highest) == NOT_FINITE_COLUMN));
        set_findings(item, RANK, 0);
    }
}

// The logarithm of what is left of a column: against its own length, or for a chosen tolerance in the user's units.
fn score_of(item: i32, place: i32) -> f32 {
    let left = read_sizes(item, place, 1);
    let unit = select(-log2_f32(read_sizes(item, place, 0)), f32(exponent_at(item, place)), p.is_chosen == 1);
    return select(log2_f32(left) + unit, NO_SCORE, is_zero_f32(left));
}

// Integers that order as the scores do.
fn ordinal(score: f32) -> i32 {
    return i32(key_f32(score).x ^ SIGN);
}

fn swap_columns(item: i32, a: i32, b: i32) {
    for (var i = own(); i < p.r_rows; i += ALL) {
        let element = read_r(item, i, a);
        write_r(item, i, a, read_r(item, i, b));
        write_r(item, i, b, element);
    }
    if thread < 2u {
        let size = read_sizes(item, a, own());
        write_sizes(item, a, own(), read_sizes(item, b, own()));
        write_sizes(item, b, own(), size);
    } else if thread == 2u {
        let column = get_order(item, a);
        set_order(item, a, get_order(item, b));
        set_order(item, b, column);
    }
}

// A workgroup takes a triangle. It brings the best column to `step`, and makes its reflector if it counts.
fn choose_pivot(item: i32) {
    let k = p.step;
    var best = k;
    var best_score = NO_SCORE;
    for (var place = k + own(); place < p.r_columns; place += ALL) {
        let score = score_of(item, place);
        best = select(best, place, score > best_score);
        best_score = max(best_score, score);
    }
    let is_best = ordinal(best_score) == highest_of_all(ordinal(best_score));
    let chosen = -highest_of_all(select(-p.r_columns, -best, is_best));
    let score = score_of(item, chosen);
    let bar = select(bitcast<f32>(get_findings(item, BAR)), p.log_tolerance + select(0.0, score, p.is_chosen == 1), k == 0);
    let counts = get_findings(item, RANK) == k && get_findings(item, STATUS) == OK && score > max(bar, NO_SCORE);
    let alpha = read_r(item, k, chosen);
    let beta = neg_f32(copysign_f32(read_sizes(item, chosen, 1), alpha));
    meet();

    if counts {
        swap_columns(item, k, chosen);
        for (var i = own(); i < p.r_rows; i += ALL) {
            if i >= k {
                write_r(item, i, k, select(div_f32(read_r(item, i, k), alpha - beta), beta, i == k));
            }
        }
    }
    if thread == 0u {
        set_taus(item, k, select(0.0, div_f32(beta - alpha, beta), counts));
        set_findings(item, RANK, get_findings(item, RANK) + i32(counts));
        set_findings(item, BAR, bitcast<i32>(bar));
    }
}

// Applies the reflector of `step` to the columns after it, and measures what is left of them.
fn eliminate(group: i32) {
    let item = group % p.r_items;
    let k = p.step;
    let j = k + 1 + column_of(group);
    let end = select(0, p.r_rows, j < p.r_columns && get_findings(item, RANK) > k);
    let first = k + own() % COLUMN_THREADS;
    var dot = 0.0;
    for (var i = first; i < end; i += COLUMN_THREADS) {
        dot += select(read_r(item, i, k), 1.0, i == k) * read_r(item, i, j);
    }
    let weight = get_taus(item, k) * sum_of_team(dot, u32(COLUMN_THREADS));
    var squares = no_squares();
    for (var i = first; i < end; i += COLUMN_THREADS) {
        let element = read_r(item, i, j) - weight * select(read_r(item, i, k), 1.0, i == k);
        write_r(item, i, j, element);
        squares = add_square(squares, select(element, 0.0, i == k));
    }
    let left = length_of_team(squares, u32(COLUMN_THREADS));
    if first == k && end > 0 {
        write_sizes(item, j, 1, left);
    }
}

// Writes the rows that count, in the user's units, as the columns of `z`, whose QR leads to the shortest solution.
// Each is divided by a power of two. Its rows are sorted by their units, as Householder's method needs if those differ.
// A workgroup takes a triangle.
fn sort_units(item: i32) {
    for (var place = own(); place < p.r_columns; place += ALL) {
        let exponent = exponent_at(item, place);
        var before = 0;
        for (var other = 0; other < p.r_columns && get_findings(item, RANK) < p.r_columns; other++) {
            let rival = exponent_at(item, other);
            before += i32(rival > exponent || (rival == exponent && other < place));
        }
        set_z_rows(item, place, select(before, place, get_findings(item, RANK) == p.r_columns));
    }
}

// A workgroup takes a row. At full rank there is no need of it.
fn transpose_row(group: i32) {
    let item = group % p.r_items;
    let i = group / p.r_items;
    let rank = get_findings(item, RANK);
    let first = select(p.r_columns, i, i < rank && rank < p.r_columns);
    var exponent = EMPTY_COLUMN;
    for (var j = first + own(); j < p.r_columns; j += ALL) {
        exponent = max(exponent, exponent_of(Entry(read_r(item, i, j), 1.0, exponent_at(item, j))));
    }
    exponent = highest_of_all(exponent);
    for (var j = own(); j < p.r_columns; j += ALL) {
        let element = scale_f32(read_r(item, i, j), exponent_at(item, j) - exponent);
        write_z(item, get_z_rows(item, j), i, select(0.0, element, j >= first));
    }
    if thread == 0u {
        set_z_exponents(item, i, exponent);
    }
}
