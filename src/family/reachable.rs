//! Finding every kernel that ranges of sizes can reach.

use std::ops::RangeInclusive;

use super::checks::limits_of;
use super::definition::Family;
use super::job::Job;
use super::recorder::{Recorder, SkuSet};
use crate::{Limits, OpError, Result, Sku};

/// No rule tells apart two large sizes that leave the same remainder by this, other than by index width.
const SIZE_PERIOD: usize = 16;
const MAX_SHAPES: usize = 1 << 26;

/// Every kernel that [`Job::run`] can need while some sizes vary over `ranges`, so that warming or bundling them is
/// known to be complete. It takes a [`Target`](crate::Target) or a device's [limits](crate::Device::limits), and
/// `describe` gives the job for one size from each range.
///
/// It tries every size of a range up to the family's [settled size](Family::settled_size), and the last few. There
/// may be up to 2^26 combinations. Axes that are [fixed](crate::Layout::fix) must not vary.
pub fn reachable<'a, F: Family>(
    limits: impl Into<Limits>,
    ranges: impl AsRef<[RangeInclusive<usize>]>,
    describe: impl FnMut(&[usize]) -> Result<Job<'a, F>>,
) -> Result<Vec<Sku>> {
    reachable_on(Some(limits.into()), ranges.as_ref(), describe)
}

/// With no `limits`, each job is for its operands' device.
pub(crate) fn reachable_on<'a, F: Family>(
    limits: Option<Limits>,
    ranges: &[RangeInclusive<usize>],
    mut describe: impl FnMut(&[usize]) -> Result<Job<'a, F>>,
) -> Result<Vec<Sku>> {
    let mut reached = SkuSet::default();
    let mut visit = |sizes: &[usize]| -> Result<F> {
        let job = describe(sizes)?;
        job.check_options()?;
        let limits = limits.map_or_else(|| limits_of(&job.operands), Ok)?;
        job.family.record(&job.operands, &mut Recorder::listing(&mut reached, limits, false))?;
        Ok(job.family)
    };
    if !ranges.iter().any(RangeInclusive::is_empty) {
        let first = visit(&Vec::from_iter(ranges.iter().map(|range| *range.start())))?;
        for_each_later_shape(ranges, |start| first.settled_size(start), |sizes| visit(sizes).map(drop))?;
    }
    Ok(reached.skus)
}

/// Visits enough combinations of sizes, after that of the starts, to reach every kernel that any in `ranges` would.
///
/// That is every size up to `settled`, beyond which a family's rules see only remainders and index width,
/// and a period of sizes at each end of the rest, between which the index width changes at most once.
fn for_each_later_shape(
    ranges: &[RangeInclusive<usize>],
    settled: impl Fn(usize) -> usize,
    mut visit: impl FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let telling = |range: &RangeInclusive<usize>| -> Vec<usize> {
        let start = *range.start();
        let is_early = |size: &usize| *size <= settled(start).max(start).saturating_add(SIZE_PERIOD);
        let late = range.clone().rev().take(SIZE_PERIOD + 1).filter(|size| !is_early(size));
        range.clone().take_while(is_early).chain(late).collect()
    };
    let choices: Vec<Vec<usize>> = ranges.iter().map(telling).collect();
    let count = choices
        .iter()
        .try_fold(1usize, |count, sizes| count.checked_mul(sizes.len()))
        .filter(|&count| count <= MAX_SHAPES);
    let count = count.ok_or_else(|| {
        OpError::misuse(
            "reachable",
            format!("the ranges need over {MAX_SHAPES} shapes to be tried; narrow or merge them"),
        )
    })?;
    let mut sizes = vec![0; ranges.len()];
    (1..count).try_for_each(|mut combination| {
        for (size, choices) in sizes.iter_mut().zip(&choices) {
            *size = choices[combination % choices.len()];
            combination /= choices.len();
        }
        visit(&sizes)
    })
}
