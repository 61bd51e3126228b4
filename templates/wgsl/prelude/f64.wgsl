// What real.wgsl needs of f64, where the adapter has that.

const DIGITS_f64 = 53;
const BIAS_f64 = 1023;
// The bits of the fraction in the high word.
const HIGH_BITS_f64 = 20u;
const INFINITY_f64 = 0x7ff00000u;

fn high_f64(x: f64) -> u32 { return to_bits_f64(x).y; }
fn with_high_f64(x: f64, high: u32) -> f64 { return from_bits_f64(vec2u(to_bits_f64(x).x, high)); }
// The high word, whose last bit also tells of the low one.
fn magnitude_f64(x: f64) -> u32 { return (high_f64(x) & ~SIGN) | min(to_bits_f64(x).x, 1u); }
fn stepped_f64(x: f64, step: i32) -> f64 { return from_bits_f64(add_u64(to_bits_f64(x), to_long_i32(step))); }

fn fuses_f64() -> bool { return false; }

fn is_above_f64(a: f64, b: f64) -> bool {
    return gt_i64(to_bits_f64(a), to_bits_f64(b)) != (is_sign_negative_f64(a) && is_sign_negative_f64(b));
}

fn div_f64(a: f64, b: f64) -> f64 { return keep_f64(a / keep_f64(b)); }
fn sqrt_f64(x: f64) -> f64 { return keep_f64(sqrt(x)); }
