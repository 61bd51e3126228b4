//! What a row op's body may do. Each runs in a kernel and on slices, and is held to values worked out by hand.

use kernsmith::catalog::{add, maximum, select, silu, softmax};
use kernsmith::{Complex32, Error, Float, Result, Row, bf16, op};

use super::assert_close;
use crate::support::{checked, cpp_device, device};

#[op]
fn statistics(x: Row<f32>) -> (f32, f32, f32, f32, f32, f32, i64, i64, bool, bool, u64) {
    let is_large = x > 2.5;
    (
        x.sum(),
        x.prod(),
        x.mean(),
        x.var(),
        x.max(),
        x.min(),
        x.argmax(),
        x.argmin(),
        is_large.any(),
        is_large.all(),
        x.len(),
    )
}

#[test]
fn every_reduction_of_a_plain_row_one_with_nan_and_an_empty_one() -> Result<()> {
    const NAN: f32 = f32::NAN;
    let rows = [[1.0, 4.0, 4.0, 1.0], [3.0, NAN, 9.0, NAN], [7.0; 4]];
    let expected = [
        "(10.0, 16.0, 2.5, 2.25, 4.0, 1.0, 1, 0, true, false, 4)",
        "(NaN, NaN, NaN, NaN, NaN, NaN, 1, 1, true, false, 4)",
        "(0.0, 1.0, NaN, NaN, -inf, inf, -1, -1, false, true, 0)",
    ];
    let lengths = [4u8, 4, 0];
    let x = checked().upload(rows.as_flattened(), [3, 4])?;
    let r = statistics::lazy(&x).lengths(&checked().upload(&lengths, [3])?).run()?;
    for (n, expected) in expected.into_iter().enumerate() {
        macro_rules! row { ($($field:tt)*) => { ($(r.$field.to_vec()?[n]),*) }; }
        assert_eq!(format!("{:?}", row!(0 1 2 3 4 5 6 7 8 9 10)), expected);
        assert_eq!(format!("{:?}", statistics::scalar(&rows[n][..lengths[n].into()])?), expected);
    }
    Ok(())
}

#[op]
fn later(_earlier: i32, later: i32) -> i32 {
    later
}

#[op]
fn last_nonzero(a: i32, b: i32) -> i32 {
    if b == 0 { a } else { later(a, b) }
}

#[op]
fn scans(x: Row<i32>) -> (Row<i32>, Row<i32>, Row<i32>, Row<i32>) {
    (
        x.scan(0, last_nonzero),
        x.scan_exclusive(0, add),
        x.rscan(i32::MIN, maximum),
        x.rscan_exclusive(0, last_nonzero),
    )
}

#[test]
fn the_four_scans() -> Result<()> {
    let x = [3, 0, 5, 0, 2, 0];
    let expected =
        (vec![3, 3, 5, 5, 2, 2], vec![0, 3, 3, 8, 8, 10], vec![5, 5, 5, 2, 2, 0], vec![2, 2, 2, 2, 0, 0]);
    let (a, b, c, d) = scans(&device().upload(&x, [6])?)?;
    assert_eq!((a.to_vec()?, b.to_vec()?, c.to_vec()?, d.to_vec()?), expected);
    assert_eq!(scans::scalar(&x)?, expected);
    Ok(())
}

#[op]
fn welford(n: f32, mean: f32, squares: f32, m: f32, other_mean: f32, other_squares: f32) -> (f32, f32, f32) {
    let share = if m == 0.0 { 0.0 } else { m / (n + m) };
    let distance = other_mean - mean;
    (n + m, mean + distance * share, squares + other_squares + distance * distance * n * share)
}

#[op]
fn parts(z: Complex32) -> (f32, f32) {
    (z.re, z.im)
}

#[op]
fn tuples(z: Row<Complex32>) -> (f32, f32, Row<Complex32>) {
    let (re, im) = parts(z);
    let (count, _, squares) = (1.0, re, 0.0).fold((0.0, 0.0, 0.0), welford);
    (squares / count, z.var(), Complex32::new(im, z.re) - z.mean())
}

#[test]
fn a_state_may_be_a_tuple_and_an_op_may_give_one_for_each_element() -> Result<()> {
    let z = [Complex32::new(1.0, 2.0), Complex32::new(3.0, -2.0)];
    let expected = (1.0, 5.0, vec![Complex32::new(0.0, 1.0), Complex32::new(-4.0, 3.0)]);
    let (a, b, c) = tuples(&device().upload(&z, [2])?)?;
    assert_eq!((a.to_vec()?[0], b.to_vec()?[0], c.to_vec()?), expected);
    assert_eq!(tuples::scalar(&z)?, expected);
    Ok(())
}

#[op]
fn halve(x: &mut Row<f32>, halvings: &mut i32) {
    *x *= 0.5;
    *halvings += 1;
}

/// Halves a row until its sum is under the limit, but not in the second round. The mode chooses a way out.
#[op]
fn shrink<const ROUNDS: u32>(x: &mut Row<f32>, limit: f32, mode: i32) -> i32 {
    let mut halvings = 0;
    match mode {
        0 => return -1,
        1 if x[0] > 100.0 => *x = -*x,
        _ => {}
    }
    for round in 0..ROUNDS {
        if x.sum() < limit {
            break;
        }
        if round == 1 {
            continue;
        }
        halve(x, &mut halvings);
    }
    halvings
}

#[test]
fn rows_that_share_a_warp_take_their_own_ways_through_branches_and_loops() -> Result<()> {
    let cases = [
        ([8.0, 8.0], 0, [8.0, 8.0], -1),
        ([200.0, 8.0], 1, [-200.0, -8.0], 0),
        ([8.0, 8.0], 1, [4.0, 4.0], 1),
        ([16.0, 16.0], 2, [4.0, 4.0], 2),
        ([800.0, 80.0], 2, [100.0, 10.0], 3),
    ];
    let mut x = checked().upload(cases.map(|case| case.0).as_flattened(), [5, 2])?;
    let halvings = shrink::<4>(&mut x, 10.0, &checked().upload(&cases.map(|case| case.1), [5])?)?;
    assert_eq!(x.to_vec()?, cases.map(|case| case.2).as_flattened());
    assert_eq!(halvings.to_vec()?, cases.map(|case| case.3));
    for (mut row, mode, after, halvings) in cases {
        assert_eq!((shrink::scalar::<4>(&mut row, 10.0, mode)?, row), (halvings, after));
    }
    Ok(())
}

#[op]
fn causal<T: Float>(scores: Row<T>, gate: Row<T>, #[index] query: u64) -> Row<T> {
    let masked: Row<T> = select(scores.positions() <= query, scores, T::NEG_INFINITY);
    softmax(masked) * silu(gate).max(1.0).min(1.0)
}

#[test]
fn ops_of_both_kinds_can_be_called_and_a_row_knows_its_number() -> Result<()> {
    let scores = device().zeros::<bf16>([2, 2])?;
    assert_close(&causal(&scores, &scores)?.to_vec()?, &[1.0, 0.0, 0.5, 0.5], 0.0);
    assert_close(&causal::scalar(&[0.0f32; 2], &[0.0], 1)?, &[0.5, 0.5], 0.0);
    Ok(())
}

#[op]
fn over_first(x: Row<f64>) -> Row<f64> {
    x / x[0] + (x * 2.0)[x.argmax()]
}

#[test]
fn a_row_may_be_indexed_while_it_is_overwritten() -> Result<()> {
    for length in [3, 1000, 9000] {
        let mut x = checked().upload(&Vec::from_iter((1..=length).map(|n| 2.0 * n as f64)), [length])?;
        over_first::assign(&mut x)?;
        assert!(x.to_vec()?.into_iter().eq((1..=length).map(|n| (n + 4 * length) as f64)));
    }
    Ok(())
}

#[op]
fn scaled_sum(x: Row<f32>, weights: Row<f32>, scale: f32) -> f32 {
    (x * weights).sum() * scale
}

#[test]
fn rows_broadcast_against_rows_and_scalars_against_the_rest() -> Result<()> {
    let x = device().upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
    let weights = device().upload(&[1.0f32, 10.0], [2, 1])?;
    let scales = device().upload(&[1.0f32, -1.0], [2, 1])?;
    let sums = scaled_sum::lazy(&x, &weights, &scales).over([0]).run()?;
    assert_eq!((sums.shape(), sums.to_vec()?), (&[2, 3][..], vec![41.0, 52.0, 63.0, -41.0, -52.0, -63.0]));
    Ok(())
}

#[op]
fn accumulate(total: &mut Row<f32>, x: Row<f32>) -> Row<f32> {
    *total += x;
    *total / total.len() as f32
}

#[test]
fn a_graph_follows_its_lengths_and_leaves_the_rest_of_an_updated_row() -> Result<()> {
    let device = device().on_new_stream()?;
    let mut total = device.upload(&[1.0f32; 8], [8])?;
    let mut y = device.upload(&[9.0f32; 8], [8])?;
    let mut length = device.upload(&[-1i32], [])?;
    let graph = device.capture(|| {
        add::assign(&mut length, 3)?;
        accumulate::lazy(&mut total, 4.0).lengths(&length).to(&mut y).run()
    })?;
    graph.launch()?;
    assert_eq!(y.to_vec()?, [2.5, 2.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    graph.launch()?;
    assert_eq!(total.to_vec()?, [9.0, 9.0, 5.0, 5.0, 5.0, 1.0, 1.0, 1.0]);

    graph.launch()?;
    graph.launch()?;
    let error = total.to_vec().unwrap_err();
    assert!(matches!(&error, Error::BadIndex { operand, index: 11, .. } if operand == "lengths"), "{error}");
    assert_eq!(total.to_vec()?, [17.0, 17.0, 13.0, 13.0, 13.0, 9.0, 9.0, 9.0]);
    Ok(())
}

#[op]
unsafe fn read_if_safe(x: f32) -> f32 {
    cuda!("return x < 0 ? *(volatile float*)nullptr : x;")
}

#[op]
unsafe fn guarded(x: Row<f32>) -> Row<f32> {
    if x.min() < 0.0 { x } else { read_if_safe(x) + 1.0 }
}

#[test]
fn a_call_runs_only_where_its_branch_is_taken() -> Result<()> {
    let x = checked().upload(&[1.0f32, 2.0, 3.0, -4.0], [2, 2])?;
    // SAFETY: no negative number reaches the C++.
    assert_eq!(unsafe { guarded(&x) }?.to_vec()?, [2.0, 3.0, 3.0, -4.0]);
    Ok(())
}

#[test]
fn equal_steps_run_once_and_folds_share_an_exchange() -> Result<()> {
    let plan = statistics::plan(&cpp_device().zeros::<f32>([4])?)?;
    // Eight folds of 60 bytes take two exchanges, and the variance's two take one more.
    assert_eq!(plan.sku().source().matches("team.fold(").count(), 3);
    Ok(())
}

#[op]
fn count_to(steps: u64) -> f32 {
    let mut y = 1.0f32;
    for _ in 0..steps {
        y = y * 0.5 + 1.0;
    }
    y
}

#[op]
fn slow_add(a: u64, b: u64) -> u64 {
    if count_to(b) > 0.0 { a + b } else { 0 }
}

#[op]
fn at_peak(x: Row<f32>) -> (f32, u64) {
    let total = if x.min() >= 0.0 { (x as i64 as u64).fold(0, slow_add) } else { 0 };
    (count_to(x.argmax() as u64), total)
}

#[test]
fn no_loop_runs_for_a_row_that_only_fills_a_warp_or_is_not_in_its_branch() -> Result<()> {
    let (counts, totals) = at_peak(&device().upload(&[1.0f32, 2.0, 3.0, -1.0, 0.0, -1.0], [2, 3])?)?;
    assert_eq!((counts.to_vec()?, totals.to_vec()?), (vec![1.75, 1.5], vec![6, 0]));
    Ok(())
}

#[op]
fn take_unless_padding(x: &mut Row<f32>, is_padding: bool) -> (Row<f32>, Row<f32>) {
    if is_padding {
        return (-1.0, x.mean());
    }
    let taken = *x;
    *x = 0.0;
    if taken[0] > 0.0 { (taken, 7.0) } else { (taken, taken) }
}

#[test]
fn a_scalar_fills_a_row_that_is_returned_or_assigned() -> Result<()> {
    let mut x = device().upload(&[1.0f32, 3.0, 5.0, 6.0], [2, 2])?;
    let (first, second) = take_unless_padding(&mut x, &device().upload(&[true, false], [2])?)?;
    assert_eq!([first.to_vec()?, second.to_vec()?], [[-1.0, -1.0, 5.0, 6.0], [2.0, 2.0, 7.0, 7.0]]);
    assert_eq!(x.to_vec()?, [1.0, 3.0, 0.0, 0.0]);
    let mut row = [5.0, 6.0];
    assert_eq!(
        (take_unless_padding::scalar(&mut row, false)?, row),
        ((vec![5.0, 6.0], vec![7.0; 2]), [0.0; 2])
    );
    Ok(())
}
