//! A call with all its operands named: checking it and running it.

use kernsmith_codegen::gemm::{Activation, Choice, Constants, Kernel, Operands, Part, Product, Side};
use kernsmith_codegen::layout::{Operand, check_disjoint};
use kernsmith_codegen::op::Op;
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::uninitialized;
use kernsmith_runtime::{launch, tuner};
use smallvec::SmallVec;

use super::multiply::Chunks;
use super::task::Task;
use super::{Format, Gating, Matrix};
use crate::planning::{SkuSet, check_output, launch_device};
use crate::sequence::Sequence;
use crate::{Arg, DType, Device, OpError, Output, Result, Target, Tensor};

/// A product or a conversion with all its operands, which has not run yet.
#[derive(Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job<'a> {
    pub(super) task: Task,
    pub(super) activations: SmallVec<[Activation; 2]>,
    /// One for each activation that is the caller's own.
    pub(super) ops: Vec<Op>,
    /// The first option that could not be honoured. Options cannot fail, so the job does.
    pub(super) mistake: Option<Mistake>,
    pub(super) gating: Option<Gating>,
    pub(super) portable: bool,
    pub(super) formats: [Option<Format>; 3],
    pub(super) parts: SmallVec<[Part; 16]>,
    /// One for each of `parts`. A `SmallVec` would keep the job's lifetime from shrinking to a later argument's.
    pub(super) args: Vec<Arg<'a>>,
}

/// An option that a job would otherwise have to drop, or to take in another order than it was written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mistake {
    Repeated(Part),
    /// This method was called after an activation, whose step follows its own.
    AfterActivation(&'static str),
}

impl<'a> Job<'a> {
    /// Lends scratch memory of at least [`Plan::workspace_size`](super::Plan::workspace_size) bytes. [`Job::run`] then neither allocates nor
    /// waits, unless it tunes, so it can be captured in a graph.
    pub fn workspace(self, workspace: impl Output<'a, u8>) -> Self {
        self.with(Part::Workspace, workspace)
    }

    /// Runs it. Without a workspace it allocates one if it must.
    pub fn run(self) -> Result<()> {
        let device = self.device()?;
        let target = device.target();
        let others =
            [Constants::BOTH, Constants::NONE].into_iter().map(|form| self.choose(target, Some(form)));
        let choice = self.or_bundled(device, self.choose(target, None)?, others)?;
        // The time of groups depends on what their offsets hold, so one call's says little of the next.
        let tunes = tuner::is_on(device) && !self.has(Part::Offsets);
        self.start(choice, tunes)
    }

    pub(super) fn new(task: Task) -> Job<'a> {
        let (formats, parts, args) = ([None; 3], SmallVec::new(), Vec::with_capacity(8));
        Job {
            task,
            activations: SmallVec::new(),
            ops: Vec::new(),
            mistake: None,
            gating: None,
            portable: false,
            formats,
            parts,
            args,
        }
    }

    pub(super) fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    #[cfg(feature = "nccl")]
    pub(super) fn take(&mut self, part: Part) -> Option<Arg<'a>> {
        let position = self.parts.iter().position(|&known| known == part)?;
        self.parts.remove(position);
        Some(self.args.remove(position))
    }

    pub(super) fn with(mut self, part: Part, arg: impl Into<Arg<'a>>) -> Self {
        if !part.repeats() && self.has(part) {
            self.mistake.get_or_insert(Mistake::Repeated(part));
        }
        self.parts.push(part);
        self.args.push(arg.into());
        self
    }

    pub(super) fn with_matrix(mut self, side: Side, matrix: Matrix<'a>) -> Self {
        self.formats[side as usize] = matrix.format;
        if matrix.repeats_tensor_scale {
            self.mistake.get_or_insert(Mistake::Repeated(Part::TensorScale(side)));
        }
        let parts = [Part::Values(side), Part::Scales(side), Part::TensorScale(side)];
        for (part, arg) in parts.into_iter().zip([Some(matrix.values), matrix.scales, matrix.tensor_scale]) {
            self.parts.extend(arg.as_ref().map(|_| part));
            self.args.extend(arg);
        }
        self
    }

    fn check_options(&self) -> Result<(), OpError> {
        let call = self.task.name();
        match self.mistake {
            None => Ok(()),
            Some(Mistake::Repeated(part)) => Err(OpError::repeated(call, self.task.name_of(part))),
            Some(Mistake::AfterActivation(method)) => {
                let reason = format!(
                    "`{method}` is called after an activation, but its step comes first; call it earlier, or \
                     `apply` an op to the activation's result"
                );
                Err(OpError::misuse(call, reason))
            }
        }
    }

    pub(super) fn device(&self) -> Result<&'a Device> {
        launch_device(self.task.name(), &self.args)
    }

    pub(super) fn shape_of(&self, side: Side) -> &[usize] {
        let values = self.parts.iter().zip(&self.args).find(|(part, _)| **part == Part::Values(side));
        values.and_then(|(_, arg)| arg.layout()).map_or(&[], |layout| layout.shape())
    }

    fn operands<'s>(&self, args: &'s [Arg]) -> SmallVec<[Operand<'s>; 16]> {
        let operand = |(part, arg): (&Part, &'s Arg)| {
            let role = if part.is_written() { Role::Write } else { Role::Read };
            arg.operand(self.task.name_of(*part), role)
        };
        self.parts.iter().zip(args).map(operand).collect()
    }

    fn lend<R>(&self, args: &[Arg], then: impl FnOnce(&Operands) -> R) -> R {
        then(&Operands {
            call: self.task.name(),
            parts: &self.parts,
            operands: &self.operands(args),
            formats: self.formats,
            gating: self.gating,
            activations: &self.activations,
        })
    }

    pub(super) fn with_operands<R>(&self, then: impl FnOnce(&Operands) -> Result<R, OpError>) -> Result<R> {
        self.check_options()?;
        Ok(self.lend(&self.args, then)?)
    }

    pub(super) fn with_product<R>(&self, then: impl FnOnce(Product) -> Result<R>) -> Result<R> {
        then(self.with_operands(|operands| Product::new(operands, &self.ops, |_| 0))?)
    }

    /// Returns the bytes of workspace that the launches need.
    pub(super) fn describe(&self, args: &[Arg], choice: Option<Choice>, sequence: Sequence) -> Result<usize> {
        self.describe_in(Chunks::WHOLE, args, choice, sequence)
    }

    pub(super) fn describe_in(
        &self,
        chunks: Chunks,
        args: &[Arg],
        choice: Option<Choice>,
        mut sequence: Sequence,
    ) -> Result<usize> {
        self.lend(args, |operands| self.task.describe(operands, &self.ops, choice, chunks, &mut sequence))?;
        Ok(sequence.workspace_size())
    }

    /// A product's kernel by the default rules, with these `constants` or else those that the caller has fixed.
    pub(super) fn choose(&self, target: Target, constants: Option<Constants>) -> Result<Option<Choice>> {
        self.check()?;
        if self.task != Task::Product {
            return Ok(None);
        }
        self.with_product(|mut product| {
            product.constants = constants.unwrap_or(product.constants);
            Ok(Some(product.choose(target, self.portable)?))
        })
    }

    /// `wanted`, unless the device's bundles lack its kernel and have that of one of the `others`. A wgmma kernel
    /// gives the same results whether N and K are its constants or its arguments.
    pub(super) fn or_bundled(
        &self,
        device: &Device,
        wanted: Option<Choice>,
        others: impl IntoIterator<Item = Result<Option<Choice>>>,
    ) -> Result<Option<Choice>> {
        if !matches!(wanted, Some(Choice::Hopper(_))) || !launch::has_bundles(device) {
            return Ok(wanted);
        }
        for choice in [Ok(wanted)].into_iter().chain(others).filter_map(Result::transpose) {
            let choice = choice?;
            let is_bundled = self.with_product(|mut product| {
                product.relocate(choice, |_| 0);
                launch::is_bundled(device, &Kernel::new(&product, choice, 1))
            });
            if is_bundled? {
                return Ok(Some(choice));
            }
        }
        Ok(wanted)
    }

    /// Every option must count. Outputs must be writable and apart from all else, but what the epilogue reads element
    /// by element may be exactly an output.
    pub(super) fn check(&self) -> Result<()> {
        self.check_options()?;
        let all = || self.parts.iter().zip(&self.args);
        all()
            .filter(|(part, _)| part.is_written())
            .try_for_each(|(part, arg)| check_output(self.task.name(), self.task.name_of(*part), arg))?;
        let operands = self.operands(&self.args);
        let check = |in_place, concerns: fn(Part) -> bool| {
            let concerned =
                all().zip(&operands).filter(|((part, arg), _)| concerns(**part) && !arg.is_described());
            check_disjoint(
                &concerned.map(|(_, operand)| *operand).collect::<SmallVec<[Operand; 16]>>(),
                in_place,
            )
        };
        check(false, |part| !matches!(part, Part::C | Part::Extra))?;
        check(false, |part| part != Part::Values(Side::D))?;
        Ok(check(true, |part| matches!(part, Part::C | Part::Extra | Part::Values(Side::D)))?)
    }

    /// The operands must have passed [`Job::check`], and `choice` must be for their outline.
    pub(super) fn start(self, choice: Option<Choice>, tunes: bool) -> Result<()> {
        let device = self.device()?;
        let needed = self.describe(&self.args, choice, Sequence::loading(device))?;
        let mut own_workspace = None::<Tensor<u8>>;
        let mut job: Job = self;
        if needed > 0 && !job.has(Part::Workspace) {
            // SAFETY: each launch reads only what an earlier one wrote there, and nothing else sees it.
            job =
                job.workspace(own_workspace.insert(unsafe { uninitialized(device, DType::U8, &[needed])? }));
        }
        let launch = |choice, args: &[Arg]| {
            let workspace = job.parts.iter().zip(args).find(|(part, _)| **part == Part::Workspace);
            let address = workspace.map_or(Ok(0), |(_, workspace)| workspace.as_workspace(needed))?;
            // SAFETY: describing checks every operand's dtype and size against what its kernel touches. Outputs
            // are writable and apart, and a kernel's tiles do not change its workspace.
            job.describe(args, choice, unsafe { Sequence::launching(device, args, address) }).map(drop)
        };
        let tuned = choice
            .filter(|_| tunes)
            .map(|choice| job.tune(device, choice, |rival, args| launch(Some(rival), args)));
        launch(tuned.transpose()?.or(choice), &job.args)
    }

    #[cold]
    fn tune(
        &self,
        device: &Device,
        choice: Choice,
        mut trial: impl FnMut(Choice, &[Arg]) -> Result<()>,
    ) -> Result<Choice> {
        self.with_product(|mut product| {
            let candidates = product.candidates(choice);
            let work = product.d.shape.iter().product::<usize>();
            product.relocate(choice, |_| 0);
            let kernel = Kernel::new(&product, choice, launch::multiprocessors(device));
            // Each takes about a second to compile. A rival that fails here is dealt with in its trial.
            let mut unloaded = Some(candidates.clone());
            let trial = |rival, args: &[Arg]| {
                if let Some(rivals) = unloaded.take() {
                    let mut listed = SkuSet::default();
                    for rival in rivals {
                        self.describe(args, Some(rival), Sequence::listing(&mut listed, device.target()))?;
                    }
                    let _ = device.warm(&listed.skus);
                }
                trial(rival, args)
            };
            let size = work.saturating_mul(product.a.shape[2]);
            Ok(tuner::choose(device, &kernel, size, &self.args, || candidates, trial)?.unwrap_or(choice))
        })
    }
}
