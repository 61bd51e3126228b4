//! NumPy 2's type promotion (NEP 50), extended to bf16 and FP8.

use crate::dtype::{DType, DTypes, Kind};

/// A term's dtype. A weak one belongs to a plain number, and yields to any operand of its kind.
#[derive(Clone, Copy)]
pub(super) struct Typed {
    pub dtype: DType,
    pub weak: bool,
}

/// Whether NumPy counts the conversion as safe.
fn can_cast_safely(from: DType, to: DType) -> bool {
    let from_size = from.real_part().size();
    let to_size = to.real_part().size();
    match (from.kind(), to.kind()) {
        _ if from == to => true,
        (from_kind, to_kind) if from_kind > to_kind => false,
        // Nothing lands in FP8 or bf16 unless an operand has that dtype.
        _ if matches!(to, DType::E4M3 | DType::E5M2 | DType::BF16) => false,
        (Kind::Bool, _) => true,
        (Kind::Unsigned | Kind::Signed, Kind::Float | Kind::Complex) => {
            to_size > from_size || to_size == DType::F64.size()
        }
        (Kind::Float, Kind::Complex) => to_size >= from_size,
        _ => to_size > from_size,
    }
}

/// The first dtype of `bound` that can hold all of `dtypes`.
pub(super) fn first_holding(dtypes: &[DType], bound: DTypes) -> Option<DType> {
    // A narrow float that is present may take in bools and narrower types.
    let absorbs = |to: DType, from: DType| {
        to.kind() == Kind::Float
            && dtypes.contains(&to)
            && (from == DType::Bool || from.size() < to.size())
            && from.kind() < Kind::Complex
    };
    bound.iter().find(|&to| dtypes.iter().all(|&from| can_cast_safely(from, to) || absorbs(to, from)))
}

/// The dtype that operands meet in, as `numpy.result_type` gives it.
pub(super) fn result_type(operands: &[Typed]) -> Option<DType> {
    let promote = |weak: bool| {
        let dtypes: Vec<DType> =
            operands.iter().filter(|typed| typed.weak == weak).map(|typed| typed.dtype).collect();
        first_holding(&dtypes, DTypes::all()).filter(|_| !dtypes.is_empty())
    };
    let rank = |dtype: DType| if dtype.kind() == Kind::Unsigned { Kind::Signed } else { dtype.kind() };
    match (promote(false), promote(true)) {
        (Some(strong), Some(weak)) if rank(weak) <= rank(strong) => Some(strong),
        (Some(strong), Some(_)) if strong.kind() == Kind::Float => {
            first_holding(&[strong, DType::C32], DTypes::all())
        }
        (strong, weak) => weak.or(strong),
    }
}

/// Whether a term may be passed where exactly `to` is needed. As in NumPy, anything has a truth value.
pub(super) fn converts(from: Typed, to: DType) -> bool {
    to == DType::Bool || result_type(&[from, Typed { dtype: to, weak: false }]) == Some(to)
}
