//! A handle to an op, and the step from there to a [`Program`].

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::definition::{Body, Definition, MAX_GENERICS};
use super::signature::{Signature, SlotSet, Type};
use super::{Derivative, OpError, Program};
use crate::dtype::{DType, DTypes};

#[derive(Clone)]
enum Shared {
    Declared(&'static Definition),
    Owned(Arc<Definition>),
}

impl Deref for Shared {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        match self {
            Shared::Declared(definition) => definition,
            Shared::Owned(definition) => definition,
        }
    }
}

/// A definition, with values for its const parameters and perhaps for its type parameters.
#[derive(Clone)]
pub struct Op {
    definition: Shared,
    types: ArrayVec<DType, MAX_GENERICS>,
    pub(crate) consts: ArrayVec<i128, MAX_GENERICS>,
}

impl Op {
    /// A declared op.
    #[inline]
    pub fn new(definition: &'static Definition, types: &[DType], consts: &[i128]) -> Op {
        let types = types.iter().copied().take(MAX_GENERICS).collect();
        let consts = consts.iter().copied().take(MAX_GENERICS).collect();
        Op { definition: Shared::Declared(definition), types, consts }
    }

    /// An op that was made at run time.
    pub(crate) fn owning(definition: Definition) -> Op {
        Op {
            definition: Shared::Owned(Arc::new(definition)),
            types: ArrayVec::new(),
            consts: ArrayVec::new(),
        }
    }

    /// The same op with its type parameters stated.
    pub fn with_types(&self, types: &[DType]) -> Result<Op, OpError> {
        if let Some(Derivative { of, seeded, wanted }) = self.as_derivative() {
            return of.with_types(types)?.derivative(seeded, wanted);
        }
        let expected = self.signature().generics.len();
        if self.is_text() {
            return Err(OpError::misuse(self.name(), "an expression's types come from its operands"));
        }
        if types.len() != expected {
            let reason = format!("it has {expected} type parameters, not {}", types.len());
            return Err(OpError::misuse(self.name(), reason));
        }
        Ok(Op { types: types.iter().copied().collect(), ..self.clone() })
    }

    /// An expression, or a derivative of one, for which the arguments at these positions are like the numbers in its text.
    /// Any other op is as it was.
    pub fn with_weak(&self, arguments: SlotSet) -> Result<Op, OpError> {
        match &self.definition.body {
            Body::Text(expression) => Ok(expression.with_weak(arguments)),
            Body::Derivative(own) => own.of.with_weak(arguments)?.derivative(&own.seeded, &own.wanted),
            _ => Ok(self.clone()),
        }
    }

    /// The function's name, or the expression.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// An expression has a type parameter for each variable, and its results' types are placeholders.
    pub fn signature(&self) -> &Signature {
        &self.definition.function.signature
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.definition
    }

    /// Those that have been given for its type parameters.
    pub fn stated_types(&self) -> &[DType] {
        &self.types
    }

    /// Whether it is an expression, or a derivative of one.
    pub fn is_text(&self) -> bool {
        self.as_derivative().map_or(matches!(self.definition.body, Body::Text(_)), |own| own.of.is_text())
    }

    /// What it is the derivative of, if it is one.
    #[inline]
    pub fn as_derivative(&self) -> Option<&Derivative> {
        if let Body::Derivative(derivative) = &self.definition.body { Some(derivative) } else { None }
    }

    /// The definition, if it is one that lasts as long as the process.
    pub(crate) fn declared(&self) -> Option<&'static Definition> {
        if let Shared::Declared(definition) = self.definition { Some(definition) } else { None }
    }

    /// Whether it is a row op, or an expression that calls one.
    #[inline]
    pub fn is_rowwise(&self) -> bool {
        !self.signature().rows.is_empty()
    }

    /// The elementwise op for arguments of these dtypes. `results` may be empty, or it settles and checks the results'.
    #[inline]
    pub fn program(&self, arguments: &[DType], results: &[DType]) -> Result<&Program, OpError> {
        self.check_elementwise()?;
        self.any_program(arguments, SlotSet::default(), results)
    }

    /// Refuses a row op.
    #[inline]
    pub fn check_elementwise(&self) -> Result<(), OpError> {
        let refusal =
            || OpError::misuse(self.name(), "it works along rows, and only an elementwise op can go here");
        if self.is_rowwise() { Err(refusal()) } else { Ok(()) }
    }

    /// The same for an op of either kind. `plain` has the arguments that are plain `f32`s, which serve for narrower floats.
    #[inline]
    pub fn any_program(
        &self,
        arguments: &[DType],
        plain: SlotSet,
        results: &[DType],
    ) -> Result<&Program, OpError> {
        let consts = (!self.consts.is_empty()).then_some(&self.consts[..]);
        let key = (DTypeBytes(arguments), plain, DTypeBytes(results), DTypeBytes(&self.types), consts);
        self.definition.programs.get_or_try(&key, || self.specialize(arguments, plain, results))
    }

    #[cold]
    fn specialize(&self, arguments: &[DType], plain: SlotSet, results: &[DType]) -> Result<Program, OpError> {
        let name = self.name();
        OpError::check_arity(name, self.signature().arguments().count(), arguments.len())?;
        let mut program = match &self.definition.body {
            Body::Text(expression) => expression.specialize(name, arguments)?,
            Body::Derivative(derivative) => derivative.specialize(arguments, plain)?,
            _ => self.definition.program(
                &self.infer_generics(arguments, plain, results)?,
                &self.consts,
                plain,
            )?,
        };
        self.declared().into_iter().for_each(|definition| program.name_checks(definition));
        let slots = program.arguments().zip(arguments).chain(program.results().zip(results));
        for (slot, &found) in slots {
            OpError::check_dtype(name, &slot.name, slot.dtype, found)?;
        }
        Ok(program)
    }

    /// Each type parameter takes the dtype of the first operand that has it. A plain `f32` yields to a narrower float.
    fn infer_generics(
        &self,
        arguments: &[DType],
        plain: SlotSet,
        results: &[DType],
    ) -> Result<Vec<DType>, OpError> {
        let signature = self.signature();
        let written =
            signature.arguments().map(|parameter| parameter.ty).chain(signature.results.iter().copied());
        let operands: Vec<(Type, &DType)> = written.zip(arguments.iter().chain(results)).collect();
        let settle = |(position, (generic, bound)): (usize, &(String, DTypes))| {
            let uses = operands.iter().enumerate().filter(|(_, (ty, _))| *ty == Type::Generic(position));
            let mut uses = uses.map(|(operand, (_, dtype))| (operand, *dtype));
            let first_use = uses.clone().next().map(|(_, dtype)| dtype);
            let first_firm = uses.find(|&(operand, _)| !plain.contains(operand)).map(|(_, dtype)| dtype);
            let first_use = first_firm.filter(|dtype| dtype.compute() == DType::F32).or(first_use);
            let found = *self.types.get(position).or(first_use).ok_or_else(|| {
                OpError::misuse(
                    self.name(),
                    format!("no operand settles `{generic}`; state it with `with_types`"),
                )
            })?;
            if bound.contains(found) {
                return Ok(found);
            }
            Err(OpError::UnsupportedDType {
                op: self.name().to_owned(),
                found,
                supported: bound.iter().collect(),
            })
        };
        signature.generics.iter().enumerate().map(settle).collect()
    }
}

/// Hashes as a byte a dtype, where the derived `Hash` takes eight.
struct DTypeBytes<'a>(&'a [DType]);

impl std::hash::Hash for DTypeBytes<'_> {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let mut word = 0u64;
        for &dtype in self.0 {
            word = word << u8::BITS | (dtype as u64 + 1);
            // Only the last word is not full.
            if word.leading_zeros() < u8::BITS {
                state.write_u64(std::mem::take(&mut word));
            }
        }
        state.write_u64(word);
    }
}

/// Whether both are one declaration with the same generics stated, or the same text over the same ops.
impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Op) -> bool {
        let has_same_body = || match &self.definition.body {
            Body::Text(text) => text.is_body_of(other.definition()),
            Body::Derivative(derivative) => other.as_derivative() == Some(derivative),
            _ => false,
        };
        (std::ptr::eq(self.definition(), other.definition()) || has_same_body())
            && self.types.iter().eq(&other.types)
            && self.consts.iter().eq(&other.consts)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Op({self})")
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        if self.is_text() { Ok(()) } else { self.signature().fmt(f) }
    }
}
