// The tables of sparse/tree.cuh and sparse/values.cuh, which explain them. They all lie in the array `tables`.

// What a dead column has in place of a row.
const DEAD = -1;
const DISPLACED = -2;

struct Front {
    pivots: i32,
    columns: vec2i,
    sources: vec2i,
    strips: vec2i,
}

struct Strip {
    front: i32,
    left: i32,
    height: i32,
    sources: i32,
    links: vec2i,
    entries: vec2i,
    work: i32,
    reflectors: i32,
    r: i32,
}

struct Link {
    child: i32,
    source: i32,
    destination: i32,
}

struct Outcome {
    rows: i32,
    live: i32,
}

struct Panel {
    rows: vec2i,
    count: i32,
}

// A span is its first place and its end.
fn span_at(word: i32) -> vec2i { return vec2i(get_tables(0, word), get_tables(0, word + 1)); }
fn span_length(span: vec2i) -> i32 { return span.y - span.x; }

fn front_at(number: i32) -> Front {
    let word = p.fronts + 7 * number;
    return Front(get_tables(0, word), span_at(word + 1), span_at(word + 3), span_at(word + 5));
}

// The high words of its offsets are zeros, as no binding is that long.
fn strip_at(number: i32) -> Strip {
    let word = p.strips + 14 * number;
    let place = span_at(word);
    let size = span_at(word + 2);
    let offsets = vec3i(get_tables(0, word + 8), get_tables(0, word + 10), get_tables(0, word + 12));
    return Strip(place.x, place.y, size.x, size.y, span_at(word + 4), span_at(word + 6), offsets.x, offsets.y, offsets.z);
}

fn link_at(number: i32) -> Link {
    let word = p.links + 3 * number;
    return Link(get_tables(0, word), get_tables(0, word + 1), get_tables(0, word + 2));
}

fn column_at(front: Front, j: i32) -> i32 { return get_tables(0, p.columns + front.columns.x + j); }
// The child, and the row.
fn source_at(number: i32) -> vec2i { return span_at(p.sources + 2 * number); }
// The entries of a column of M, and the terms of a row.
fn column_span(column: i32) -> vec2i { return span_at(p.column_starts + column); }
fn row_span(row: i32) -> vec2i { return span_at(p.row_starts + row); }
fn entry_row(entry: i32) -> i32 { return get_tables(0, p.entry_rows + entry); }
// The entry, and its column.
fn term_at(number: i32) -> vec2i { return span_at(p.terms + 2 * number); }

fn width_of(front: Front, strip: Strip) -> i32 {
    return min(STRIP, span_length(front.columns) - strip.left);
}

fn outcome_of(item: i32, front: i32) -> Outcome {
    return Outcome(read_outcomes(item, 0, front), read_outcomes(item, 1, front));
}

fn panel_at(item: i32, strip: i32) -> Panel {
    return Panel(vec2i(read_panels(item, 0, strip), read_panels(item, 1, strip)), read_panels(item, 2, strip));
}

fn v_of(item: i32, strip: Strip, panel: Panel) -> Matrix {
    return by_columns(matrix_v(item).first + strip.reflectors, span_length(panel.rows), panel.count);
}

fn t_of(item: i32, strip: Strip, panel: Panel) -> Matrix {
    let v = v_of(item, strip, panel);
    return by_columns(at(v, 0, panel.count) - matrix_v(item).first + matrix_t(item).first, panel.count, panel.count);
}

// It has a row for each pivot up to the strip's end. That of a dead one is zero.
fn r_of(item: i32, front: Front, strip: Strip) -> Matrix {
    return by_columns(matrix_r(item).first + strip.r, min(front.pivots, strip.left + STRIP), width_of(front, strip));
}

// Multiplies a front's rows, in a strip `a`, by the reflectors of one of its strips.
fn apply_strip(item: i32, number: i32, a: Matrix, is_adjoint: bool) {
    let panel = panel_at(item, number);
    if panel.count > 0 {
        let strip = strip_at(number);
        let rows = trailing(leading(a, panel.rows.y, STRIP), panel.rows.x, 0);
        apply_panel(v_of(item, strip, panel), t_of(item, strip, panel), rows, is_adjoint);
    }
}
