use kernsmith::{Complex64, Error, Float, Inexact, Op, OpError, Result, check_gradient, op};

use super::{check, doubles, sample, singles, values};
use crate::support::{assert_reports, assert_says, device};

#[op]
fn swap_and_scale<T: Float>(a: &mut T, b: &mut T, factor: T) -> T {
    (*a, *b) = (*b * factor, a.sin());
    *a + *b
}

/// It has a loop with a run-time end, each kind of jump, calls that update, and a cast.
#[op]
fn wander<T: Float>(x: T, y: T, steps: u32) -> (T, bool, f64) {
    let mut a = x;
    let mut b = 0.25;
    let mut total = 0.0;
    for step in 0..steps {
        if step == 1 {
            continue;
        }
        total += swap_and_scale(&mut a, &mut b, y) * if a > b { a.max(y) } else { 0.5 };
        if total > 2.5 {
            return (total * x, true, b as f64);
        }
        if step == 5 {
            break;
        }
    }
    (total.powi(3), false, a as f64)
}

#[test]
fn loops_jumps_and_calls_are_derived_and_derived_again() -> Result<()> {
    let steps = doubles().upload(&[0u32, 1, 2, 3, 5, 9, 9, 9], [8])?;
    check(&wander::op(), &[&[8], &[8]], vec![(&steps).into()]);
    check(&swap_and_scale::op(), &[&[2, 3], &[2, 3], &[3]], vec![]);

    let [x, y, first, last] = [1, 2, 3, 4].map(|seed| sample(seed, &[8]));
    let backward = wander::op().backward(["x", "y"])?;
    assert!(backward.parameters().eq(["x", "y", "steps", "d_result0", "d_result2"]));
    check_gradient(&backward, [(&x).into(), (&y).into(), (&steps).into(), (&first).into(), (&last).into()])
}

#[test]
fn a_second_derivative_is_right_where_the_first_is_zero() -> Result<()> {
    let x = singles(&[0.0], &[1]);
    let second = Op::parse("grad(grad(where(x < 1, sin(x) ** 2, x), x), x)")?;
    assert_eq!(values(&second.call([(&x).into()])?[0]), [2.0]);
    Ok(())
}

#[test]
fn a_branch_that_is_not_taken_leaks_no_nan() -> Result<()> {
    #[op]
    fn looped(x: f32, rounds: u32) -> f32 {
        let mut y = x;
        for _ in 0..rounds {
            let root = y.sqrt();
            y = if y > 0.0 { root } else { 0.0 }.sqrt();
        }
        y
    }

    let x = singles(&[-1.0, 0.0, 1.0], &[3]);
    assert_eq!(values(&looped::backward(&x, 1, 1.0)?), [0.0, 0.0, 0.25]);
    let text = Op::parse("where(x > 0, log(x) / x, 0) + sqrt(relu(x)) + sqrt(fmax(0, x))")?;
    assert_eq!(values(&text.backward(["x"])?.call([(&x).into(), 1f32.into()])?[0]), [0.0, 0.0, 2.0]);
    Ok(())
}

#[op]
fn interpolate<T: Float>(x: T, row: u32, table: &[[T]]) -> T {
    let left = (x * 3.0) as u32;
    let share = (x * 3.0).fract();
    if row > 7 { x } else { table[row][left] * (1.0 - share) + table[row][left + 1].powi(2) * share }
}

#[op]
fn polynomial<T: Inexact>(x: T, coefficients: &[T], #[index] position: u64) -> T {
    let mut sum = coefficients[0] * T::unrounded(position);
    for power in (0..coefficients.len()).rev() {
        sum = sum * x + coefficients[power] * coefficients[power];
    }
    sum
}

#[test]
fn tables_have_gradients() -> Result<()> {
    let rows = doubles().upload(&[1u32, 0, 9, 1, 1], [5])?;
    let [x, table, dy] = [sample(1, &[5]), sample(2, &[2, 4]), sample(3, &[5])];
    check_gradient(&interpolate::op(), [(&x).into(), (&rows).into(), (&table).into()])?;
    let backward = interpolate::op().backward(["table"])?;
    check_gradient(&backward, [(&x).into(), (&rows).into(), (&table).into(), (&dy).into()])
}

#[test]
fn and_so_do_those_that_a_loop_reads() -> Result<()> {
    check(&polynomial::op().backward(["x", "coefficients"])?, &[&[2, 3], &[4], &[2, 3]], vec![]);
    let z = doubles().upload(&[Complex64::new(0.3, -0.8), Complex64::new(-0.5, 0.4)], [2])?;
    check_gradient(&polynomial::op(), [(&z).into(), (&z).into()])
}

#[test]
fn a_bad_index_adds_to_no_gradient_and_is_reported() -> Result<()> {
    #[op]
    fn pick(row: u32, column: u32, table: &[[f32]]) -> f32 {
        table[row][column]
    }

    let device = device().on_new_stream()?;
    let columns = device.upload(&[1u32, 2, 1], [3])?;
    let gradient = pick::backward(0, &columns, &device.zeros::<f32>([2, 2])?, 1.0)?;
    assert_reports(device.synchronize(), ("index_add", "indices", 4));
    assert_eq!(gradient.to_vec()?, [0.0, 2.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let product = Op::parse("a * b")?;
    assert_says(product.backward(["c"]), "the parameters are a, b");
    assert_says(product.backward(["a", "a"]), "twice");
    assert_says(product.backward([""; 0]), "needs a parameter");
    assert_says(wander::op().backward(["steps"]), "`steps` is no float");
    assert_says(kernsmith::catalog::less::op().backward(["a"]), "gives no float");
    assert_says((0..7).try_fold(product.clone(), |op, _| op.backward(["a"])), "at most 6 times");

    let backward = product.backward(["a"])?;
    let [x, wide] = [singles(&[1.0; 3], &[3]), singles(&[1.0; 6], &[2, 3])];
    let counts = device().upload(&[1i32; 3], [3])?;
    assert_says(backward.call([(&counts).into(), (&x).into(), (&x).into()]), "`a` is i32");
    assert_says(
        backward.call([(&x).into(), (&x).into(), (&wide).into()]),
        "must broadcast to that result's shape",
    );
    let outcome = backward.call([(&x).into(), (&x).into(), (&counts).into()]);
    assert!(matches!(outcome, Err(Error::Op(OpError::MismatchedDType { .. }))));
    Ok(())
}
