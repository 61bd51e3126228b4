use crate::dtype::{DType, names};
use crate::layout::MAX_OPERANDS;
use crate::value::overflows;

/// What is wrong with an op, or with the arguments that it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpError {
    /// An expression is not well formed. Columns count characters from 1.
    #[error("bad expression at column {column}: {message}")]
    #[non_exhaustive]
    Syntax {
        /// Where.
        column: usize,
        /// What is wrong there.
        message: String,
    },

    /// An expression has more bytes than the limit.
    #[error("the expression has {bytes} bytes; the limit is {limit}")]
    #[non_exhaustive]
    TooLong {
        /// How many it has.
        bytes: usize,
        /// The most that it may have.
        limit: usize,
    },

    /// An expression's tree has more levels than the limit.
    #[error("the expression is nested more than {limit} deep")]
    #[non_exhaustive]
    TooDeep {
        /// The most that it may have.
        limit: usize,
    },

    /// An expression has more operators, calls and casts than the limit.
    #[error("the expression has more than {limit} operations; split it, or write a loop in an `#[op]`")]
    #[non_exhaustive]
    TooManyOperations {
        /// The most that it may have.
        limit: usize,
    },

    /// A kernel would have more operands than the limit, results included.
    #[error("{op} needs more than {limit} operands and results")]
    #[non_exhaustive]
    TooManyOperands {
        /// The op's name.
        op: String,
        /// The most that it may have.
        limit: usize,
    },

    /// An expression calls a function that is neither in the catalog nor among the caller's ops.
    #[error("unknown function `{name}`")]
    #[non_exhaustive]
    UnknownFunction {
        /// The function's name.
        name: String,
    },

    /// A name is no dtype's.
    #[error("unknown dtype `{name}`; the dtypes are {}", names(DType::ALL.iter().copied(), ", "))]
    #[non_exhaustive]
    UnknownDType {
        /// The name.
        name: String,
    },

    /// A name is no target's.
    #[error("`{name}` is not a target; write `host`, `webgpu`, or an architecture such as `sm_90`")]
    #[non_exhaustive]
    UnknownTarget {
        /// The name.
        name: String,
    },

    /// An op got the wrong number of arguments.
    #[error("{op} takes {expected} arguments here, not {found}")]
    #[non_exhaustive]
    Arity {
        /// The op's name.
        op: String,
        /// How many it takes.
        expected: usize,
        /// How many it got.
        found: usize,
    },

    /// An op is not defined for a dtype.
    #[error("{op} does not take {found}; it takes {}", names(supported.iter().copied(), ", "))]
    #[non_exhaustive]
    UnsupportedDType {
        /// The op's name.
        op: String,
        /// The dtype that it got.
        found: DType,
        /// Those that it takes.
        supported: Vec<DType>,
    },

    /// An operand's dtype disagrees with the op's signature or with another operand's.
    #[error("{op} needs {expected} for `{operand}`, not {found}")]
    #[non_exhaustive]
    MismatchedDType {
        /// The op's name.
        op: String,
        /// The operand's name.
        operand: String,
        /// The dtype that it must have.
        expected: DType,
        /// The one that it has.
        found: DType,
    },

    /// An integer in an op or an expression, or the identity of a fold, does not fit the dtype that it meets.
    #[error("{value} is out of range for {dtype}")]
    #[non_exhaustive]
    OutOfRange {
        /// The integer.
        value: i128,
        /// The dtype.
        dtype: DType,
    },

    /// An operand's dtype, shape, layout or alignment breaks a rule of the call.
    #[error("{op}: `{operand}` {rule}")]
    #[non_exhaustive]
    BadOperand {
        /// The call's name.
        op: String,
        /// The operand's name.
        operand: String,
        /// What it must be, or what is wrong with it.
        rule: String,
    },

    /// An element of a list of indices or pointers is out of range or out of order.
    #[error("`{list}` has {value} at position {position}, where it must {rule}")]
    #[non_exhaustive]
    BadIndex {
        /// The list's name.
        list: &'static str,
        /// The element's, from 0.
        position: usize,
        /// The element.
        value: String,
        /// What it must do.
        rule: String,
    },

    /// An op cannot be used in the way that was asked.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    Misuse {
        /// The op's or the call's name.
        op: String,
        /// Why not.
        reason: String,
    },

    /// A derivative disagrees with finite differences.
    #[error(
        "{op}: the gradient of `{operand}` at element {element} is {derived}, and finite differences give {estimated}"
    )]
    #[non_exhaustive]
    WrongGradient {
        /// The op's name.
        op: String,
        /// The parameter's name.
        operand: String,
        /// The element's row-major position.
        element: usize,
        /// What the derivative gives.
        derived: String,
        /// What finite differences give.
        estimated: String,
    },

    /// The target cannot do what was asked. kernsmith's `Error` has this as a variant of its own.
    #[error("{reason}")]
    #[non_exhaustive]
    #[doc(hidden)]
    Unsupported { reason: String },

    /// A Tera template does not render.
    #[error("the template {name} does not render: {message}")]
    #[non_exhaustive]
    Template {
        /// Its file's name.
        name: String,
        /// What Tera said.
        message: String,
    },
}

#[doc(hidden)]
impl OpError {
    #[cold]
    pub fn misuse(op: &str, reason: impl Into<String>) -> OpError {
        OpError::Misuse { op: op.to_owned(), reason: reason.into() }
    }

    #[cold]
    pub fn unsupported(reason: impl Into<String>) -> OpError {
        OpError::Unsupported { reason: reason.into() }
    }

    #[cold]
    pub fn bad_operand(op: &str, operand: &str, rule: String) -> OpError {
        OpError::BadOperand { op: op.to_owned(), operand: operand.to_owned(), rule }
    }

    #[cold]
    pub fn bad_index(list: &'static str, position: usize, value: impl ToString, rule: String) -> OpError {
        OpError::BadIndex { list, position, value: value.to_string(), rule }
    }

    #[cold]
    pub fn wrong_gradient(
        op: &str,
        operand: &str,
        element: usize,
        derived: String,
        estimated: String,
    ) -> OpError {
        OpError::WrongGradient { op: op.to_owned(), operand: operand.to_owned(), element, derived, estimated }
    }

    #[cold]
    pub fn too_many_operands(op: &str) -> OpError {
        OpError::TooManyOperands { op: op.to_owned(), limit: MAX_OPERANDS }
    }

    /// A builder's `option` that was given twice, where one value would have to be dropped.
    #[cold]
    pub fn repeated(op: &str, option: &str) -> OpError {
        OpError::misuse(op, format!("`{option}` is given twice, and there can be only one"))
    }

    #[inline]
    pub fn check_arity(op: &str, expected: usize, found: usize) -> Result<(), OpError> {
        if expected == found { Ok(()) } else { Err(OpError::arity(op, expected, found)) }
    }

    #[cold]
    fn arity(op: &str, expected: usize, found: usize) -> OpError {
        OpError::Arity { op: op.to_owned(), expected, found }
    }

    /// Any integer converts to a bool.
    pub fn check_range(value: i128, dtype: DType) -> Result<(), OpError> {
        if dtype != DType::Bool && overflows(value, dtype) {
            return Err(OpError::OutOfRange { value, dtype });
        }
        Ok(())
    }

    pub fn check_dtype(op: &str, operand: &str, expected: DType, found: DType) -> Result<(), OpError> {
        if expected == found {
            return Ok(());
        }
        Err(OpError::MismatchedDType { op: op.to_owned(), operand: operand.to_owned(), expected, found })
    }
}
