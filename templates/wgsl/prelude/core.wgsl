// What every shader stands on. `p` is its parameters.

// The back end sets these for an adapter that has shown the built-ins to be exact.
override FUSES_FMA: bool = false;
override CONVERTS_HALVES: bool = false;
override ORDERS_FLOATS: bool = false;
override RAISES_TWO: bool = false;

// Within the workgroup.
var<private> thread: u32;
// The workgroup's place along the third axis. A uniform would not do, as drivers specialise shaders to those.
var<private> hidden_zero: u32;

// A shader compiler may reorder float arithmetic, and assume that no number is NaN, infinite or -0.
// It cannot see through this, so it leaves each operation as it is written.
fn opaque(bits: u32) -> u32 {
    return bits + hidden_zero;
}

fn ceil_div(count: u32, share: u32) -> u32 {
    return (count + share - 1u) / share;
}

// Reports a bad index, unless an earlier report stands. A check of 0 is one that cannot fail.
fn raise(check: u32, index: vec2u) {
    if check != 0u && atomicExchange(&report.is_claimed, 1u) == 0u {
        report.check = check;
        report.index = index;
    }
}

// Elements that an op reads by index. Each index in turn takes an axis off its front.
struct Table {
    source: u32,
    first: u32,
    shape: vec4u,
    strides: vec4u,
    check: u32,
    is_missed: bool,
}

fn index_table(table: Table, index: vec2u) -> Table {
    let is_bad = index.y != 0u || index.x >= table.shape.x;
    if is_bad && !table.is_missed {
        raise(table.check, index);
    }
    let first = table.first + index.x * table.strides.x;
    return Table(table.source, first, table.shape.yzww, table.strides.yzww, table.check, table.is_missed || is_bad);
}

// The code of the element that all the indices have led to, or zero if one was bad.
fn table_entry(table: Table) -> vec4u {
    if table.is_missed {
        return vec4u();
    }
    return table_code(table.source, table.first);
}
