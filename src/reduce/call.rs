//! A reduction without its memory.

use kernsmith_codegen::layout::AxisList;

use super::combine::Combine;
use crate::Op;
use crate::many::Lists;

/// The family of reductions. Its operands are the inputs, and then the outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(super) map: Option<Op>,
    /// How the inputs are listed, if the map is over lists of tensors.
    pub(super) lists: Option<Box<Lists>>,
    pub(super) combine: Combine,
    pub(super) axes: Option<AxisList>,
    pub(super) keep_dims: bool,
    pub(super) ddof: Option<usize>,
    /// An option that was given twice, which is refused.
    pub(super) repeated: Option<&'static str>,
}

impl Call {
    /// Over all axes.
    pub(super) fn new(map: Option<Op>, combine: Combine) -> Call {
        Call { map, lists: None, combine, axes: None, keep_dims: false, ddof: None, repeated: None }
    }

    pub(crate) fn sum(map: Option<Op>) -> Call {
        Call::new(map, Combine::sum().named("sum"))
    }
}
