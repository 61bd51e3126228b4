//! What a caller may choose of a row op.

use kernsmith_codegen::layout::AxisList;

use crate::{LayoutError, Op, OpError};

/// The name of the argument that has each row's length.
pub const LENGTHS: &str = "lengths";

/// Choosing cannot fail, so a call does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// Few ops have any, and a small op is quick to make.
    axes: Option<Box<AxisList>>,
    pub has_lengths: bool,
    repeated: Option<&'static str>,
}

impl Options {
    #[inline]
    pub fn are_default(&self) -> bool {
        self.axes.is_none() && !self.has_lengths
    }

    pub fn over(self, axes: AxisList) -> Options {
        let repeated = self.repeated.or(self.axes.map(|_| "over"));
        Options { axes: Some(Box::new(axes)), repeated, ..self }
    }

    pub fn with_lengths(self) -> Options {
        Options { has_lengths: true, repeated: self.repeated.or(self.has_lengths.then_some(LENGTHS)), ..self }
    }

    pub fn check(&self, op: &Op) -> Result<(), OpError> {
        let refusal = match self.repeated {
            Some(option) => return Err(OpError::repeated(op.name(), option)),
            None if self.are_default() => return Ok(()),
            None if !op.is_rowwise() => "it is elementwise, and only a row op has axes or lengths",
            None if op.0.is_text() => {
                "an expression takes no `over` or `with_lengths`; write `axis=` in its calls"
            }
            None => return Ok(()),
        };
        Err(OpError::misuse(op.name(), refusal))
    }

    /// As bits, for rows of this rank.
    pub fn axes(&self, rank: usize) -> Result<u8, LayoutError> {
        self.axes.as_deref().unwrap_or(&AxisList::of(&[rank.saturating_sub(1)])).bits(rank)
    }
}
