//! The steps of a call that may take several kernels, and the arrays between them.
//!
//! An expression with row ops, sorts or takes has one, and so has every derivative. The gradient of each kind of step is
//! again made of steps, so a schedule can be derived any number of times.

mod framing;
mod gradients;
mod kernels;

use std::ops::Index;

pub use framing::Framing;

use crate::dtype::DType;
use crate::layout::Shape;
use crate::op::{Op, Program};
use crate::rows::Frame;

/// A position in [`Schedule::arrays`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(pub usize);

/// Each array is written once, by one step.
#[allow(missing_docs)]
pub struct Schedule<'a> {
    pub arrays: Vec<Array>,
    pub steps: Vec<Step<'a>>,
    basics: &'a Basics,
}

/// The ops that gradients are put together with.
pub struct Basics {
    /// `<A, T>(a: A) -> T`
    pub cast: Op,
    /// `<A, B, T>(a: A, b: B) -> T`
    pub plus: Op,
    /// `(#[index] position: u64) -> u64`
    pub position: Op,
}

#[derive(Clone)]
#[allow(missing_docs)]
pub struct Array {
    pub dtype: DType,
    pub shape: Shape,
    /// Its value, if it is a plain number that the schedule itself supplies.
    pub number: Option<u8>,
}

/// An axis of `None` is that of the flattened source.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Step<'a> {
    Kernel(Kernel<'a>),
    Sort {
        gives_positions: bool,
        axis: Option<usize>,
        source: ArrayId,
        result: ArrayId,
    },
    Take {
        is_along: bool,
        axis: Option<usize>,
        source: ArrayId,
        indices: ArrayId,
        result: ArrayId,
    },
    /// Adds each of some values to zeros, where a take by their indices would read. The `terms` are indices and values.
    Scatter {
        is_along: bool,
        axis: usize,
        terms: Vec<[ArrayId; 2]>,
        result: ArrayId,
    },
    /// The same elements in another shape. It moves nothing, so its result cannot be a call's.
    Reshape {
        source: ArrayId,
        result: ArrayId,
    },
}

/// A launch of an op. An output that is smaller than the frame gets the sum over the axes that it lacks.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Kernel<'a> {
    pub program: &'a Program,
    pub frame: Frame,
    /// One for each argument.
    pub inputs: Vec<Use>,
    /// One for each slot that is written.
    pub outputs: Vec<Use>,
    pub lengths: Option<ArrayId>,
    /// How many of the frame's first axes the op knows nothing of, so that an `#[index]` leaves them out.
    pub hidden_axes: usize,
}

/// An array as a kernel sees it.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Use {
    pub array: ArrayId,
    pub framing: Framing,
}

impl<'a> Kernel<'a> {
    /// One with no lengths and no hidden axes.
    pub fn new(program: &'a Program, frame: Frame, inputs: Vec<Use>, outputs: Vec<Use>) -> Kernel<'a> {
        Kernel { program, frame, inputs, outputs, lengths: None, hidden_axes: 0 }
    }

    /// How a declared op sees the array of a slot.
    pub fn framing_of(program: &Program, slot: usize) -> Framing {
        if program.is_row(slot) { Framing::Aligned } else { Framing::Reduced }
    }

    /// Whether an array of this shape is broadcast in a slot, so that it is a sum if it is written there.
    pub fn broadcasts(&self, slot: usize, shape: &[usize]) -> bool {
        shape.iter().product::<usize>()
            != self.frame.shape_of(self.program.is_row(slot)).iter().product::<usize>()
    }
}

impl<'a> Schedule<'a> {
    /// One with no arrays yet.
    pub fn new(basics: &'a Basics) -> Schedule<'a> {
        Schedule { arrays: vec![], steps: vec![], basics }
    }

    /// An argument, or what a step is about to write.
    pub fn add_array(&mut self, dtype: DType, shape: Shape) -> ArrayId {
        self.arrays.push(Array { dtype, shape, number: None });
        ArrayId(self.arrays.len() - 1)
    }

    pub(crate) fn add_number(&mut self, value: u8, dtype: DType) -> ArrayId {
        self.arrays.push(Array { dtype, shape: Shape::new(), number: Some(value) });
        ArrayId(self.arrays.len() - 1)
    }

    /// Drops the steps that these arrays do not need. A derivative computes most of its op's values anew.
    pub fn keep_only(&mut self, results: &[ArrayId]) {
        let mut are_needed = vec![false; self.arrays.len()];
        results.iter().for_each(|result| are_needed[result.0] = true);
        self.steps.reverse();
        self.steps.retain(|step| {
            let is_needed = step.outputs().iter().any(|output| are_needed[output.0]);
            step.inputs().iter().for_each(|input| are_needed[input.0] |= is_needed);
            is_needed
        });
        self.steps.reverse();
    }
}

impl Step<'_> {
    fn inputs(&self) -> Vec<ArrayId> {
        match self {
            Step::Kernel(kernel) => {
                kernel.inputs.iter().map(|input| input.array).chain(kernel.lengths).collect()
            }
            Step::Sort { source, .. } | Step::Reshape { source, .. } => vec![*source],
            Step::Take { source, indices, .. } => vec![*source, *indices],
            Step::Scatter { terms, .. } => terms.concat(),
        }
    }

    /// The arrays that it writes.
    pub fn outputs(&self) -> Vec<ArrayId> {
        match self {
            Step::Kernel(kernel) => kernel.outputs.iter().map(|output| output.array).collect(),
            Step::Sort { result, .. }
            | Step::Take { result, .. }
            | Step::Scatter { result, .. }
            | Step::Reshape { result, .. } => vec![*result],
        }
    }
}

impl Index<ArrayId> for Schedule<'_> {
    type Output = Array;

    fn index(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0]
    }
}
