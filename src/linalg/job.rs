//! A routine with its options, as a family.

use kernsmith_codegen::linalg::{MAX_BLOCK_SIZE, Operands};

use super::launches::Launches;
use super::routine::Routine;
use crate::family::{self, Family, Planned, Recorder, check_operands};
use crate::{Arg, Limits, OpError, Precision, Result};

/// A routine with all its operands, which has not run yet.
pub type Job<'a> = family::Job<'a, Call>;

/// A job with its operands checked and its kernels chosen, which differ with a GPU's shared memory and its rate in `f64`.
///
/// It runs a job of the planned routine, options, dtypes, shapes and strides, on the planned target. In its
/// [precision](family::Plan::precision), steps on tensor cores widen 32-bit types, and the others sum in the operands' dtype.
pub type Plan = family::Plan<Call>;

/// The family of dense linear algebra.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    routine: Routine,
    block_size: Option<usize>,
    /// An option that was given twice, which checking refuses.
    pub(super) repeated: Option<&'static str>,
}

impl<'a> Job<'a> {
    /// Makes [`geqrf`](super::geqrf), [`ormqr`](super::ormqr) or [`orgqr`](super::orgqr) work in blocks of 1 to 32
    /// reflectors. By default blocks have 32, and shapes that are faster without them go without.
    pub fn block_size(mut self, reflectors: usize) -> Self {
        if self.family.block_size.replace(reflectors).is_some() {
            self.family.repeated = Some("block_size");
        }
        self
    }

    pub(super) fn of(routine: Routine, operands: impl Into<Vec<Arg<'a>>>) -> Job<'a> {
        Job::new(Call { routine, block_size: None, repeated: None }, operands)
    }
}

// SAFETY: a routine checks each operand's dtype and shape, and its kernels keep within those shapes. Outputs are
// writable and apart from all else, and each launch reads of the workspace only what an earlier one wrote.
unsafe impl Family for Call {
    fn name(&self) -> &str {
        self.routine.name()
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        self.check_options()?;
        let call = self.routine.name();
        let operands = Operands { call, operands: &check_operands(call, args, &self.routine.operands())? };
        let dtype = operands.dtype()?;
        if recorder.is_for_webgpu() {
            self.routine.check_for_webgpu(dtype)?;
        }
        let mut launches = Launches::new(recorder, dtype, self.block_size);
        self.routine.describe(&operands, &mut launches)?;
        Ok(Precision::of(launches.math).accumulating_in(dtype))
    }

    fn follow(&mut self, args: &[Arg], limits: Limits, planned: &Planned<Call>) -> Result<()> {
        let target = limits.target;
        let is_alike = |(arg, planned): (&Arg, &Arg)| {
            let [axes, planned_axes] = [arg.layout(), planned.layout()]
                .map(|layout| layout.map(|layout| (layout.shape(), layout.strides())));
            arg.dtype() == planned.dtype() && axes == planned_axes
        };
        if *self == planned.family
            && target == planned.limits.target
            && args.iter().zip(&planned.operands).all(is_alike)
        {
            return Ok(());
        }
        let reason = format!("the plan is for another routine, option, dtype or layout, or not for {target}");
        Err(OpError::misuse(self.name(), reason).into())
    }
}

impl Call {
    fn check_options(&self) -> Result<(), OpError> {
        let call = self.routine.name();
        match (self.repeated, self.block_size) {
            (Some(option), _) => Err(OpError::repeated(call, option)),
            (_, Some(_)) if !self.routine.has_block_size() => {
                Err(OpError::misuse(call, "it takes no block size"))
            }
            (_, Some(size)) if !(1..=MAX_BLOCK_SIZE).contains(&size) => Err(OpError::misuse(
                call,
                format!("a block has 1 to {MAX_BLOCK_SIZE} reflectors, not {size}"),
            )),
            _ => Ok(()),
        }
    }
}
