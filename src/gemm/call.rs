//! A product or a conversion without its memory: its options, and checking operands against them.

use std::sync::Arc;

use kernsmith_codegen::gemm::{Activation, Choice, Operands, Part, Product, Side};
use kernsmith_codegen::op::Op;
use smallvec::SmallVec;

use super::task::Task;
use super::{Format, Gating};
use crate::family::{Operand, Role, check_apart, check_output};
use crate::{Arg, Limits, OpError, Result};

/// The family of products and conversions.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(super) task: Task,
    pub(super) activations: SmallVec<[Activation; 2]>,
    /// One for each activation that is the caller's own.
    pub(super) ops: Vec<Op>,
    /// The first option that could not be honoured. Options cannot fail, so the job does.
    pub(super) mistake: Option<Mistake>,
    pub(super) gating: Option<Gating>,
    pub(super) portable: bool,
    pub(super) allows_tf32: bool,
    pub(super) formats: [Option<Format>; 3],
    /// What each operand is.
    pub(super) parts: SmallVec<[Part; 16]>,
    /// The op whose result is quantised. Its arguments follow those operands.
    pub(super) source: Option<Box<crate::Op>>,
    /// The kernel that a plan has chosen, and then those that a device may have at hand in its place.
    pub(super) planned: Option<Arc<[Choice]>>,
}

/// An option that a job would otherwise have to drop, or to take in another order than it was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mistake {
    Repeated(Part),
    /// This method was called after an activation, whose step follows its own.
    AfterActivation(&'static str),
}

type Named<'a> = SmallVec<[Operand<'a>; 16]>;

impl Call {
    pub(super) fn new(task: Task) -> Call {
        Call {
            task,
            activations: SmallVec::new(),
            ops: Vec::new(),
            mistake: None,
            gating: None,
            portable: false,
            allows_tf32: false,
            formats: [None; 3],
            parts: SmallVec::new(),
            source: None,
            planned: None,
        }
    }

    pub(super) fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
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

    pub(super) fn named<'a>(&self, args: &'a [Arg]) -> Named<'a> {
        let operand = |(part, arg): (&Part, &'a Arg)| {
            let role = if part.is_written() { Role::Write } else { Role::Read };
            arg.operand(self.task.name_of(*part), role)
        };
        self.parts.iter().zip(args).map(operand).collect()
    }

    /// Lends `args` as the rules see them.
    pub(super) fn with_operands<R>(
        &self,
        args: &[Arg],
        then: impl FnOnce(&Operands) -> Result<R>,
    ) -> Result<R> {
        self.check_options()?;
        then(&Operands {
            call: self.task.name(),
            parts: &self.parts,
            operands: &self.named(args),
            formats: self.formats,
            gating: self.gating,
            activations: &self.activations,
            allows_tf32: self.allows_tf32,
            batch: None,
        })
    }

    /// A product to choose a kernel for. It has no workspace.
    pub(super) fn product<'a>(&'a self, args: &[Arg], limits: Limits) -> Result<Product<'a>> {
        let mut product =
            self.with_operands(args, |operands| Ok(Product::new(operands, &self.ops, |_| 0)?))?;
        product.multiprocessors = limits.multiprocessors;
        Ok(product)
    }

    /// Every option must count. Outputs must be writable and apart from all else, but what the epilogue reads element
    /// by element may be exactly an output.
    pub(super) fn check(&self, args: &[Arg]) -> Result<()> {
        self.check_options()?;
        let operands = self.named(args);
        for (arg, operand) in args.iter().zip(&operands).filter(|(_, operand)| operand.role.writes()) {
            check_output(self.task.name(), operand.name, arg)?;
        }
        let check = |in_place, concerns: fn(Part) -> bool| {
            let all = self.parts.iter().zip(args.iter().zip(operands.iter().copied()));
            check_apart(all.filter(|(part, _)| concerns(**part)).map(|(_, operand)| operand), in_place)
        };
        check(false, |part| !matches!(part, Part::C | Part::Extra))?;
        check(false, |part| part != Part::Values(Side::D))?;
        check(true, |part| matches!(part, Part::C | Part::Extra | Part::Values(Side::D)))
    }
}
