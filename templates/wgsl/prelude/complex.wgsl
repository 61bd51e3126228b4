// For: c32 c64
// Complex numbers, by the methods of prelude/complex.cuh. R is the type of their parts.

struct Complex32 {
    re: f32,
    im: f32,
}

struct Complex64 {
    re: Double,
    im: Double,
}

fn decode_c32(code: vec2u) -> Complex32 { return Complex32(decode_f32(code.x), decode_f32(code.y)); }
fn encode_c32(z: Complex32) -> vec2u { return vec2u(encode_f32(z.re), encode_f32(z.im)); }
fn decode_c64(code: vec4u) -> Complex64 { return Complex64(decode_f64(code.xy), decode_f64(code.zw)); }
fn encode_c64(z: Complex64) -> vec4u { return vec4u(encode_f64(z.re), encode_f64(z.im)); }

// WGSL's own takes no structs.
fn select_T(otherwise: T, then: T, condition: bool) -> T {
    return T(select(otherwise.re, then.re, condition), select(otherwise.im, then.im, condition));
}

fn from_parts_T(re: R, im: R) -> T { return T(re, im); }
fn re_T(z: T) -> R { return z.re; }
fn im_T(z: T) -> R { return z.im; }
fn one_T() -> T { return T(R(1.0), keep_R(R())); }
fn conj_T(z: T) -> T { return T(z.re, neg_R(z.im)); }
fn neg_T(z: T) -> T { return T(neg_R(z.re), neg_R(z.im)); }
fn add_T(a: T, b: T) -> T { return T(add_R(a.re, b.re), add_R(a.im, b.im)); }
fn sub_T(a: T, b: T) -> T { return T(sub_R(a.re, b.re), sub_R(a.im, b.im)); }
fn eq_T(a: T, b: T) -> bool { return eq_R(a.re, b.re) && eq_R(a.im, b.im); }
fn ne_T(a: T, b: T) -> bool { return !eq_T(a, b); }
fn norm_T(z: T) -> R { return hypot_R(z.re, z.im); }
fn norm_sqr_T(z: T) -> R { return add_R(mul_R(z.re, z.re), mul_R(z.im, z.im)); }
fn arg_T(z: T) -> R { return atan2_R(z.im, z.re); }
fn is_nan_T(z: T) -> bool { return !are_numbers_R(z.re, z.im); }
fn is_infinite_T(z: T) -> bool { return is_infinite_R(z.re) || is_infinite_R(z.im); }
fn is_finite_T(z: T) -> bool { return is_finite_R(z.re) && is_finite_R(z.im); }
fn is_zero_T(z: T) -> bool { return is_zero_R(z.re) && is_zero_R(z.im); }
fn is_nonzero_T(z: T) -> bool { return is_nonzero_R(z.re) || is_nonzero_R(z.im); }
fn larger_part_T(z: T) -> R { return max_R(abs_R(z.re), abs_R(z.im)); }
fn scale_T(z: T, exponent: i32) -> T { return T(scale_R(z.re, exponent), scale_R(z.im, exponent)); }

// fraction * 2^exponent. The fraction's larger part is from 1 to 2, unless it is zero or not finite.
struct Scaled_T {
    fraction: T,
    exponent: i32,
}

fn scaled_T(z: T, exponent: i32) -> Scaled_T {
    // Any exponent this far overflows or underflows, and two of them still add up.
    const FAR = 1 << 29u;
    let shift = select(0, exponent_R(larger_part_T(z)), is_finite_T(z) && !is_zero_T(z));
    return Scaled_T(scale_T(z, -shift), clamp(exponent + shift, -FAR, FAR));
}

fn plain_product_T(a: T, b: T) -> T {
    return T(sub_R(mul_R(a.re, b.re), mul_R(a.im, b.im)), add_R(mul_R(a.re, b.im), mul_R(a.im, b.re)));
}

fn scaled_product_T(a: Scaled_T, b: Scaled_T) -> Scaled_T {
    return scaled_T(plain_product_T(a.fraction, b.fraction), a.exponent + b.exponent);
}

// A part of the plain product that did not overflow is kept, as scaling can lose a tiny one.
fn mul_T(a: T, b: T) -> T {
    let plain = plain_product_T(a, b);
    if is_finite_T(plain) || !is_finite_T(a) || !is_finite_T(b) {
        return plain;
    }
    let product = scaled_product_T(scaled_T(a, 0), scaled_T(b, 0));
    let wide = scale_T(product.fraction, product.exponent);
    return T(select(wide.re, plain.re, is_finite_R(plain.re)), select(wide.im, plain.im, is_finite_R(plain.im)));
}

// Smith's method, which never squares the divisor.
fn smith_quotient_T(given: T, divisor: T) -> T {
    if is_zero_T(divisor) {
        return T(div_R(given.re, abs_R(divisor.re)), div_R(given.im, abs_R(divisor.re)));
    }
    // Multiplying both by -i makes the divisor's real part the larger.
    let is_flat = ge_R(abs_R(divisor.re), abs_R(divisor.im));
    let a = select_T(T(given.im, neg_R(given.re)), given, is_flat);
    let b = select_T(T(divisor.im, neg_R(divisor.re)), divisor, is_flat);
    let ratio = div_R(b.im, b.re);
    let size = add_R(b.re, mul_R(b.im, ratio));
    return T(div_R(add_R(a.re, mul_R(a.im, ratio)), size), div_R(sub_R(a.im, mul_R(a.re, ratio)), size));
}

// Whether a few operations on z neither overflow nor round its larger part as a subnormal.
fn is_moderate_T(z: T) -> bool {
    return abs(field_R(larger_part_T(z))) < BIAS_R - DIGITS_R - 4;
}

fn div_T(a: T, b: T) -> T {
    var above = Scaled_T(a, 0);
    var below = Scaled_T(b, 0);
    if !(is_moderate_T(a) || is_zero_T(a)) || !is_moderate_T(b) {
        above = scaled_T(a, 0);
        below = scaled_T(b, 0);
    }
    return scale_T(smith_quotient_T(above.fraction, below.fraction), above.exponent - below.exponent);
}

fn recip_T(z: T) -> T {
    return div_T(one_T(), z);
}

fn powi_T(base: T, exponent: i32) -> T {
    var result = Scaled_T(one_T(), 0);
    var square = scaled_T(base, 0);
    for (var rest = u32(abs(exponent)); rest != 0u; rest >>= 1u) {
        if (rest & 1u) == 1u {
            result = scaled_product_T(result, square);
        }
        square = scaled_product_T(square, square);
    }
    if exponent < 0 {
        result = Scaled_T(smith_quotient_T(one_T(), result.fraction), -result.exponent);
    }
    return scale_T(result.fraction, result.exponent);
}

fn ln_T(z: T) -> T {
    // Near the unit circle, rounding the norm would lose most of its distance from 1.
    let larger = larger_part_T(z);
    let smaller = select(z.im, z.re, abs_R(z.re) < abs_R(z.im));
    let square_less_1 = add_R(mul_R(sub_R(larger, R(1.0)), add_R(larger, R(1.0))), mul_R(smaller, smaller));
    if field_R(square_less_1) < -1 {
        return T(0.5 * ln_1p_R(square_less_1), arg_T(z));
    }
    let exponent = select(scaled_T(z, 0).exponent, 0, is_moderate_T(z));
    return T(add_R(ln_R(norm_T(scale_T(z, -exponent))), R(exponent) * LN_2), arg_T(z));
}

fn exp_T(z: T) -> T {
    let size = exp_R(z.re);
    if is_zero_R(z.im) {
        return T(size, z.im);
    }
    // The angle is lost, but the length may be all that matters.
    if is_infinite_R(z.re) && !is_finite_R(z.im) {
        return T(size, select(nan_R(), size, is_zero_R(size)));
    }
    // The parts may be finite where the length is not.
    let first = select(size, exp_R(0.5 * z.re), is_infinite_R(size));
    let second = select(R(1.0), first, is_infinite_R(size));
    return T(mul_R(mul_R(first, cos_R(z.im)), second), mul_R(mul_R(first, sin_R(z.im)), second));
}

fn sqrt_T(z: T) -> T {
    if is_infinite_R(z.im) || is_zero_T(z) {
        return T(abs_R(z.im), z.im);
    }
    // Scaled towards 1, so that the sum neither overflows nor loses a subnormal's bits.
    let shift = select(32, -2, gt_R(larger_part_T(z), R(1.0)));
    let near = scale_T(z, 2 * shift);
    let larger = scale_R(sqrt_R(0.5 * add_R(abs_R(near.re), norm_T(near))), -shift);
    let smaller = div_R(abs_R(z.im), 2.0 * larger);
    return select_T(T(smaller, copysign_R(larger, z.im)), T(larger, copysign_R(smaller, z.im)), ge_R(z.re, R()));
}

// Small whole exponents multiply, as in NumPy, so that i squared is exactly -1.
fn power_T(base: T, exponent: T) -> T {
    if is_zero_R(exponent.im) && lt_R(abs_R(exponent.re), R(100.0)) && is_zero_R(fract_R(exponent.re)) {
        return powi_T(base, i32(exponent.re));
    }
    if is_zero_T(base) && gt_R(exponent.re, R()) {
        return T(keep_R(R()), keep_R(R()));
    }
    return exp_T(plain_product_T(exponent, ln_T(base)));
}
