//! An LU factorisation as three matrices.

use super::{Field, Lu};
use crate::catalog::{cast, equal};
use crate::linalg::{extract_r, extract_v};
use crate::{Error, Result, Tensor};

/// `a = P L U`, as `scipy.linalg.lu` gives it. Each part has the factors' batch axis, if they have one.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unpacked<T> {
    /// For each row of `a`, that of `L U` which it is.
    pub positions: Tensor<i32>,
    /// `[m, k]`, with ones on its diagonal.
    pub l: Tensor<T>,
    /// `[k, n]`
    pub u: Tensor<T>,
}

impl<T: Field> Lu<T> {
    /// Takes apart factors that are on a device. It waits for the pivots.
    pub fn unpack(&self) -> Result<Unpacked<T>> {
        let refusal = || Error::unsupported("only factors that are on a device can be unpacked");
        let packed = self.factors.view().ok_or_else(refusal)?;
        let (batch, &[rows, columns]) = packed.shape().split_last_chunk().ok_or_else(refusal)?;
        let device = packed.device();
        let count = rows.min(columns);
        let mut l = device.zeros([batch, &[rows, count]].concat())?;
        let mut u = device.zeros([batch, &[count, columns]].concat())?;
        extract_v(packed, &mut l).run()?;
        extract_r(packed, &mut u).run()?;

        let pivots = self.pivots.to_vec()?;
        let items = self.statuses.len();
        let mut positions = vec![0; items * rows];
        for item in 0..items {
            let mut order: Vec<usize> = (0..rows).collect();
            for (row, &pivot) in pivots[item * count..][..count].iter().enumerate() {
                order.swap(row, (pivot as usize).saturating_sub(1));
            }
            for (position, row) in (0i32..).zip(order) {
                positions[item * rows + row] = position;
            }
        }
        Ok(Unpacked { positions: device.upload(&positions, [batch, &[rows]].concat())?, l, u })
    }
}

impl<T: Field> Unpacked<T> {
    /// P itself, which is `[m, m]`.
    pub fn p(&self) -> Result<Tensor<T::Real>> {
        let positions = self.positions.view();
        let rank = positions.shape().len();
        let rows = positions.shape()[rank - 1];
        let numbers = positions.device().upload(&Vec::from_iter(0..rows as i32), [rows])?;
        cast(&equal(positions.unsqueeze(rank)?, &numbers)?)
    }
}
