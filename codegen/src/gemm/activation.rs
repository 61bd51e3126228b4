//! The steps that follow the bias: each activation in turn.

use super::epilogue::{Builder, map};
use super::instance::{Argument, Instance};
use super::members::NoMembers;
use super::operands::Given;
use super::{Field, Gating, Part};
use crate::dtype::DType;
use crate::op::{Op, OpError};
use crate::parameters;

parameters! {
    /// `SaveMask` and `ApplyMask` of epilogue.cuh.
    struct Mask { mask: Field }
}

/// A function that is applied after the bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Activation {
    Relu,
    Gelu,
    ReluGradient,
    GeluGradient,
    Swiglu,
    /// The next of the caller's ops, with this many of the extra operands.
    Op {
        operands: usize,
    },
}

impl<'a> Builder<'_, 'a> {
    pub fn activate(&mut self, ops: &'a [Op]) -> Result<(), OpError> {
        let operands = self.operands;
        let saved_mask = operands.get(Part::MaskOut);
        if saved_mask.is_some() {
            let relus =
                operands.activations.iter().filter(|&&activation| activation == Activation::Relu).count();
            operands.require(relus > 0, "only ReLU writes a mask")?;
            operands.require(relus == 1, "there is one mask, and more than one ReLU that could write it")?;
        }
        self.join_sides();

        let missing = || OpError::misuse(operands.call, "an activation lacks its operand");
        let mut ops = ops.iter();
        let mut masks = operands.all(Part::MaskIn);
        let mut inputs = operands.all(Part::AuxIn);
        let mut extras = 0..0;
        for (position, activation) in operands.activations.iter().enumerate() {
            let step = match *activation {
                Activation::Relu => {
                    if let Some(mask) = saved_mask {
                        self.push(self.mask("mask", "SaveMask", mask)?);
                    }
                    map("relu", "Relu")
                }
                Activation::Gelu => map("gelu", "Gelu"),
                Activation::ReluGradient => {
                    self.mask("drelu", "ApplyMask", masks.next().ok_or_else(missing)?)?
                }
                Activation::GeluGradient => {
                    let aux = inputs.next().ok_or_else(missing)?;
                    self.check_numbers(aux)?;
                    self.zip("dgelu", "TimesGeluSlope", aux.whole_field(self.shape)?, true)
                }
                Activation::Swiglu => Instance::new("swiglu", "Zip", NoMembers {})
                    .of([Argument::Name("Swiglu"), Argument::Partner]),
                Activation::Op { operands: count } => {
                    extras = extras.end..extras.end + count;
                    let is_gate = position == 0 && operands.gating.is_some();
                    self.user_op(ops.next().ok_or_else(missing)?, extras.clone(), is_gate)?
                }
            };
            self.push(step);
        }
        Ok(())
    }

    /// The steps so far are for both sides of a gated product, and those that follow are for the output.
    fn join_sides(&mut self) {
        let Some(gating) = self.operands.gating else { return };
        self.epilogue.steps = self.epilogue.steps.drain(..).map(|step| step.within("OnSides")).collect();
        self.epilogue
            .steps
            .extend((gating == Gating::Interleaved).then(|| Instance::new("unzip", "Unzip", NoMembers {})));
        self.shape[2] = self.columns;
    }

    /// A bit for each element. Rows may be longer than they need be, as cuBLASLt's are.
    fn mask(&self, label: &'static str, template: &'static str, given: Given) -> Result<Instance, OpError> {
        let [items, m, n] = self.shape;
        given.check_dtype(DType::U8)?;
        let bytes = given.layout()?.shape().last().map_or(0, |&bytes| bytes).max(n.div_ceil(8));
        if given.layout()?.shape().last() != Some(&bytes) {
            return Err(given.refusal(format_args!("must have at least {bytes} bytes in a row")));
        }
        let mask = given.whole_field([items, m, bytes])?;
        Ok(Instance::new(label, template, Mask { mask }).of([Argument::field(&mask, true, 1)]))
    }
}
