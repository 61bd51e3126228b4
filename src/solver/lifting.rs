//! Lifts tiny matrices for a library's LU, which multiplies by its pivots' reciprocals. Those of subnormals overflow.

use super::matrices::Matrices;
use super::workbench::Workbench;
use crate::{Arg, DType, Layout, Number, Result, op};

#[op]
fn scale_upper<T: Number>(x: &mut T, factor: T, #[index(1)] row: u64, #[index(2)] column: u64) {
    if row <= column {
        *x = *x * factor;
    }
}

/// For each of these magnitudes 1, or a power of two that makes every subnormal normal.
pub(super) fn lifts(dtype: DType, max_abs: &[f64]) -> Vec<f64> {
    let (least, epsilon) = match dtype.real_part() {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        _ => (f64::MIN_POSITIVE, f64::EPSILON),
    };
    max_abs
        .iter()
        .map(|&max| if max > 0.0 && max < least / epsilon { epsilon.recip() } else { 1.0 })
        .collect()
}

/// Multiplies each U by its own factor, and leaves L.
pub(super) fn scale_each_upper(factors: &mut Matrices, scales: impl Iterator<Item = f64>) -> Result<()> {
    for (item, scale) in scales.enumerate().filter(|&(_, scale)| scale != 1.0) {
        let mut args: [Arg; 2] = [factors.view_mut()?.slice(0, item..=item)?.into(), scale.into()];
        scale_upper::op().adapt_numbers(&mut args)?.run(args)?;
    }
    Ok(())
}

/// Lifts both sides of each system whose pivots are tiny. One set of factors may serve them all.
pub(super) fn lift_systems(
    bench: &mut Workbench,
    factors: &mut Matrices,
    sides: &mut Matrices,
) -> Result<()> {
    let [items, order, _] = factors.shape();
    let diagonals = Layout::new([items, order, 1], [order * order, order + 1, 0].map(usize::cast_signed), 0)?;
    let (_, max_abs) = bench.copy(factors.view()?.with_layout(diagonals)?, items, None)?;
    let lifts = lifts(factors.view()?.dtype(), &max_abs.to_vec()?);
    scale_each_upper(factors, lifts.iter().copied())?;
    let of_sides = Vec::from_iter(lifts.into_iter().cycle().take(sides.shape()[0]));
    bench.scale(sides, &of_sides)
}
