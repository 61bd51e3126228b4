// Conversions in integer arithmetic. They round once, keep subnormals, and need no f64 of the adapter.

const SIGN = 0x80000000u;

const FINITE = 0u;
const INFINITE = 1u;
const NOT_A_NUMBER = 2u;

// Any real number, as mantissa * 2^exponent.
struct Unpacked {
    is_negative: bool,
    kind: u32,
    exponent: i32,
    mantissa: vec2u,
}

// `magnitude` is a float's bits without its sign.
fn unpack_float(is_negative: bool, magnitude: vec2u, fraction_bits: u32, bias: i32) -> Unpacked {
    let field = i32(shr_u64(magnitude, fraction_bits).x);
    let leading_one = shl_u64(vec2u(1u, 0u), fraction_bits);
    let fraction = magnitude & sub_u64(leading_one, vec2u(1u, 0u));
    let kind = select(FINITE, select(INFINITE, NOT_A_NUMBER, is_nonzero_u64(fraction)), field > 2 * bias);
    let exponent = max(field, 1) - bias - i32(fraction_bits);
    return Unpacked(is_negative, kind, exponent, select(fraction, fraction | leading_one, field > 0));
}

// The bits of the nearest float, without its sign. `to_odd` truncates instead, and sets the last bit if that lost
// anything, so that rounding the result to a narrower float gives what rounding x would.
fn pack_float(x: Unpacked, fraction_bits: u32, bias: i32, to_odd: bool) -> vec2u {
    let infinity = shl_u64(vec2u(u32(2 * bias + 1), 0u), fraction_bits);
    let zeros = leading_zeros_of(x.mantissa);
    let mantissa = shl_u64(x.mantissa, zeros);
    let field = x.exponent + 63 - i32(zeros) + bias;

    let dropped = 63u - fraction_bits + u32(max(1 - field, 0));
    let kept = shr_u64(mantissa, dropped);
    let lost = select(shl_u64(mantissa, 64u - dropped), vec2u(1u, 0u), dropped > 64u);
    let is_odd = (kept.x & 1u) == 1u;
    let is_nearer_above = lost.y >= SIGN && (is_odd || ne_u64(lost, vec2u(0u, SIGN)));
    let rounds_up = select(is_nearer_above, !is_odd && is_nonzero_u64(lost), to_odd);
    // The leading one adds to the exponent's field, and so does a carry.
    let base = shl_u64(vec2u(u32(max(field - 1, 0)), 0u), fraction_bits);
    let rounded = add_u64(add_u64(base, kept), vec2u(u32(rounds_up), 0u));

    let overflowed = sub_u64(infinity, vec2u(u32(to_odd), 0u));
    let finite = select(select(rounded, overflowed, field > 2 * bias), vec2u(), zeros == 64u);
    return select(select(finite, infinity, x.kind == INFINITE), infinity | shr_u64(infinity, 1u), x.kind == NOT_A_NUMBER);
}

fn unpack_f32(x: f32) -> Unpacked {
    return unpack_float(is_sign_negative_f32(x), vec2u(magnitude_f32(x), 0u), 23u, 127);
}

fn unpack_f64(x: Double) -> Unpacked {
    let bits = to_bits_f64(x);
    return unpack_float(bits.y >= SIGN, vec2u(bits.x, bits.y & ~SIGN), 52u, 1023);
}

fn pack_f32(x: Unpacked) -> f32 {
    return bitcast<f32>(opaque(pack_float(x, 23u, 127, false).x | select(0u, SIGN, x.is_negative)));
}

fn pack_to_odd(x: Unpacked) -> f32 {
    return bitcast<f32>(pack_float(x, 23u, 127, true).x | select(0u, SIGN, x.is_negative));
}

fn pack_f64(x: Unpacked) -> Double {
    let magnitude = pack_float(x, 52u, 1023, false);
    return from_bits_f64(vec2u(magnitude.x, opaque(magnitude.y | select(0u, SIGN, x.is_negative))));
}

fn decode_f64(code: vec2u) -> Double { return from_bits_f64(code); }
fn encode_f64(x: Double) -> vec2u { return to_bits_f64(x); }
fn is_nonzero_f64(x: Double) -> bool { return any((to_bits_f64(x) & vec2u(~0u, ~SIGN)) != vec2u()); }

// Keys rise as the numbers do, and the two zeros have one.
fn key_f32(x: f32) -> vec2u {
    return vec2u(select(SIGN + magnitude_f32(x), SIGN - magnitude_f32(x), is_sign_negative_f32(x)), 0u);
}

fn key_f64(x: Double) -> vec2u {
    let bits = to_bits_f64(x);
    return select(bits | vec2u(0u, SIGN), neg_u64(bits), bits.y >= SIGN);
}

fn is_nan_f64(x: Double) -> bool { return unpack_f64(x).kind == NOT_A_NUMBER; }
