// For: bool i8 u8 i16 u16 i32 u32 i64 u64
// Rust's integer methods, over those of word.wgsl and long.wgsl.

fn one_T() -> T { return from_long_T(vec2u(1u, 0u)); }
fn highest_T() -> T { return from_long_T(shr_u64(vec2u(~0u), 64u - WIDTH + u32(SIGNED))); }
// As the count of a shift.
fn count_T(x: T) -> u32 { return select(64u, unsigned_T(x).x, unsigned_T(x).y == 0u); }

fn ne_T(a: T, b: T) -> bool { return !eq_T(a, b); }
fn le_T(a: T, b: T) -> bool { return !lt_T(b, a); }
fn gt_T(a: T, b: T) -> bool { return lt_T(b, a); }
fn ge_T(a: T, b: T) -> bool { return !lt_T(a, b); }
fn is_nonzero_T(x: T) -> bool { return ne_T(x, T()); }
fn is_positive_T(x: T) -> bool { return lt_T(T(), x); }

fn neg_T(x: T) -> T { return sub_T(T(), x); }
fn abs_T(x: T) -> T { return select(x, neg_T(x), is_negative_T(x)); }
fn signum_T(x: T) -> T { return select(select(T(), one_T(), is_positive_T(x)), neg_T(one_T()), is_negative_T(x)); }
fn min_T(a: T, b: T) -> T { return select(a, b, lt_T(b, a)); }
fn max_T(a: T, b: T) -> T { return select(a, b, lt_T(a, b)); }
fn clamp_T(x: T, low: T, high: T) -> T { return min_T(max_T(x, low), high); }
fn abs_diff_T(a: T, b: T) -> CODE { return encode_T(sub_T(max_T(a, b), min_T(a, b))); }

// An integer is its own rounding and its own real part.
fn floor_T(x: T) -> T { return x; }
fn ceil_T(x: T) -> T { return x; }
fn trunc_T(x: T) -> T { return x; }
fn round_T(x: T) -> T { return x; }
fn round_ties_even_T(x: T) -> T { return x; }
fn conj_T(x: T) -> T { return x; }
fn re_T(x: T) -> T { return x; }
fn im_T(x: T) -> T { return T(); }
fn norm_T(x: T) -> T { return abs_T(x); }
fn norm_sqr_T(x: T) -> T { return mul_T(x, x); }
fn is_nan_T(x: T) -> bool { return false; }
fn is_infinite_T(x: T) -> bool { return false; }
fn is_finite_T(x: T) -> bool { return true; }

fn div_T(a: T, b: T) -> T {
    let quotient = quotient_T(a, select(one_T(), b, is_nonzero_T(b)));
    let with_sign = select(quotient, neg_T(quotient), is_negative_T(a) != is_negative_T(b));
    return select(T(), with_sign, is_nonzero_T(b));
}

fn rem_T(a: T, b: T) -> T {
    return select(T(), sub_T(a, mul_T(div_T(a, b), b)), is_nonzero_T(b));
}

fn rem_euclid_T(a: T, b: T) -> T {
    let rest = rem_T(a, b);
    return select(rest, add_T(rest, abs_T(b)), is_negative_T(rest));
}

fn div_euclid_T(a: T, b: T) -> T {
    return sub_T(div_T(a, b), select(T(), signum_T(b), is_negative_T(rem_T(a, b))));
}

fn div_ceil_T(a: T, b: T) -> T {
    let rounds_up = is_nonzero_T(rem_T(a, b)) && is_negative_T(a) == is_negative_T(b);
    return add_T(div_T(a, b), select(T(), one_T(), rounds_up));
}

fn raised_T(base: T, exponent: vec2u) -> T {
    var result = one_T();
    var square = base;
    for (var rest = exponent; any(rest != vec2u()); rest = shr_u64(rest, 1u)) {
        result = select(result, mul_T(result, square), (rest.x & 1u) == 1u);
        square = mul_T(square, square);
    }
    return result;
}

fn pow_T(base: T, exponent: u32) -> T {
    return raised_T(base, vec2u(exponent, 0u));
}

// A negative exponent gives the exact result, truncated.
fn power_T(base: T, exponent: T) -> T {
    if !is_negative_T(exponent) {
        return raised_T(base, unsigned_T(exponent));
    }
    let of_unit = select(one_T(), base, (unsigned_T(exponent).x & 1u) == 1u);
    return select(T(), of_unit, eq_T(abs_T(base), one_T()));
}

// The greatest value, or the least.
fn limit_T(is_low: bool) -> T {
    return select(highest_T(), bit_not_T(highest_T()), is_low);
}

fn saturating_add_T(a: T, b: T) -> T {
    let sum = add_T(a, b);
    return select(limit_T(is_negative_T(b)), sum, lt_T(sum, a) == is_negative_T(b));
}

fn saturating_sub_T(a: T, b: T) -> T {
    let difference = sub_T(a, b);
    return select(limit_T(!is_negative_T(b)), difference, lt_T(a, difference) == is_negative_T(b));
}

fn saturating_mul_T(a: T, b: T) -> T {
    let limit = limit_T(is_negative_T(a) != is_negative_T(b));
    let greatest_factor = div_u64(unsigned_T(limit), unsigned_T(abs_T(a)));
    return select(mul_T(a, b), limit, is_nonzero_T(a) && lt_u64(greatest_factor, unsigned_T(abs_T(b))));
}

fn wrapping_shl_T(x: T, count: u32) -> T { return shl_T(x, count % WIDTH); }
fn wrapping_shr_T(x: T, count: u32) -> T { return shr_T(x, count % WIDTH); }
fn count_ones_T(x: T) -> u32 { return countOneBits(unsigned_T(x).x) + countOneBits(unsigned_T(x).y); }
fn count_zeros_T(x: T) -> u32 { return WIDTH - count_ones_T(x); }
fn leading_zeros_T(x: T) -> u32 { return leading_zeros_of(unsigned_T(x)) - (64u - WIDTH); }
fn reverse_bits_T(x: T) -> T { return from_long_T(shr_u64(reverseBits(unsigned_T(x).yx), 64u - WIDTH)); }
fn trailing_zeros_T(x: T) -> u32 { return leading_zeros_T(reverse_bits_T(x)); }
fn is_power_of_two_T(x: T) -> bool { return is_positive_T(x) && count_ones_T(x) == 1u; }
fn ilog2_T(x: T) -> u32 { return select(0u, WIDTH - 1u - leading_zeros_T(x), is_positive_T(x)); }
fn rotate_right_T(x: T, count: u32) -> T { return rotate_left_T(x, 0u - count); }

fn rotate_left_T(x: T, count: u32) -> T {
    let bits = unsigned_T(x);
    return from_long_T(shl_u64(bits, count % WIDTH) | shr_u64(bits, WIDTH - count % WIDTH));
}

fn swap_bytes_T(x: T) -> T {
    let words = unsigned_T(x).yx;
    let halves = (words << vec2u(16u)) | (words >> vec2u(16u));
    let even_bytes = vec2u(0x00ff00ffu);
    let swapped = ((halves & even_bytes) << vec2u(8u)) | ((halves >> vec2u(8u)) & even_bytes);
    return from_long_T(shr_u64(swapped, 64u - WIDTH));
}

fn unpack_T(x: T) -> Unpacked {
    return Unpacked(is_negative_T(x), FINITE, 0, unsigned_T(abs_T(x)));
}

// Towards zero, and saturating. NaN gives 0.
fn pack_T(x: Unpacked) -> T {
    let limit = limit_T(x.is_negative);
    let whole = select(shr_u64(x.mantissa, u32(-x.exponent)), shl_u64(x.mantissa, u32(x.exponent)), x.exponent > 0);
    let is_huge = x.kind == INFINITE || x.exponent > i32(leading_zeros_of(x.mantissa));
    let within = from_long_T(select(whole, neg_u64(whole), x.is_negative));
    return select(select(within, limit, is_huge || lt_u64(unsigned_T(limit), whole)), T(), x.kind == NOT_A_NUMBER);
}

// Keys rise as the numbers do.
fn key_T(x: T) -> vec2u {
    return to_long_T(x) ^ vec2u(select(0u, SIGN, SIGNED && WIDTH <= 32u), select(0u, SIGN, SIGNED && WIDTH > 32u));
}
