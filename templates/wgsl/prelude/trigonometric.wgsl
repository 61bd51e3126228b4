// For: f32 f64
// The circular functions and their inverses. series.wgsl says what each series stands for.

const HALF_PI = 1.5707963267948966;
// Under 2 to this power, an angle has so few quarter turns that their products with the parts of pi / 2 are exact.
const FEW_TURNS_EXPONENT = 10;

// quarters * pi / 2 + rest, where the rest is a pair and at most pi / 4.
struct Angle_T {
    quarters: u32,
    rest: vec2<T>,
}

// Of a finite number that is not negative, by Cody and Waite's method unless that cancels too many digits.
fn reduce_angle_T(x: T) -> Angle_T {
    let quarters = round_ties_even_T(keep_T(x / HALF_PI));
    let near = exact_sum_T(keep_T(x - quarters * HALF_PI_PARTS_T.x), mul_T(-quarters, HALF_PI_PARTS_T.y));
    let rest = exact_sum_T(near.x, keep_T(near.y - quarters * HALF_PI_PARTS_T.z));
    if field_T(x) < -1 || (field_T(x) < FEW_TURNS_EXPONENT && field_T(rest.x) > -FEW_TURNS_EXPONENT) {
        return Angle_T(u32(quarters), rest);
    }
    return reduce_any_angle_T(x);
}

// Payne and Hanek's method. It multiplies the mantissa by those bits of 2 / pi that give no whole turns.
fn reduce_any_angle_T(x: T) -> Angle_T {
    const WORDS = 6u;
    let angle = unpack_T(x);
    let first_bit = u32(angle.exponent - 2 + TWO_OVER_PI_ZEROS);
    var turns: array<u32, WORDS>;
    var carry = vec2u();
    for (var n = 0u; n < WORDS; n++) {
        let word = first_bit / 32u + WORDS - 1u - n;
        let digits = shl_u64(vec2u(two_over_pi[word + 1u], two_over_pi[word]), first_bit % 32u).y;
        let low = add_u64(full_product(angle.mantissa.x, digits), vec2u(carry.x, 0u));
        carry = add_u64(add_u64(full_product(angle.mantissa.y, digits), vec2u(carry.y, 0u)), vec2u(low.y, 0u));
        turns[n] = low.x;
    }

    // The top two bits count the quarters, and the next says that the following quarter is nearer.
    let is_past_half = extractBits(turns[WORDS - 1u], 29u, 1u);
    let quarters = (turns[WORDS - 1u] >> 30u) + is_past_half;
    var rest = vec2<T>();
    for (var bit = 0u; bit < 128u; bit += 16u) {
        let word = turns[WORDS - 4u + bit / 32u] ^ (0u - is_past_half);
        let digits = extractBits(word, bit % 32u, min(16u, 126u - bit));
        rest = pair_sum_T(rest, vec2(mul_T(T(digits), power_of_two_T(i32(bit) - 126)), T()));
    }
    let radians = pair_product_T(rest, vec2(T(HALF_PI), HALF_PI_REST_T));
    return Angle_T(quarters, select(radians, -radians, is_past_half == 1u));
}

// The sine of an angle, after turning it by some more quarters.
fn sine_T(angle: Angle_T, more: u32) -> T {
    let x = angle.rest.x;
    let z = mul_T(x, x);
    let sine = x + keep_T(angle.rest.y + x * z * sin_series_T(z));
    let cosine = 1.0 - keep_T(0.5 * z + (x * angle.rest.y - z * z * cos_series_T(z)));
    let quarters = angle.quarters + more;
    let size = keep_T(select(sine, cosine, (quarters & 1u) == 1u));
    return select(size, neg_T(size), (quarters & 2u) == 2u);
}

// An odd function of x, given its value at abs(x).
fn mirrored_T(x: T, value: T) -> T {
    return select(select(value, neg_T(value), is_sign_negative_T(x)), x, field_T(x) < -DIGITS_T);
}

fn sin_T(x: T) -> T {
    if !is_finite_T(x) {
        return nan_T();
    }
    return mirrored_T(x, sine_T(reduce_angle_T(abs_T(x)), 0u));
}

fn cos_T(x: T) -> T {
    if !is_finite_T(x) {
        return nan_T();
    }
    return sine_T(reduce_angle_T(abs_T(x)), 1u);
}

fn tan_T(x: T) -> T {
    if !is_finite_T(x) {
        return nan_T();
    }
    let angle = reduce_angle_T(abs_T(x));
    return mirrored_T(x, div_T(sine_T(angle, 0u), sine_T(angle, 1u)));
}

// quarters * pi / 2 - angle
fn complement_T(quarters: T, angle: T) -> T {
    return keep_T(quarters * HALF_PI - keep_T(angle - quarters * HALF_PI_REST_T));
}

fn asin_near_zero_T(x: T) -> T {
    return odd_T(x, asin_series_T(x * x));
}

// acos of abs(x), which is at least a half. It is NaN past 1.
fn acos_near_one_T(x: T) -> T {
    return 2.0 * asin_near_zero_T(sqrt_T(0.5 * sub_T(T(1.0), abs_T(x))));
}

fn asin_T(x: T) -> T {
    return select(copysign_T(complement_T(T(1.0), acos_near_one_T(x)), x), asin_near_zero_T(x), field_T(x) < -1);
}

fn acos_T(x: T) -> T {
    let near_one = keep_T(acos_near_one_T(x));
    let far = select(near_one, complement_T(T(2.0), near_one), is_sign_negative_T(x));
    return select(far, complement_T(T(1.0), asin_near_zero_T(x)), field_T(x) < -1);
}

fn atan_T(x: T) -> T {
    return select(atan2_T(x, T(1.0)), x, field_T(x) < -DIGITS_T);
}

fn atan2_T(y: T, x: T) -> T {
    let rise = abs_T(y);
    let run = abs_T(x);
    let is_steep = gt_T(rise, run);
    let quotient = div_T(select(rise, run, is_steep), select(run, rise, is_steep));
    // Two zeros or two infinities have none.
    let slope = select(quotient, T(is_infinite_T(x)), is_nan_T(quotient));
    let flat = odd_T(slope, atan_series_T(slope * slope));
    let is_behind = is_sign_negative_T(x);
    let of_steep = complement_T(T(1.0), select(flat, neg_T(flat), is_behind));
    let angle = select(select(flat, complement_T(T(2.0), flat), is_behind), of_steep, is_steep);
    return select(nan_T(), copysign_T(angle, y), are_numbers_T(x, y));
}
