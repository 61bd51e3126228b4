//! Choosing a job's kernels once, and running many jobs with them.

use std::fmt;
use std::sync::Arc;

use super::binding::{Binding, Bindings, are_apart};
use super::checks::{launch_device, limits_of};
use super::definition::{Family, Planned, Precision};
use super::job::Job;
use super::recorder::{Recorder, SkuSet, record_and_run};
use super::specializing;
use super::workspace::Args;
use crate::{Arg, DType, Device, Layout, Limits, Result, Sku};

/// A job with its operands checked and its kernels chosen by the default rules. Clones are cheap.
///
/// It belongs to no stream, so any number of threads and streams can share one, each with its own workspace.
pub struct Plan<F>(Arc<Inner<F>>);

struct Inner<F> {
    planned: Planned<F>,
    dtypes: Vec<DType>,
    skus: Vec<Sku>,
    workspace_size: usize,
    precision: Precision,
    bindings: Bindings<F>,
}

impl<F: Family> Job<'_, F> {
    /// Checks the operands and chooses the kernels for their device, but neither compiles nor launches them.
    ///
    /// With [described](Arg::described) operands no device is needed, and the plan is for the host.
    pub fn plan(&self) -> Result<Plan<F>> {
        self.plan_for(limits_of(&self.operands)?)
    }

    /// Does [`Job::plan`] for any [`Target`](crate::Target), or for a device's [limits](Device::limits).
    pub fn plan_for(&self, limits: impl Into<Limits>) -> Result<Plan<F>> {
        self.check_options()?;
        let limits = limits.into();
        let mut family = self.family.clone();
        family.settle(&self.operands, limits)?;

        let mut listed = SkuSet::default();
        let mut recorder = Recorder::listing(&mut listed, limits, true);
        let precision = family.record(&self.operands, &mut recorder)?;
        let workspace_size = recorder.workspace_size();

        let operands = self.operands.iter().map(|operand| operand.stand_in(0)).collect();
        let planned = Planned { family, operands, limits };
        let dtypes = self.operands.iter().map(Arg::dtype).collect();
        Ok(Plan(Arc::new(Inner {
            planned,
            dtypes,
            skus: listed.skus,
            workspace_size,
            precision,
            bindings: Bindings::new(),
        })))
    }
}

impl<F: Family> Plan<F> {
    /// The kernels, in the order of their first launches.
    pub fn skus(&self) -> &[Sku] {
        &self.0.skus
    }

    /// The bytes of scratch memory that the planned job needs.
    pub fn workspace_size(&self) -> usize {
        self.0.workspace_size
    }

    /// The dtype of each operand, outputs included.
    pub fn dtypes(&self) -> &[DType] {
        &self.0.dtypes
    }

    /// How it computes.
    pub fn precision(&self) -> Precision {
        self.0.precision
    }

    /// Runs a job like the planned one. Each family says how alike they must be.
    ///
    /// The first run on a device loads the kernels and keeps the launches. A later one with the planned shapes only
    /// checks that its operands lie in memory as those did, and fills in their addresses.
    #[inline]
    pub fn run<'a>(&self, job: impl Runnable<'a, F>) -> Result<()> {
        job.run_by(self)
    }

    /// Does [`Plan::run`] on borrowed operands, with no workspace lent.
    #[inline]
    pub fn run_with(&self, family: &F, operands: &mut [Arg]) -> Result<()> {
        self.run_borrowed(family, Args::without_workspace(operands))
    }

    /// The job that it was made from.
    pub fn planned(&self) -> &Planned<F> {
        &self.0.planned
    }

    #[inline]
    fn run_borrowed(&self, family: &F, args: Args) -> Result<()> {
        let device = launch_device(family.name(), args.all)?;
        match self.0.bindings.find(family, device, args.operands()) {
            // SAFETY: each of its conditions has just been checked.
            Some(binding) if are_apart(args.operands()) => unsafe { binding.run(device, args) },
            found => self.record_afresh(family, device, args, found.is_none()),
        }
    }

    #[cold]
    fn record_afresh(&self, family: &F, device: &Device, args: Args, is_new: bool) -> Result<()> {
        let Inner { planned, bindings, .. } = &*self.0;
        let mut following = family.clone();
        following.follow(args.operands(), device.limits(), planned)?;
        let general = specializing::general_for_plan(&following, device, args.operands())?;
        let is_worth_keeping = general.is_none()
            && is_new
            && has_shapes(args.operands(), planned)
            && bindings.has_room_for(args.operands());
        let describe = |operands: &[Arg], recorder: &mut Recorder| {
            following.record(general.as_deref().unwrap_or(operands), recorder)?;
            if is_worth_keeping {
                bindings.add(Binding::new(family.clone(), &following, device, operands)?);
            }
            Ok(())
        };
        // SAFETY: the family vouches for its launches, and the arguments share the device's memory.
        unsafe { record_and_run(device, args, describe) }
    }
}

fn has_shapes<F>(operands: &[Arg], planned: &Planned<F>) -> bool {
    let shapes = operands.iter().map(|operand| operand.layout().map(Layout::shape));
    shapes.eq(planned.operands.iter().map(|operand| operand.layout().map(Layout::shape)))
}

/// What a [`Plan`] can run: a [`Job`] of its family, or for an op's plan a list of arguments and outputs.
pub trait Runnable<'a, F> {
    #[doc(hidden)]
    fn run_by(self, plan: &Plan<F>) -> Result<()>;
}

impl<'a, F: Family> Runnable<'a, F> for Job<'a, F> {
    fn run_by(self, plan: &Plan<F>) -> Result<()> {
        self.lend(|family, args| plan.run_borrowed(&family, args))
    }
}

impl<F> Clone for Plan<F> {
    fn clone(&self) -> Plan<F> {
        Plan(self.0.clone())
    }
}

impl<F: fmt::Debug> fmt::Debug for Plan<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Inner { planned, skus, workspace_size, precision, .. } = &*self.0;
        f.debug_struct("Plan")
            .field("planned", planned)
            .field("skus", skus)
            .field("workspace_size", workspace_size)
            .field("precision", precision)
            .finish_non_exhaustive()
    }
}
