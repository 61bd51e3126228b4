//! A view's new layout stays within the view.

use std::collections::BTreeSet;

use fastrand::Rng;
use kernsmith::catalog::fill;
use kernsmith::{Error, Layout, LayoutError, Result, View};

use crate::strided::{indices, position};
use crate::support::device;

fn is_outside<T>(outcome: Result<T>) -> bool {
    matches!(outcome, Err(Error::Layout(LayoutError::OutsideView { .. })))
}

#[test]
fn a_slice_cannot_be_laid_over_the_rest_of_its_buffer() -> Result<()> {
    let mut x = device().zeros::<i32>([8])?;
    assert!(is_outside(x.view_mut().slice(0, 4..)?.with_layout(Layout::contiguous([2, 2])?)));
    assert!(is_outside(x.view().slice(0, ..4)?.with_layout(Layout::contiguous([5])?)));
    assert!(is_outside(x.view().slice(0, ..0)?.with_layout(Layout::contiguous([1])?)));
    assert!(is_outside(x.view_mut().step(0, 2)?.with_layout(Layout::contiguous([2])?)));

    fill::into(1, x.view_mut().slice(0, 4..)?.with_layout(Layout::new([2, 2], [1, 2], 4)?)?)?;
    assert_eq!(x.to_vec()?, [0, 0, 0, 0, 1, 1, 1, 1]);
    Ok(())
}

#[test]
fn a_block_of_a_matrix_keeps_its_own_elements() -> Result<()> {
    let x = device().zeros::<u8>([6, 10])?;
    let block = x.view().slice(0, 1..5)?.slice(1, 2..8)?;
    let relaid =
        |shape: &[usize], strides: &[isize], offset| block.with_layout(Layout::new(shape, strides, offset)?);
    // Its transpose, its diagonal, its rows cut in two, a row repeated, and all of it backwards.
    relaid(&[6, 4], &[1, 10], 12)?;
    relaid(&[4], &[11], 12)?;
    relaid(&[4, 2, 3], &[10, 3, 1], 12)?;
    relaid(&[9, 6], &[0, 1], 22)?;
    relaid(&[4, 6], &[-10, -1], 47)?;
    assert!(is_outside(relaid(&[7], &[1], 12)));
    assert!(is_outside(relaid(&[3], &[11], 16)));
    assert!(is_outside(relaid(&[], &[], 21)));
    Ok(())
}

#[test]
fn no_random_layout_escapes_and_any_fits_a_view_without_gaps() -> Result<()> {
    let x = device().zeros::<u8>([200])?;
    let mut rng = Rng::with_seed(7);
    let mut random_layout = |longest: usize, around: usize| {
        let shape: Vec<usize> = (0..rng.usize(..4)).map(|_| rng.usize(1..=longest)).collect();
        let strides: Vec<isize> = shape.iter().map(|_| rng.isize(-6..=6)).collect();
        Layout::new(shape, strides, around + rng.usize(..4))
    };
    let reached = |layout: &Layout| -> BTreeSet<usize> {
        indices(layout.shape()).map(|index| position(layout, &index)).collect()
    };
    let mut accepted_despite_gaps = 0;
    for _ in 0..20_000 {
        let outer: View<u8> = x.view().with_layout(random_layout(5, 100)?)?;
        let inner = random_layout(2, 100)?;
        let own = reached(outer.layout());
        let is_within = reached(&inner).is_subset(&own);
        let is_accepted = outer.with_layout(inner).is_ok();
        assert!(is_within || !is_accepted, "{inner:?} escapes {outer:?}");
        if own.len() == outer.layout().span().len() {
            assert_eq!(is_accepted, is_within, "{inner:?} in {outer:?}");
        } else {
            accepted_despite_gaps += usize::from(is_accepted);
        }
    }
    assert!(accepted_despite_gaps > 500, "{accepted_despite_gaps}");
    Ok(())
}
