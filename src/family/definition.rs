//! What an author tells kernsmith of a family.

use std::fmt::Debug;

use super::Recorder;
use super::checks::check_like_planned;
use crate::{Arg, DType, Limits, Result};

/// How far into a range [`reachable`](super::reachable) tries every size, unless a family says otherwise.
const TRIED_SIZES: usize = 1 << 16;

/// A kind of call. A value is one call's options, without its operands.
///
/// # Safety
/// For any operands that [`Family::record`] accepts, the launches that it records must be free of undefined behaviour.
/// They must touch only the operands' elements and what [`Recorder::allocate`] gave, write only to operands that
/// [`check_operands`](super::check_operands) has found writable, and read no part of the workspace before it is written.
///
/// A plan replays them on other memory. So equal values must record the same launches for the same dtypes, layouts,
/// numbers and limits, and of an address they may depend only on its remainder by 256.
pub unsafe trait Family: Clone + Debug + PartialEq + Send + Sync {
    /// Whether the rules look at the operands that are plain numbers. If they only hand each to a kernel, by
    /// [`Parameters::put_number`](super::Parameters::put_number), a plan binds new numbers as it does new tensors.
    const READS_NUMBERS: bool = true;

    /// What errors call it.
    fn name(&self) -> &str;

    /// Checks the operands, gives the `recorder` the launches, and says how they compute.
    ///
    /// Nothing is launched unless all of it succeeds. For a plan, the operands may only be described.
    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision>;

    /// Whether a job may run its general kernels while those for its shape are compiled. Say so only if operands with
    /// [fixed](crate::Layout::fix) axes give the same bits as those with none. It is asked at every call, before any check.
    #[inline]
    fn specializing(&self, _operands: &[Arg], _limits: Limits) -> Specializing {
        Specializing::Waits
    }

    /// Makes any choice that a plan is to keep, before the plan's job is recorded.
    fn settle(&mut self, _operands: &[Arg], _limits: Limits) -> Result<()> {
        Ok(())
    }

    /// Refuses a job that a plan is not for, and takes over what [`Family::settle`] chose. By default a job must have
    /// the planned options, dtypes and shapes.
    fn follow(&mut self, operands: &[Arg], _limits: Limits, planned: &Planned<Self>) -> Result<()> {
        planned.check_alike(self, operands)
    }

    /// For a range of sizes from `start`, the size past which the rules see only its remainder by 16, and whether
    /// indices fit 32 bits.
    fn settled_size(&self, start: usize) -> usize {
        start.saturating_add(TRIED_SIZES)
    }
}

/// When a job gets kernels for its shape [in the background](crate::Config::specialize_in_background).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specializing {
    /// Never: it waits for the kernels of its operands as they are.
    Waits,
    /// If an operand has a fixed axis.
    WhenFixed,
    /// Then, and if its shape keeps recurring, as if all its axes were fixed.
    WhenRecurring,
}

/// The job that a plan was made from.
#[derive(Debug)]
#[non_exhaustive]
pub struct Planned<F> {
    /// Its options, once settled.
    pub family: F,
    /// Its operands, as described ones.
    pub operands: Vec<Arg<'static>>,
    /// What it was planned for.
    pub limits: Limits,
}

impl<F: Family> Planned<F> {
    /// Refuses a job that has other options, dtypes or shapes.
    pub fn check_alike(&self, family: &F, operands: &[Arg]) -> Result<()> {
        check_like_planned(family.name(), *family == self.family, operands, &self.operands)
    }
}

/// How a plan computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Precision {
    /// The widest type that its operands are computed in. For a matrix product, it is what tensor cores multiply.
    pub math: DType,
    /// The type of its running results, if it has any.
    pub accumulator: Option<DType>,
    /// Whether the same operands give the same bits every time on one device.
    pub repeatable: bool,
}

impl Precision {
    /// Repeatable, and with no running results.
    pub fn of(math: DType) -> Precision {
        Precision { math, accumulator: None, repeatable: true }
    }

    /// The same with running results of this type.
    #[must_use]
    pub fn accumulating_in(self, accumulator: DType) -> Precision {
        Precision { accumulator: Some(accumulator), ..self }
    }
}
