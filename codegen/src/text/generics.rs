//! Chooses the dtypes that a call in an expression is made with.

use super::Rule;
use super::lower::Lowered;
use super::promote::{Typed, first_holding, result_type};
use crate::dtype::{DType, Kind};
use crate::op::signature::Type;
use crate::op::{Op, OpError};

/// The dtype that one of an op's type parameters takes for these arguments.
pub(super) fn infer_generic(
    op: &Op,
    generic: usize,
    rule: Rule,
    arguments: &[Lowered],
) -> Result<DType, OpError> {
    if let Some(&stated) = op.stated_types().get(generic) {
        return Ok(stated);
    }
    let signature = op.signature();
    let (name, bound) = &signature.generics[generic];
    let sharing = signature
        .parameters
        .iter()
        .zip(arguments)
        .filter(|(parameter, _)| parameter.ty == Type::Generic(generic));
    let sharing: Vec<&Lowered> = sharing.map(|(_, argument)| argument).collect();
    let promote = |typed: &dyn Fn(&Lowered) -> Typed| {
        result_type(&sharing.iter().map(|&argument| typed(argument)).collect::<Vec<_>>()).ok_or_else(|| {
            OpError::misuse(
                op.name(),
                format!("no argument settles `{name}`; to convert, call a dtype, as in `f32(x)`"),
            )
        })
    };
    let if_all_yield = promote(&|argument| argument.typed)?;
    let promoted = promote(&|argument| argument.typed_beside(if_all_yield))?;
    let is_past_f32 =
        || promoted.compute() == DType::F32 && sharing.iter().any(|term| term.escapes(DType::F32));
    let found = match rule {
        Rule::TrueDivide if promoted.kind() < Kind::Float => DType::F64,
        Rule::Compare(_) if is_past_f32() => DType::F64,
        _ => promoted,
    };
    first_holding(&[found], *bound).ok_or_else(|| OpError::UnsupportedDType {
        op: op.name().to_owned(),
        found,
        supported: bound.iter().collect(),
    })
}
