use std::cmp::Ordering;

use fastrand::Rng;
use kernsmith::catalog::{abs, greater, sub};
use kernsmith::sort::{argsort, nonzero, sort, top_k};
use kernsmith::{Complex32, Device, Element, Result, bf16, e4m3};
use proptest::prelude::*;

use super::{shape_and_axis, spliced};
use crate::layouts::seeded;
use crate::strided::{indices, position, writable};
use crate::support::{assert_says, checked, device};

/// An element with an order, and any bit pattern.
trait Key: Element + PartialOrd + std::fmt::Debug {
    fn of(bits: u64) -> Self;
}

macro_rules! keys {
    ($($type:ty: $of:expr),*) => {$(
        impl Key for $type {
            fn of(bits: u64) -> Self {
                $of(bits as _)
            }
        }
    )*};
}

keys!(bool: |n: u8| n % 2 == 1, i8: i8::from_le, u16: u16::from_le, i64: i64::from_le, e4m3: e4m3::from_bits);
keys!(bf16: bf16::from_bits, f32: f32::from_bits, f64: f64::from_bits);

/// Elements of which many repeat, or are zeros and NaNs of either sign.
fn keys<T: Key>(rng: &mut Rng, count: usize) -> Vec<T> {
    let sign = 1u64 << (8 * size_of::<T>() - 1);
    let few = [0, sign, sign - 1, u64::MAX, rng.u64(..), rng.u64(..)];
    let odds = rng.choice([1, 2, 50]).unwrap();
    (0..count)
        .map(|_| T::of(if rng.u8(..odds) == 0 { rng.choice(few).unwrap() } else { rng.u64(..) }))
        .collect()
}

fn order<T: Key>(row: &[T], is_descending: bool) -> Vec<usize> {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let mut order: Vec<usize> = (0..row.len()).collect();
    order.sort_by(|&a, &b| match row[a].partial_cmp(&row[b]) {
        Some(ordering) if is_descending => Ordering::reverse(ordering),
        Some(ordering) => ordering,
        None => is_nan(row[a]).cmp(&is_nan(row[b])),
    });
    order
}

fn check<T: Key>(device: &Device, rng: &mut Rng, shape: &[usize], axis: usize, k: usize) -> Result<()> {
    let layout = writable(rng, shape);
    let elements = keys::<T>(rng, layout.span().end);
    let is_descending = rng.bool();
    let x = device.upload(&elements, [elements.len()])?;
    let kept_shape = spliced(shape, axis, &[k]);
    let [values_layout, positions_layout] = [(); 2].map(|()| writable(rng, &kept_shape));
    let mut values = device.zeros::<T>([values_layout.span().end])?;
    let mut positions = device.zeros::<i64>([positions_layout.span().end])?;

    let call = top_k(x.view().with_layout(layout)?, k).along(axis);
    let call = if is_descending { call } else { call.ascending() };
    call.to(
        values.view_mut().with_layout(values_layout)?,
        positions.view_mut().with_layout(positions_layout)?,
    )
    .run()?;

    let (values, positions) = (values.to_vec()?, positions.to_vec()?);
    for start in indices(&spliced(shape, axis, &[1])) {
        let at = |layout, n| position(layout, &spliced(&start, axis, &[n]));
        let row: Vec<T> = (0..shape[axis]).map(|n| elements[at(&layout, n)]).collect();
        for (n, &from) in order(&row, is_descending)[..k].iter().enumerate() {
            let found = (
                positions[at(&positions_layout, n)] as usize,
                format!("{:?}", values[at(&values_layout, n)]),
            );
            assert_eq!(
                found,
                (from, format!("{:?}", row[from])),
                "{n} of {k}, {} {layout:?} along {axis}",
                T::DTYPE
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn random_views_match_a_stable_sort(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let (shape, axis) = shape_and_axis(rng, 3000);
        let k = if rng.bool() { shape[axis] } else { rng.usize(1..=shape[axis].div_ceil(4)) };
        let checks = [check::<bool>, check::<i8>, check::<u16>, check::<i64>, check::<e4m3>, check::<bf16>, check::<f32>, check::<f64>];
        rng.choice(checks).unwrap()(device(), rng, &shape, axis, k)?;
    }
}

#[test]
fn long_rows_are_sorted_and_selected() -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for (shape, k) in
        [([2, 4096], 4096), ([2, 4097], 4097), ([3, 9000], 5000), ([2, 70_001], 50), ([1, 40_000], 2048)]
    {
        check::<f32>(device(), rng, &shape, 1, k)?;
    }
    check::<i64>(device(), rng, &[5000, 2], 0, 5000)?;
    check::<f64>(device(), rng, &[9000, 2], 0, 3)?;
    check::<i8>(device(), rng, &[20_000], 0, 20_000)
}

#[test]
fn every_algorithm_is_clean_on_the_checked_device() -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for (shape, k) in [([5, 9], 9), ([2, 300], 300), ([2, 300], 8), ([1, 4200], 4200), ([1, 4200], 20)] {
        check::<bf16>(checked(), rng, &shape, 1, k)?;
    }
    Ok(())
}

#[test]
fn nan_is_last_and_zeros_keep_their_order() -> Result<()> {
    let x = device().upload(&[-f32::NAN, 0.0, f32::INFINITY, -0.0, f32::NAN, -1.0], [6])?;
    assert_eq!(format!("{:?}", sort(&x).run()?.to_vec()?), "[-1.0, 0.0, -0.0, inf, NaN, NaN]");
    assert_eq!(argsort(&x).descending().run()?.to_vec()?, [2, 1, 3, 5, 0, 4]);
    Ok(())
}

#[test]
fn a_key_op_is_fused_in_front_of_short_and_long_rows() -> Result<()> {
    for length in [10, 500, 5000] {
        let numbers: Vec<i32> = (0..length).collect();
        let x = device().upload(&numbers, [numbers.len()])?;
        let centres = device().upload(&[3, 7], [2, 1])?;
        let falling = argsort(sub::lazy(&centres, &x)).run()?.to_vec()?;
        assert!(falling.into_iter().eq((0..length.into()).rev().cycle().take(2 * numbers.len())));
        let (distances, nearest) = top_k(abs::lazy(&sub(&x, &centres)?), 3).ascending().run()?;
        assert_eq!(
            (distances.to_vec()?, nearest.to_vec()?),
            (vec![0, 1, 1, 0, 1, 1], vec![3, 2, 4, 7, 6, 8])
        );
    }
    Ok(())
}

#[test]
fn nonzero_leaves_its_count_on_the_device() -> Result<()> {
    for shape in [[0, 3], [3, 5], [20, 30], [90, 100]] {
        let numbers: Vec<i64> = keys(&mut Rng::with_seed(3), shape[0] * shape[1]);
        let x = device().upload(&numbers, shape)?;
        let turned = x.view().transpose(0, 1)?;
        let expected: Vec<i64> =
            (0..).zip(turned.to_vec()?).filter(|&(_, x)| x > 0).map(|(n, _)| n).collect();
        let (positions, count) = nonzero(greater::lazy(turned, 0)).run()?;
        assert_eq!((count.shape(), count.to_vec()?), (&[][..], vec![expected.len() as i64]));
        assert_eq!(positions.to_vec()?[..expected.len()], expected);
    }
    Ok(())
}

#[test]
fn empty_calls_give_empty_results_and_mistakes_are_named() -> Result<()> {
    let x = device().zeros::<f32>([2, 3])?;
    assert_eq!(top_k(&x, 0).run()?.0.shape(), [2, 0]);
    assert_eq!(sort(x.view().slice(0, ..0)?).run()?.shape(), [0, 3]);
    assert_says(top_k(&x, 4).run(), "k is 4, and the axis has 3 elements");
    assert_says(sort(&x).along(-3).run(), "no axis -3");
    assert_says(sort(&x).along(0).along(1).run(), "twice");
    assert_says(sort(&device().zeros::<Complex32>([2])?).run(), "has no order");
    assert_says(sort(&x).to(&mut device().zeros::<f32>([3, 2])?).run(), "shape");
    Ok(())
}
