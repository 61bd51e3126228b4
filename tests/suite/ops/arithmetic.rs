//! Values that other libraries have got wrong, on the device and on plain numbers.

use kernsmith::catalog::*;
use kernsmith::{Complex64, DType, Float, Tensor, bf16, f16, op};

use super::oracle::{Plain, assert_same, download};
use crate::support::{device, device_for};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// Enough for a vector body and a tail.
const LENGTH: usize = 67;

fn assert_both<T: Plain>(plain: T, computed: Tensor<T>, right: T, call: &str) {
    assert_same(plain.number(), right.number(), format_args!("scalar {call}"));
    download(&computed)
        .into_iter()
        .for_each(|got| assert_same(got.flushed(T::DTYPE), right.number().flushed(T::DTYPE), call));
}

fn dtype_of<T: Plain>(_: T) -> DType {
    T::DTYPE
}

macro_rules! check {
    ($($op:ident($($operand:expr),*) => $right:expr;)*) => {$({
        let device = device_for([$(dtype_of($operand)),*][0]);
        let result = $op($(&device.upload(&[$operand; LENGTH], [LENGTH]).unwrap()),*).unwrap();
        assert_both($op::scalar($($operand),*), result, $right, stringify!($op($($operand),*)));
    })*};
}

#[test]
fn division_rounds_and_signs_as_in_numpy() {
    check! {
        floor_divide(1f32, 0.1f32) => 9.0;
        floor_divide(5f32, -INF) => -1.0;
        floor_divide(INF, 3f32) => NAN;
        floor_divide(3f32, 0f32) => INF;
        floor_divide(-0f32, 3f32) => -0.0;
        remainder(-7f32, 2f32) => 1.0;
        remainder(4f32, -2f32) => -0.0;
        fmod(-7f32, 2f32) => -1.0;
        remainder(-7, 2) => 1;
        fmod(-7, 2) => -1;
    }
}

#[test]
fn integers_wrap_and_never_trap() {
    check! {
        floor_divide(i32::MIN, -1) => i32::MIN;
        remainder(i32::MIN, -1) => 0;
        floor_divide(9, 0) => 0;
        remainder(9, 0) => 0;
        add(i32::MAX, 1) => i32::MIN;
        left_shift(5, 32) => 0;
        left_shift(5, -1) => 0;
        right_shift(-5, 40) => -1;
    }
}

#[test]
fn extremes_know_nan_and_the_two_zeros() {
    check! {
        maximum(NAN, 2f32) => NAN;
        fmax(NAN, 2f32) => 2.0;
        maximum(-0f32, 0f32) => 0.0;
        maximum(0f32, -0f32) => 0.0;
        minimum(-0f32, 0f32) => -0.0;
        minimum(0f32, -0f32) => -0.0;
    }
}

#[test]
fn nextafter_steps_in_the_stored_type() {
    check! {
        nextafter(f16::from_f32(2.0), f16::from_f32(3.0)) => f16::from_bits(0x4001);
        nextafter(bf16::from_f32(2.0), bf16::from_f32(3.0)) => bf16::from_bits(0x4001);
    }
}

#[test]
fn powers_take_negative_bases_and_exponents() {
    check! {
        pow(-3f32, 3f32) => -27.0;
        pow(NAN, 0f32) => 1.0;
        pow(-0f32, -1f32) => -INF;
        pow(3, -2) => 0;
        pow(-1, -3) => -1;
    }
}

#[test]
fn nothing_is_fused_or_flushed_unasked() {
    #[op]
    fn separate<T: Float>(a: T, c: T) -> T {
        a * a + c
    }
    #[op]
    fn fused<T: Float>(a: T, c: T) -> T {
        a.mul_add(a, c)
    }
    let a = 1.0 + 1.0 / 4096f32;
    let c = -(1.0 + 1.0 / 2048f32);
    check! {
        separate(a, c) => 0.0;
        fused(a, c) => 1.0 / 16_777_216.0;
        mul(f32::MIN_POSITIVE, 0.25f32) => f32::from_bits(0x0020_0000);
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    let flags = device().upload_bytes(&[0, 2, 128].repeat(LENGTH), DType::Bool, [3 * LENGTH]).unwrap();
    let flags = flags.typed::<bool>().unwrap();
    assert_eq!(cast::<_, f32>(&flags).unwrap().to_vec().unwrap(), [0.0, 1.0, 1.0].repeat(LENGTH));
    assert_eq!(logical_xor(&flags, true).unwrap().to_vec().unwrap(), [true, false, false].repeat(LENGTH));
}

#[test]
fn casts_round_once_and_saturate() {
    // Through f32, this would become a tie and then round down to 1.
    let above_a_tie = 1.0 + 1.0 / 2048.0 + 1e-12;
    check! {
        cast(above_a_tie) => f16::from_bits(0x3c01);
        cast(3e9f32) => i32::MAX;
        cast(-INF) => i32::MIN;
        cast(NAN) => 0i32;
    }
}

#[test]
fn lerp_is_exact_at_both_ends() {
    check! {
        lerp(1e8f32, 0.1f32, 1f32) => 0.1;
        lerp(0.1f32, 1e8f32, 0f32) => 0.1;
        lerp(0.1f32, -INF, 0f32) => 0.1;
        lerp(INF, 0.1f32, 1f32) => 0.1;
    }
}

#[test]
fn lerp_spans_more_than_the_largest_float() {
    check! {
        lerp(f32::MIN, f32::MAX, 0.5f32) => 0.0;
        lerp(f64::MIN, f64::MAX, 0.5f64) => 0.0;
        lerp(1f32, INF, 0.75f32) => INF;
    }
}

#[test]
fn activations_have_their_limits_at_infinity() {
    check! {
        silu(-INF) => -0.0;
        gelu(-INF) => -0.0;
        sigmoid(-INF) => 0.0;
        silu(f64::NEG_INFINITY) => -0.0;
        gelu(f16::NEG_INFINITY) => f16::NEG_ZERO;
        silu(INF) => INF;
        gelu(INF) => INF;
        silu(NAN) => NAN;
        gelu(NAN) => NAN;
    }
}

#[test]
fn complex_special_values_are_numpys() {
    let z = Complex64::new;
    let inf = f64::INFINITY;
    let nan = f64::NAN;
    let huge = f64::from_bits(2000 << 52);
    check! {
        sqrt(z(-4.0, 0.0)) => z(0.0, 2.0);
        sqrt(z(-4.0, -0.0)) => z(0.0, -2.0);
        sqrt(z(nan, inf)) => z(inf, inf);
        sqrt(z(-inf, 1.0)) => z(0.0, inf);
        sqrt(z(inf, 1.0)) => z(inf, 0.0);
        exp(z(inf, 0.0)) => z(inf, 0.0);
        exp(z(1000.0, 0.0)) => z(inf, 0.0);
        exp(z(nan, 0.0)) => z(nan, 0.0);
        exp(z(-inf, inf)) => z(0.0, 0.0);
        exp(z(inf, inf)) => z(inf, nan);
        exp(z(1.0, inf)) => z(nan, nan);
        log(z(0.0, 0.0)) => z(-inf, 0.0);
        div(z(huge, huge), z(huge, huge)) => z(1.0, 0.0);
        div(z(1.0, -1.0), z(0.0, 0.0)) => z(inf, -inf);
        pow(z(0.0, 1.0), z(2.0, 0.0)) => z(-1.0, 0.0);
        pow(z(0.0, 0.0), z(0.0, 0.0)) => z(1.0, 0.0);
        pow(z(0.0, 0.0), z(0.5, 0.0)) => z(0.0, 0.0);
        abs(z(nan, inf)) => inf;
        isinf(z(nan, inf)) => true;
        isnan(z(1.0, nan)) => true;
    }
}
