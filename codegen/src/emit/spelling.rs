//! How C++ says each intrinsic.

use crate::dtype::{DType, Kind};
use crate::ir::Intrinsic;

pub(super) enum Spelling {
    Infix(&'static str),
    Negation,
    /// The prelude's function of the intrinsic's name.
    Function {
        namespace: &'static str,
        header: &'static str,
    },
}

impl Spelling {
    pub fn of(intrinsic: Intrinsic, own: DType) -> Spelling {
        match (intrinsic, own.kind()) {
            (Intrinsic::Eq, _) => Spelling::Infix("=="),
            (Intrinsic::Ne, _) => Spelling::Infix("!="),
            (Intrinsic::Lt, _) => Spelling::Infix("<"),
            (Intrinsic::Le, _) => Spelling::Infix("<="),
            (Intrinsic::Gt, _) => Spelling::Infix(">"),
            (Intrinsic::Ge, _) => Spelling::Infix(">="),
            // C++'s own operators promote integers, and do not wrap.
            (_, Kind::Bool | Kind::Unsigned | Kind::Signed) => {
                Spelling::Function { namespace: "integer", header: "prelude/integer.cuh" }
            }
            (Intrinsic::Neg, _) => Spelling::Negation,
            (Intrinsic::Add, _) => Spelling::Infix("+"),
            (Intrinsic::Sub, _) => Spelling::Infix("-"),
            (Intrinsic::Div, _) => Spelling::Infix("/"),
            // The prelude's `*` on complex numbers can overflow on the way, and its `mul` cannot.
            (Intrinsic::Mul, Kind::Float) => Spelling::Infix("*"),
            (_, Kind::Float) => Spelling::Function { namespace: "real", header: "prelude/real.cuh" },
            (_, Kind::Complex) => Spelling::Function { namespace: "complex", header: "prelude/complex.cuh" },
        }
    }
}
