//! What is lowered.

use crate::dtype::DType;
use crate::ir::Array;
use crate::op::definition::{Body, Definition};
use crate::op::infer::{Environment, Types};
use crate::op::signature::{Form, Role, Type};
use crate::op::tree::Function;
use crate::op::{OpError, Slot};
use crate::value::Exact;

/// A function, with everything that it names resolved.
pub(crate) struct Unit<'a> {
    pub name: &'a str,
    pub function: &'a Function,
    pub types: &'a [DType],
    pub consts: &'a [i128],
    pub constants: &'a [(DType, Exact)],
    pub arrays: &'a [Array],
    pub callees: Vec<&'a Definition>,
    pub cuda: Option<&'static str>,
    pub backward: Option<fn() -> &'static Definition>,
}

impl<'a> Unit<'a> {
    pub(super) fn of(
        definition: &'a Definition,
        types: &'a [DType],
        consts: &'a [i128],
    ) -> Result<Unit<'a>, OpError> {
        let Definition { name, function, body, backward, .. } = definition;
        if consts.len() != function.signature.const_generics.len() {
            return Err(OpError::misuse(name, "a call must state its const parameters"));
        }
        let unit = Unit {
            name,
            function,
            types,
            consts,
            constants: &[],
            arrays: &[],
            callees: vec![],
            cuda: None,
            backward: *backward,
        };
        match body {
            Body::Rust { callees, constants, arrays } => Ok(Unit {
                constants,
                arrays,
                callees: callees.iter().map(|callee| callee()).collect(),
                ..unit
            }),
            Body::Cuda(text) => Ok(Unit { cuda: Some(text), ..unit }),
            Body::Text(_) => Err(OpError::misuse(name, "an expression cannot be called; write it in place")),
            Body::Derivative(_) => Err(OpError::misuse(name, "a derivative cannot be called; write `grad`")),
        }
    }

    pub(super) fn slots(&self) -> Result<Vec<Slot>, OpError> {
        let signature = &self.function.signature;
        let mut slots = vec![];
        for parameter in &signature.parameters {
            slots.push(Slot {
                name: parameter.name.clone(),
                dtype: self.resolve(parameter.ty)?,
                role: parameter.role,
                form: parameter.form,
            });
        }
        for (n, &ty) in signature.results.iter().enumerate() {
            slots.push(Slot {
                name: format!("result{n}"),
                dtype: self.resolve(ty)?,
                role: Role::Write,
                form: Form::Element,
            });
        }
        Ok(slots)
    }

    pub(super) fn resolve(&self, ty: Type) -> Result<DType, OpError> {
        ty.resolve(self.types).ok_or_else(|| self.untyped())
    }

    pub(super) fn infer(&self) -> Types {
        let constants: Vec<DType> = self.constants.iter().map(|(dtype, _)| *dtype).collect();
        let arrays: Vec<DType> = self.arrays.iter().map(|array| array.dtype).collect();
        let callees: Vec<_> = self.callees.iter().map(|callee| &callee.function.signature).collect();
        Types::infer(
            self.function,
            &Environment { generics: self.types, constants: &constants, arrays: &arrays, callees: &callees },
        )
    }

    pub(super) fn untyped(&self) -> OpError {
        OpError::misuse(self.name, "a type in its body cannot be inferred; state it")
    }
}
