//! The catalog's op for each operator and for each of NumPy's names.

// Python's precedence, loosest first.
pub(super) const CONDITIONAL: u8 = 0;
pub(super) const OR: u8 = 1;
const AND: u8 = 2;
pub(super) const NOT: u8 = 3;
pub(super) const COMPARISON: u8 = 4;
const BIT_OR: u8 = 5;
const BIT_XOR: u8 = 6;
const BIT_AND: u8 = 7;
const SHIFT: u8 = 8;
const SUM: u8 = 9;
const PRODUCT: u8 = 10;
pub(super) const UNARY: u8 = 11;
pub(super) const POWER: u8 = 12;

/// Each operator, its precedence and its op.
#[rustfmt::skip]
pub(super) const BINARY: &[(&str, u8, &str)] = &[
    ("or", OR, "logical_or"),
    ("and", AND, "logical_and"),
    ("==", COMPARISON, "equal"), ("!=", COMPARISON, "not_equal"),
    ("<", COMPARISON, "less"), ("<=", COMPARISON, "less_equal"),
    (">", COMPARISON, "greater"), (">=", COMPARISON, "greater_equal"),
    ("|", BIT_OR, "bitwise_or"),
    ("^", BIT_XOR, "bitwise_xor"),
    ("&", BIT_AND, "bitwise_and"),
    ("<<", SHIFT, "left_shift"), (">>", SHIFT, "right_shift"),
    ("+", SUM, "add"), ("-", SUM, "sub"),
    ("*", PRODUCT, "mul"), ("/", PRODUCT, "divide"),
    ("//", PRODUCT, "floor_divide"), ("%", PRODUCT, "remainder"),
    ("**", POWER, "pow"),
];

/// NumPy's names for the catalog's ops, where they differ.
#[rustfmt::skip]
pub(super) const NUMPY_NAMES: &[(&str, &str)] = &[
    ("where", "select"), ("clip", "clamp"), ("subtract", "sub"), ("multiply", "mul"), ("divide", "div"),
    ("true_divide", "div"), ("power", "pow"), ("negative", "neg"), ("absolute", "abs"), ("mod", "remainder"),
    ("invert", "bitwise_not"), ("rint", "round"), ("conjugate", "conj"), ("arcsin", "asin"), ("arccos", "acos"), ("arctan", "atan"),
    ("arctan2", "atan2"), ("arcsinh", "asinh"), ("arccosh", "acosh"), ("arctanh", "atanh"),
    ("amax", "max"), ("amin", "min"),
];
