//! Keeps subnormal pivots from cuSOLVER's LU, which multiplies by their reciprocals. Those overflow.
//!
//! To lift a column is to multiply it by a power of two that makes every subnormal normal. That lifts the same column of
//! U, and changes neither L nor the choice of pivots.

use super::matrices::Matrices;
use super::workbench::Workbench;
use crate::{Inexact, Layout, Result, Row, op};

/// Lifts a column unless its elements would lack the room to grow.
#[op]
fn lift_column<T: Inexact>(column: &mut Row<T>) -> T {
    let has_room = column.norm().max() < T::Real::MAX * T::Real::EPSILON * T::Real::EPSILON;
    let lift = if has_room { T::Real::EPSILON.recip() as T } else { 1.0 };
    *column *= lift;
    lift.recip()
}

#[op]
fn lift_of_pivot<T: Inexact>(pivot: T) -> T {
    let is_tiny = pivot.norm() < T::Real::MIN_POSITIVE / T::Real::EPSILON;
    if is_tiny { T::Real::EPSILON.recip() as T } else { 1.0 }
}

#[op]
fn scale<T: Inexact>(x: &mut T, factor: T) {
    *x *= factor;
}

#[op]
fn scale_upper<T: Inexact>(x: &mut T, factor: T, #[index(1)] row: u64, #[index(2)] column: u64) {
    if row <= column {
        *x *= factor;
    }
}

/// A factor for each column of each matrix, as `[batch, columns, 1]`.
pub(super) struct Scales(Matrices);

impl Scales {
    /// Lifts every column that it can, as any may come to hold a subnormal pivot. It gives what undoes that.
    pub fn lift_columns(bench: &Workbench, a: &mut Matrices) -> Result<Scales> {
        let [items, _, columns] = a.shape();
        let mut undo = bench.zeros(a.view()?.dtype(), [items, columns, 1])?;
        let by_columns = a.view_mut()?.permute([0, 2, 1])?;
        lift_column::op().run(&mut [by_columns.into(), undo.vectors_mut()?.into()])?;
        Ok(Scales(undo))
    }

    /// What lifts the columns of square factors whose pivots are tiny.
    pub fn of_pivots(bench: &Workbench, factors: &Matrices) -> Result<Scales> {
        let [items, order, _] = factors.shape();
        let strides = [order * order, order + 1].map(usize::cast_signed);
        let pivots = factors.view()?.with_layout(Layout::new([items, order], strides, 0)?)?;
        let mut lifts = bench.zeros(pivots.dtype(), [items, order, 1])?;
        lift_of_pivot::op().run(&mut [pivots.into(), lifts.vectors_mut()?.into()])?;
        Ok(Scales(lifts))
    }

    /// Scales the columns of each U, and leaves L.
    pub fn scale_upper(&self, factors: &mut Matrices) -> Result<()> {
        scale_upper::op().run(&mut [factors.view_mut()?.into(), self.0.view()?.permute([0, 2, 1])?.into()])
    }

    /// Scales the rows of solutions or of right-hand sides. One matrix's scales may serve a whole batch.
    pub fn scale_rows(&self, x: &mut Matrices) -> Result<()> {
        scale::op().run(&mut [x.view_mut()?.into(), self.0.view()?.into()])
    }
}
