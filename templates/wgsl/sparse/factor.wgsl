// Factors the fronts of one level, a dispatch for each step. No workgroup waits for another.
//
// A workgroup takes a strip, in the work array `a`. At step 0 it assembles it. At each later one it applies the
// reflectors that the last step made, and at the step of its own number it then makes its own.

fn is_item_wanted(item: i32) -> bool {
    return p.wanted_rows == 0 || get_wanted(0, item) != 0;
}

// Whatever is left under the rows of R is a trapezoid, and its rows beyond the last column are zero.
fn passed_up(item: i32, child: i32) -> i32 {
    let front = front_at(child);
    let outcome = outcome_of(item, child);
    return min(outcome.rows - outcome.live, span_length(front.columns) - front.pivots);
}

// A bit for each thread.
var<workgroup> votes: array<atomic<u32>, THREADS / 32u>;

// How many threads up to and with this one vote yes, and how many do in all.
fn count_votes(is_yes: bool) -> vec2i {
    atomicStore(&votes[thread / 32u], 0u);
    workgroupBarrier();
    atomicOr(&votes[thread / 32u], u32(is_yes) << (thread % 32u));
    workgroupBarrier();
    var counts = vec2u(countOneBits(atomicLoad(&votes[thread / 32u]) << (31u - thread % 32u)), 0u);
    for (var word = 0u; word < THREADS / 32u; word++) {
        counts += countOneBits(atomicLoad(&votes[word])) * vec2u(u32(word < thread / 32u), 1u);
    }
    workgroupBarrier();
    return vec2i(counts);
}

// A workgroup takes a front, and gives a row to each of its sources that is present.
fn place_rows(group: i32) {
    let item = group % p.items;
    let number = p.first_front + group / p.items;
    if !is_item_wanted(item) {
        return;
    }
    let front = front_at(number);
    var count = 0;
    for (var first = front.sources.x; first < front.sources.y; first += ALL) {
        let exists = first + own() < front.sources.y;
        let source = source_at(min(first + own(), front.sources.y - 1));
        let is_present = exists && (source.x < 0 || source.y < passed_up(item, source.x));
        let counts = count_votes(is_present);
        let place = count + counts.x - 1;
        count += counts.y;
        if exists {
            set_counts(item, first + own(), place + 1);
        }
        if is_present && source.x >= 0 {
            let child = front_at(source.x);
            set_places(item, child.columns.x + child.pivots + source.y, place);
            set_rows(item, front.sources.x + place, get_rows(item, child.sources.x + outcome_of(item, source.x).live + source.y));
        } else if is_present {
            set_rows(item, front.sources.x + place, source.y);
        }
    }
    if thread == 0u {
        write_outcomes(item, 0, number, count);
    }
}

// Copies a column that a child passes up. `lane` is this thread's number among the 16 that do.
fn copy_column(item: i32, link: Link, a: Matrix, j: i32, lane: i32) {
    let child = front_at(link.child);
    let strip = strip_at(child.strips.x + link.source / STRIP);
    let first = strip.work + link.source % STRIP * strip.height + outcome_of(item, link.child).live;
    let count = min(passed_up(item, link.child), link.source - child.pivots + 1);
    for (var i = lane; i < count; i += 16) {
        store_a(at(a, get_places(item, child.columns.x + child.pivots + i), j), get_a(item, first + i));
    }
}

// Stacks the entries of A and the rows that the children pass up.
fn assemble(item: i32, front: Front, strip: Strip, a: Matrix) {
    for (var i = own(); i < a.rows; i += ALL) {
        set_row(a, i, Row());
    }
    meet();
    for (var n = strip.entries.x + own(); n < strip.entries.y; n += ALL) {
        let word = p.tree_entries + 3 * n;
        let j = get_tables(0, word + 2);
        let value = get_entries(item, get_tables(0, word)) * get_scales(item, column_at(front, j));
        store_a(at(a, get_counts(item, get_tables(0, word + 1)) - 1, j - strip.left), value);
    }
    for (var n = strip.links.x + own() / 16; n < strip.links.y; n += ALL / 16) {
        let link = link_at(n);
        copy_column(item, link, a, link.destination - strip.left, own() % 16);
    }
    meet();
}

// For each pivot of the strip: what is left of it must be longer than the first for it to take a row, and otherwise no
// longer than the second for R to be complete.
var<workgroup> limits: array<vec2f, STRIP>;
// The row of the strip's panel that each pivot takes, or else DEAD or DISPLACED.
var<workgroup> pivot_places: array<i32, STRIP>;
var<private> strip_pivots: i32;

fn limits_of(item: i32, column: i32) -> vec2f {
    if !is_finite_item(item) {
        return vec2f(GREATEST);
    }
    let limit = dead_limit(item, column);
    if p.chosen_rows == 0 {
        return vec2f(limit);
    }
    let if_chosen = limit_of(p.dead_if_chosen, p.dead_if_chosen_is_of_longest, item, column);
    return vec2f(select(GREATEST, if_chosen, get_chosen(item, column) != 0), limit);
}

fn takes_row(j: i32, row: i32, size: f32) -> bool {
    if j >= strip_pivots {
        return row >= 0;
    }
    let is_live = size > limits[j].x;
    if thread == 0u {
        pivot_places[j] = select(select(DEAD, DISPLACED, size > limits[j].y), row, is_live);
    }
    return is_live;
}

// Notes the row that each pivot of a strip has taken. Its panel starts at row `top`.
fn note_pivots(item: i32, front: Front, strip: Strip, top: i32) {
    if own() < strip_pivots {
        let place = pivot_places[thread];
        set_places(item, front.columns.x + strip.left + own(), select(top + place, place, place < 0));
        let row = get_rows(item, front.sources.x + top + max(place, 0));
        set_pivot_rows(item, column_at(front, strip.left + own()), select(row, place, place < 0));
    }
    if thread == 0u && strip_pivots > 0 && strip.left + strip_pivots == front.pivots {
        var live = top;
        for (var j = 0; j < strip_pivots; j++) {
            live += i32(pivot_places[j] >= 0);
        }
        write_outcomes(item, 1, strip.front, live);
    }
    meet();
}

fn keep_r(item: i32, front: Front, strip: Strip, a: Matrix) {
    let r = r_of(item, front, strip);
    for (var pivot = own(); pivot < r.rows; pivot += ALL) {
        let place = get_places(item, front.columns.x + pivot);
        let row = row_of(a, clamp(place, 0, max(a.rows - 1, 0)));
        for (var j = 0; j < r.columns; j++) {
            store_r(at(r, pivot, j), select(0.0, row[j / 4][j % 4], place >= 0 && strip.left + j >= pivot));
        }
    }
}

// A column that is no pivot takes a row even if it is zero, which may be one under the stair.
fn end_of_rows(item: i32, front: Front, strip: Strip, top: i32) -> i32 {
    let stair = select(get_counts(item, front.sources.x + max(strip.sources - 1, 0)), 0, strip.sources == 0);
    return min(outcome_of(item, strip.front).rows, max(stair, top + STRIP));
}

fn factor_fronts(group: i32) {
    let item = group % p.items;
    let number = get_tables(0, p.tasks + p.first_task + group / p.items);
    let strip = strip_at(number);
    let front = front_at(strip.front);
    // By then the rows have run out, so all the strips that are left end together.
    let last_step = min(strip.left / STRIP, parts_of(front.pivots + span_length(front.sources), STRIP));
    if !is_item_wanted(item) || p.step > last_step {
        return;
    }
    let width = width_of(front, strip);
    let whole = by_columns(matrix_a(item).first + strip.work, strip.height, width);
    let a = leading(whole, end_of_rows(item, front, strip, strip.left), width);

    var top = 0;
    if p.step == 0 {
        assemble(item, front, strip, a);
    } else {
        let previous = front.strips.x + p.step - 1;
        apply_strip(item, previous, a, true);
        top = panel_at(item, previous).rows.x + panel_at(item, previous).count;
    }
    if p.step < last_step {
        return;
    }

    strip_pivots = clamp(front.pivots - strip.left, 0, STRIP);
    if own() < strip_pivots {
        limits[thread] = limits_of(item, column_at(front, strip.left + own()));
    }
    let lower = trailing(leading(a, end_of_rows(item, front, strip, top), width), top, 0);
    var panel = Panel(vec2i(top, top + lower.rows), width);
    if lower.rows > 0 || strip_pivots > 0 {
        panel.count = factor_panel(lower, v_of(item, strip, panel));
    } else {
        panel.count = 0;
    }
    if panel.count > 0 {
        build_triangle(v_of(item, strip, panel), t_of(item, strip, panel));
    }
    if thread < 3u {
        write_panels(item, own(), number, vec3i(panel.rows, panel.count)[thread]);
    }
    note_pivots(item, front, strip, top);
    keep_r(item, front, strip, a);
}
