//! Decides which of a module's functions are inlined.
//!
//! A kernel has a copy of its op for each lane of each vector, and NVRTC takes a third of a second for nine copies
//! of one sine. So a large program calls its costly functions, and each is then compiled once.

use crate::dtype::{DType, Kind};
use crate::ir::{Body, Function, Intrinsic, Module, Operation, Primitive, Statement};

/// An estimate of how much code a function is with all that it calls inlined, in additions.
type Size = u64;

/// An instruction or two.
const SIMPLE: Size = 1;
/// An intrinsic that has a slow path, as a division does.
const BRANCHING: Size = 16;
/// A function of the maths library.
const LIBRARY: Size = 64;
/// A program up to this size is inlined whole.
const WHOLLY_INLINED: Size = 16 * LIBRARY;

/// For each function, whether it is inlined.
pub fn inlined(module: &Module) -> Vec<bool> {
    let mut sizes: Vec<Size> = vec![];
    for function in &module.functions {
        sizes.push(function_size(function, &sizes));
    }
    let whole = sizes.last().copied().unwrap_or(0);
    sizes.iter().map(|&size| whole <= WHOLLY_INLINED || size < BRANCHING).collect()
}

fn function_size(function: &Function, callee_sizes: &[Size]) -> Size {
    if let Body::Cuda { .. } = function.body {
        return SIMPLE;
    }
    let expressions = function.expressions.iter().map(|expression| match expression.operation {
        Operation::Cast { .. } | Operation::Lookup { .. } => SIMPLE,
        Operation::Intrinsic { intrinsic, own, .. } => intrinsic_size(intrinsic, own),
        Operation::Call { callee, .. } => callee_sizes[callee.0],
        _ => 0,
    });
    let statements = function.statements().map(|statement| match statement {
        Statement::Call { callee, .. } | Statement::Row { primitive: Primitive::Sweep(_, callee), .. } => {
            callee_sizes[callee.0]
        }
        _ => 0,
    });
    expressions.chain(statements).fold(0, Size::saturating_add)
}

fn intrinsic_size(intrinsic: Intrinsic, own: DType) -> Size {
    use Intrinsic::*;
    let is_complex = own.kind() == Kind::Complex;
    match intrinsic {
        Exp | Exp2 | ExpM1 | Ln | Log | Log2 | Log10 | Ln1p | Power | Cbrt | Hypot | Erf | Erfc => LIBRARY,
        Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Arg => LIBRARY,
        Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => LIBRARY,
        Rem | RemEuclid | DivEuclid => LIBRARY,
        Div | Recip | Sqrt | Norm if is_complex => LIBRARY,
        Mul if is_complex => BRANCHING,
        Div | DivCeil | Recip | Sqrt | Rsqrt | Pow | Powi | Nextafter => BRANCHING,
        _ => SIMPLE,
    }
}
