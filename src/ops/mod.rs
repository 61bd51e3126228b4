//! Ops as values, whether they work on elements or on rows.

mod backward;
mod family;
mod numbers;
pub(crate) mod operands;
mod outputs;
mod plan;

use std::fmt;

pub use backward::backward;
pub(crate) use family::Results;
use kernsmith_codegen::op::{self, Definition, Program};
pub use plan::Plan;

use crate::family::Job;
use crate::reduce::Lazy;
use crate::{Arg, Axes, DType, OpError, Result, Tensor, rows};

/// An op as a value, whose arguments are checked at run time.
///
/// It comes from an `#[op]` function's `op()`, from the [`catalog`](crate::catalog), or from text. Arguments are in the order
/// of [`Op::parameters`].
///
/// ```
/// use kernsmith::{Device, Op};
///
/// let device = Device::best()?;
/// let (a, b) = (device.upload(&[1.0f32, -2.0], [2])?, device.upload(&[10i8], [1])?);
/// let op = Op::parse("relu(a) * b + 0.5")?;
/// let y = op.call([(&a).into(), (&b).into()])?.remove(0);
/// assert_eq!(y.typed::<f32>()?.to_vec()?, [10.5, 0.5]);
/// # Ok::<(), kernsmith::Error>(())
/// ```
///
/// Ops are equal if they are one declaration, or the same expression over the same ops, with the same generics and options.
#[derive(Clone, PartialEq)]
pub struct Op(pub(crate) op::Op, pub(crate) rows::Options);

impl Op {
    /// An expression over the catalog, with Python's operators and NumPy 2's promotion. It becomes one kernel,
    /// unless it calls [row ops](crate::rows) along different axes or shapes.
    ///
    /// Its variables are its parameters, in order of first appearance. It may have 64 KiB of text, 128 levels,
    /// 4096 operations, and 32 variables and results together.
    pub fn parse(text: &str) -> Result<Op> {
        Op::parse_with(text, &[])
    }

    /// An expression that may also call `own` ops by name. They hide the catalog's functions, but not operators.
    pub fn parse_with(text: &str, own: &[Op]) -> Result<Op> {
        if let Some(op) = own.iter().find(|op| !op.1.are_default()) {
            let reason = "an expression takes it without `over` or `with_lengths`; write `axis=` in the call";
            return Err(OpError::misuse(op.name(), reason).into());
        }
        let own: Vec<op::Op> = own.iter().map(|op| op.0.clone()).collect();
        Ok(Op(kernsmith_codegen::text::parse(text, rows::text_functions(), &own)?, rows::Options::default()))
    }

    /// The function's name, or the expression.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The name of each argument that a launch takes.
    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        let declared = self.0.signature().arguments().map(|parameter| parameter.name.as_str());
        declared.chain(self.1.has_lengths.then_some(rows::LENGTHS))
    }

    /// How many results it has.
    pub fn result_count(&self) -> usize {
        self.0.signature().results.len()
    }

    /// Whether it is a [row op](crate::rows), or an expression that calls one.
    #[inline]
    pub fn is_rowwise(&self) -> bool {
        self.0.is_rowwise()
    }

    /// Whether the argument of this name is a `Row`, and not a scalar or an element.
    pub fn takes_row(&self, parameter: &str) -> bool {
        let signature = self.0.signature();
        let slot = signature.parameters.iter().position(|known| known.name == parameter);
        slot.is_some_and(|slot| signature.rows.contains(slot))
    }

    /// The same row op along these axes, and not along the last. A row runs through them in row-major order.
    #[must_use]
    pub fn over<N>(&self, axes: impl Axes<N>) -> Op {
        Op(self.0.clone(), self.1.clone().over(axes.list()))
    }

    /// The same row op with one more argument, which has each row's length. See [`rows::Lazy::lengths`].
    #[must_use]
    pub fn with_lengths(&self) -> Op {
        Op(self.0.clone(), self.1.clone().with_lengths())
    }

    /// The dtypes that the first type parameter admits, or the first operand's if there is none.
    pub fn dtypes(&self) -> Vec<DType> {
        let signature = self.0.signature();
        let first = signature
            .arguments()
            .map(|parameter| parameter.ty)
            .chain(signature.results.iter().copied())
            .take(1);
        signature.generics.first().map_or_else(
            || first.filter_map(|ty| ty.resolve(&[])).collect(),
            |(_, bound)| bound.iter().collect(),
        )
    }

    /// The same op with all its type parameters stated, for those that no argument settles.
    pub fn with_types(&self, types: impl AsRef<[DType]>) -> Result<Op> {
        Ok(Op(self.0.with_types(types.as_ref())?, self.1.clone()))
    }

    /// Runs the op, and returns each result in a new tensor.
    pub fn call<'a>(&self, mut args: impl AsMut<[Arg<'a>]>) -> Result<Vec<Tensor>> {
        self.run_allocating(args.as_mut())
    }

    /// Runs the op on its arguments followed by an output for each result. It allocates nothing.
    #[inline]
    pub fn run<'a>(&self, mut args: impl AsMut<[Arg<'a>]>) -> Result<()> {
        self.run_borrowed(args.as_mut())
    }

    /// Runs the op, and overwrites its first argument with the result.
    #[inline]
    pub fn assign<'a>(&self, mut args: impl AsMut<[Arg<'a>]>) -> Result<()> {
        self.run_assigning(args.as_mut())
    }

    /// What [`Op::run`] would do, as a job like any family's.
    pub fn job<'a>(&self, args: impl Into<Vec<Arg<'a>>>) -> Job<'a, Op> {
        Job::new(self.clone(), args)
    }

    /// The op for arguments of these dtypes, as a [family](crate::family) splices it into a kernel of its own.
    pub fn program(&self, arguments: &[DType]) -> Result<&Program> {
        Ok(self.program_giving(arguments, &[])?)
    }

    /// The same, where `results` may settle and check the results' dtypes.
    #[inline]
    pub(crate) fn program_giving(&self, arguments: &[DType], results: &[DType]) -> Result<&Program, OpError> {
        self.1.check(self)?;
        self.0.program(arguments, results)
    }

    /// The op's results as the input of a reduction or of `quantize`, which computes them as it goes.
    pub fn lazy<'a>(&self, args: impl IntoIterator<Item = Arg<'a>>) -> Lazy<'a> {
        crate::reduce::lazy::lazy(self.clone(), args)
    }
}

/// The signature, such as `add<T>(a: T, b: T) -> T`, or the expression.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Op({self})")
    }
}

/// A declared op, for the macro's launchers.
#[inline]
pub fn op(definition: &'static Definition, types: &[DType], consts: &[i128]) -> Op {
    Op(op::Op::new(definition, types, consts), rows::Options::default())
}

/// The results of [`Op::call`] as an array, for the macro's launchers.
pub fn counted<const RESULTS: usize>(called: Result<Vec<Tensor>>) -> Result<[Tensor; RESULTS]> {
    called?.try_into().map_err(|_| OpError::misuse("an op", "it has another number of results").into())
}
