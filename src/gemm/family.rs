//! Choosing a call's kernels, and recording its launches.

use kernsmith_codegen::gemm::{
    Choice, Constants, Conversion, Kernel, Operands, Part, Product, Side, has_scattered_batch,
};
use kernsmith_codegen::wgsl;

use super::call::Call;
use super::multiply::{Chunks, multiply};
use super::task::Task;
use super::{Format, Gating};
use crate::family::{Family, Planned, Recorder, Specializing, copies};
use crate::steps::{self, Memory};
use crate::{Arg, DType, Limits, OpError, Precision, Result, Target};

// SAFETY: an op vouches for its own launches. The rules check every operand's dtype and size against what its kernel touches. Outputs are writable and
// apart, and each launch reads of the workspace only what an earlier one wrote.
unsafe impl Family for Call {
    fn name(&self) -> &str {
        self.task.name()
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        self.check(args)?;
        if let (Some(op), Task::Quantize { floor }) = (&self.source, self.task) {
            return self.quantize_result(op, floor, args, recorder);
        }
        if self.task != Task::Product {
            self.convert_in_any_layout(args, recorder)?;
            return Ok(Precision::of(DType::F32));
        }
        if recorder.is_for_webgpu() {
            self.with_operands(args, |operands| wgsl::product(recorder, operands, &self.ops))?;
            return Ok(Precision::of(DType::F32).accumulating_in(DType::F32));
        }
        let mut choice = self.choose_for(args, recorder)?;
        // The time of groups depends on what their offsets hold, so one call's says little of the next.
        if recorder.is_tuning() && self.planned.is_none() && !self.has(Part::Offsets) {
            choice = self.tune(args, choice, recorder)?;
        }
        let precision = self.multiply(args, choice, Chunks::WHOLE, recorder)?;
        self.sum_rows(args, recorder)?;
        Ok(precision)
    }

    fn specializing(&self, _: &[Arg], limits: Limits) -> Specializing {
        // Only a wgmma kernel has constants, and its tile changes no bit.
        match self.task {
            Task::Product if limits.target == Target::HOPPER && !self.portable => Specializing::WhenRecurring,
            _ => Specializing::WhenFixed,
        }
    }

    fn settle(&mut self, args: &[Arg], limits: Limits) -> Result<()> {
        self.check(args)?;
        if self.task == Task::Product && limits.target != Target::WEBGPU {
            let wanted = self.choose(args, limits, Some(Constants::ALL))?;
            let rivals = self.rivals(args, limits, true)?;
            self.planned = Some([wanted].into_iter().chain(rivals).collect());
        }
        Ok(())
    }

    fn follow(&mut self, args: &[Arg], limits: Limits, planned: &Planned<Call>) -> Result<()> {
        self.check(args)?;
        if self.outline(args, limits)? != planned.family.outline(&planned.operands, planned.limits)? {
            let target = limits.target;
            let reason = format!(
                "the plan is for another kind of job, other formats, N, K or gating, or not for {target}"
            );
            return Err(OpError::misuse(self.name(), reason).into());
        }
        self.planned = planned.family.planned.clone();
        Ok(())
    }
}

/// What a plan holds a job to.
#[derive(PartialEq)]
struct Outline {
    task: Task,
    target: Target,
    product: Option<ProductOutline>,
}

#[derive(PartialEq)]
struct ProductOutline {
    formats: [Format; 3],
    n: usize,
    k: usize,
    gating: Option<Gating>,
    portable: bool,
    allows_tf32: bool,
}

impl Call {
    fn outline(&self, args: &[Arg], limits: Limits) -> Result<Outline> {
        let product = (self.task == Task::Product).then(|| self.product(args, limits)).transpose()?;
        let product = product.map(|Product { a, b, d, .. }| ProductOutline {
            formats: [a.format, b.format, d.format],
            n: b.shape[1],
            k: b.shape[2],
            gating: self.gating,
            portable: self.portable,
            allows_tf32: self.allows_tf32,
        });
        Ok(Outline { task: self.task, target: limits.target, product })
    }

    /// A conversion's kernels take one stride through a batch, so an unquantised matrix with none is copied.
    fn convert_in_any_layout(&self, args: &[Arg], recorder: &mut Recorder) -> Result<()> {
        let plain = Part::Values(if self.task == Task::Dequantize { Side::D } else { Side::A });
        let position = self.parts.iter().position(|part| *part == plain);
        let Some(position) = position.filter(|&at| args[at].layout().is_some_and(has_scattered_batch)) else {
            return self.with_operands(args, |operands| self.convert(operands, recorder));
        };
        let given = Memory::of(&args[position])?;
        let dense = recorder.temporary(given.dtype, given.layout.shape())?;
        let staged =
            copies(args.iter().enumerate().map(|(at, arg)| if at == position { &dense } else { arg }));
        if !plain.is_written() {
            steps::copy_elements(recorder, &given, &Memory::of(&dense)?)?;
        }
        self.with_operands(&staged, |operands| self.convert(operands, recorder))?;
        if plain.is_written() {
            steps::copy_elements(recorder, &Memory::of(&dense)?, &given)?;
        }
        Ok(())
    }

    fn convert(&self, operands: &Operands, recorder: &mut Recorder) -> Result<()> {
        match self.task {
            Task::Product => Ok(()),
            Task::Quantize { floor } => {
                let launches = Conversion::quantize(operands, floor, |bytes| recorder.allocate(bytes))?;
                launches.iter().try_for_each(|launch| recorder.launch(launch))
            }
            Task::Dequantize => recorder.launch(&Conversion::dequantize(operands)?),
            Task::MoveScales { scaling, shape, packs } => {
                recorder.launch(&Conversion::move_scales(operands, scaling, shape, packs)?)
            }
        }
    }

    /// Records a product whose operands have been checked.
    pub(super) fn multiply(
        &self,
        args: &[Arg],
        choice: Choice,
        chunks: Chunks,
        recorder: &mut Recorder,
    ) -> Result<Precision> {
        self.with_operands(args, |operands| {
            let mut product = Product::new(operands, &self.ops, |bytes| recorder.allocate(bytes))?;
            product.multiprocessors = recorder.limits().multiprocessors;
            let precision =
                Precision::of(product.math_of(choice)).accumulating_in(choice.accumulator(&product));
            multiply(product, choice, chunks, recorder)?;
            Ok(precision)
        })
    }

    /// A product's kernel by the default rules, with these `constants` or else those that the caller has fixed.
    fn choose(&self, args: &[Arg], limits: Limits, constants: Option<Constants>) -> Result<Choice> {
        let mut product = self.product(args, limits)?;
        product.constants = constants.unwrap_or(product.constants);
        Ok(product.choose(limits.target, self.portable)?)
    }

    /// The rules' choice or the plan's, unless the device would have to compile that and has a rival at hand.
    fn choose_for(&self, args: &[Arg], recorder: &Recorder) -> Result<Choice> {
        let limits = recorder.limits();
        let (wanted, planned_rivals) = match self.planned.as_deref() {
            Some([wanted, rivals @ ..]) => (*wanted, Some(rivals)),
            _ => (self.choose(args, limits, None)?, None),
        };
        let swaps_constants = matches!(wanted, Choice::Hopper(_)) && recorder.has_bundles();
        let is_at_hand = |choice| {
            let mut product = self.product(args, limits)?;
            product.relocate(choice, |_| 0)?;
            recorder.is_at_hand(&Kernel::new(&product, choice))
        };
        if !swaps_constants && limits == Limits::from(limits.target) || is_at_hand(wanted)? {
            return Ok(wanted);
        }
        let chosen =
            planned_rivals.is_none().then(|| self.rivals(args, limits, swaps_constants)).transpose()?;
        for rival in planned_rivals.into_iter().flatten().copied().chain(chosen.into_iter().flatten()) {
            if rival != wanted && is_at_hand(rival)? {
                return Ok(rival);
            }
        }
        Ok(wanted)
    }

    /// The kernels that may be at hand in place of a product's own.
    ///
    /// Those that were bundled or warmed for a bare target are a nominal GPU's. And a wgmma kernel gives the same
    /// results whatever its tile and its constants, so a bundle of any form serves all.
    fn rivals(
        &self,
        args: &[Arg],
        limits: Limits,
        swaps_constants: bool,
    ) -> Result<impl Iterator<Item = Choice>> {
        let of = |limits: Limits| -> Result<_> {
            let product = self.product(args, limits)?;
            let own = product.choose(limits.target, self.portable)?;
            let others = (swaps_constants && matches!(own, Choice::Hopper(_))).then(|| product.other_forms());
            Ok([own].into_iter().chain(others.into_iter().flatten()))
        };
        let nominal = Limits::from(limits.target);
        let of_nominal = (limits != nominal).then(|| of(nominal)).transpose()?;
        Ok(of(limits)?.chain(of_nominal.into_iter().flatten()))
    }

    #[cold]
    fn tune(&self, args: &[Arg], choice: Choice, recorder: &Recorder) -> Result<Choice> {
        let mut product = self.product(args, recorder.limits())?;
        let candidates = product.candidates(choice);
        let work = product.d.shape.iter().product::<usize>().saturating_mul(product.a.shape[2]);
        product.relocate(choice, |_| 0)?;
        let default = Kernel::new(&product, choice);
        let record = |rival, stand_ins: &[Arg], recorder: &mut Recorder| {
            self.multiply(stand_ins, rival, Chunks::WHOLE, recorder).map(drop)
        };
        Ok(recorder.tune(&default, work, args, &candidates, record)?.unwrap_or(choice))
    }
}
