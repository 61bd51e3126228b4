//! The text of the WebGPU back end's shaders.

/// The functions that any shader may call.
pub const PRELUDE: &[(&str, &str)] = embed![
    "wgsl/prelude/complex.wgsl",
    "wgsl/prelude/core.wgsl",
    "wgsl/prelude/exponential.wgsl",
    "wgsl/prelude/f32.wgsl",
    "wgsl/prelude/f64.wgsl",
    "wgsl/prelude/integer.wgsl",
    "wgsl/prelude/long.wgsl",
    "wgsl/prelude/narrow.wgsl",
    "wgsl/prelude/pair.wgsl",
    "wgsl/prelude/real.wgsl",
    "wgsl/prelude/series.wgsl",
    "wgsl/prelude/trigonometric.wgsl",
    "wgsl/prelude/unpacked.wgsl",
    "wgsl/prelude/word.wgsl",
];

macro_rules! files {
    ($($name:ident = $path:literal;)*) => {$(
        #[doc = concat!("`wgsl/", $path, "`")]
        pub const $name: &str = include_str!(concat!("../wgsl/", $path));
    )*};
}

files! {
    NATIVE_DOUBLE = "prelude/native_double.wgsl";
    CARRIED_DOUBLE = "prelude/carried_double.wgsl";
    ENTRY = "entry.wgsl";
    PROBE = "probe.wgsl";
    OPERANDS = "operands.wgsl.tera";
    STATE = "state.wgsl.tera";
    ELEMENTWISE = "elementwise.wgsl.tera";
    REDUCE = "reduce.wgsl.tera";
    ROWS = "rows.wgsl.tera";
    CARRY = "carry.wgsl.tera";
    INDEX = "index.wgsl.tera";
    SORT = "sort.wgsl.tera";
    PRODUCT = "product.wgsl.tera";
    ARRAYS = "linalg/arrays.wgsl.tera";
    MATRIX = "linalg/matrix.wgsl";
    PANEL = "linalg/panel.wgsl";
    QR = "linalg/qr.wgsl";
    BALANCE = "linalg/balance.wgsl";
    PIVOT = "linalg/pivot.wgsl";
    SOLVE = "linalg/solve.wgsl";
    TREE = "sparse/tree.wgsl";
    VALUES = "sparse/values.wgsl";
    FACTOR = "sparse/factor.wgsl";
    SUBSTITUTE = "sparse/substitute.wgsl";
    SIDES = "sparse/sides.wgsl";
    ASSESS = "sparse/assess.wgsl";
}
