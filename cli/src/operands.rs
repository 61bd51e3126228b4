//! Ops and operands as the command line names them, to plan with when there is no data.

use kernsmith::{Arg, DType, Error, Layout, Op, OpError, Result, catalog};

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
            op.plan(described(&dtypes, &[layout]))
            && operand == name
        {
            dtypes[position] = expected;
        }
    }
    Ok(dtypes)
}

/// An operand of each dtype. One layout may serve them all.
pub fn described(dtypes: &[DType], layouts: &[Layout]) -> Vec<Arg<'static>> {
    dtypes.iter().zip(layouts.iter().cycle()).map(|(&dtype, &layout)| Arg::described(dtype, layout)).collect()
}
