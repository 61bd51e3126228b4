//! One launch of an op over many tensors of any sizes, as an optimiser needs, and reductions over them all.
//!
//! ```
//! use kernsmith::{Device, catalog::square, op, reduce};
//!
//! /// A step of gradient descent, with the gradients clipped to a norm of 1.
//! #[op]
//! fn step(weight: &mut f32, gradient: f32, squares: f32, rate: f32) {
//!     *weight -= rate * gradient * squares.rsqrt().min(1.0);
//! }
//!
//! let device = Device::best()?;
//! let mut weights = vec![device.zeros::<f32>([2])?, device.zeros([1, 1])?];
//! let gradients = vec![device.upload(&[0.0f32, 3.0], [2])?, device.upload(&[4.0], [1, 1])?];
//!
//! let squares = reduce::sum(square::many(&gradients)).run()?;
//! step::many(&mut weights, &gradients, &squares, 5.0).run()?;
//! assert_eq!(weights[1].to_vec()?, [-4.0]);
//! # Ok::<(), kernsmith::Error>(())
//! ```

mod call;
mod lists;

use std::marker::PhantomData;

pub use call::Call;
pub(crate) use call::{Bound, Entries};
pub(crate) use lists::Lists;
pub use lists::{Inputs, List, Outputs};

use crate::family::{self, Family};
use crate::{Dyn, Op, Result};

/// An op on lists of tensors, which gives `R`s and has not run yet. It is also the input of a [reduction](crate::reduce).
#[derive(Debug)]
#[must_use = "it does nothing until it is run"]
pub struct Many<'a, R = Dyn> {
    pub(crate) op: Op,
    pub(crate) lists: Vec<List<'a>>,
    results: PhantomData<R>,
}

/// The results of `op`, which must be `R`s, for the macro's launchers.
#[doc(hidden)]
pub fn many<'a, R>(op: Op, lists: impl Into<Vec<List<'a>>>) -> Many<'a, R> {
    Many { op, lists: lists.into(), results: PhantomData }
}

impl Op {
    /// The op on each tensor of some lists. There is a list, or one shared argument, for each of its parameters.
    pub fn many<'a>(&self, lists: impl Into<Vec<List<'a>>>) -> Many<'a> {
        many(self.clone(), lists)
    }
}

impl<'a, R> Many<'a, R> {
    /// Names the outputs of the op's next result. Each result needs them.
    pub fn to<T>(mut self, outputs: impl Outputs<'a, T>) -> Self {
        self.lists.push(outputs.into_list());
        self
    }

    /// It as a job like any family's.
    pub fn job(self) -> Job<'a> {
        let (lists, operands) = Lists::flatten(self.lists);
        Job::new(Call { op: self.op, lists }, operands)
    }

    /// Runs it. With no tensor in its lists it does nothing.
    pub fn run(self) -> Result<()> {
        let job = self.job();
        if job.family.lists.entries(job.family.name(), &job.operands)? == 0 { Ok(()) } else { job.run() }
    }
}

/// An op on lists with all its operands, which has not run yet.
pub type Job<'a> = family::Job<'a, Call>;
/// The same with its operands checked and its kernels chosen.
pub type Plan = family::Plan<Call>;
