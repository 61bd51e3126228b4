//! Reading and writing by indices that are on the device, and joining tensors.
//!
//! ```
//! use kernsmith::{Device, index};
//!
//! let device = Device::best()?;
//! let mut table = device.upload(&[0.0f32, 1.0, 10.0, 11.0, 20.0, 21.0], [3, 2])?;
//! let ids = device.upload(&[2i64, 0, 2], [3])?;
//! let rows = index::take(&table, &ids, 0).run()?;
//! assert_eq!(rows.to_vec()?, [20.0, 21.0, 0.0, 1.0, 20.0, 21.0]);
//!
//! index::index_add(&mut table, &ids, &rows, 0).run()?;
//! assert_eq!(table.to_vec()?, [0.0, 2.0, 10.0, 11.0, 60.0, 63.0]);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Indices have any integer dtype, and a negative one counts from the end. A bad one reads zeros and writes nothing,
//! and a later call or wait returns [`Error::BadIndex`](crate::Error::BadIndex).

mod concat;
mod operands;
mod scatter;
mod take;

use std::marker::PhantomData;

pub use concat::Concat;
use kernsmith_codegen::layout::Shape;
use kernsmith_runtime::memory::ElementOrDyn;
pub use scatter::Scatter;
pub use take::Take;

pub(crate) use self::operands::reshaped;
pub(crate) use self::scatter::Combining;
use self::sealed::Gathers;
use crate::family::{Family, Job, run_into_new};
use crate::{Arg, Axis, DType, Input, InputOr, Op, Output, Result, Tensor};

/// The slices of `x` at `indices` along an axis, as an embedding needs. The indices' axes take that axis's place.
pub fn take<'a, T>(
    x: impl Input<'a, T>,
    indices: impl Into<Arg<'a>>,
    axis: impl Axis,
) -> Gather<'a, T, Take> {
    Gather::new(Take { is_along: false, axis: Some(axis.signed()) }, vec![x.into(), indices.into()])
}

/// One element of `x` for each index, from that index's own line along an axis. The indices have the rank of `x`, and
/// the other axes broadcast.
pub fn take_along_axis<'a, T>(
    x: impl Input<'a, T>,
    indices: impl Into<Arg<'a>>,
    axis: impl Axis,
) -> Gather<'a, T, Take> {
    Gather::new(Take { is_along: true, axis: Some(axis.signed()) }, vec![x.into(), indices.into()])
}

/// The inputs one after another along an axis. Their other axes must be the same.
pub fn concat<'a, T>(
    inputs: impl IntoIterator<Item: Input<'a, T>>,
    axis: impl Axis,
) -> Gather<'a, T, Concat> {
    let inputs: Vec<Arg> = inputs.into_iter().map(Into::into).collect();
    Gather::new(Concat { inputs: inputs.len(), axis: axis.signed() }, inputs)
}

/// Writes `source` to the slices of `target` that [`take`] would read, and broadcasts it to their shape. Where an index
/// is repeated, the last stands.
pub fn index_copy<'a, T>(
    target: impl Output<'a, T>,
    indices: impl Into<Arg<'a>>,
    source: impl InputOr<'a, T, f32>,
    axis: impl Axis,
) -> Job<'a, Scatter> {
    let target: Arg = target.into();
    let source = source.into_arg().rounded_to(target.dtype());
    Job::new(Scatter::new(Combining::Copy, axis), [target, indices.into(), source])
}

/// Adds `source` to those slices, in the order of the indices. A narrow float is rounded once, at the end.
pub fn index_add<'a, T>(
    target: impl Output<'a, T>,
    indices: impl Into<Arg<'a>>,
    source: impl InputOr<'a, T, f32>,
    axis: impl Axis,
) -> Job<'a, Scatter> {
    Job::new(Scatter::new(Combining::Add, axis), [target.into(), indices.into(), source.into_arg()])
}

/// Combines `source` into the elements of `target` that [`take_along_axis`] would read, in the order of the indices.
///
/// `combine` takes what is there and an element of the source, and gives what is then there. It need not be
/// associative. The indices and the source broadcast to the target's other axes.
pub fn scatter<'a>(
    target: impl Into<Arg<'a>>,
    indices: impl Into<Arg<'a>>,
    source: impl Into<Arg<'a>>,
    axis: impl Axis,
    combine: Op,
) -> Job<'a, Scatter> {
    Job::new(
        Scatter::new(Combining::With(Box::new(combine)), axis),
        [target.into(), indices.into(), source.into()],
    )
}

impl Job<'_, Scatter> {
    /// Uses atomics, and does not sort the indices first.
    ///
    /// Repeated indices are then taken in any order and rounded at each step, so the bits may change from run to run.
    /// It is the faster way when millions of indices share a few places, as in a histogram.
    pub fn atomic(mut self) -> Self {
        self.family.is_atomic = true;
        self
    }
}

mod sealed {
    use super::{Arg, DType, Family, Result, Shape};

    /// A family that makes one tensor of its inputs.
    pub trait Gathers: Family {
        fn result(&self, inputs: &[Arg]) -> Result<(DType, Shape)>;
    }
}

/// A call of the family `F` that gives `T`s, and has not run yet.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Gather<'a, T, F> {
    family: F,
    inputs: Vec<Arg<'a>>,
    element: PhantomData<T>,
}

impl<'a, T, F> Gather<'a, T, F> {
    fn new(family: F, inputs: Vec<Arg<'a>>) -> Self {
        Gather { family, inputs, element: PhantomData }
    }
}

impl<'a, T, F: Gathers> Gather<'a, T, F> {
    /// Names the output, which is any view of the result's shape.
    pub fn to(mut self, out: impl Output<'a, T>) -> Job<'a, F> {
        self.inputs.push(out.into());
        Job::new(self.family, self.inputs)
    }

    /// Runs it, into a new tensor.
    pub fn run(self) -> Result<Tensor<T>>
    where
        T: ElementOrDyn,
    {
        let result = self.family.result(&self.inputs)?;
        // SAFETY: each of these families writes every element of its output.
        let [tensor] = unsafe { run_into_new(&self.family, self.inputs, &[result])? };
        T::typed(tensor)
    }
}
