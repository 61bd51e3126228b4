// For: f32 f64
// Rust's float methods that are exact or correctly rounded. NaN, infinity and signs are told by their bits.

// The same number, of which the compiler then knows nothing.
fn keep_T(x: T) -> T { return with_high_T(x, opaque(high_T(x))); }
fn infinity_T() -> T { return with_high_T(T(), opaque(INFINITY_T)); }
fn nan_T() -> T { return with_high_T(T(), opaque(~SIGN)); }

fn is_nan_T(x: T) -> bool { return magnitude_T(x) > INFINITY_T; }
fn is_infinite_T(x: T) -> bool { return magnitude_T(x) == INFINITY_T; }
fn is_finite_T(x: T) -> bool { return magnitude_T(x) < INFINITY_T; }
fn is_zero_T(x: T) -> bool { return x == 0.0 && is_finite_T(x); }
fn are_numbers_T(a: T, b: T) -> bool { return max(magnitude_T(a), magnitude_T(b)) <= INFINITY_T; }
fn is_sign_negative_T(x: T) -> bool { return high_T(x) >= SIGN; }
fn is_sign_positive_T(x: T) -> bool { return high_T(x) < SIGN; }

fn eq_T(a: T, b: T) -> bool { return (a == b) & are_numbers_T(a, b); }
fn ne_T(a: T, b: T) -> bool { return !eq_T(a, b); }
fn lt_T(a: T, b: T) -> bool { return (a < b) & are_numbers_T(a, b); }
fn le_T(a: T, b: T) -> bool { return (a <= b) & are_numbers_T(a, b); }
fn gt_T(a: T, b: T) -> bool { return lt_T(b, a); }
fn ge_T(a: T, b: T) -> bool { return le_T(b, a); }

fn add_T(a: T, b: T) -> T { return keep_T(a + b); }
// Otherwise x - x would be 0, whatever x is.
fn sub_T(a: T, b: T) -> T { return keep_T(a - keep_T(b)); }
fn mul_T(a: T, b: T) -> T { return keep_T(a * b); }
fn neg_T(x: T) -> T { return with_high_T(x, high_T(x) ^ SIGN); }
fn abs_T(x: T) -> T { return with_high_T(x, high_T(x) & ~SIGN); }
fn copysign_T(x: T, sign: T) -> T { return with_high_T(x, (high_T(x) & ~SIGN) | (high_T(sign) & SIGN)); }
fn signum_T(x: T) -> T { return select(copysign_T(T(1.0), x), x, is_nan_T(x)); }
fn recip_T(x: T) -> T { return div_T(T(1.0), x); }
fn rsqrt_T(x: T) -> T { return recip_T(sqrt_T(x)); }
fn to_degrees_T(x: T) -> T { return mul_T(x, T(57.29577951308232)); }
fn to_radians_T(x: T) -> T { return mul_T(x, T(0.017453292519943295)); }

// They ignore a NaN, and -0 is less than +0.
fn max_T(a: T, b: T) -> T { return max_by_bits_T(a, b); }
fn min_T(a: T, b: T) -> T { return min_by_bits_T(a, b); }
fn max_by_bits_T(a: T, b: T) -> T { return select(b, a, is_nan_T(b) | (is_above_T(a, b) & !is_nan_T(a))); }
fn min_by_bits_T(a: T, b: T) -> T { return select(b, a, is_nan_T(b) | (is_above_T(b, a) & !is_nan_T(a))); }

fn clamp_T(x: T, low: T, high: T) -> T {
    let raised = select(x, low, lt_T(x, low));
    return select(raised, high, gt_T(raised, high));
}

fn conj_T(x: T) -> T { return x; }
fn re_T(x: T) -> T { return x; }
fn im_T(x: T) -> T { return keep_T(T()); }
fn norm_T(x: T) -> T { return abs_T(x); }
fn norm_sqr_T(x: T) -> T { return mul_T(x, x); }
fn arg_T(x: T) -> T { return atan2_T(keep_T(T()), x); }

// The field of its exponent, without the bias.
fn field_T(x: T) -> i32 { return i32(magnitude_T(x) >> HIGH_BITS_T) - BIAS_T; }
// The exponent must be that of a normal number.
fn power_of_two_T(exponent: i32) -> T { return with_exponent_T(T(), exponent); }

fn with_exponent_T(x: T, exponent: i32) -> T {
    return with_high_T(x, (high_T(x) & ~INFINITY_T) | (u32(exponent + BIAS_T) << HIGH_BITS_T));
}

// C's ilogb, of a finite number other than zero.
fn exponent_T(x: T) -> i32 {
    return select(field_T(x), field_T(mul_T(x, power_of_two_T(DIGITS_T))) - DIGITS_T, field_T(x) == -BIAS_T);
}

// x * 2^exponent, for any exponent.
fn scale_T(x: T, exponent: i32) -> T {
    // The last step is the longest, so that a subnormal result is rounded once.
    let last = clamp(exponent, 1 - BIAS_T, BIAS_T);
    let middle = clamp(exponent - last, 1 - BIAS_T, BIAS_T);
    let first = clamp(exponent - last - middle, 1 - BIAS_T, BIAS_T);
    return mul_T(mul_T(mul_T(x, power_of_two_T(first)), power_of_two_T(middle)), power_of_two_T(last));
}

// The adder rounds, as some drivers' own rounding of doubles is wrong. The number must still have a fraction's place.
fn nearest_whole_T(x: T) -> T {
    let anchor = copysign_T(power_of_two_T(DIGITS_T - 1), x);
    return sub_T(add_T(x, anchor), anchor);
}

fn whole_T(x: T, rounded: T) -> T { return select(copysign_T(rounded, x), x, field_T(x) >= DIGITS_T - 1); }
fn round_ties_even_T(x: T) -> T { return whole_T(x, nearest_whole_T(x)); }
fn floor_T(x: T) -> T { return whole_T(x, nearest_whole_T(x) - T(nearest_whole_T(x) > x)); }
fn ceil_T(x: T) -> T { return neg_T(floor_T(neg_T(x))); }
fn trunc_T(x: T) -> T { return copysign_T(floor_T(abs_T(x)), x); }
fn round_T(x: T) -> T { return whole_T(x, floor_T(abs_T(x)) + T(abs(fract_T(x)) >= 0.5)); }
fn fract_T(x: T) -> T { return sub_T(x, trunc_T(x)); }

// By long division of the mantissas.
fn rem_T(a: T, b: T) -> T {
    if !is_finite_T(a) || is_nan_T(b) || !is_nonzero_T(b) {
        return nan_T();
    }
    if !is_above_T(abs_T(a), stepped_T(abs_T(b), -1)) {
        return a;
    }
    var rest = unpack_T(a);
    let divisor = unpack_T(b);
    let gap = max(leading_zeros_of(divisor.mantissa), leading_zeros_of(rest.mantissa)) - leading_zeros_of(rest.mantissa);
    for (var steps = rest.exponent - divisor.exponent + i32(gap); steps >= 0; steps--) {
        let multiple = shl_u64(divisor.mantissa, min(gap, u32(steps)));
        rest.mantissa = select(sub_u64(rest.mantissa, multiple), rest.mantissa, lt_u64(rest.mantissa, multiple));
        rest.mantissa = shl_u64(rest.mantissa, u32(steps > i32(gap)));
    }
    rest.exponent = divisor.exponent;
    return pack_T(rest);
}

fn rem_euclid_T(a: T, b: T) -> T {
    let rest = rem_T(a, b);
    return select(rest, add_T(rest, abs_T(b)), lt_T(rest, T()));
}

fn div_euclid_T(a: T, b: T) -> T {
    let quotient = trunc_T(div_T(a, b));
    return select(quotient, sub_T(quotient, signum_T(b)), lt_T(rem_T(a, b), T()));
}

fn powi_T(base: T, exponent: i32) -> T {
    var result = T(1.0);
    var square = base;
    for (var rest = u32(abs(exponent)); rest != 0u; rest >>= 1u) {
        result = select(result, mul_T(result, square), (rest & 1u) == 1u);
        square = mul_T(square, square);
    }
    return select(result, recip_T(result), exponent < 0);
}

fn nextafter_T(start: T, toward: T) -> T {
    if !are_numbers_T(start, toward) {
        return nan_T();
    }
    if eq_u64(key_T(start), key_T(toward)) {
        return toward;
    }
    if !is_nonzero_T(start) {
        return copysign_T(stepped_T(T(), 1), toward);
    }
    return stepped_T(start, select(-1, 1, is_above_T(toward, start) != is_sign_negative_T(start)));
}

fn hypot_T(a: T, b: T) -> T {
    let bound = add_T(abs_T(a), abs_T(b));
    if !is_finite_T(a) || !is_finite_T(b) || is_zero_T(a) || is_zero_T(b) {
        return select(bound, infinity_T(), is_infinite_T(a) || is_infinite_T(b));
    }
    let exponent = max(exponent_T(a), exponent_T(b));
    let sides = vec2(scale_T(a, -exponent), scale_T(b, -exponent));
    return min_T(scale_T(sqrt_T(sides.x * sides.x + sides.y * sides.y), exponent), bound);
}
