// The matrices [damping I; sqrt(weights) given] of least squares. Each column is divided by a power of two that brings
// its largest element near 1, so that no later step can overflow.

// In place of the exponent of a column that holds NaN or infinity, and of one that is all zeros.
const NOT_FINITE_COLUMN = 1 << 14u;
const EMPTY_COLUMN = -(1 << 12u);

// value * factor * 2^exponent, which may be out of range until it is balanced.
struct Entry {
    value: f32,
    factor: f32,
    exponent: i32,
}

fn weighted_entry(item: i32, row: i32, value: f32) -> Entry {
    if p.weights_rows == 0 {
        return Entry(value, 1.0, 0);
    }
    let root = sqrt_f32(get_weights(item, row));
    if is_zero_f32(root) || !is_finite_f32(root) {
        return Entry(root, 1.0, 0);
    }
    return Entry(value, with_exponent_f32(root, 0), field_f32(root));
}

fn exponent_of(entry: Entry) -> i32 {
    let finite = select(field_f32(entry.value) + entry.exponent, EMPTY_COLUMN, is_zero_f32(entry.value));
    return select(NOT_FINITE_COLUMN, finite, is_finite_f32(entry.value));
}

// A column that is not finite turns to zeros, as its exponent tells of it.
fn balanced(entry: Entry, exponent: i32) -> f32 {
    return select(scale_f32(entry.value, entry.exponent - exponent) * entry.factor, 0.0, exponent == NOT_FINITE_COLUMN);
}

// With the damping on top, Householder's method stays accurate however far that outweighs the rest.
fn entry_of(item: i32, i: i32, j: i32) -> Entry {
    let row = i - (p.out_rows - p.given_rows);
    if row < 0 {
        return Entry(select(0.0, p.damping, i == j), 1.0, p.damping_exponent);
    }
    return weighted_entry(item, row, read_given(item, row, j));
}

// A workgroup takes a column.
fn balance(group: i32) {
    let item = group / p.out_columns;
    let j = group % p.out_columns;
    var exponent = EMPTY_COLUMN;
    for (var i = own(); i < p.out_rows; i += ALL) {
        exponent = max(exponent, exponent_of(entry_of(item, i, j)));
    }
    exponent = highest_of_all(exponent);
    for (var i = own(); i < p.out_rows; i += ALL) {
        write_out(item, i, j, balanced(entry_of(item, i, j), exponent));
    }
    if thread == 0u {
        set_exponents(item, j, exponent);
    }
}
