//! Reductions over any axes of any view, with any op fused in front.
//!
//! ```
//! use kernsmith::{Device, catalog::mul, reduce};
//!
//! let device = Device::best()?;
//! let x = device.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
//! assert_eq!(reduce::sum(&x).run()?.to_vec()?, [21.0]);
//! assert_eq!(reduce::argmax(&x).over([0]).run()?.to_vec()?, [1, 1, 1]);
//! assert_eq!(reduce::sum(mul::lazy(&x, &x)).over([1]).run()?.to_vec()?, [14.0, 77.0]);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! Floats narrower than `f32` accumulate in `f32`, and a fused op's result is not rounded first. Sums and
//! products of integers and bools have 64 bits, as in NumPy, and those of FP8 are `f32`. The order of
//! operations depends only on shapes and strides, so results repeat bit for bit.

mod call;
pub(crate) mod combine;
pub(crate) mod lazy;
mod lists;
pub(crate) mod passes;
mod plan;
pub(crate) mod product;
mod several;
mod statistics;
mod steps;
mod total;

use std::marker::PhantomData;

pub use call::Call;
use combine::Combine;
pub use lazy::{Lazy, Reducible};
use passes::Prepared;
pub use plan::{Plan, reachable};
pub use several::{Results, Several, fold_tuple, mean_var, min_max};
use smallvec::SmallVec;
pub use total::{Admits, Averageable, Only, OrTotal, Summable};

use crate::catalog::{logical_and, logical_or, maximum, minimum};
use crate::family::{self, launch_device, uninitialized};
use crate::{Arg, Axes, Op, Output, Result, Scalar, Tensor};

/// The sum, in a [type that has room for it](Summable::Total); 0 for no elements. Of bools, it counts the true ones.
pub fn sum<'a, T: Summable>(input: impl Reducible<'a, T>) -> Reduce<'a, T::Total, T::Outputs> {
    Reduce::new(input, Combine::sum().named("sum"))
}

/// The product, in the type of a [`sum`]; 1 for no elements.
pub fn prod<'a, T: Summable>(input: impl Reducible<'a, T>) -> Reduce<'a, T::Total, T::Outputs> {
    Reduce::new(input, Combine::product().named("prod"))
}

/// The mean; NaN for no elements.
pub fn mean<'a, T: Averageable>(input: impl Reducible<'a, T>) -> Reduce<'a, T::Mean> {
    Reduce::new(input, Combine::mean().named("mean"))
}

/// The mean squared distance from the mean, in one pass; NaN for no elements. A large mean costs it no accuracy.
pub fn var<'a, T: Averageable>(input: impl Reducible<'a, T>) -> Reduce<'a, T::Variance> {
    Reduce::new(input, Combine::moments(statistics::var::op(), 1).named("var"))
}

/// The least element, or NaN if there is one. No elements is an error.
pub fn min<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, T> {
    Reduce::new(input, Combine::extreme(minimum::op(), f64::INFINITY).named("min"))
}

/// The greatest element, or NaN if there is one. No elements is an error.
pub fn max<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, T> {
    Reduce::new(input, Combine::extreme(maximum::op(), f64::NEG_INFINITY).named("max"))
}

/// The position of the first NaN, or else of the first least element, counting through the reduced axes in
/// row-major order. No elements is an error.
pub fn argmin<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, i64> {
    Reduce::new(input, Combine::position(combine::argmin::op(), f64::INFINITY))
}

/// The position of the first NaN, or else of the first greatest element, counted as for [`argmin`].
pub fn argmax<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, i64> {
    Reduce::new(input, Combine::position(combine::argmax::op(), f64::NEG_INFINITY))
}

/// Whether any of some bools is true; false for no elements.
pub fn any<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, bool> {
    Reduce::new(input, Combine::new(logical_or::op(), false).named("any"))
}

/// Whether all of some bools are true; true for no elements.
pub fn all<'a, T>(input: impl Reducible<'a, T>) -> Reduce<'a, bool> {
    Reduce::new(input, Combine::new(logical_and::op(), true).named("all"))
}

/// Folds with an op of two elements, which must be associative and commutative.
///
/// `identity` is cast to the accumulator's type, and an integer that does not fit is an error. It may enter any
/// number of times, so it must change nothing.
pub fn fold<'a, T>(input: impl Reducible<'a, T>, combine: Op, identity: impl Into<Scalar>) -> Reduce<'a, T> {
    Reduce::new(input, Combine::new(combine, identity))
}

/// A reduction that gives `T`s and has not run yet. It is over all axes until [`Reduce::over`] says otherwise.
#[derive(Debug)]
#[must_use = "a reduction does nothing until it is run"]
pub struct Reduce<'a, T, Outputs = Only<T>> {
    call: Call,
    args: lazy::Args<'a>,
    result: PhantomData<(T, Outputs)>,
}

impl<'a, T, Outputs> Reduce<'a, T, Outputs> {
    fn new<U>(input: impl Reducible<'a, U>, combine: Combine) -> Self {
        let lazy::Source(input, lists) = input.into_source();
        let call = Call { lists, ..Call::new(input.op, combine) };
        Reduce { call, args: input.args, result: PhantomData }
    }

    /// Reduces these axes only. A second list is an error.
    pub fn over<N>(mut self, axes: impl Axes<N>) -> Self {
        if self.call.axes.is_some() {
            self.call.repeated = Some("over");
        }
        self.call.axes = Some(axes.list());
        self
    }

    /// Leaves the reduced axes in the result with size 1, so that it broadcasts against the input.
    pub fn keep_dims(mut self) -> Self {
        self.call.keep_dims = true;
        self
    }

    /// Makes a variance divide by this many fewer than the number of elements. 1 gives the sample variance.
    pub fn ddof(mut self, ddof: usize) -> Self {
        if self.call.ddof.replace(ddof).is_some() {
            self.call.repeated = Some("ddof");
        }
        self
    }

    /// Names the output, which is any view of the result's shape.
    ///
    /// It holds `T`s. For a sum or a product it may instead have the elements' own dtype, and the total is cast to that.
    pub fn to<U>(self, out: impl Output<'a, U>) -> Job<'a>
    where
        Outputs: Admits<U>,
    {
        self.job([out.into()])
    }

    /// Runs it, into a new tensor.
    pub fn run(self) -> Result<Tensor<T>> {
        Ok(self.run_all()?.remove(0))
    }

    fn job(self, outputs: impl IntoIterator<Item = Arg<'a>>) -> Job<'a> {
        Job::new(self.call, self.args.into_iter().chain(outputs).collect::<Vec<_>>())
    }

    /// Each result must hold `U`s.
    fn run_all<U>(self) -> Result<SmallVec<[Tensor<U>; 1]>> {
        let prepared = Prepared::new(&self.call, &self.args)?;
        let device = launch_device(prepared.name(), &self.args)?;
        let shape = prepared.result_shape();
        // SAFETY: the run writes every element, or fails and the tensors are dropped.
        let results =
            prepared.result_dtypes().iter().map(|&dtype| unsafe { uninitialized(device, dtype, &shape) });
        let mut results = results.collect::<Result<SmallVec<[Tensor<U>; 1]>>>()?;
        drop(prepared);
        let mut operands: Vec<Arg> = self.args.into_vec();
        operands.extend(results.iter_mut().map(Arg::from));
        Job::new(self.call, operands).run()?;
        Ok(results)
    }
}

/// A reduction with all its operands, which has not run yet.
pub type Job<'a> = family::Job<'a, Call>;
