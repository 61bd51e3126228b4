//! An op as it was declared, and the step from there to a [`Program`].

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::signature::{Signature, Type};
use super::tree::Function;
use super::{OpError, Program};
use crate::dtype::{DType, DTypes};
use crate::memo::Memo;
use crate::text::Expression;
use crate::value::Exact;

/// The most type parameters that an op or a kernel may have, and the most const parameters.
pub const MAX_GENERICS: usize = 8;

/// What `#[op]` knows about a function.
#[allow(missing_docs)]
pub struct Declaration {
    pub name: &'static str,
    pub module: &'static str,
    /// A [`Function`], as JSON.
    pub function: &'static str,
    pub callees: &'static [fn() -> &'static Definition],
    pub constants: Vec<(DType, Exact)>,
}

/// An op's body, and the programs made from it so far.
pub struct Definition {
    pub(crate) name: String,
    pub(crate) module: &'static str,
    pub(crate) function: Function,
    pub(crate) body: Body,
    programs: Memo<Program>,
}

pub(crate) enum Body {
    Rust { callees: &'static [fn() -> &'static Definition], constants: Vec<(DType, Exact)> },
    Cuda(&'static str),
    Text(Expression),
}

impl Definition {
    /// An op written in the op language.
    pub fn declared(declaration: Declaration) -> Definition {
        let Declaration { name, module, function, callees, constants } = declaration;
        let function = serde_json::from_str(function).expect("the macro and this crate are of one version");
        let body = Body::Rust { callees, constants };
        Definition { name: name.to_owned(), module, function, body, programs: Memo::default() }
    }

    /// The same op, with C++ text for its body.
    ///
    /// # Safety
    /// The text must be free of undefined behaviour wherever the op is launched.
    pub unsafe fn with_cuda_body(self, text: &'static str) -> Definition {
        Definition { body: Body::Cuda(text), ..self }
    }

    pub(crate) fn in_catalog(&self) -> bool {
        self.module.starts_with("kernsmith::")
    }
}

#[derive(Clone)]
enum Shared {
    Declared(&'static Definition),
    Parsed(Arc<Definition>),
}

impl Deref for Shared {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        match self {
            Shared::Declared(definition) => definition,
            Shared::Parsed(definition) => definition,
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

    /// Parses an expression. Operators come from `catalog`, and functions from `own` or else `catalog`.
    pub fn parse(text: &str, catalog: &[Op], own: &[Op]) -> Result<Op, OpError> {
        let expression = Expression::parse(text, catalog, own)?;
        let definition = Definition {
            name: expression.label(),
            module: "",
            function: Function { signature: expression.signature(), ..Function::default() },
            body: Body::Text(expression),
            programs: Memo::default(),
        };
        Ok(Op {
            definition: Shared::Parsed(Arc::new(definition)),
            types: ArrayVec::new(),
            consts: ArrayVec::new(),
        })
    }

    /// The same op with its type parameters stated.
    pub fn with_types(&self, types: &[DType]) -> Result<Op, OpError> {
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

    /// Whether both are one definition with the same generics stated.
    pub(crate) fn is(&self, other: &Op) -> bool {
        std::ptr::eq(self.definition(), other.definition())
            && (&self.types, &self.consts) == (&other.types, &other.consts)
    }

    pub(crate) fn stated_types(&self) -> &[DType] {
        &self.types
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.definition.body, Body::Text(_))
    }

    /// The op for arguments of these dtypes. `results` may be empty, or it settles and checks the results'.
    #[inline]
    pub fn program(&self, arguments: &[DType], results: &[DType]) -> Result<&Program, OpError> {
        let key = (Codes(arguments), Codes(results), Codes(&self.types), &self.consts[..]);
        self.definition.programs.get_or_try(&key, || self.specialize(arguments, results))
    }

    #[cold]
    fn specialize(&self, arguments: &[DType], results: &[DType]) -> Result<Program, OpError> {
        let (name, signature) = (self.name(), self.signature());
        OpError::check_arity(name, signature.arguments().count(), arguments.len())?;
        let program = match &self.definition.body {
            Body::Text(expression) => expression.program(name, arguments)?,
            _ => Program::of(&self.definition, &self.settle_types(arguments, results)?, &self.consts)?,
        };
        let slots = program.arguments().zip(arguments).chain(program.results().zip(results));
        for (slot, &found) in slots {
            OpError::check_dtype(name, &slot.name, slot.dtype, found)?;
        }
        Ok(program)
    }

    /// Each type parameter takes the dtype of the first operand that has it.
    fn settle_types(&self, arguments: &[DType], results: &[DType]) -> Result<Vec<DType>, OpError> {
        let signature = self.signature();
        let written =
            signature.arguments().map(|parameter| parameter.ty).chain(signature.results.iter().copied());
        let operands: Vec<(Type, &DType)> = written.zip(arguments.iter().chain(results)).collect();
        let settle = |(position, (generic, bound)): (usize, &(String, DTypes))| {
            let first_use =
                operands.iter().find(|(ty, _)| *ty == Type::Generic(position)).map(|(_, dtype)| *dtype);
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
struct Codes<'a>(&'a [DType]);

impl std::hash::Hash for Codes<'_> {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|&dtype| state.write_u8(dtype as u8));
        state.write_u8(u8::MAX);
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
