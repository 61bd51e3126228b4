use super::MAX_RANK;
use crate::dtype::DType;

/// What is wrong with a shape, a view, or the way that operands lie in memory.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// A shape has more axes than the limit.
    #[error("rank {rank} is over the limit of {MAX_RANK}")]
    #[non_exhaustive]
    RankTooHigh {
        /// How many it has.
        rank: usize,
    },

    /// A list that needs an entry for each axis has another length.
    #[error("{found} strides or axes were given for rank {rank}")]
    #[non_exhaustive]
    RankMismatch {
        /// How many axes there are.
        rank: usize,
        /// How many entries.
        found: usize,
    },

    /// The count of elements, or the span that they reach, is more than can be addressed.
    #[error("the shape {shape:?} and its strides reach more elements than can be addressed")]
    #[non_exhaustive]
    TooLarge {
        /// The sizes.
        shape: Vec<usize>,
    },

    /// Negative strides lead to before the buffer's first element.
    #[error("the view reaches {elements} elements before its buffer's start")]
    #[non_exhaustive]
    BeforeStart {
        /// How far.
        elements: usize,
    },

    /// A view reaches past its buffer's last element.
    #[error("the view reaches past its buffer's end: it needs {needed} elements, and there are {available}")]
    #[non_exhaustive]
    PastEnd {
        /// The elements that it reaches.
        needed: usize,
        /// The elements that the buffer has.
        available: usize,
    },

    /// A view's new layout might reach an element that its old one does not.
    #[error(
        "the layout might reach outside the view that it came from: shape {shape:?}, strides {strides:?}, offset {offset} from the buffer's start"
    )]
    #[non_exhaustive]
    OutsideView {
        /// Its sizes.
        shape: Vec<usize>,
        /// Its strides, in elements.
        strides: Vec<isize>,
        /// The position of its first element in the buffer.
        offset: usize,
    },

    /// A shape holds another number of elements than were given.
    #[error("the shape {shape:?} does not hold exactly {elements} elements")]
    #[non_exhaustive]
    WrongLength {
        /// The sizes.
        shape: Vec<usize>,
        /// How many were given.
        elements: usize,
    },

    /// Some bytes end inside an element.
    #[error("{bytes} bytes are not a whole number of {dtype} elements")]
    #[non_exhaustive]
    PartialElement {
        /// How many there are.
        bytes: usize,
        /// The elements' type.
        dtype: DType,
    },

    /// Two shapes do not broadcast together.
    #[error("the shapes {left:?} and {right:?} do not broadcast")]
    #[non_exhaustive]
    Broadcast {
        /// One of them.
        left: Vec<usize>,
        /// The other.
        right: Vec<usize>,
    },

    /// An output, or the operands of a plan, have another shape than the one needed.
    #[error("the shape is {found:?} where {expected:?} is needed")]
    #[non_exhaustive]
    WrongShape {
        /// The one that is needed.
        expected: Vec<usize>,
        /// The one that it has.
        found: Vec<usize>,
    },

    /// Two elements of a mutable view might be the same memory.
    #[error("the output might overlap itself: shape {shape:?}, strides {strides:?}")]
    #[non_exhaustive]
    SelfOverlap {
        /// Its sizes.
        shape: Vec<usize>,
        /// Its strides, in elements.
        strides: Vec<isize>,
    },

    /// An output shares memory with another operand, without being exactly an input.
    #[error("the output `{output}` might overlap `{other}`; write to other memory")]
    #[non_exhaustive]
    Overlap {
        /// The output's name.
        output: String,
        /// The other's name.
        other: String,
    },

    /// An axis is not below the rank.
    #[error("there is no axis {axis} in rank {rank}")]
    #[non_exhaustive]
    NoSuchAxis {
        /// The axis.
        axis: usize,
        /// How many there are.
        rank: usize,
    },

    /// A negative axis counts back past the first.
    #[error("there is no axis {axis} in rank {rank}")]
    #[non_exhaustive]
    NoSuchAxisFromEnd {
        /// The axis.
        axis: isize,
        /// How many there are.
        rank: usize,
    },

    /// An axis that is to be dropped has another size than 1.
    #[error("axis {axis} has size {size}, and only an axis of size 1 can be squeezed out")]
    #[non_exhaustive]
    NotSqueezable {
        /// Which one.
        axis: usize,
        /// Its size.
        size: usize,
    },

    /// An axis is named twice.
    #[error("axis {axis} is given twice")]
    #[non_exhaustive]
    RepeatedAxis {
        /// Which one.
        axis: usize,
    },

    /// A slice is not within its axis.
    #[error("{start}..{end} is not within an axis of size {size}")]
    #[non_exhaustive]
    BadSlice {
        /// Its first position.
        start: usize,
        /// The position after its last.
        end: usize,
        /// The axis's size.
        size: usize,
    },

    /// A step is zero.
    #[error("a step cannot be zero")]
    ZeroStep,

    /// A new shape would join axes that do not run on from each other in memory.
    #[error("the axes that this shape joins are not contiguous; copy the view first, with `to_tensor`")]
    NotContiguous,

    /// A reduction that has no identity meets an axis of size zero.
    #[error("{reduction} of no elements has no value")]
    #[non_exhaustive]
    EmptyReduction {
        /// Its name.
        reduction: String,
    },
}

#[doc(hidden)]
impl LayoutError {
    pub fn wrong_length(shape: &[usize], elements: usize) -> LayoutError {
        LayoutError::WrongLength { shape: shape.to_vec(), elements }
    }

    pub fn check_bytes(shape: &[usize], dtype: DType, bytes: usize) -> Result<(), LayoutError> {
        match bytes / dtype.size() {
            _ if !bytes.is_multiple_of(dtype.size()) => Err(LayoutError::PartialElement { bytes, dtype }),
            elements if elements == shape.iter().product::<usize>() => Ok(()),
            elements => Err(LayoutError::wrong_length(shape, elements)),
        }
    }

    pub fn empty_reduction(reduction: &str) -> LayoutError {
        LayoutError::EmptyReduction { reduction: reduction.to_owned() }
    }

    #[inline]
    pub fn check_shape(expected: &[usize], found: &[usize]) -> Result<(), LayoutError> {
        if expected.iter().eq(found) { Ok(()) } else { Err(LayoutError::wrong_shape(expected, found)) }
    }

    #[cold]
    fn wrong_shape(expected: &[usize], found: &[usize]) -> LayoutError {
        LayoutError::WrongShape { expected: expected.to_vec(), found: found.to_vec() }
    }

    #[inline]
    pub fn check_length(needed: usize, available: usize) -> Result<(), LayoutError> {
        if needed <= available { Ok(()) } else { Err(LayoutError::PastEnd { needed, available }) }
    }
}
