// For: e4m3 e5m2 f16 bf16
// The 16-bit and 8-bit floats. They are stored narrow and computed in f32. A code may have stray bits above it.

const FRACTION_BITS_e4m3 = 3u;
const FRACTION_BITS_e5m2 = 2u;
const FRACTION_BITS_f16 = 10u;
const FRACTION_BITS_bf16 = 7u;
const FRACTION_T = (1u << FRACTION_BITS_T) - 1u;
const MAGNITUDE_T = (1u << (WIDTH - 1u)) - 1u;
// The code of the greatest finite number.
const LARGEST_T = MAGNITUDE_T - FRACTION_T - 1u;
const LARGEST_e4m3 = MAGNITUDE_e4m3 - 1u;
// What an f32 has more of: bits of the fraction, and bias.
const DROPPED_T = 23u - FRACTION_BITS_T;
const REBIAS_T = 127u - (MAGNITUDE_T >> (FRACTION_BITS_T + 1u));
// The f32 whose last place is the least subnormal.
const ANCHOR_T = (REBIAS_T + DROPPED_T + 1u) << 23u;

// `from_bits` and `to_bits` keep a NaN's sign and payload, and `decode` and `encode` need not.
fn decode_T(code: u32) -> f32 { return from_bits_T(code); }
fn encode_T(x: f32) -> u32 { return to_bits_T(x); }
fn nearest_T(x: f32) -> f32 { return decode_T(opaque(encode_T(x))); }

fn from_bits_T(code: u32) -> f32 {
    let magnitude = code & MAGNITUDE_T;
    let subnormal = bitcast<u32>(bitcast<f32>(opaque(ANCHOR_T + magnitude)) - bitcast<f32>(ANCHOR_T));
    let finite = select((magnitude << DROPPED_T) + (REBIAS_T << 23u), subnormal, magnitude <= FRACTION_T);
    let bits = select(finite, INFINITY_f32 | ((magnitude & FRACTION_T) << DROPPED_T), magnitude > LARGEST_T);
    return bitcast<f32>(bits | ((code << (32u - WIDTH)) & SIGN));
}

// To nearest, ties to even. The 8-bit formats saturate where the others overflow to infinity.
fn to_bits_T(x: f32) -> u32 {
    let bits = magnitude_f32(x);
    let half = (1u << (DROPPED_T - 1u)) - 1u + ((bits >> DROPPED_T) & 1u);
    let normal = min((bits - (REBIAS_T << 23u) + half) >> DROPPED_T, LARGEST_T + u32(WIDTH > 8u));
    // The adder does the rounding.
    let subnormal = bitcast<u32>(bitcast<f32>(opaque(bits)) + bitcast<f32>(ANCHOR_T)) - ANCHOR_T;
    let finite = select(normal, subnormal, bits < (REBIAS_T + 1u) << 23u && REBIAS_T > 0u);

    let payload = (bits >> DROPPED_T) & FRACTION_T;
    let nan = (LARGEST_T + 1u) | select(payload, 1u << (FRACTION_BITS_T - 1u), payload == 0u);
    let infinity = min(LARGEST_T + 1u, MAGNITUDE_T - 1u);
    let magnitude = select(select(finite, infinity, bits == INFINITY_f32), nan, bits > INFINITY_f32);
    return magnitude | ((bitcast<u32>(x) & SIGN) >> (32u - WIDTH));
}

fn from_bits_bf16(code: u32) -> f32 {
    return bitcast<f32>(code << 16u);
}

fn encode_bf16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(bits + 0x7fffu + extractBits(bits, 16u, 1u), ~SIGN, is_nan_f32(x)) >> 16u;
}

// WGSL lets its own conversions round either way, and lose what is not a normal number.
fn decode_f16(code: u32) -> f32 {
    if CONVERTS_HALVES {
        return unpack2x16float(code).x;
    }
    return from_bits_f16(code);
}

fn encode_f16(x: f32) -> u32 {
    if CONVERTS_HALVES {
        return pack2x16float(vec2f(x, 0.0));
    }
    return to_bits_f16(x);
}

fn nextafter_T(given: f32, toward: f32) -> f32 {
    let code = to_bits_T(given);
    let start = from_bits_T(code);
    if !are_numbers_f32(start, toward) || eq_f32(start, toward) {
        return select(nan_f32(), toward, are_numbers_f32(start, toward));
    }
    if (code & MAGNITUDE_T) == 0u {
        return copysign_f32(from_bits_T(1u), toward);
    }
    return from_bits_T(select(code - 1u, code + 1u, gt_f32(toward, start) != is_sign_negative_f32(start)));
}
