// What real.wgsl needs of f32. A subnormal may be taken for zero.

const DIGITS_f32 = 24;
const BIAS_f32 = 127;
// The bits of the fraction in the high word, which is the only one here.
const HIGH_BITS_f32 = 23u;
const INFINITY_f32 = 0x7f800000u;
const LEADING_ONE = 0x800000u;

fn to_bits_f32(x: f32) -> u32 { return bitcast<u32>(x); }
fn from_bits_f32(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn decode_f32(code: u32) -> f32 { return bitcast<f32>(code); }
fn encode_f32(x: f32) -> u32 { return bitcast<u32>(x); }
fn high_f32(x: f32) -> u32 { return bitcast<u32>(x); }
fn with_high_f32(x: f32, high: u32) -> f32 { return bitcast<f32>(high); }
fn magnitude_f32(x: f32) -> u32 { return bitcast<u32>(x) & ~SIGN; }
fn is_nonzero_f32(x: f32) -> bool { return magnitude_f32(x) != 0u; }
fn stepped_f32(x: f32, step: i32) -> f32 { return bitcast<f32>(bitcast<u32>(x) + u32(step)); }

fn fuses_f32() -> bool { return FUSES_FMA; }

// Floats order as their bits do, but the other way if both are negative.
fn is_above_f32(a: f32, b: f32) -> bool {
    return (bitcast<i32>(a) > bitcast<i32>(b)) != ((bitcast<i32>(a) & bitcast<i32>(b)) < 0);
}

fn max_f32(a: f32, b: f32) -> f32 {
    if ORDERS_FLOATS {
        return keep_f32(max(a, b));
    }
    return max_by_bits_f32(a, b);
}

fn min_f32(a: f32, b: f32) -> f32 {
    if ORDERS_FLOATS {
        return keep_f32(min(a, b));
    }
    return min_by_bits_f32(a, b);
}

// The 24 bits of a normal number's mantissa.
fn digits_of(x: f32) -> u32 {
    return (bitcast<u32>(x) & (LEADING_ONE - 1u)) | LEADING_ONE;
}

fn is_normal(x: f32) -> bool {
    return magnitude_f32(x) - LEADING_ONE < INFINITY_f32 - LEADING_ONE;
}

// WGSL's division and root are a few ulps off. So each is taken as an estimate, from somewhat under which a search
// by halves finds the last digits. Its remainders are small, and so exact in wrapping integers.
const SEARCH_MARGIN = 8u;

fn div_f32(a: f32, b: f32) -> f32 {
    let divisor = digits_of(b);
    let is_less = u32(digits_of(a) < divisor);
    let dividend = digits_of(a) << is_less;
    let estimate = with_exponent_f32(abs_f32(a), i32(is_less)) / with_exponent_f32(abs_f32(b), 0);
    var digits = bitcast<u32>(estimate) - (u32(BIAS_f32 - 1) << 23u) - SEARCH_MARGIN;
    for (var step = SEARCH_MARGIN; step > 0u; step >>= 1u) {
        let rest = (dividend << 24u) + divisor - 2u * (digits + step) * divisor;
        digits += select(0u, step, i32(rest) >= 0);
    }
    let field = i32(magnitude_f32(a) >> 23u) - i32(magnitude_f32(b) >> 23u) - i32(is_less) + BIAS_f32;
    let usual = select(min((u32(min(field, 255) - 1) << 23u) + digits, INFINITY_f32), 0u, field <= 0);

    let vanishes = magnitude_f32(a) < LEADING_ONE || is_infinite_f32(b);
    let explodes = magnitude_f32(b) < LEADING_ONE || is_infinite_f32(a);
    let unusual = select(select(0u, INFINITY_f32, explodes), ~SIGN, (vanishes && explodes) || !are_numbers_f32(a, b));
    let sign = (bitcast<u32>(a) ^ bitcast<u32>(b)) & SIGN;
    return bitcast<f32>(opaque(select(unusual, usual, is_normal(a) && is_normal(b)) | sign));
}

fn sqrt_f32(x: f32) -> f32 {
    let exponent = i32(magnitude_f32(x) >> 23u) - BIAS_f32;
    let square = digits_of(x) << (23u + u32(exponent & 1));
    let estimate = sqrt(with_exponent_f32(abs_f32(x), exponent & 1));
    var digits = bitcast<u32>(estimate) - (u32(BIAS_f32 - 1) << 23u) - SEARCH_MARGIN;
    for (var step = SEARCH_MARGIN; step > 0u; step >>= 1u) {
        let tried = digits + step;
        digits += select(0u, step, i32(square - tried * (tried - 1u)) > 0);
    }
    let usual = (u32((exponent >> 1u) + BIAS_f32 - 1) << 23u) + digits;
    let of_positive = select(bitcast<u32>(x), usual, is_normal(x));
    let of_nonzero = select(of_positive, ~SIGN, is_sign_negative_f32(x));
    return bitcast<f32>(opaque(select(of_nonzero, bitcast<u32>(x) & SIGN, magnitude_f32(x) < LEADING_ONE)));
}

// A softmax of narrow floats spends its time here.
fn exp2_f32(x: f32) -> f32 {
    if RAISES_TWO {
        return keep_f32(exp2(x));
    }
    return exp2_by_series_f32(x);
}

// It avoids the slow conversions between floats and integers.
fn exp2_by_series_f32(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the last bits.
    const ROUNDER = 0x1.8p23f;
    let anchored = add_f32(x, ROUNDER);
    let rest = x - keep_f32(anchored - ROUNDER);
    let usual = bitcast<u32>(1.0 + rest * exp2_series_f32(rest)) + (bitcast<u32>(anchored) << 23u);
    let bounded = select(select(usual, 0u, x < -126.0), INFINITY_f32, x >= 128.0);
    return bitcast<f32>(select(bounded, ~SIGN, is_nan_f32(x)));
}
