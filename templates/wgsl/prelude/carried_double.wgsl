// This shader does no arithmetic on doubles, so they are only bits.
alias Double = vec2u;
fn to_bits_f64(x: vec2u) -> vec2u { return x; }
fn from_bits_f64(bits: vec2u) -> vec2u { return bits; }
