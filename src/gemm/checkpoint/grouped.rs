//! Puts any maker's integers, scales and zero points into one format.

use std::collections::BTreeSet;

use super::config::Scheme;
use super::packing::pack_row;
use super::projection::{Tensors, Weight};
use super::tensor::{CheckedTensor, MatrixShape};
use crate::gemm::{Code, Format, Grouping, Offset, Scaling};
use crate::{DType, Result, bf16, f16};

pub(super) struct Grouped<'t> {
    pub values: &'t CheckedTensor<'t>,
    pub scales: &'t CheckedTensor<'t>,
    pub shape: MatrixShape,
    pub bits: usize,
    /// Of a row.
    pub groups: usize,
    /// Whether its maker says that every zero point is the middle code.
    pub is_symmetric: bool,
}

impl Grouped<'_> {
    /// For a row and a group, `factors` gives the position of the scale in its tensor, and the zero point. `codes_of`
    /// gives a row's codes, a byte each. `column_groups` has the group of each column.
    pub fn assemble<'a>(
        &self,
        tensors: &Tensors,
        column_groups: Option<CheckedTensor>,
        factors: impl Fn(usize, usize) -> (usize, u8),
        codes_of: impl Fn(usize, &mut [u8]),
    ) -> Result<Weight<'a>> {
        let rows = 0..self.shape.all_rows();
        let all_factors = || {
            rows.clone()
                .flat_map(|row| (0..self.groups).map(move |group| (row, group)))
                .map(|(row, group)| factors(row, group))
        };
        let size = self.group_size(tensors)?;
        let column_order = column_groups.map(|groups| self.column_order(groups, size)).transpose()?.flatten();
        let has_zero_points =
            !self.is_symmetric || all_factors().any(|(_, zero)| zero != 1 << (self.bits - 1));
        let format = self.format(size, has_zero_points, column_order.is_some())?;

        let dtype = self.scales.dtype;
        let mut scales = vec![];
        for (position, zero) in all_factors() {
            scales.extend_from_slice(&self.scales.bytes[position * dtype.size()..][..dtype.size()]);
            match dtype {
                _ if !has_zero_points => {}
                DType::F16 => scales.extend(f16::from(zero).to_le_bytes()),
                DType::BF16 => scales.extend(bf16::from(zero).to_le_bytes()),
                _ => scales.extend(f32::from(zero).to_le_bytes()),
            }
        }

        let mut values = Vec::with_capacity(rows.len() * format.stored_columns(self.shape.columns));
        let mut codes = vec![0; self.shape.columns];
        let mut reordered = codes.clone();
        for row in rows {
            codes_of(row, &mut codes);
            if let Some(order) = &column_order {
                reordered.iter_mut().zip(order).for_each(|(code, &column)| *code = codes[column as usize]);
                std::mem::swap(&mut codes, &mut reordered);
            }
            pack_row(format, &codes, &mut values);
        }
        Ok(Weight { column_order, ..Weight::new(format, self.shape, values, scales) })
    }

    /// The config's schemes that give a row this many groups.
    fn schemes(&self, tensors: &Tensors) -> Vec<Scheme> {
        let all = tensors.checkpoint.config.iter().flat_map(|config| &config.schemes);
        all.copied().filter(|scheme| self.shape.columns.div_ceil(scheme.group_size) == self.groups).collect()
    }

    /// Reads a tensor that some layers lack. It must be there if every scheme that fits `needs` it.
    pub fn optional<'a>(
        &self,
        tensors: &Tensors<'a, '_>,
        suffix: &str,
        dtypes: &[DType],
        needs: fn(&Scheme) -> bool,
    ) -> Result<Option<CheckedTensor<'a>>> {
        let schemes = self.schemes(tensors);
        match !schemes.is_empty() && schemes.iter().all(needs) {
            true => tensors.read(suffix, dtypes).map(Some),
            false => tensors.read_if_there(suffix, dtypes),
        }
    }

    fn group_size(&self, tensors: &Tensors) -> Result<usize> {
        let (columns, groups) = (self.shape.columns, self.groups);
        let sizes: BTreeSet<usize> = self.schemes(tensors).iter().map(|scheme| scheme.group_size).collect();
        let even = columns.checked_div(groups).filter(|size| size * groups == columns);
        match (Vec::from_iter(sizes).as_slice(), even) {
            (&[size], _) => Ok(size),
            _ if groups == 1 => Ok(Grouping::WHOLE_ROW),
            // Another size could be a power of two with a short last group.
            ([], Some(size)) if size.is_power_of_two() => Ok(size),
            _ => Err(self.scales.refusal(format!(
                "has {groups} groups for rows of {columns} weights, and the config does not give one size that fits"
            ))),
        }
    }

    fn format(&self, size: usize, has_zero_points: bool, is_reordered: bool) -> Result<Format> {
        let offset = if has_zero_points { Offset::ZeroPoint } else { Offset::None };
        let unsupported = |_| {
            self.scales.refusal(format!("is for groups of {size}, and only multiples of 32 are supported"))
        };
        let grouping = Grouping::new(size, self.scales.dtype, offset).map_err(unsupported)?;
        let grouping = if is_reordered { grouping.reordered() } else { grouping };
        let format =
            Format::new(if self.bits == 4 { Code::Int4 } else { Code::Int8 }, Scaling::Groups(grouping))?;
        match (self.shape.columns, format.column_unit()) {
            (columns, unit) if columns.is_multiple_of(unit) => Ok(format),
            (columns, unit) => Err(self.values.refusal(format!(
                "has rows of {columns} weights, and only multiples of {unit} are supported"
            ))),
        }
    }

    /// The order that brings each group's columns together, unless they are so already.
    fn column_order(&self, column_groups: CheckedTensor, size: usize) -> Result<Option<Vec<u32>>> {
        let tensor = column_groups.shaped(&[self.shape.columns])?;
        let groups = tensor.integers();
        // compressed-tensors once left it so in a layer that has no order.
        if groups.iter().all(|&group| group == -1) {
            return Ok(None);
        }
        let mut order: Vec<u32> = (0..groups.len() as u32).collect();
        order.sort_by_key(|&column| groups[column as usize]);
        if !order
            .iter()
            .enumerate()
            .all(|(position, &column)| groups[column as usize] == (position / size) as i64)
        {
            return Err(
                tensor.refusal(format!("does not give each of {} groups its {size} columns", self.groups))
            );
        }
        Ok((!order.is_sorted()).then_some(order))
    }
}
