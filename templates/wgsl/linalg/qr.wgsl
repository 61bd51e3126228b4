// Dense QR in LAPACK's packed form, by the strips of panel.wgsl.

fn takes_row(j: i32, row: i32, size: f32) -> bool {
    return row >= 0;
}

fn panel_of(m: Matrix, panel: i32) -> Matrix {
    let rest = trailing(m, panel * STRIP, panel * STRIP);
    return leading(rest, rest.rows, min(rest.rows, STRIP));
}

fn triangle_of(item: i32, panel: i32) -> Matrix {
    return trailing(matrix_t(item), 0, panel * STRIP);
}

// For each column of a strip, the bits of its greatest magnitude.
var<workgroup> peaks: array<atomic<u32>, STRIP>;

fn scale_of(j: i32) -> f32 {
    return balancing_scale(bitcast<f32>(atomicLoad(&peaks[j])));
}

// Scales each column by a power of two, so that its sums of squares are safe.
fn balance_strip(a: Matrix) {
    if own() < STRIP {
        atomicStore(&peaks[thread], 0u);
    }
    workgroupBarrier();
    for (var j = 0; j < a.columns; j++) {
        var peak = 0u;
        for (var i = own(); i < a.rows; i += ALL) {
            peak = max(peak, magnitude_f32(load_a(at(a, i, j))));
        }
        atomicMax(&peaks[j], peak);
    }
    workgroupBarrier();
    for (var j = 0; j < a.columns; j++) {
        for (var i = own(); i < a.rows; i += ALL) {
            store_a(at(a, i, j), load_a(at(a, i, j)) * scale_of(j));
        }
    }
}

// One step of the factoring. A workgroup takes a strip from `step` on and applies the last step's reflectors to it,
// and the first then makes its own.
fn factor_strips(group: i32) {
    let item = group % p.a_items;
    let strip = p.step + group / p.a_items;
    let whole = leading(trailing(matrix_a(item), 0, strip * STRIP), p.a_rows, STRIP);
    if p.step > 0 {
        let last = p.step - 1;
        apply_panel(panel_of(matrix_v(item), last), triangle_of(item, last), trailing(whole, last * STRIP, 0), true);
    }
    let a = trailing(whole, strip * STRIP, 0);
    if strip > p.step || a.rows == 0 {
        return;
    }

    balance_strip(a);
    let v = panel_of(matrix_v(item), strip);
    let count = factor_panel(a, v);
    build_triangle(v, triangle_of(item, strip));
    if own() < count {
        set_tau(item, strip * STRIP + own(), taus[thread]);
        for (var j = own(); j < a.columns; j++) {
            store_a(at(a, own(), j), div_f32(load_a(at(a, own(), j)), scale_of(j)));
        }
    }
}

// A workgroup takes a panel of given reflectors.
fn build_triangles(group: i32) {
    let item = group % p.t_items;
    let panel = group / p.t_items;
    let v = panel_of(matrix_v(item), panel);
    if own() < v.columns {
        taus[thread] = get_tau(item, panel * STRIP + own());
    }
    build_triangle(v, triangle_of(item, panel));
}

// A workgroup takes a strip of `a` through some of the panels.
fn reflect_steps(group: i32) {
    let item = group % p.a_items;
    let strip = leading(trailing(matrix_a(item), 0, group / p.a_items * STRIP), p.a_rows, STRIP);
    let panels = parts_of(p.v_columns, STRIP);
    for (var step = p.step; step < min(p.step + p.steps, panels); step++) {
        let panel = select(panels - 1 - step, step, p.is_adjoint == 1);
        let a = trailing(strip, panel * STRIP, 0);
        apply_panel(panel_of(matrix_v(item), panel), triangle_of(item, panel), a, p.is_adjoint == 1);
    }
}

// A thread takes an element of R, or of V. Where the packed factors end, V is the identity.
fn extract(group: i32) {
    let number = group * ALL + own();
    let item = number / p.out_rows / p.out_columns;
    let i = number / p.out_columns % p.out_rows;
    let j = number % p.out_columns;
    if item < p.out_items {
        let stored = select(0.0, read_packed(item, i, j), i < p.packed_rows && j < p.packed_columns);
        write_out(item, i, j, select(f32(i == j), stored, (p.is_r == 1) == (i <= j)));
    }
}
