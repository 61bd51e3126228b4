//! The call that factors, and its options.

use std::sync::Arc;

use kernsmith_codegen::linalg::Operands;

use super::analysis::Analysis;
use super::factors::Factors;
use super::given::Settings;
use super::operands::{check_reach, operand};
use super::qr::Qr;
use super::symbolic::DenseRows;
use crate::{Arg, Result};

impl Analysis {
    /// Factors the matrix that has these `values`, or each of a batch.
    ///
    /// `values` is `[entries]` or `[items, entries]`, in the pattern's order, and is left as it is.
    pub fn factor<'a>(&'a self, values: impl Into<Arg<'a>>) -> Factor<'a> {
        Factor { analysis: self, values: values.into(), weights: None, settings: Settings::default() }
    }
}

/// Values that are about to be factored.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Factor<'a> {
    pub(super) analysis: &'a Analysis,
    pub(super) values: Arg<'a>,
    pub(super) weights: Option<Arg<'a>>,
    pub(super) settings: Settings,
}

impl<'a> Factor<'a> {
    /// A column is dead, and adds nothing to the rank, if what the columns before it leave of it is no longer than
    /// this fraction of the longest column. It must be at least 0, and under 1. Unless it is 0, a column that only
    /// rounding sets apart from all the others is dead too.
    ///
    /// By default each column is held to its own length, so that the rank does not depend on the columns' units.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        let is_repeated = self.settings.tolerance.replace(tolerance).is_some();
        self.noting("tolerance", is_repeated)
    }

    /// Makes each solve minimise the sum of `weights[i] |b[i] - (A x)[i]|²`.
    ///
    /// They are real, `[m]` or `[items, m]`. A zero drops its row, and one that is negative or not finite makes its
    /// item [`NotFinite`](crate::linalg::Status::NotFinite).
    pub fn weights(mut self, weights: impl Into<Arg<'a>>) -> Self {
        let is_repeated = self.weights.replace(weights.into()).is_some();
        self.noting("weights", is_repeated)
    }

    /// Adds `damping² |x|²` to what each solve minimises, as in ridge regression.
    ///
    /// The factored matrix gets `damping` times the identity below it. An analysis lays that out at its first use.
    pub fn damping(mut self, damping: f64) -> Self {
        let is_repeated = self.settings.damping.replace(damping).is_some();
        self.noting("damping", is_repeated)
    }

    /// Runs it, without waiting for the device. If [`Analysis::memory`] is more than the device has to spare,
    /// nothing is allocated.
    pub fn run(self) -> Result<Qr> {
        let Factor { analysis, values, weights, settings } = self;
        let args: Vec<Arg> = [values].into_iter().chain(weights).collect();
        let named: Vec<_> =
            ["values", "weights"].into_iter().zip(&args).map(|(name, arg)| operand(name, arg)).collect();
        let call = Operands { call: "factor", operands: &named };
        let pattern = analysis.pattern();
        let (given, batching) = settings.check(&call, pattern.shape[0], pattern.entries())?;
        args.iter().try_for_each(|arg| check_reach(call.call, analysis.device(), arg))?;
        // A `Qr` is trusted to hold factors, which a recorded one would not until its graph had run.
        analysis.device().refuse_in_capture("factor a sparse matrix into a `Qr`")?;

        let symbolic = analysis.symbolic(settings.is_damped(), DenseRows::SetAside)?.clone();
        // SAFETY: `given` is these operands, whose sizes have been checked.
        let factors = unsafe { Factors::new(symbolic, &given, args, settings.tolerance)? };
        Ok(Qr::new(analysis.clone(), Arc::new(factors), batching, settings.is_damped()))
    }

    pub(super) fn noting(mut self, option: &'static str, is_repeated: bool) -> Self {
        self.settings.repeated = self.settings.repeated.or(is_repeated.then_some(option));
        self
    }
}
