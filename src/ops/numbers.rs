//! Numbers that come with no dtype, as Python's do.

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::op::signature::{SlotSet, Type};

use super::Op;
use crate::{Arg, DType, OpError, Result};

impl Op {
    /// Takes the plain numbers among `args` as a language with one integer and one float would mean them, whatever
    /// their dtypes. It converts each, and gives the op to call with them.
    ///
    /// For a declared op, a number gets its parameter's dtype. In an expression it yields to the operands that it meets, as a
    /// number in the text does.
    ///
    /// ```
    /// use kernsmith::{DType, Device, Op, f16};
    ///
    /// let x = Device::best()?.upload(&[f16::ONE], [1])?;
    /// let mut args = [(&x).into(), 0.5f64.into()];
    /// let y = Op::parse("x * scale")?.adapt_numbers(&mut args)?.call(args)?.remove(0);
    /// assert_eq!(y.dtype(), DType::F16);
    /// # Ok::<(), kernsmith::Error>(())
    /// ```
    pub fn adapt_numbers(&self, args: &mut [Arg]) -> Result<Op> {
        let signature = self.0.signature();
        let root = self.0.as_derivative().map_or(&self.0, |derivative| derivative.root());
        let mut weak = SlotSet::default();
        for (position, parameter) in signature.arguments().enumerate().take(args.len()) {
            let Some(number) = args[position].number() else { continue };
            let own = number.dtype();
            let dtype = match parameter.ty {
                _ if root.is_text() && position < root.signature().parameters.len() => {
                    if own != DType::Bool {
                        weak.insert(position);
                    }
                    widest(own)
                }
                ty => ty
                    .resolve(root.stated_types())
                    .or_else(|| self.dtype_beside(ty, args))
                    .unwrap_or(own)
                    .compute(),
            };
            if Kind::of(own).max(Kind::Signed) > Kind::of(dtype).max(Kind::Signed) {
                OpError::check_dtype(self.name(), &parameter.name, dtype, own)?;
            }
            number.integer().map_or(Ok(()), |value| OpError::check_range(value, dtype))?;
            args[position] = number.cast(dtype).into();
        }
        Ok(if weak.is_empty() { self.clone() } else { Op(self.0.with_weak(weak)?, self.1.clone()) })
    }

    /// The dtype that the arguments in memory give a type. That of an expression's result is taken for their widest float.
    fn dtype_beside(&self, ty: Type, args: &[Arg]) -> Option<DType> {
        let parameters = self.0.signature().arguments().zip(args).filter(|(_, arg)| arg.layout().is_some());
        let mut dtypes = parameters.map(|(parameter, arg)| (parameter.ty, arg.dtype()));
        match ty {
            _ if self.0.is_text() => {
                dtypes.map(|(_, dtype)| dtype).filter(|own| own.is_inexact()).max_by_key(|own| own.size())
            }
            Type::Derived(projection, generic) => {
                Some(projection.apply(self.dtype_beside(Type::Generic(generic), args)?))
            }
            _ => dtypes.find(|&(own, _)| own == ty).map(|(_, dtype)| dtype),
        }
    }

    /// The dtype of the argument at this position, if the op was declared with one.
    pub fn fixed_dtype(&self, position: usize) -> Option<DType> {
        self.0.signature().arguments().nth(position)?.ty.resolve(self.0.stated_types())
    }
}

fn widest(dtype: DType) -> DType {
    match Kind::of(dtype) {
        Kind::Bool => dtype,
        Kind::Unsigned | Kind::Signed => DType::I64,
        Kind::Float => DType::F64,
        Kind::Complex => DType::C64,
    }
}
