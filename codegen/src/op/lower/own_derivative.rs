//! Lowers the derivatives that authors give, which only a derivative needs.

use super::{Instances, Ledger, Unit};
use crate::dtype::DType;
use crate::ir::{FunctionId, Module, OwnDerivative, Port};
use crate::op::signature::{Parameter, Signature};
use crate::op::{Definition, OpError};

/// A function whose own derivative has not been lowered yet.
#[derive(Clone, Debug)]
pub(super) struct Awaited {
    function: FunctionId,
    name: String,
    signature: Signature,
    backward: fn() -> &'static Definition,
    types: Vec<DType>,
    consts: Vec<i128>,
}

impl Awaited {
    pub fn of(unit: &Unit, function: FunctionId) -> Option<Awaited> {
        Some(Awaited {
            function,
            backward: unit.backward?,
            name: unit.name.to_owned(),
            signature: unit.function.signature.clone(),
            types: unit.types.to_vec(),
            consts: unit.consts.to_vec(),
        })
    }

    fn check(&self, backward: &Definition) -> Result<(), OpError> {
        let expected = self
            .signature
            .derivative(&self.signature.float_outputs(), &Vec::from_iter(self.signature.gradients.iter()));
        let found = &backward.function.signature;
        let outline = |signature: &Signature| {
            let parameter = |own: &Parameter| (own.ty.resolve(&self.types), own.role, own.form);
            let parameters = Vec::from_iter(signature.parameters.iter().map(parameter));
            let results = Vec::from_iter(signature.results.iter().map(|ty| ty.resolve(&self.types)));
            (signature.generics.len(), signature.const_generics.len(), parameters, results, signature.rows)
        };
        let admits_types =
            found.generics.iter().zip(&self.types).all(|((_, bound), &dtype)| bound.contains(dtype));
        if outline(found) == outline(&expected) && admits_types {
            return Ok(());
        }
        let name = &backward.name;
        Err(OpError::misuse(
            &self.name,
            format!("its derivative must be `{name}{expected}`, and is `{name}{found}`"),
        ))
    }

    fn lower(self, instances: &mut Instances) -> Result<(), OpError> {
        let Awaited { signature, types, .. } = &self;
        let has_floats =
            |slot: usize| signature.parameters[slot].ty.resolve(types).is_some_and(DType::is_inexact);
        if !signature.gradients.iter().any(has_floats) {
            return Ok(());
        }
        let backward = (self.backward)();
        self.check(backward)?;
        let function = instances.define(&Unit::of(backward, types, &self.consts)?)?;
        if instances.module[function].takes_alarm() && !instances.module[self.function].takes_alarm() {
            let reason = "its derivative can index a constant array by a variable only if it does so itself";
            return Err(OpError::misuse(&self.name, reason));
        }

        let port = |slot: usize, has_gradient: bool| Port {
            name: signature.parameters.get(slot).map(|own| own.name.clone()).unwrap_or_default(),
            is_row: signature.rows.contains(slot),
            has_gradient,
        };
        let inputs =
            (0..signature.parameters.len()).map(|slot| port(slot, signature.gradients.contains(slot)));
        let outputs = signature.outputs().map(|(slot, ty)| port(slot, signature.may_be_inexact(ty)));
        let own = OwnDerivative { function, inputs: inputs.collect(), outputs: outputs.collect() };
        instances.module.functions[self.function.0].derivative = Some(own);
        Ok(())
    }
}

impl Ledger {
    /// Adds every author's derivative to the module that it was kept for.
    pub(in crate::op) fn complete(self, module: Module) -> Result<Module, OpError> {
        let mut instances = Instances { module, ledger: self, call_stack: vec![] };
        while let Some(awaited) = instances.ledger.awaited.pop() {
            awaited.lower(&mut instances)?;
        }
        Ok(instances.module)
    }
}
