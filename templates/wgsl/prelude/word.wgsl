// For: bool i8 u8 i16 u16 i32 u32
// The integers that are held in one word. Overflow wraps, and division by zero gives zero.

fn wrap_T(bits: u32) -> T { return extractBits(T(bits), 0u, WIDTH); }
fn wrap_bool(bits: u32) -> bool { return (bits & 0xffu) != 0u; }
fn decode_T(code: u32) -> T { return wrap_T(code); }
fn encode_T(x: T) -> u32 { return extractBits(u32(x), 0u, WIDTH); }

fn to_long_T(x: T) -> vec2u { return vec2u(u32(x), select(0u, ~0u, is_negative_T(x))); }
fn from_long_T(x: vec2u) -> T { return wrap_T(x.x); }
// With zeros above its own width.
fn unsigned_T(x: T) -> vec2u { return vec2u(encode_T(x), 0u); }

fn add_T(a: T, b: T) -> T { return wrap_T(u32(a) + u32(b)); }
fn sub_T(a: T, b: T) -> T { return wrap_T(u32(a) - u32(b)); }
fn mul_T(a: T, b: T) -> T { return wrap_T(u32(a) * u32(b)); }
fn eq_T(a: T, b: T) -> bool { return a == b; }
fn lt_T(a: T, b: T) -> bool { return select(u32(a) < u32(b), i32(a) < i32(b), SIGNED); }
fn is_negative_T(x: T) -> bool { return SIGNED && i32(x) < 0; }

fn bit_and_T(a: T, b: T) -> T { return T(u32(a) & u32(b)); }
fn bit_or_T(a: T, b: T) -> T { return T(u32(a) | u32(b)); }
fn bit_xor_T(a: T, b: T) -> T { return T(u32(a) ^ u32(b)); }
fn bit_not_T(x: T) -> T { return wrap_T(~u32(x)); }
fn bit_not_bool(x: bool) -> bool { return !x; }

// A count past the width shifts every bit out.
fn shl_T(x: T, count: u32) -> T {
    return wrap_T(select(0u, u32(x) << (count & 31u), count < WIDTH));
}

fn shr_T(x: T, count: u32) -> T {
    let fill = to_long_T(x).y;
    return wrap_T(select(0u, (u32(x) ^ fill) >> (count & 31u), count < WIDTH) ^ fill);
}

// Of the magnitudes. The divisor is not zero.
fn quotient_T(a: T, b: T) -> T {
    return wrap_T(encode_T(abs_T(a)) / encode_T(abs_T(b)));
}

// Towards zero, and saturating. NaN gives 0.
fn truncate_T(x: f32) -> T {
    let highest = highest_T();
    let lowest = bit_not_T(highest);
    let capped = select(T(x), highest, x >= f32(highest));
    return select(select(capped, lowest, x <= f32(lowest)), T(), is_nan_f32(x));
}
