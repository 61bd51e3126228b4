//! Changing a view's shape, and getting its elements out.

use fastrand::Rng;
use kernsmith::catalog::{add, fill, mul};
use kernsmith::family::{Operand, Place, Role};
use kernsmith::{Complex32, DType, Layout, Result, bf16, reduce};
use kernsmith_codegen::layout::check_disjoint;
use proptest::prelude::*;

use crate::layouts::seeded;
use crate::strided::{indices, numbers, position, readable, shape, writable};
use crate::support::{assert_says, checked, device};

fn positions(layout: &Layout) -> Vec<usize> {
    indices(layout.shape()).map(|index| position(layout, &index)).collect()
}

/// A random shape with as many elements.
fn refactored(rng: &mut Rng, mut count: usize) -> Vec<usize> {
    let mut shape = vec![];
    for _ in 0..rng.usize(..5) {
        let divisors: Vec<usize> = (1..=count).filter(|&size| count.is_multiple_of(size)).collect();
        shape.extend(rng.choice(divisors));
        count /= shape[shape.len() - 1];
    }
    shape.push(count);
    shape
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_reshape_succeeds_if_any_strides_would_do(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let own = shape(rng, 100);
        let layout = readable(rng, &own);
        let wanted = Layout::contiguous(refactored(rng, layout.len()))?;
        let places = positions(&layout);
        let step = |&stride: &isize| places.get(stride as usize).map_or(0, |&next| next as isize - places[0] as isize);
        let only_candidate = Layout::new(wanted.shape(), wanted.strides().iter().map(step).collect::<Vec<_>>(), places[0]);
        let is_possible = only_candidate.is_ok_and(|candidate| positions(&candidate) == places);
        let found = layout.reshape(wanted.shape()).ok();
        prop_assert_eq!(found.as_ref().map(positions), is_possible.then_some(places), "{:?} to {:?}", layout, wanted.shape());
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn any_view_downloads_and_is_copied(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let own = shape(rng, 500);
        let layout = readable(rng, &own);
        let elements = numbers(rng, &layout);
        let expected: Vec<u8> = positions(&layout).into_iter().map(|at| elements[at]).collect();
        let x = rng.choice([device(), checked()]).unwrap().upload(&elements, [elements.len()])?;
        let view = x.view().with_layout(layout)?;
        prop_assert_eq!(&view.to_vec()?, &expected);
        prop_assert_eq!(view.to_tensor()?.to_vec()?, expected);
    }
}

#[test]
fn axes_count_from_either_end() -> Result<()> {
    let x = device().upload(&[1i32, 2, 3, 4, 5, 6], [2, 3])?;
    assert_eq!(x.view().transpose(-1, 0)?.to_vec()?, [1, 4, 2, 5, 3, 6]);
    assert_eq!(x.view().unsqueeze(-1)?.unsqueeze(0)?.permute([-1, 0, 2, 1])?.squeeze(-4)?.shape(), [1, 3, 2]);
    assert_eq!(x.view().slice(-1, 2..)?.expand([2, 2, 2])?.to_vec()?, [3, 3, 6, 6, 3, 3, 6, 6]);
    assert_eq!(reduce::sum(&x).over([-2]).run()?.to_vec()?, [5, 7, 9]);
    assert_says(x.view().unsqueeze(-4), "no axis -4");
    assert_says(x.view().squeeze(0), "size");
    assert_says(x.view().expand([2, 6]), "broadcast");
    assert_says(reduce::sum(&x).over([1, -1]).run(), "twice");
    Ok(())
}

#[test]
fn the_halves_of_a_split_are_operands_of_one_call() -> Result<()> {
    let mut x = device().upload(&[1, 2, 3, 4, 5, 6, 7, 8], [2, 4])?;
    let before = x.try_clone()?;
    let (mut left, right) = x.view_mut().split_at_mut(-1, 2)?;
    add::assign(left.view_mut(), right.view())?;
    fill::into(0, right)?;
    assert_eq!(x.to_vec()?, [4, 6, 0, 0, 12, 14, 0, 0]);
    assert_eq!(before.to_vec()?, [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_says(x.view_mut().split_at_mut(0, 3), "3");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_parts_of_any_split_are_apart_and_no_views_that_meet_are(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let own = [(); 3].map(|()| rng.usize(1..5));
        let whole = Layout::contiguous(own)?.step(1, rng.choice([1, 2, -1]).unwrap())?;
        let are_apart = |layouts: [Layout; 2]| {
            let place = |layout| Operand { name: "", dtype: DType::F32, role: Role::Write, place: Place::Memory { address: 256, layout } };
            check_disjoint(&layouts.each_ref().map(place), false).is_ok()
        };
        let axis = rng.usize(..3);
        let cut = rng.usize(..=whole.shape()[axis]);
        prop_assert!(are_apart([whole.slice(axis, ..cut)?, whole.slice(axis, cut..)?]), "{:?} {} {}", whole, axis, cut);

        let others = [(); 2].map(|()| writable(rng, &[own[0], 2]));
        let [a, b] = others.each_ref().map(positions);
        prop_assert!(!are_apart(others) || a.iter().all(|at| !b.contains(at)), "{:?}", others);
    }
}

#[test]
fn a_tensor_prints_its_values() -> Result<()> {
    let x = device().upload(&[1.0f32, -2.5, 30.0, f32::NAN], [2, 2])?;
    assert_eq!(x.to_string(), "[[ 1.0, -2.5],\n [30.0,  NaN]]");
    assert_eq!(format!("{:.2}", x.view().slice(1, ..1)?.squeeze(1)?), "[ 1.00, 30.00]");
    assert_eq!(
        device().upload(&(0..5000).collect::<Vec<u16>>(), [5000])?.to_string(),
        "[   0,    1,    2, ..., 4997, 4998, 4999]"
    );
    assert_eq!(device().upload(&[Complex32::new(1.0, -2.0)], [1; 0])?.to_string(), "1.0-2.0i");
    assert_eq!(device().zeros::<bool>([3, 0])?.to_string(), "[]");
    Ok(())
}

#[test]
fn a_plain_number_beside_a_narrow_float_is_not_rounded_first() -> Result<()> {
    let x = device().upload(&[bf16::from_f32(7.0)], [1])?;
    assert_eq!(mul(&x, 0.5)?.to_vec()?, [bf16::from_f32(3.5)]);
    let mut y = x.try_clone()?;
    kernsmith::index::index_copy(&mut y, 0, 0.5, 0).run()?;
    assert_eq!(y.to_vec()?, [bf16::from_f32(0.5)]);
    assert_eq!(add(-7.001, &x)?.to_vec()?, [bf16::from_f32(7.0 - 7.001)]);
    Ok(())
}
