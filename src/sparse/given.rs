//! A factoring's options, and checking its operands against a pattern.

use kernsmith_codegen::linalg::sparse::Given;
use kernsmith_codegen::linalg::{Batch, ItemKind, Operands};

use super::operands::operand;
use crate::family::Operand;
use crate::linalg::form_of_b;
use crate::{Arg, DType, Layout, OpError, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Settings {
    pub damping: Option<f64>,
    pub tolerance: Option<f64>,
    /// An option that was given twice, which running refuses.
    pub repeated: Option<&'static str>,
}

/// What the values say of the factors.
#[derive(Clone, Copy)]
pub(super) struct Batching {
    pub dtype: DType,
    pub items: usize,
    /// Whether the values or the weights had an axis of items.
    pub is_batch: bool,
}

impl Settings {
    pub fn is_damped(&self) -> bool {
        self.damping.is_some_and(|damping| damping > 0.0)
    }

    /// Checks the values, which any weights follow, against a pattern of so many rows and entries.
    pub fn check(&self, call: &Operands, rows: usize, entries: usize) -> Result<(Given, Batching)> {
        if let Some(option) = self.repeated {
            return Err(OpError::repeated(call.call, option).into());
        }
        call.check_tolerance(self.tolerance)?;
        call.check_damping(self.damping)?;

        let dtype = call.dtype()?;
        let has_weights = call.operands.len() > 1;
        let [values, weights] = match has_weights {
            false => call.batches([ItemKind::Vector]).map(|[values]| [values, values.submatrix(..0, ..0)])?,
            true => call.typed_batches([(dtype, ItemKind::Vector), (dtype.real_part(), ItemKind::Vector)])?,
        };
        call.require(0, values.rows == entries, || format!("have the pattern's {entries} entries"))?;
        if has_weights {
            call.require(1, weights.rows == rows, || format!("have one for each of the {rows} rows"))?;
        }
        let is_batch = (0..call.operands.len()).any(|position| call.shape(position).len() == 2);
        let given = Given { values, weights, damping: self.damping.unwrap_or(0.0) };
        Ok((given, Batching { dtype, items: values.items, is_batch }))
    }
}

/// An operand that the factors work on.
pub(super) struct Columns {
    pub batch: Batch,
    /// The sizes of the answers' axes of items and of right-hand sides, if they have those.
    pub item_axis: Option<usize>,
    pub side_axis: Option<usize>,
}

impl Batching {
    /// Checks an operand that has a vector or a matrix of so many `rows` for each item.
    pub fn check(&self, call: &'static str, given: Operand, rows: usize) -> Result<Columns> {
        let factors = Arg::described(self.dtype, Layout::contiguous([self.items, 1])?);
        let call = Operands { call, operands: &[operand("factors", &factors), given] };
        let form = form_of_b(self.is_batch, call.shape(1));
        let [_, batch] = call.batches([ItemKind::Vector, form])?;
        call.require(1, batch.rows == rows, || format!("have {rows} rows"))?;
        let has_items = self.is_batch || call.shape(1).len() == 3;
        let side_axis = (form == ItemKind::Matrix).then_some(batch.columns);
        Ok(Columns { batch, item_axis: has_items.then_some(batch.items), side_axis })
    }
}
