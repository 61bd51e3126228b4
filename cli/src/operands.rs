//! Ops and operands as the command line names them, to plan with when there is no data.

use kernsmith::{Arg, DType, Error, Layout, Op, OpError, Result, Scalar, catalog};

/// A catalog op by its bare name, or else an expression.
pub fn op_named(text: &str) -> Result<Op> {
    catalog::find(text.trim()).cloned().map_or_else(|| Op::parse(text), Ok)
}

/// `dtype` for each argument, except those whose type the op fixes, such as the condition of `select`.
pub fn argument_dtypes(op: &Op, dtype: DType) -> Result<Vec<DType>> {
    let mut dtypes = vec![dtype; op.parameters().count()];
    let layout = Layout::contiguous([1])?;
    for (position, name) in op.parameters().enumerate() {
        if let Err(Error::Op(OpError::MismatchedDType { operand, expected, .. })) =
            op.plan(alike(op, &dtypes, layout)?)
            && operand == name
        {
            dtypes[position] = expected;
        }
    }
    Ok(dtypes)
}

/// An operand of each dtype, all in one contiguous layout. A row op's scalars lack its last axis, and those that are
/// floats, such as an epsilon, are plain numbers.
pub fn alike(op: &Op, dtypes: &[DType], layout: Layout) -> Result<Vec<Arg<'static>>> {
    let operand = |(name, &dtype): (&str, &DType)| match layout.shape().split_last() {
        Some(_) if !op.is_rowwise() || op.takes_row(name) => Ok(Arg::described(dtype, layout)),
        Some(_) if matches!(dtype, DType::F32 | DType::F64) => Ok(Scalar::from(0).cast(dtype).into()),
        Some((_, rest)) => Ok(Arg::described(dtype, Layout::contiguous(rest)?)),
        None => Ok(Arg::described(dtype, layout)),
    };
    op.parameters().zip(dtypes).map(operand).collect()
}
