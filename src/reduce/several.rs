//! Reductions that give several results in one pass.

use std::marker::PhantomData;

use kernsmith_runtime::memory::ElementOrDyn;

use super::combine::Combine;
use super::{Averageable, Job, Plan, Reduce, Reducible, statistics};
use crate::ops::counted;
use crate::{Arg, Axes, Dyn, Op, Result, Scalar, Tensor};

/// The [`mean`](super::mean) and the [`var`](super::var)iance.
pub fn mean_var<'a, T: Averageable>(input: impl Reducible<'a, T>) -> Several<'a, (T::Mean, T::Variance)> {
    Several::new(input, Combine::moments(statistics::mean_var::op(), 2).named("mean_var"))
}

/// The [`min`](super::min) and the [`max`](super::max).
pub fn min_max<'a, T>(input: impl Reducible<'a, T>) -> Several<'a, (T, T)> {
    Several::new(input, Combine::min_max().named("min_max"))
}

/// Folds the results of an op that has up to 8, as the components of one state.
///
/// `combine` takes the components of one state and then those of another, and returns a state. It must be associative
/// and commutative. There is an `identity` for each component, as for [`fold`](super::fold).
///
/// ```
/// use kernsmith::{Device, op, reduce};
///
/// #[op]
/// fn if_positive(x: f32) -> (f32, u32) {
///     if x > 0.0 { (x, 1) } else { (0.0, 0) }
/// }
///
/// #[op]
/// fn add_both(sum: f32, count: u32, other_sum: f32, other_count: u32) -> (f32, u32) {
///     (sum + other_sum, count + other_count)
/// }
///
/// let x = Device::best()?.upload(&[1.0f32, -2.0, 3.0], [3])?;
/// let (sum, count) = reduce::fold_tuple(if_positive::lazy(&x), add_both::op(), [0, 0]).run()?;
/// assert_eq!((sum.to_vec()?, count.to_vec()?), (vec![4.0], vec![2]));
/// # Ok::<(), kernsmith::Error>(())
/// ```
pub fn fold_tuple<'a, R>(
    input: impl Reducible<'a, R>,
    combine: Op,
    identity: impl IntoIterator<Item: Into<Scalar>>,
) -> Several<'a, R> {
    Several::new(input, Combine::tuple(combine, identity.into_iter().map(Into::into)))
}

/// A reduction that gives a tensor for each type of the tuple `R`, and has not run yet. Its options are a [`Reduce`]'s.
#[derive(Debug)]
#[must_use = "a reduction does nothing until it is run"]
pub struct Several<'a, R>(Reduce<'a, Dyn>, PhantomData<R>);

impl<'a, R> Several<'a, R> {
    fn new<T>(input: impl Reducible<'a, T>, combine: Combine) -> Self {
        Several(Reduce::new(input, combine), PhantomData)
    }

    /// See [`Reduce::over`].
    pub fn over<N>(self, axes: impl Axes<N>) -> Self {
        Several(self.0.over(axes), PhantomData)
    }

    /// See [`Reduce::keep_dims`].
    pub fn keep_dims(self) -> Self {
        Several(self.0.keep_dims(), PhantomData)
    }

    /// See [`Reduce::ddof`].
    pub fn ddof(self, ddof: usize) -> Self {
        Several(self.0.ddof(ddof), PhantomData)
    }

    /// See [`Reduce::plan`].
    pub fn plan(&self) -> Result<Plan> {
        self.0.plan()
    }

    /// Names an output for each result.
    pub fn job(self, outputs: impl IntoIterator<Item = Arg<'a>>) -> Job<'a> {
        self.0.job(outputs)
    }

    /// Runs it, into new tensors.
    pub fn run(self) -> Result<R::Tensors>
    where
        R: Results,
    {
        R::typed(self.0.run_all()?.into_vec())
    }
}

/// A tuple of element types, which gives a tuple of tensors, or [`Dyn`], which gives a `Vec`.
pub trait Results {
    /// A tensor for each.
    type Tensors;
    #[doc(hidden)]
    fn typed(results: Vec<Tensor>) -> Result<Self::Tensors>;
}

impl Results for Dyn {
    type Tensors = Vec<Tensor>;
    fn typed(results: Vec<Tensor>) -> Result<Vec<Tensor>> {
        Ok(results)
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: ElementOrDyn, $($rest: ElementOrDyn),*> Results for ($first, $($rest),*) {
            type Tensors = (Tensor<$first>, $(Tensor<$rest>),*);
            fn typed(results: Vec<Tensor>) -> Result<Self::Tensors> {
                let [$first, $($rest),*] = counted(Ok(results))?;
                Ok(($first::typed($first)?, $($rest::typed($rest)?),*))
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
