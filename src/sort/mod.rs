//! Stable sorts and selections along any axis of any view, with any op fused in front.
//!
//! ```
//! use kernsmith::{Device, catalog::abs, sort};
//!
//! let x = Device::best()?.upload(&[3.0f32, -4.0, 1.0, 2.0, 0.0, -1.0], [2, 3])?;
//! assert_eq!(sort::sort(&x).run()?.to_vec()?, [-4.0, 1.0, 3.0, -1.0, 0.0, 2.0]);
//! assert_eq!(sort::argsort(&x).along(0).descending().run()?.to_vec()?, [0, 1, 0, 1, 0, 1]);
//!
//! let (largest, positions) = sort::top_k(abs::lazy(&x), 2).run()?;
//! assert_eq!((largest.to_vec()?, positions.to_vec()?), (vec![4.0, 3.0, 2.0, 1.0], vec![1, 0, 0, 2]));
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Equal elements keep their order, -0 equals 0, and NaN comes last in either direction. Complex numbers have no order.

mod call;
mod passes;

use std::marker::PhantomData;

pub use call::Call;
pub(crate) use call::{Gives, Rows};
use kernsmith_runtime::memory::ElementOrDyn;

use crate::family::{self, run_into_new};
use crate::reduce::Lazy;
use crate::{Arg, Axis, Output, Result, Tensor};

/// The elements in rising order, along the last axis.
pub fn sort<'a, T>(input: impl Into<Lazy<'a, T>>) -> Sort<'a, Tensor<T>> {
    Sort::new(Call::new("sort", Gives::Values), input.into())
}

/// The position that each element of the [`sort`] has in its row.
pub fn argsort<'a, T>(input: impl Into<Lazy<'a, T>>) -> Sort<'a, Tensor<i64>> {
    Sort::new(Call::new("argsort", Gives::Positions), input.into())
}

/// The `k` greatest elements along the last axis, from the greatest down, and their positions.
///
/// `k` must not exceed the axis's size. With that size, it is a sort that gives both.
pub fn top_k<'a, T>(input: impl Into<Lazy<'a, T>>, k: usize) -> Sort<'a, (Tensor<T>, Tensor<i64>)> {
    Sort::new(Call { kept: Some(k), is_descending: true, ..Call::new("top_k", Gives::Both) }, input.into())
}

/// Where a mask is true, as positions in row-major order over all its axes, and how many those are.
///
/// The count stays on the device, so nothing waits. There is room for every position: those of the false elements follow.
pub fn nonzero<'a>(mask: impl Into<Lazy<'a, bool>>) -> Nonzero<'a> {
    let call =
        Call { rows: Rows::Flattened, is_descending: true, ..Call::new("nonzero", Gives::PositionsAndCount) };
    Nonzero(Sort::new(call, mask.into()))
}

/// A sort that gives `R` and has not run yet.
#[derive(Debug)]
#[must_use = "a sort does nothing until it is run"]
pub struct Sort<'a, R> {
    call: Call,
    args: Vec<Arg<'a>>,
    results: PhantomData<R>,
}

impl<'a, R> Sort<'a, R> {
    fn new<T>(call: Call, input: Lazy<'a, T>) -> Self {
        Sort { call: Call { key: input.op, ..call }, args: input.args.into_vec(), results: PhantomData }
    }

    /// Along this axis, and not the last. A second axis is an error.
    pub fn along(mut self, axis: impl Axis) -> Self {
        self.call.repeats_axis |= self.call.rows != Rows::Last;
        self.call.rows = Rows::Along(axis.signed());
        self
    }

    /// From the greatest down, which is how [`top_k`] goes by default.
    pub fn descending(mut self) -> Self {
        self.call.is_descending = true;
        self
    }

    /// From the least up, which is how a sort goes by default.
    pub fn ascending(mut self) -> Self {
        self.call.is_descending = false;
        self
    }

    fn job(self, outputs: impl IntoIterator<Item = Arg<'a>>) -> Job<'a> {
        Job::new(self.call, self.args.into_iter().chain(outputs).collect::<Vec<_>>())
    }

    fn run_all<const COUNT: usize>(self) -> Result<[Tensor; COUNT]> {
        let results = self.call.results(&self.args)?;
        // SAFETY: a sort writes every element of its outputs.
        unsafe { run_into_new(&self.call, self.args, &results) }
    }
}

impl<'a, T> Sort<'a, Tensor<T>> {
    /// Names the output, which is any view of the input's shape.
    pub fn to(self, out: impl Output<'a, T>) -> Job<'a> {
        self.job([out.into()])
    }

    /// Runs it, into a new tensor.
    pub fn run(self) -> Result<Tensor<T>>
    where
        T: ElementOrDyn,
    {
        self.run_all().and_then(|[result]| T::typed(result))
    }
}

impl<'a, T> Sort<'a, (Tensor<T>, Tensor<i64>)> {
    /// Names the outputs, which have the input's shape but for `k` along the axis. The positions are `i64`s.
    pub fn to(self, values: impl Output<'a, T>, positions: impl Into<Arg<'a>>) -> Job<'a> {
        self.job([values.into(), positions.into()])
    }

    /// Runs it, into new tensors.
    pub fn run(self) -> Result<(Tensor<T>, Tensor<i64>)>
    where
        T: ElementOrDyn,
    {
        self.run_all().and_then(|[values, positions]| Ok((T::typed(values)?, positions.typed()?)))
    }
}

/// A [`nonzero`] that has not run yet.
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Nonzero<'a>(Sort<'a, (Tensor<i64>, Tensor<i64>)>);

impl<'a> Nonzero<'a> {
    /// Names the outputs, of `i64`s: one axis as long as the mask has elements, and a count with no axis.
    pub fn to(self, positions: impl Into<Arg<'a>>, count: impl Into<Arg<'a>>) -> Job<'a> {
        self.0.job([positions.into(), count.into()])
    }

    /// Runs it, and gives the positions and the count.
    pub fn run(self) -> Result<(Tensor<i64>, Tensor<i64>)> {
        self.0.run()
    }
}

/// A sort with all its operands, which has not run yet.
pub type Job<'a> = family::Job<'a, Call>;
/// A sort with its operands checked and its kernels chosen.
pub type Plan = family::Plan<Call>;
