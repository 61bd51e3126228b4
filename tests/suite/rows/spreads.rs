//! Every way of spreading a row over threads, with an op whose answers are exact and depend on the order.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fastrand::Rng;
use kernsmith::catalog::{add, cumsum, softmax};
use kernsmith::family::reachable;
use kernsmith::{Arg, DType, Device, Layout, Real, Result, Row, Sku, Target, bf16, catalog, f16, op};
use proptest::prelude::*;

use super::random;
use crate::layouts::seeded;
use crate::ops::oracle::assert_cubins;
use crate::strided::{self, Small, convert, indices, numbers, position};
use crate::support::{checked, cpp_device, device, is_webgpu};

/// The map `x * a + b` and then `x * c + d`, which is associative and not commutative.
#[op]
fn then(a: u16, b: u16, c: u16, d: u16) -> (u16, u16) {
    (a * c, b * c + d)
}

#[op]
fn mixer<T: Real>(x: Row<T>, calls: &mut u32, #[index] row: u64) -> (Row<u16>, u32) {
    let x = x as u16;
    let (_, forward) = (x | 1, x).scan((1, 0), then);
    let (_, backward) = (forward | 1, x).rscan_exclusive((1, 0), then);
    *calls += 1;
    (backward + x.positions() as u16, (backward as u32).fold(0, add) + row as u32)
}

fn mixed(row: &[u8], number: usize) -> (Vec<u16>, u32) {
    let step = |value: u16, by: u16, plus: u8| value.wrapping_mul(by | 1).wrapping_add(plus.into());
    let mut value = 0;
    let forward = row.iter().map(|&x| {
        value = step(value, x.into(), x);
        value
    });
    let forward: Vec<u16> = forward.collect();
    let mut backward = vec![0u16; row.len()];
    let mut scale = 1u16;
    for at in (1..row.len()).rev() {
        backward[at - 1] = u16::from(row[at]).wrapping_mul(scale).wrapping_add(backward[at]);
        scale = scale.wrapping_mul(forward[at] | 1);
    }
    let total = backward.iter().fold(number as u32, |sum, &x| sum.wrapping_add(x.into()));
    (backward.iter().enumerate().map(|(at, x)| x.wrapping_add(at as u16)).collect(), total)
}

/// Returns the kernel, and whether it was launched in passes.
fn check<T: Small + Real>(device: &Device, layout: Layout, axes: &[usize], is_masked: bool) -> (Sku, bool) {
    let rng = &mut Rng::with_seed(5);
    let shape = layout.shape();
    let values = numbers(rng, &layout);
    let is_kept = |axis: &usize| !axes.contains(axis);
    let mut rows = BTreeMap::<Vec<usize>, Vec<(usize, u8)>>::new();
    for (flat, index) in indices(shape).enumerate() {
        let kept = (0..index.len()).filter(is_kept).map(|axis| index[axis]).collect();
        rows.entry(kept).or_default().push((flat, values[position(&layout, &index)]));
    }
    let length = layout.len() / rows.len();
    let lengths =
        (0..rows.len()).map(|row| if is_masked && row != 1 { rng.usize(..=length) } else { length });
    let lengths: Vec<u32> = lengths.map(|length| length as u32).collect();

    let mut expected = (vec![0; layout.len()], vec![]);
    for (number, (row, &length)) in rows.values().zip(&lengths).enumerate() {
        let (places, elements): (Vec<usize>, Vec<u8>) = row[..length as usize].iter().copied().unzip();
        let (results, total) = mixed(&elements, number);
        places.into_iter().zip(results).for_each(|(flat, result)| expected.0[flat] = result);
        expected.1.push(total);
    }

    let rest: Vec<usize> = (0..shape.len()).filter(is_kept).map(|axis| shape[axis]).collect();
    let x = device.upload(&convert::<T>(&values), [values.len()]).unwrap();
    let lengths = device.upload(&lengths, &rest).unwrap();
    let mut calls = device.zeros::<u32>(&rest).unwrap();
    let call = mixer::lazy(x.view().with_layout(layout).unwrap(), &mut calls).over(axes);
    let call = if is_masked { call.lengths(&lengths) } else { call };
    let plan = call.plan().unwrap();
    let context = format!("{} for {layout:?} over {axes:?}", plan.sku());
    let (results, totals) = call.run().unwrap_or_else(|error| panic!("{error}\n{context}"));
    assert!((results.to_vec().unwrap(), totals.to_vec().unwrap()) == expected, "{context}");
    assert!(calls.to_vec().unwrap().iter().all(|&calls| calls == 1), "{context}");
    (plan.sku().clone(), plan.workspace_size() > 0)
}

fn scope(sku: &Sku) -> String {
    sku.to_string()
        .trim_start_matches("wgsl:")
        .split(':')
        .nth(3)
        .unwrap()
        .split('.')
        .next()
        .unwrap()
        .to_owned()
}

#[test]
fn every_spread_keeps_the_order_and_the_lengths() {
    let along = [[70, 1], [9, 24], [3, 1000], [2, 1001], [3, 4104], [2, 40_000], [2, 70_001], [1, 300_000]];
    let across = [[5, 70], [100, 3], [100, 40], [500, 33], [70_000, 2]];
    let mut skus = vec![];
    for (shape, axis) in along.map(|shape| (shape, 1)).into_iter().chain(across.map(|shape| (shape, 0))) {
        for is_masked in [false, true] {
            skus.push(check::<f16>(device(), Layout::contiguous(shape).unwrap(), &[axis], is_masked).0);
        }
    }
    let scopes: BTreeSet<String> = skus.iter().map(scope).collect();
    assert_eq!(scopes.len(), if is_webgpu() { 4 } else { 8 }, "{scopes:?}");
    skus.sort_by_key(scope);
    skus.dedup_by_key(|sku| scope(sku));
    assert_cubins(&skus);
}

#[test]
fn the_checked_host_finds_nothing() {
    let cases = [([9, 20], 1, false), ([2, 1000], 1, false), ([1, 9000], 1, true), ([300, 19], 0, true)];
    for (shape, axis, is_split) in cases {
        let (_, was_split) = check::<f32>(checked(), Layout::contiguous(shape).unwrap(), &[axis], true);
        assert_eq!(was_split, is_split, "{shape:?}");
    }
}

#[test]
fn more_parts_than_a_block_has_threads() {
    let x: Vec<i8> = (0..3_000_001).map(|at| (at % 11 - 4) as i8).collect();
    let sums = cumsum(&device().upload(&x, [x.len()]).unwrap()).unwrap().to_vec().unwrap();
    let expected = x.iter().scan(0, |sum, &x| {
        *sum += i64::from(x);
        Some(*sum)
    });
    assert!(sums.into_iter().eq(expected));
}

#[test]
#[ignore = "needs a GPU"]
fn a_row_of_billions() -> Result<()> {
    #[op]
    fn last_and_count(x: Row<u8>) -> (i64, u64) {
        ((x as u64 + x.positions()).argmax(), x.cumsum().max())
    }

    const LENGTH: usize = 5 << 30;
    let mut x = cpp_device().zeros::<u8>([LENGTH])?;
    catalog::fill::into(1, &mut x)?;
    let (last, count) = last_and_count(&x)?;
    assert_eq!((last.to_vec()?, count.to_vec()?), (vec![LENGTH as i64 - 1], vec![LENGTH as u64]));
    Ok(())
}

proptest! {
    #![proptest_config(seeded(14))]

    #[test]
    fn random_views_and_axes_match_plain_loops(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let shape = strided::shape(rng, 20_000);
        let layout = strided::readable(rng, &shape);
        let axes: Vec<usize> = (0..layout.shape().len()).filter(|_| rng.bool()).collect();
        let checks = [check::<u8>, check::<f16>, check::<f64>];
        checks[rng.usize(..checks.len())](device(), strided::maybe_fixed(rng, layout), &axes, rng.bool());
    }
}

#[test]
fn the_bits_do_not_depend_on_addresses() -> Result<()> {
    let values = random(1, 4096);
    let results = [0, 1].map(|offset| {
        let padded = [&[0.0; 1][..offset], &values].concat();
        let x = device().upload(&padded, [padded.len()]).unwrap();
        softmax(x.view().slice(0, offset..).unwrap()).unwrap().to_bytes().unwrap()
    });
    assert!(results[0] == results[1]);
    Ok(())
}

#[test]
fn lengths_to_131072_need_at_most_16_kernels_which_serve_every_target() -> Result<()> {
    let rows = |length: &[usize]| Ok([Arg::described(DType::BF16, Layout::contiguous([16384, length[0]])?)]);
    let skus = softmax::op().reachable([1..=131_072], rows)?;
    assert!((4..=16).contains(&skus.len()), "{skus:#?}");
    // `kernsmith bundle` counts on this.
    let near_powers =
        (0..17).flat_map(|power| softmax::op().reachable([1 << power..=(1 << power) + 8], rows).unwrap());
    assert_eq!(near_powers.collect::<HashSet<Sku>>(), skus.into_iter().collect());

    let x = device().zeros::<bf16>([2, 100_000])?;
    let mut y = device().zeros::<bf16>([2, 100_000])?;
    let job = softmax::lazy(&x).to(&mut y);
    let [ampere, hopper] = [80, 90].map(|capability| job.plan_for(Target::sm(capability)).unwrap());
    assert_eq!(ampere.sku().for_target(Target::sm(90)), *hopper.sku());
    assert_eq!([ampere.workspace_size() > 0, hopper.workspace_size() > 0], [true, false]);

    let mut job = Some(job);
    assert_eq!(reachable(Target::sm(90), [1..=1], |_| Ok(job.take().unwrap()))?, hopper.skus());
    Ok(())
}
