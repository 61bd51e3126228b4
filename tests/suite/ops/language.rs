//! The constructs of the op language. Each must mean the same in a kernel and on plain numbers.

use kernsmith::catalog::{relu, sigmoid as squash};
use kernsmith::{
    Complex32, DType, Element, Error, Float, Integer, Number, OpError, Tensor, bf16, e4m3, f16, op,
};

use super::oracle::{Plain, assert_cubins};
use crate::support::{cpp_device, device};

fn tensor<T: Element>(elements: &[T]) -> Tensor<T> {
    device().upload(elements, [elements.len()]).unwrap()
}

/// Checks an op of one operand and one result, and has NVRTC compile it.
macro_rules! maps {
    ($op:ident $(<$($generic:tt),*>)?: $inputs:expr => $right:expr) => {{
        let (inputs, right) = ($inputs, $right);
        assert_eq!(inputs.map($op::scalar $(::<$($generic),*>)?), right, "scalar");
        let operand = tensor(&inputs);
        assert_eq!($op $(::<$($generic),*>)?(&operand).unwrap().to_vec().unwrap(), right);
        assert_cubins($op::plan $(::<$($generic),*>)?(&operand).unwrap().skus());
    }};
}

#[test]
fn variables_shadow_and_tuples_come_apart() {
    #[op]
    fn shuffle(x: i32) -> i32 {
        let (mut a, mut b) = (x, 1);
        (a, b) = (b, a + b);
        let late;
        let nested: ((i32, u8), _) = ((a, 200), b);
        let x = {
            let x = x * 100;
            late = nested.0.1 + 100;
            x + nested.1
        };
        let ((first, _), _) = nested;
        x * 100 + late as i32 + first
    }
    maps!(shuffle: [0, 5] => [145, 50645]);
}

#[test]
fn operands_are_evaluated_in_rusts_order() {
    #[op]
    fn bump(counter: &mut i32) -> i32 {
        *counter += 1;
        *counter
    }
    #[op]
    fn ordered(mut n: i32) -> i32 {
        let left_first = n * 10 + bump(&mut n);
        // Rust reads the left side of a compound assignment last.
        n += bump(&mut n);
        let skipped = n > 0 && bump(&mut n) > 0;
        left_first * 100 + n + skipped as i32
    }
    maps!(ordered: [1, -9] => [1208, -9814]);
}

#[test]
fn match_takes_literals_ranges_constants_tuples_and_guards() {
    const LUCKY: i32 = 7;
    #[op]
    fn classify(n: i32) -> i32 {
        match (n, n % 2 == 0) {
            (0 | -1, _) => 100,
            (LUCKY, false) => 200,
            (small @ 2..=5, even) if even => small << 4,
            (..-10, true) => return -1,
            (i32::MAX, _) => 300,
            (10..20, _) => 400,
            (other, _) => other,
        }
    }
    maps!(classify: [0, -1, 7, 4, 5, -12, -11, -10, i32::MAX, 19, 20] => [100, 100, 200, 64, 5, -1, -11, -10, 300, 400, 20]);

    #[op]
    fn bucket(x: f32) -> u8 {
        match x {
            0.0 => 0,
            -1.0..1.0 => 1,
            x if x.is_nan() => 2,
            _ => 3,
        }
    }
    maps!(bucket: [-0.0, -1.0, 1.0, f32::NAN] => [0, 1, 3, 2]);
}

#[test]
fn loops_break_continue_return_and_reach_the_end_of_their_type() {
    #[op]
    fn collatz(mut n: u64) -> i32 {
        for step in 0..100 {
            if n == 1 {
                return step;
            }
            n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
        }
        -1
    }
    maps!(collatz: [1, 6, 27] => [0, 8, -1]);

    #[op]
    fn digits(from: u8) -> u64 {
        let mut trail = 0;
        for n in from..=u8::MAX {
            trail = trail * 10 + (n % 10) as u64;
        }
        for n in (0..=255 - from).rev() {
            if n == 1 {
                continue;
            }
            for _ in (0..n).rev() {
                trail += 1;
                if trail % 2 == 0 {
                    break;
                }
            }
            trail *= 10;
        }
        trail
    }
    maps!(digits: [253, 255] => [34600, 50]);
}

#[test]
fn constants_come_from_anywhere() {
    mod settings {
        pub const WIDTH: usize = 3;
        pub const HALF: kernsmith::f16 = kernsmith::f16::from_f32_const(0.5);
    }
    #[op]
    fn weigh(x: f64) -> f64 {
        use std::f64::consts::PI;
        const TWICE: usize = 2 * settings::WIDTH;
        x * TWICE as f64
            + settings::HALF as f64
            + PI.floor()
            + const { 1u32 << 10 } as f64
            + -5_000_000_000 as i64 as f64
    }
    maps!(weigh: [1.0] => [1033.5 - 5e9]);

    #[op]
    fn limit<T: Float>(which: T) -> T {
        match which as u8 {
            0 => T::MAX,
            1 => T::MIN,
            2 => T::MIN_POSITIVE,
            3 => T::EPSILON,
            4 => T::NEG_INFINITY,
            _ => T::PI,
        }
    }
    let which = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    maps!(limit: which.map(f16::from_f32) => [f16::MAX, f16::MIN, f16::MIN_POSITIVE, f16::EPSILON, f16::NEG_INFINITY, f16::PI]);
    maps!(limit: which.map(bf16::from_f32) => [bf16::MAX, bf16::MIN, bf16::MIN_POSITIVE, bf16::EPSILON, bf16::NEG_INFINITY, bf16::PI]);
    maps!(limit: which.map(e4m3::from_f32) => [0x7e, 0xfe, 0x08, 0x20, 0xfe, 0x45].map(<e4m3 as Plain>::from_code));
}

#[test]
fn a_pattern_with_a_variables_name_binds_even_in_capitals() {
    #[op]
    #[allow(non_snake_case)]
    fn rebound(N: i32) -> i32 {
        match N + 1 {
            N if N > 0 => N,
            _ => N,
        }
    }
    assert_eq!(rebound(&device().upload(&[5, -5], [2]).unwrap()).unwrap().to_vec().unwrap(), [6, -5]);
    assert_eq!([5, -5].map(rebound::scalar), [6, -5]);
}

#[test]
fn a_body_follows_the_build_through_constants() {
    #[op]
    fn configured(x: i32) -> i32 {
        #[cfg(test)]
        const STEP: i32 = 1;
        #[cfg(not(test))]
        const STEP: i32 = 2;
        if const { cfg!(test) } { x + STEP } else { x }
    }
    assert_eq!(configured(&device().upload(&[5], [1]).unwrap()).unwrap().to_vec().unwrap(), [6]);
}

#[test]
fn a_literal_takes_the_type_that_it_is_cast_to() {
    #[op]
    #[allow(clippy::excessive_precision)]
    fn just_above_a_tie(x: f32) -> f32 {
        x * 1.000000059604644775390625001 as f32
    }
    maps!(just_above_a_tie: [1.0] => [1.0 + f32::EPSILON]);
}

#[test]
fn arithmetic_on_literals_must_fit_the_dtype_too() {
    #[op]
    fn shifted<T: Integer>(x: T) -> bool {
        x < (1 << 8)
    }
    #[op]
    fn summed<T: Integer>(x: T) -> bool {
        x < 100 * 2 + 100
    }
    #[op]
    fn lowered<T: Integer>(x: T) -> bool {
        x > 0 - 1
    }
    let bytes = tensor(&[250u8]);
    for (refusal, value) in [shifted(&bytes), summed(&bytes), lowered(&bytes)].into_iter().zip([256, 300, -1])
    {
        assert_eq!(refusal.unwrap_err().to_string(), format!("{value} is out of range for u8"));
    }
    maps!(shifted: [250i16, 256] => [true, false]);
    maps!(summed: [299u16, 300] => [true, false]);
}

#[test]
fn a_literal_that_the_dtype_lacks_is_refused() {
    #[op]
    fn is_small<T: Integer>(x: T) -> bool {
        x < 256
    }
    #[op]
    fn capped<T: Integer>(x: T) -> T {
        x.min(1000)
    }
    #[op]
    fn flipped<T: Number>(x: T) -> T {
        kernsmith::catalog::mul(x, -1)
    }
    let bytes = tensor(&[250u8]);
    let refusals = [is_small(&bytes).unwrap_err(), capped(&bytes).unwrap_err(), flipped(&bytes).unwrap_err()];
    for (refusal, literal) in refusals.into_iter().zip([256, 1000, -1]) {
        assert!(matches!(refusal, Error::Op(OpError::OutOfRange { .. })));
        assert_eq!(refusal.to_string(), format!("{literal} is out of range for u8"));
    }
    maps!(is_small: [250i16, 256] => [true, false]);
    maps!(capped: [250u16, 1001] => [250, 1000]);

    #[op]
    fn low_byte<T: Integer>(x: T) -> T {
        x & 0xff as T
    }
    maps!(low_byte: [-2i8] => [-2]);
}

#[test]
fn narrow_floats_round_only_at_the_end_and_at_casts() {
    #[op]
    fn lost<T: Float>(x: T) -> T {
        (x + 2048.0) - (x + 2048.0) as T
    }
    maps!(lost: [f16::ONE] => [f16::ONE]);
    maps!(lost: [1f32] => [0.0]);
}

#[test]
fn const_parameters_are_part_of_the_sku() {
    #[op]
    fn repeated<T: Integer, const TIMES: usize, const NEGATE: bool>(x: T) -> T {
        let mut product = 1;
        for _ in 0..TIMES {
            product *= x;
        }
        if NEGATE { -product } else { product }
    }
    #[op]
    fn both<const TIMES: usize>(x: i16) -> i16 {
        repeated::<_, TIMES, true>(x) + repeated::<i16, 1, false>(x)
    }
    maps!(both<2>: [3] => [-6]);
    maps!(both<3>: [3] => [-24]);
    let name = both::plan::<3>(&tensor(&[3])).unwrap().sku().to_string();
    assert!(name.contains("both[3]"), "{name}");
}

#[test]
fn eight_type_parameters_leave_room_for_const_ones() {
    #[op]
    fn wide<A, B, C, D, E, F, G, H, const N: i64>(a: A, b: B, c: C, d: D, e: E, f: F, g: G, h: H) -> i64 {
        a as i64 + b as i64 + c as i64 + d as i64 + e as i64 + f as i64 + g as i64 + h as i64 + N
    }
    let sum = wide::<_, _, _, _, _, _, _, _, -100>(
        &tensor(&[true]),
        2u8,
        3i16,
        f16::ONE,
        5f32,
        6f64,
        7u64,
        Complex32::I,
    );
    assert_eq!(sum.unwrap().to_vec().unwrap(), [-75]);
}

#[test]
fn the_index_counts_in_row_major_order_whatever_the_layout() {
    #[op]
    fn numbered(#[index] position: u64, x: u64) -> u64 {
        x * 100 + position
    }
    let matrix = tensor(&[1, 2, 3, 4, 5, 6]).reshape([2, 3]).unwrap();
    let numbered = numbered(matrix.view().permute([1, 0]).unwrap()).unwrap();
    assert_eq!(numbered.to_vec().unwrap(), [100, 401, 202, 503, 304, 605]);
    assert_eq!(numbered::scalar(7, 1), 107);
}

#[test]
fn an_op_mixes_dtypes_updates_in_place_and_takes_plain_numbers() {
    #[op]
    fn accumulate<T: Float>(total: &mut T, step: i8, scale: f64) -> (bool, Complex32) {
        *total += (step as f64 * scale) as T;
        (total.is_sign_negative(), Complex32::new(*total as f32, step as f32).conj())
    }
    let mut totals = tensor(&[f16::ONE; 2]);
    let steps = tensor(&[2, -4]);
    let (negative, points) = accumulate(&mut totals, &steps, 0.5).unwrap();
    assert_eq!(totals.to_vec().unwrap(), [2.0, -1.0].map(f16::from_f32));
    assert_eq!(negative.to_vec().unwrap(), [false, true]);
    assert_eq!(points.to_vec().unwrap(), [Complex32::new(2.0, -2.0), Complex32::new(-1.0, 4.0)]);

    let mut sku = |scale: f64| accumulate::plan(&mut totals, &steps, scale).unwrap().sku().clone();
    assert!(sku(0.5) == sku(7.0), "a plain number is an argument, and no part of the kernel");
    assert_cubins(&[sku(0.5)]);
    let mut total = 1f32;
    assert_eq!((accumulate::scalar(&mut total, -4, 0.5).0, total), (true, -1.0));
}

#[test]
fn ops_call_ops_of_other_crates_and_under_other_names() {
    #[op]
    fn halves<T: Number>(x: T) -> (T, T) {
        (x / 2, x - x / 2)
    }
    #[op]
    fn mixture(x: f32) -> f32 {
        use halves as split;
        let ((low, high), (_, three)) = (split(x), split(5i32));
        relu(low) + squash(high - low) + kernsmith::catalog::cast::<_, f32>(three)
    }
    maps!(mixture: [8.0, -8.0] => [7.5, 3.5]);
    maps!(squash: [0f32] => [0.5]);
}

#[test]
fn any_rust_name_will_do() {
    #[op]
    fn r#struct(class: i32) -> i32 {
        class + 1
    }
    #[op]
    #[allow(non_snake_case)]
    fn template<Vector: Integer>(out: Vector) -> Vector {
        let (threadIdx, int, __global__, KS_FN, größe, 大小, result0) = (out, 1, 2, 3, 4, 5, 6);
        let (t1, widen, r#type, _0) = (if threadIdx > 0 { int } else { __global__ }, 7, 8, 9);
        threadIdx + t1 + KS_FN + größe + 大小 + result0 + widen + r#type + r#struct(_0) as Vector
    }
    maps!(template: [100i64, 0] => [144, 45]);
}

#[test]
fn two_ops_of_one_name_never_share_a_kernel() {
    macro_rules! module_adding {
        ($module:ident, $step:literal) => {
            mod $module {
                const STEP: i32 = $step;
                #[kernsmith::op]
                pub fn step(x: i32) -> i32 {
                    x + STEP
                }
            }
        };
    }
    module_adding!(small, 1);
    module_adding!(large, 10);
    #[op]
    fn step(x: i32) -> i32 {
        small::step(x) * large::step(x)
    }
    use large::step as large_step;
    use small::step as small_step;
    maps!(small_step: [1] => [2]);
    maps!(large_step: [1] => [11]);
    maps!(step: [1] => [22]);
}

/// rustc itself finds the circle only among ops that have no table.
#[test]
fn mutual_recursion_is_refused() {
    #[op]
    fn is_even(n: u32, steps: &[u32]) -> bool {
        n == 0 || is_odd(n - steps[0], steps)
    }
    #[op]
    fn is_odd(n: u32, steps: &[u32]) -> bool {
        n != 0 && is_even(n - steps[0], steps)
    }
    let error = is_even(&tensor(&[4]), &tensor(&[1])).unwrap_err();
    assert!(
        matches!(error, Error::Op(OpError::Misuse { .. })) && error.to_string().contains("recursive"),
        "{error}"
    );
}

#[test]
fn an_unsafe_op_has_a_body_in_cpp() {
    #[op]
    unsafe fn split<T: Float, const SHIFT: u32>(x: T, calls: &mut u32) -> (T, i32) {
        cuda!("calls += 1; result0 = x - T(int(x)); result1 = int(x) << SHIFT;")
    }
    #[op]
    unsafe fn joined<T: Float>(x: T, calls: &mut u32) -> T {
        // SAFETY: the caller keeps `x` within the range of an int.
        let (fraction, whole) = unsafe { split::<T, 2>(x, calls) };
        fraction + whole as T
    }
    let x = cpp_device().upload(&[bf16::from_f32(3.25)], [1]).unwrap();
    let mut calls = cpp_device().upload(&[7], [1]).unwrap();
    // SAFETY: 3.25 is within that range.
    let (result, plan) = unsafe { (joined(&x, &mut calls).unwrap(), joined::plan(&x, &mut calls).unwrap()) };
    assert_eq!((result.to_vec().unwrap(), calls.to_vec().unwrap()), (vec![bf16::from_f32(12.25)], vec![8]));
    assert_cubins(plan.skus());
}

#[test]
fn dtypes_known_at_run_time_are_checked_at_run_time() {
    #[op]
    fn mean<T: Float>(a: T, b: T) -> T {
        (a + b) / 2.0
    }
    let [float, double, integer] =
        [tensor(&[3f32]).into_dyn(), tensor(&[3f64]).into_dyn(), tensor(&[3]).into_dyn()];
    let call = |a: &Tensor, b: &Tensor| mean::op().call([a.into(), b.into()]);
    assert_eq!(call(&float, &float).unwrap().remove(0).typed::<f32>().unwrap().to_vec().unwrap(), [3.0]);

    let unsupported = call(&integer, &integer).unwrap_err();
    assert!(matches!(unsupported, Error::Op(OpError::UnsupportedDType { found: DType::I32, .. })));
    assert_eq!(unsupported.to_string(), "mean does not take i32; it takes e4m3, e5m2, f16, bf16, f32, f64");
    assert!(matches!(
        call(&float, &double),
        Err(Error::Op(OpError::MismatchedDType { found: DType::F64, .. }))
    ));
    assert!(matches!(mean::op().call([(&float).into()]), Err(Error::Op(OpError::Arity { expected: 2, .. }))));

    let mut output = tensor(&[9f64]);
    assert!(mean::op().run([(&float).into(), (&float).into(), (&mut output).into()]).is_err());
    assert_eq!(output.to_vec().unwrap(), [9.0]);
    let unsettled = kernsmith::catalog::cast::op().call([(&float).into()]).unwrap_err();
    assert!(unsettled.to_string().contains("with_types"), "{unsettled}");
}
