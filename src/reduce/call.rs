//! A reduction without its memory.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::MAX_RANK;

use super::combine::Combine;
use crate::Op;

/// The family of reductions. Its operands are the inputs, and then the outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(super) map: Option<Op>,
    pub(super) combine: Combine,
    /// Room for one too many, which is then sure to be refused.
    pub(super) axes: Option<ArrayVec<usize, { MAX_RANK + 1 }>>,
    pub(super) keep_dims: bool,
    pub(super) ddof: Option<usize>,
    /// An option that was given twice, which is refused.
    pub(super) repeated: Option<&'static str>,
}
