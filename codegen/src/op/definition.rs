//! An op as it was declared.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::signature::{Signature, SlotSet, Type};
use super::tree::Function;
use super::{Derivative, Op, OpError, Program};
use crate::dtype::DType;
use crate::ir::Array;
use crate::memo::Memo;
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
    pub arrays: Vec<Array>,
    /// The position and dtype of each parameter that is a struct's field, as a macro cannot see their types.
    pub fields: Vec<(usize, DType)>,
    /// The op that its author gave as its derivative.
    pub backward: Option<fn() -> &'static Definition>,
}

/// An op's body, and the programs made from it so far.
pub struct Definition {
    pub(crate) name: String,
    pub(crate) module: &'static str,
    pub(crate) function: Function,
    pub(crate) body: Body,
    pub(super) backward: Option<fn() -> &'static Definition>,
    pub(super) programs: Memo<Program>,
    /// Those that have been asked of a declared op.
    pub(super) derivatives: Memo<Definition>,
}

pub(crate) enum Body {
    Rust {
        callees: &'static [fn() -> &'static Definition],
        constants: Vec<(DType, Exact)>,
        arrays: Vec<Array>,
    },
    Cuda(&'static str),
    Text(Box<dyn Specialize>),
    Derivative(Box<Derivative>),
}

/// A body that has no tree until the dtypes of its arguments are known.
pub(crate) trait Specialize: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The program for arguments of these dtypes, under this name.
    fn specialize(&self, name: &str, arguments: &[DType]) -> Result<Program, OpError>;

    /// The same op, where the arguments at these positions yield to the dtypes that they meet.
    fn with_weak(&self, arguments: SlotSet) -> Op;

    /// Whether the other definition's body is the same as this.
    fn is_body_of(&self, other: &Definition) -> bool;
}

impl Definition {
    /// An op written in the op language.
    pub fn declared(declaration: Declaration) -> Definition {
        let Declaration { name, module, function, callees, constants, arrays, fields, backward } =
            declaration;
        let mut function: Function =
            serde_json::from_str(function).expect("the macro and this crate are of one version");
        for (position, dtype) in fields {
            function.signature.parameters[position].ty = Type::Known(dtype);
        }
        let body = Body::Rust { callees, constants, arrays };
        Definition { module, backward, ..Definition::new(name.to_owned(), function, body) }
    }

    pub(crate) fn text(name: String, signature: Signature, body: impl Specialize + 'static) -> Definition {
        Definition::new(name, Function { signature, ..Function::default() }, Body::Text(Box::new(body)))
    }

    pub(super) fn new(name: String, function: Function, body: Body) -> Definition {
        Definition {
            name,
            module: "",
            function,
            body,
            backward: None,
            programs: Memo::new(),
            derivatives: Memo::new(),
        }
    }

    /// The same op, with C++ text for its body.
    ///
    /// # Safety
    /// The text must be free of undefined behaviour wherever the op is launched.
    pub unsafe fn with_cuda_body(self, text: &'static str) -> Definition {
        Definition { body: Body::Cuda(text), ..self }
    }

    /// Its body, if that is an expression of this type.
    pub(crate) fn expression<E: Specialize>(&self) -> Option<&E> {
        let Body::Text(body) = &self.body else { return None };
        <dyn Any>::downcast_ref(&**body)
    }

    pub(crate) fn in_catalog(&self) -> bool {
        self.module.starts_with("kernsmith::")
    }
}
