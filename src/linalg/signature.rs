//! What the routines share in naming and checking their operands.

use kernsmith_codegen::linalg::{Batch, Operands};
use kernsmith_codegen::op::signature::Role;
use smallvec::SmallVec;

use crate::OpError;

/// A routine's name, and its operands as its function has them.
pub(super) type Signature = (&'static str, &'static [(&'static str, Role)]);

/// The operands of one call.
pub(super) type NamedRoles = SmallVec<[(&'static str, Role); 8]>;

/// Requires `vector` to have a number for each element of `a`'s diagonal.
pub(super) fn check_length(call: &Operands, position: usize, vector: Batch, a: Batch) -> Result<(), OpError> {
    let count = a.rows.min(a.columns);
    call.require(position, vector.rows == count, || format!("have {count} numbers for each matrix"))
}
