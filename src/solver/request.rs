//! The future of an answer.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use kernsmith_runtime::graph::refuse_in_recording;
use kernsmith_runtime::process::ProcessBound;

use super::route::Problem;
use super::workbench::Workbench;
use super::worker::{NAME, Pending, Worker, block_on};
use super::{Array, Field, Fit, Plan, Route};
use crate::{Error, OpError, Result};

type Task<A> = Box<dyn FnOnce(&mut Workbench, &Problem) -> Result<A> + Send>;

/// Work for a [`Solver`](super::Solver), which is a future of its answer.
///
/// Like any future it starts when it is first polled, and it then waits for room in the queue. It may be dropped
/// at any time: work that has not begun is skipped, and the worker keeps the buffers of work that has.
#[must_use = "a request does nothing until it is awaited or waited for"]
pub struct Request<A> {
    worker: Worker,
    problem: Result<Problem, OpError>,
    route: Option<Route>,
    /// Until it has started.
    task: Option<Task<A>>,
    /// From then until it is answered.
    reply: Option<Pending<Result<A>>>,
}

impl Worker {
    pub(super) fn request<A>(
        &self,
        problem: Result<Problem, OpError>,
        task: impl FnOnce(&mut Workbench, &Problem) -> Result<A> + Send + 'static,
    ) -> Request<A> {
        Request { worker: self.clone(), problem, route: None, task: Some(Box::new(task)), reply: None }
    }
}

impl<A: Send + 'static> Request<A> {
    /// Takes this route, whatever the sizes. Empty matrices need none. A request that has started fails instead.
    pub fn route(self, route: Route) -> Self {
        Request { route: Some(route), ..self }.refuse_if_started("route")
    }

    /// Checks the shapes and says who will do the work. The first plan that needs cuSOLVER blocks while that loads.
    pub fn plan(&self) -> Result<Plan> {
        self.problem.clone()?.plan(self.route, self.worker.target)
    }

    /// Blocks this thread until the answer comes. For a GPU it polls for up to 3 ms before it sleeps.
    pub fn wait(self) -> Result<A> {
        let spin = self.worker.spin;
        block_on(self, spin)
    }

    fn refuse_if_started(mut self, option: &str) -> Self {
        if self.task.is_none() {
            let refusal = OpError::misuse("solver", format!("`{option}` came after the request had started"));
            self.problem = Err(refusal);
            self.reply = None;
        }
        self
    }

    fn submit(&self, problem: Problem, task: Task<A>) -> impl Future<Output = Result<A>> + Send + use<A> {
        let worker = self.worker.clone();
        let target = worker.target;
        let route = self.route;
        async move {
            refuse_in_recording("start a solver's request")?;
            let (answer, answered) = async_channel::bounded(1);
            let work = move |bench: &mut Workbench| {
                if answer.is_closed() {
                    return;
                }
                let attempt = || {
                    bench.route = problem.plan(route, target)?.route();
                    task(bench, &problem)
                };
                let outcome = catch_unwind(AssertUnwindSafe(attempt));
                // If nobody waits any more, the answer is dropped here.
                _ = answer.try_send(outcome.unwrap_or_else(|panic| Err(panicked(&*panic))));
            };
            worker.enqueue(Box::new(work)).await?;
            answered.recv().await.map_err(|_| Error::Closed)?
        }
    }
}

impl<T: Field> Request<Fit<T>> {
    /// Finds ranks with this [tolerance](crate::linalg::LeastSquares::tolerance). A request that has started fails
    /// instead.
    pub fn tolerance(self, tolerance: f64) -> Self {
        self.with_option("tolerance", |problem| Ok(problem.tolerance.replace(tolerance).is_some()))
    }

    /// Gives the rows these [weights](crate::linalg::LeastSquares::weights), which are `[m]` or `[batch, m]`. A request
    /// that has started fails instead.
    pub fn weights(self, weights: impl Into<Array<T::Real>>) -> Self {
        let weights = weights.into();
        self.with_option("weights", |problem| {
            problem.admit_weights(weights.shape())?;
            Ok(problem.weights.replace(Arc::new(weights)).is_some())
        })
    }

    /// Adds this [damping](crate::linalg::LeastSquares::damping). A request that has started fails instead.
    pub fn damping(self, damping: f64) -> Self {
        self.with_option("damping", |problem| Ok(problem.damping.replace(damping).is_some()))
    }

    /// `set` says whether the option had been given before.
    fn with_option(mut self, option: &str, set: impl FnOnce(&mut Problem) -> Result<bool, OpError>) -> Self {
        self.problem = self.problem.and_then(|mut problem| match set(&mut problem)? {
            true => Err(OpError::repeated("lstsq", option)),
            false => Ok(problem),
        });
        self.refuse_if_started(option)
    }
}

/// faer panics where it cannot allocate.
fn panicked(payload: &(dyn std::any::Any + Send)) -> Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    Error::library("the solver's worker", text.unwrap_or("it panicked").to_owned())
}

impl<A: Send + 'static> Future for Request<A> {
    type Output = Result<A>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<A>> {
        let problem = self.problem.clone()?;
        if let Some(task) = self.task.take() {
            self.reply = Some(ProcessBound::new(NAME, Box::pin(self.submit(problem, task))));
        }
        let answered = || OpError::misuse("solver", "the request has been answered already");
        let reply = self.reply.as_mut().ok_or_else(answered)?.get_mut()?;
        let outcome = ready!(reply.as_mut().poll(context));
        self.reply = None;
        Poll::Ready(outcome)
    }
}

impl<A> fmt::Debug for Request<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("problem", &self.problem)
            .field("route", &self.route)
            .finish_non_exhaustive()
    }
}
