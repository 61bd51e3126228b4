// For: f32 f64
// Twice the digits, as a rounded number and what rounding took from it. Nothing here may overflow.

// Knuth's.
fn exact_sum_T(a: T, b: T) -> vec2<T> {
    let sum = add_T(a, b);
    let of_b = sub_T(sum, a);
    return vec2(sum, add_T(sub_T(a, sub_T(sum, of_b)), sub_T(b, of_b)));
}

// Veltkamp's split into halves of the digits.
fn halves_T(x: T) -> vec2<T> {
    let spread = mul_T(x, power_of_two_T((DIGITS_T + 1) / 2) + 1.0);
    let high = sub_T(spread, sub_T(spread, x));
    return vec2(high, sub_T(x, high));
}

// Dekker's, unless the adapter fuses.
fn exact_product_T(a: T, b: T) -> vec2<T> {
    let product = mul_T(a, b);
    if fuses_T() {
        return vec2(product, keep_T(fma(a, b, -product)));
    }
    let x = halves_T(a);
    let y = halves_T(b);
    let crossed = add_T(add_T(sub_T(x.x * y.x, product), x.x * y.y), x.y * y.x);
    return vec2(product, add_T(crossed, x.y * y.y));
}

fn pair_sum_T(a: vec2<T>, b: vec2<T>) -> vec2<T> {
    let sum = exact_sum_T(a.x, b.x);
    return exact_sum_T(sum.x, keep_T(sum.y + (a.y + b.y)));
}

fn pair_product_T(a: vec2<T>, b: vec2<T>) -> vec2<T> {
    let product = exact_product_T(a.x, b.x);
    return vec2(product.x, keep_T(product.y + (a.x * b.y + a.y * b.x)));
}

// WGSL's fma may round twice. Where it does, this is Boldo and Melquiond's method, on factors scaled to [1, 2).
fn mul_add_T(a: T, b: T, c: T) -> T {
    if fuses_T() {
        return keep_T(fma(a, b, c));
    }
    if !is_finite_T(a) || !is_finite_T(b) || is_zero_T(a) || is_zero_T(b) {
        return add_T(mul_T(a, b), c);
    }
    if is_zero_T(c) {
        return mul_T(a, b);
    }
    // Beyond this, a term can only break a tie.
    const REACH = 2 * DIGITS_T + 4;
    let exponent = exponent_T(a) + exponent_T(b);
    let gap = exponent_T(c) - exponent;
    if !is_finite_T(c) || gap > REACH {
        return c;
    }
    let product = exact_product_T(scale_T(a, -exponent_T(a)), scale_T(b, -exponent_T(b)));
    let sum = exact_sum_T(scale_T(c, max(gap, -REACH) - exponent_T(c)), product.x);
    let tail = exact_sum_T(sum.y, product.y);
    let is_even = (unpack_T(tail.x).mantissa.x & 1u) == 0u;
    let step = select(-1, 1, is_sign_negative_T(tail.x) == is_sign_negative_T(tail.y));
    let to_odd = select(tail.x, stepped_T(tail.x, step), is_even && !is_zero_T(tail.y));
    return scale_T(add_T(sum.x, to_odd), exponent);
}
