//! The call that factors, and its options.

use std::sync::Arc;

use kernsmith_codegen::linalg::sparse::Given;
use kernsmith_codegen::linalg::{ItemKind, Operands};

use super::factors::Factors;
use super::operands::{check_reach, operand};
use super::symbolic::DenseRows;
use super::{Analysis, Qr};
use crate::{Arg, OpError, Result};

impl Analysis {
    /// Factors the matrix that has these `values`, or each of a batch.
    ///
    /// `values` is `[entries]` or `[items, entries]`, in the pattern's order, and is left as it is.
    pub fn factor<'a>(&'a self, values: impl Into<Arg<'a>>) -> Factor<'a> {
        Factor {
            analysis: self,
            values: values.into(),
            weights: None,
            damping: None,
            tolerance: None,
            repeated: None,
        }
    }
}

/// Values that are about to be factored.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Factor<'a> {
    analysis: &'a Analysis,
    values: Arg<'a>,
    weights: Option<Arg<'a>>,
    damping: Option<f64>,
    tolerance: Option<f64>,
    /// An option that was given twice, which running refuses.
    repeated: Option<&'static str>,
}

impl<'a> Factor<'a> {
    /// A column is dead, and adds nothing to the rank, if what the columns before it leave of it is no longer than
    /// this fraction of the longest column. It must be at least 0, and under 1. Unless it is 0, a column that only
    /// rounding sets apart from all the others is dead too.
    ///
    /// By default each column is held to its own length, so that the rank does not depend on the columns' units.
    pub fn tolerance(self, tolerance: f64) -> Self {
        let repeated = self.tolerance.and(Some("tolerance")).or(self.repeated);
        Factor { tolerance: Some(tolerance), repeated, ..self }
    }

    /// Makes each solve minimise the sum of `weights[i] |b[i] - (A x)[i]|²`.
    ///
    /// They are real, `[m]` or `[items, m]`. A zero drops its row, and one that is negative or not finite makes its
    /// item [`NotFinite`](crate::linalg::Status::NotFinite).
    pub fn weights(self, weights: impl Into<Arg<'a>>) -> Self {
        let repeated = self.weights.as_ref().and(Some("weights")).or(self.repeated);
        Factor { weights: Some(weights.into()), repeated, ..self }
    }

    /// Adds `damping² |x|²` to what each solve minimises, as in ridge regression.
    ///
    /// The factored matrix gets `damping` times the identity below it. An analysis lays that out at its first use.
    pub fn damping(self, damping: f64) -> Self {
        let repeated = self.damping.and(Some("damping")).or(self.repeated);
        Factor { damping: Some(damping), repeated, ..self }
    }

    /// Runs it, without waiting for the device. If [`Analysis::memory`] is more than the device has to spare,
    /// nothing is allocated.
    pub fn run(self) -> Result<Qr> {
        let Factor { analysis, tolerance, repeated, .. } = self;
        if let Some(option) = repeated {
            return Err(OpError::repeated("factor", option).into());
        }
        let (given, is_batch) = self.check()?;
        // A `Qr` is trusted to hold factors, which a recorded one would not until its graph had run.
        analysis.device().refuse_in_capture("factor a sparse matrix")?;

        let is_damped = given.damping > 0.0;
        let symbolic = analysis.symbolic(is_damped, DenseRows::SetAside)?;
        let args = [self.values].into_iter().chain(self.weights).collect();
        // SAFETY: `given` is these operands, whose sizes have been checked.
        let factors = unsafe { Factors::new(symbolic, &given, args, tolerance)? };
        Ok(Qr::new(analysis.clone(), Arc::new(factors), is_batch, is_damped))
    }

    /// Gives the operands, and whether any has an axis of items.
    fn check(&self) -> Result<(Given, bool)> {
        let mut operands = vec![operand("values", &self.values)];
        operands.extend(self.weights.as_ref().map(|weights| operand("weights", weights)));
        let call = Operands { call: "factor", operands: &operands };
        call.check_tolerance(self.tolerance)?;
        call.check_damping(self.damping)?;

        let pattern = self.analysis.pattern();
        let dtype = call.dtype()?;
        let [values, weights] = match self.weights {
            None => call.batches([ItemKind::Vector]).map(|[values]| [values, values.submatrix(..0, ..0)])?,
            Some(_) => {
                call.typed_batches([(dtype, ItemKind::Vector), (dtype.real_part(), ItemKind::Vector)])?
            }
        };
        let entries = pattern.entries();
        call.require(0, values.rows == entries, || format!("have the pattern's {entries} entries"))?;
        check_reach(call.call, self.analysis.device(), &self.values)?;
        if let Some(arg) = &self.weights {
            let [rows, _] = pattern.shape;
            call.require(1, weights.rows == rows, || format!("have one for each of the {rows} rows"))?;
            check_reach(call.call, self.analysis.device(), arg)?;
        }
        let is_batch = (0..operands.len()).any(|position| call.shape(position).len() == 2);
        Ok((Given { values, weights, damping: self.damping.unwrap_or(0.0) }, is_batch))
    }
}
