// For: i64 u64
// The 64-bit integers, as a low and a high word, so that every adapter has them.

fn decode_T(code: vec2u) -> vec2u { return code; }
fn encode_T(x: vec2u) -> vec2u { return x; }
fn to_long_T(x: vec2u) -> vec2u { return x; }
fn from_long_T(x: vec2u) -> vec2u { return x; }
fn unsigned_T(x: vec2u) -> vec2u { return x; }

fn add_T(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0u, u32(a.x + b.x < a.x)); }
fn sub_T(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2u(0u, u32(a.x < b.x)); }
fn mul_T(a: vec2u, b: vec2u) -> vec2u { return full_product(a.x, b.x) + vec2u(0u, a.x * b.y + a.y * b.x); }
fn eq_T(a: vec2u, b: vec2u) -> bool { return all(a == b); }
fn is_negative_T(x: vec2u) -> bool { return SIGNED && i32(x.y) < 0; }

fn lt_T(a: vec2u, b: vec2u) -> bool {
    let by_high_words = select(a.y < b.y, i32(a.y) < i32(b.y), SIGNED);
    return select(by_high_words, a.x < b.x, a.y == b.y);
}

fn bit_and_T(a: vec2u, b: vec2u) -> vec2u { return a & b; }
fn bit_or_T(a: vec2u, b: vec2u) -> vec2u { return a | b; }
fn bit_xor_T(a: vec2u, b: vec2u) -> vec2u { return a ^ b; }
fn bit_not_T(x: vec2u) -> vec2u { return ~x; }

fn shl_T(x: vec2u, count: u32) -> vec2u {
    let within = count & 31u;
    let shifted = vec2u(x.x << within, (x.y << within) | ((x.x >> 1u) >> (31u - within)));
    return select(select(vec2u(), vec2u(0u, shifted.x), count < 64u), shifted, count < 32u);
}

fn shr_T(x: vec2u, count: u32) -> vec2u {
    let fill = vec2u(select(0u, ~0u, is_negative_T(x)));
    let bits = x ^ fill;
    let within = count & 31u;
    let shifted = vec2u((bits.x >> within) | ((bits.y << 1u) << (31u - within)), bits.y >> within);
    return select(select(vec2u(), vec2u(shifted.y, 0u), count < 64u), shifted, count < 32u) ^ fill;
}

// Of the magnitudes. The divisor is not zero.
fn quotient_T(a: vec2u, b: vec2u) -> vec2u {
    var rest = abs_T(a);
    let divisor = abs_T(b);
    if rest.y == 0u && divisor.y == 0u {
        return vec2u(rest.x / divisor.x, 0u);
    }
    var quotient = vec2u();
    for (var shift = i32(leading_zeros_of(divisor)) - i32(leading_zeros_of(rest)); shift >= 0; shift--) {
        let multiple = shl_u64(divisor, u32(shift));
        let fits = !lt_u64(rest, multiple);
        rest = select(rest, sub_u64(rest, multiple), fits);
        quotient = shl_u64(quotient, 1u) | vec2u(u32(fits), 0u);
    }
    return quotient;
}

fn full_product(a: u32, b: u32) -> vec2u {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let first_middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let second_middle = (a & 0xffffu) * (b >> 16u) + (first_middle & 0xffffu);
    return vec2u(a * b, (a >> 16u) * (b >> 16u) + (first_middle >> 16u) + (second_middle >> 16u));
}

fn leading_zeros_of(x: vec2u) -> u32 {
    return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u);
}
