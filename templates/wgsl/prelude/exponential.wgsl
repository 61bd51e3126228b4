// For: f32 f64
// Exponentials, logarithms, and what follows from them. series.wgsl says what each series stands for.

const LN_2 = 0.6931471805599453;
const LOG2_E = 1.4426950408889634;
const LOG10_E = 0.4342944819032518;
const LOG10_2 = 0.3010299956639812;
// ln 2 in two parts. The first has so few digits that its product with any exponent is exact.
const LN_2_HIGH = 0.693145751953125;
const LN_2_LOW = 1.4286068203094173e-6;
// Past this, every exponential overflows or vanishes.
const EXP2_LIMIT_T = BIAS_T + DIGITS_T + 4;
const EXP_LIMIT_T = EXP2_LIMIT_T * 7 / 10;

// (1 + excess) * 2^exponent
struct Power_T {
    excess: T,
    exponent: i32,
}

// e to the power x + low, where x is a number and `low` is far smaller.
fn reduce_exp_T(x: T, low: T) -> Power_T {
    let bounded = clamp(x, -T(EXP_LIMIT_T), T(EXP_LIMIT_T));
    let doublings = nearest_whole_T(keep_T(bounded * LOG2_E));
    let rest = keep_T(keep_T(bounded - doublings * LN_2_HIGH) + (low - doublings * LN_2_LOW));
    return Power_T(keep_T(rest + rest * rest * exp_series_T(rest)), i32(doublings));
}

fn round_power_T(power: Power_T) -> T {
    let half = power.exponent >> 1u;
    return mul_T(mul_T(keep_T(1.0 + power.excess), power_of_two_T(half)), power_of_two_T(power.exponent - half));
}

fn exp_T(x: T) -> T {
    return select(round_power_T(reduce_exp_T(x, T())), x, is_nan_T(x));
}

fn exp2_T(x: T) -> T {
    let bounded = clamp(x, -T(EXP2_LIMIT_T), T(EXP2_LIMIT_T));
    let rest = sub_T(bounded, nearest_whole_T(bounded));
    return select(round_power_T(Power_T(rest * exp2_series_T(rest), i32(nearest_whole_T(bounded)))), x, is_nan_T(x));
}

fn exp_m1_T(x: T) -> T {
    let power = reduce_exp_T(x, T());
    let factor = power_of_two_T(clamp(power.exponent, -DIGITS_T, DIGITS_T));
    let near = keep_T(factor * power.excess + keep_T(factor - 1.0));
    let usual = select(near, keep_T(round_power_T(power) - 1.0), abs(power.exponent) > DIGITS_T);
    return select(usual, x, is_nan_T(x) || field_T(x) < -DIGITS_T);
}

// A positive finite number as 1 + excess, from sqrt(1/2) to sqrt(2), and a power of two.
fn reduce_log_T(x: T) -> Power_T {
    let normal = select(x, mul_T(x, power_of_two_T(DIGITS_T)), field_T(x) == -BIAS_T);
    let is_high = with_exponent_T(normal, 0) > 1.4142135623730951;
    return Power_T(keep_T(with_exponent_T(normal, -i32(is_high)) - 1.0), exponent_T(x) + i32(is_high));
}

// ln(1 + excess), which is 2 atanh(s).
fn ln_near_one_T(excess: T) -> T {
    let s = excess / (2.0 + excess);
    let z = s * s;
    return keep_T(excess - keep_T(s * (excess - z * (2.0 / 3.0 + z * log_series_T(z)))));
}

// Any logarithm of x, given what it is for a positive finite one.
fn logarithm_T(x: T, usual: T) -> T {
    let of_positive = select(x, keep_T(usual), is_finite_T(x));
    return select(select(of_positive, nan_T(), is_sign_negative_T(x)), neg_T(infinity_T()), is_zero_T(x));
}

fn ln_T(x: T) -> T {
    let power = reduce_log_T(x);
    let doublings = T(power.exponent);
    return logarithm_T(x, doublings * LN_2_HIGH + keep_T(ln_near_one_T(power.excess) + doublings * LN_2_LOW));
}

fn log2_T(x: T) -> T {
    let power = reduce_log_T(x);
    return logarithm_T(x, T(power.exponent) + ln_near_one_T(power.excess) * LOG2_E);
}

fn log10_T(x: T) -> T {
    let power = reduce_log_T(x);
    return logarithm_T(x, T(power.exponent) * LOG10_2 + ln_near_one_T(power.excess) * LOG10_E);
}

fn log_T(x: T, base: T) -> T {
    return div_T(ln_T(x), ln_T(base));
}

fn ln_1p_T(x: T) -> T {
    if field_T(x) < -2 {
        return select(ln_near_one_T(x), x, field_T(x) < -DIGITS_T);
    }
    let sum = exact_sum_T(T(1.0), x);
    let logarithm = ln_T(sum.x);
    return select(logarithm, keep_T(logarithm + sum.y / sum.x), is_finite_T(logarithm) && field_T(x) <= DIGITS_T);
}

// The logarithm of a positive finite number, with the further digits that a large exponent brings out.
fn ln_pair_T(x: T) -> vec2<T> {
    let power = reduce_log_T(x);
    let divisor = exact_sum_T(T(2.0), power.excess);
    let estimate = keep_T(power.excess / divisor.x);
    let back = pair_product_T(vec2(estimate, T()), divisor);
    let s = vec2(estimate, keep_T(sub_T(sub_T(power.excess, back.x), back.y) / divisor.x));
    let z = pair_product_T(s, s);
    let series = pair_sum_T(vec2(T(2.0 / 3.0), TWO_THIRDS_REST_T), vec2(mul_T(z.x, log_series_T(z.x)), T()));
    let near_one = pair_product_T(s, pair_sum_T(vec2(T(2.0), T()), pair_product_T(z, series)));
    return pair_sum_T(pair_product_T(vec2(T(power.exponent), T()), vec2(T(LN_2), LN_2_REST_T)), near_one);
}

// C's pow.
fn power_T(base: T, exponent: T) -> T {
    let size = abs_T(base);
    if is_zero_T(exponent) || eq_T(base, T(1.0)) || (eq_T(size, T(1.0)) && is_infinite_T(exponent)) {
        return T(1.0);
    }
    let is_whole = eq_T(trunc_T(exponent), exponent);
    if !are_numbers_T(base, exponent) || (lt_T(base, T()) && is_finite_T(base) && !is_whole) {
        return nan_T();
    }
    var result = select(keep_T(T()), infinity_T(), (size > 1.0) == (exponent > 0.0));
    if eq_T(size, T(1.0)) {
        result = size;
    } else if is_finite_T(size) && !is_zero_T(size) && field_T(exponent) < DIGITS_T + 12 {
        let product = pair_product_T(ln_pair_T(size), vec2(exponent, T()));
        result = round_power_T(reduce_exp_T(product.x, select(product.y, T(), abs(product.x) > T(EXP_LIMIT_T))));
    }
    let is_odd = is_whole && field_T(exponent) < DIGITS_T && !is_zero_T(fract_T(0.5 * exponent));
    return select(result, copysign_T(result, base), is_odd);
}

fn cbrt_T(x: T) -> T {
    if !is_finite_T(x) || is_zero_T(x) {
        return x;
    }
    let exponent = (exponent_T(x) + 3 * BIAS_T) / 3 - BIAS_T;
    let cube = scale_T(abs_T(x), -3 * exponent);
    var root = T(exp2(log2(f32(cube)) / 3.0));
    for (var digits = 16; digits < DIGITS_T; digits *= 2) {
        root = keep_T(root - sub_T(root, div_T(cube, mul_T(root, root))) / 3.0);
    }
    return copysign_T(mul_T(root, power_of_two_T(exponent)), x);
}

// exp(abs(x)) / 2, which is finite a little longer than the exponential.
fn half_exp_T(x: T) -> T {
    let power = reduce_exp_T(abs_T(x), T());
    return select(round_power_T(Power_T(power.excess, power.exponent - 1)), x, is_nan_T(x));
}

// x + x^3 * series
fn odd_T(x: T, series: T) -> T {
    return copysign_T(x + keep_T(x * x * x * series), x);
}

fn sinh_T(x: T) -> T {
    let half = half_exp_T(x);
    return select(copysign_T(sub_T(half, div_T(T(0.25), half)), x), odd_T(x, sinh_series_T(x * x)), field_T(x) < 0);
}

fn cosh_T(x: T) -> T {
    let half = half_exp_T(x);
    return add_T(half, div_T(T(0.25), half));
}

fn tanh_T(x: T) -> T {
    let far = sub_T(T(1.0), div_T(T(2.0), add_T(exp_T(2.0 * abs_T(x)), T(1.0))));
    return select(copysign_T(far, x), odd_T(x, tanh_series_T(x * x)), lt_T(abs_T(x), T(0.625)));
}

fn asinh_T(x: T) -> T {
    let size = abs_T(x);
    if field_T(x) > DIGITS_T / 2 {
        return copysign_T(add_T(ln_T(size), T(LN_2)), x);
    }
    let square = mul_T(x, x);
    return copysign_T(ln_1p_T(add_T(size, div_T(square, 1.0 + sqrt_T(1.0 + square)))), x);
}

fn acosh_T(x: T) -> T {
    if field_T(x) > DIGITS_T / 2 {
        return add_T(ln_T(x), T(LN_2));
    }
    let excess = sub_T(x, T(1.0));
    return select(ln_1p_T(add_T(excess, sqrt_T(2.0 * excess + excess * excess))), nan_T(), x < 1.0);
}

fn atanh_T(x: T) -> T {
    let size = abs_T(x);
    let usual = copysign_T(0.5 * ln_1p_T(div_T(2.0 * size, sub_T(T(1.0), size))), x);
    return select(select(nan_T(), usual, le_T(size, T(1.0))), x, field_T(x) < -DIGITS_T);
}

// erfc of abs(x), which is at least a half.
fn gaussian_tail_T(x: T) -> T {
    let size = min(abs_T(x), T(ERFC_LIMIT));
    let t = div_T(size - ERFC_CENTRE, size + ERFC_CENTRE);
    let square = exact_product_T(size, size);
    let power = reduce_exp_T(-square.x, -square.y);
    let factor = div_T(keep_T(1.0 + erfc_series_T(t)), 1.0 + 2.0 * size);
    return select(scale_T(keep_T(factor + factor * power.excess), power.exponent), x, is_nan_T(x));
}

fn erf_near_zero_T(x: T) -> T {
    return copysign_T(x + keep_T(x * erf_series_T(x * x)), x);
}

fn erf_T(x: T) -> T {
    if field_T(x) < 0 {
        return erf_near_zero_T(x);
    }
    return copysign_T(sub_T(T(1.0), gaussian_tail_T(x)), x);
}

fn erfc_T(x: T) -> T {
    if field_T(x) < -1 {
        return sub_T(T(1.0), erf_near_zero_T(x));
    }
    let tail = gaussian_tail_T(x);
    return select(tail, sub_T(T(2.0), tail), is_sign_negative_T(x));
}
