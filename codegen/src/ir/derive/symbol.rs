//! Arithmetic on the values of a graph, so that a rule reads as its formula does.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use crate::dtype::{DType, Kind};
use crate::ir::graph::{Action, Builder, ValueId};
use crate::ir::{Intrinsic, Term};
use crate::value::Exact;

/// A value of a graph. Each operation on it adds a step.
#[derive(Clone, Copy)]
pub(super) struct Symbol<'g> {
    pub builder: &'g RefCell<Builder>,
    pub id: ValueId,
}

/// A symbol, or a number that takes the dtype of the one that it meets.
pub(super) trait Operand<'g> {
    fn meeting(self, other: Symbol<'g>) -> Symbol<'g>;
}

impl<'g> Operand<'g> for Symbol<'g> {
    fn meeting(self, _: Symbol<'g>) -> Symbol<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn meeting(self, other: Symbol<'g>) -> Symbol<'g> {
        other.constant(self)
    }
}

impl<'g> Symbol<'g> {
    /// Another value of the same graph.
    pub fn beside(self, id: ValueId) -> Symbol<'g> {
        Symbol { id, ..self }
    }

    /// A table's is that of its elements.
    pub fn dtype(self) -> DType {
        self.builder.borrow().graph[self.id].dtype.compute()
    }

    pub fn is_complex(self) -> bool {
        self.dtype().kind() == Kind::Complex
    }

    /// Whether each element of the row has its own.
    pub fn varies(self) -> bool {
        self.builder.borrow().graph[self.id].varies
    }

    /// A step of the same graph.
    pub fn step(self, action: Action, inputs: &[Symbol<'g>], dtypes: &[DType]) -> Vec<Symbol<'g>> {
        let inputs: Vec<ValueId> = inputs.iter().map(|input| input.id).collect();
        let outputs = self.builder.borrow_mut().step(action, &inputs, dtypes);
        outputs.into_iter().map(|output| self.beside(output)).collect()
    }

    pub fn exact(self, value: Exact, dtype: DType) -> Symbol<'g> {
        self.beside(self.builder.borrow_mut().constant(value.converted(dtype), dtype))
    }

    /// A number of the same dtype.
    pub fn constant(self, value: f64) -> Symbol<'g> {
        let dtype = self.dtype();
        self.exact(
            if dtype.is_inexact() { Exact::Float(value) } else { Exact::Integer(value as i128) },
            dtype,
        )
    }

    pub fn boolean(self, value: bool) -> Symbol<'g> {
        self.exact(Exact::Integer(value.into()), DType::Bool)
    }

    /// The directions in which it can change: 1, and for a complex number i.
    pub fn units(self) -> Vec<Symbol<'g>> {
        let imaginary = self.is_complex().then(|| self.exact(Exact::Complex(0.0, 1.0), self.dtype()));
        [self.constant(1.0)].into_iter().chain(imaginary).collect()
    }

    /// How far it reaches in each of those.
    pub fn parts(self) -> Vec<Symbol<'g>> {
        if self.is_complex() {
            vec![self.apply(Intrinsic::Re), self.apply(Intrinsic::Im)]
        } else {
            vec![self]
        }
    }

    /// The number of this one's dtype that has these parts.
    pub fn with_parts(self, parts: &[Symbol<'g>]) -> Symbol<'g> {
        let dtype = self.dtype();
        let parts: Vec<Symbol> = parts.iter().map(|part| part.cast(dtype.real_part())).collect();
        match parts[..] {
            [real] => real,
            _ => self.step(Action::Intrinsic(Intrinsic::FromParts, dtype), &parts, &[dtype])[0],
        }
    }

    /// A complex number loses its imaginary part to a real dtype.
    pub fn cast(self, to: DType) -> Symbol<'g> {
        if self.dtype() == to { self } else { self.step(Action::Cast(to), &[self], &[to])[0] }
    }

    pub fn conjugate(self) -> Symbol<'g> {
        if self.is_complex() { self.apply(Intrinsic::Conj) } else { self }
    }

    /// A method that takes nothing more.
    pub fn apply(self, intrinsic: Intrinsic) -> Symbol<'g> {
        self.method(intrinsic, &[self])
    }

    /// An operator, or a method that takes one more number.
    pub fn with(self, intrinsic: Intrinsic, other: impl Operand<'g>) -> Symbol<'g> {
        self.method(intrinsic, &[self, other.meeting(self)])
    }

    fn method(self, intrinsic: Intrinsic, operands: &[Symbol<'g>]) -> Symbol<'g> {
        let own = self.dtype();
        let result = match intrinsic.result() {
            Term::Known(dtype) => dtype,
            Term::Real => own.real_part(),
            _ => own,
        };
        self.step(Action::Intrinsic(intrinsic, own), operands, &[result])[0]
    }

    pub fn equals(self, other: impl Operand<'g>) -> Symbol<'g> {
        self.with(Intrinsic::Eq, other)
    }

    pub fn is_under(self, other: impl Operand<'g>) -> Symbol<'g> {
        self.with(Intrinsic::Lt, other)
    }

    pub fn is_at_most(self, other: impl Operand<'g>) -> Symbol<'g> {
        self.with(Intrinsic::Le, other)
    }

    /// Itself where the condition holds, and elsewhere the other.
    pub fn or_else(self, condition: Symbol<'g>, other: impl Operand<'g>) -> Symbol<'g> {
        let other = other.meeting(self);
        self.beside(self.builder.borrow_mut().select(condition.id, self.id, other.id))
    }

    /// Itself where the condition holds, and elsewhere zero.
    pub fn only_if(self, condition: Symbol<'g>) -> Symbol<'g> {
        self.or_else(condition, 0.0)
    }

    /// A multiple of `factors`, which is zero if they all are, although infinity times zero is NaN.
    ///
    /// It changes only a NaN, so that it has a right derivative of its own at zero.
    pub fn vanishing_with(self, factors: &[Symbol<'g>]) -> Symbol<'g> {
        let vanishes =
            factors.iter().fold(self.apply(Intrinsic::IsNan), |so_far, factor| so_far & factor.equals(0.0));
        self.constant(0.0).or_else(vanishes, self)
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident;)*) => {$(
        impl<'g, Other: Operand<'g>> $operator<Other> for Symbol<'g> {
            type Output = Symbol<'g>;

            fn $method(self, other: Other) -> Symbol<'g> {
                self.with(Intrinsic::$operator, other)
            }
        }

        impl<'g> $operator<Symbol<'g>> for f64 {
            type Output = Symbol<'g>;

            fn $method(self, other: Symbol<'g>) -> Symbol<'g> {
                other.constant(self).with(Intrinsic::$operator, other)
            }
        }
    )*};
}

arithmetic! { Add add; Sub sub; Mul mul; Div div; }

impl<'g> Neg for Symbol<'g> {
    type Output = Symbol<'g>;

    fn neg(self) -> Symbol<'g> {
        self.apply(Intrinsic::Neg)
    }
}

impl<'g> Not for Symbol<'g> {
    type Output = Symbol<'g>;

    fn not(self) -> Symbol<'g> {
        self.boolean(false).or_else(self, self.boolean(true))
    }
}

impl<'g> BitAnd for Symbol<'g> {
    type Output = Symbol<'g>;

    fn bitand(self, other: Symbol<'g>) -> Symbol<'g> {
        other.or_else(self, self.boolean(false))
    }
}

impl<'g> BitOr for Symbol<'g> {
    type Output = Symbol<'g>;

    fn bitor(self, other: Symbol<'g>) -> Symbol<'g> {
        self.boolean(true).or_else(self, other)
    }
}
