//! The thread that does the work, and the futures that wait for it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use async_channel::{Receiver, Sender, TrySendError};
use event_listener::Event;

use super::ending::Thread;
use super::route::Problem;
use super::workbench::Workbench;
use super::{Field, Fit};
use super::{Plan, Route};
use crate::{Device, Error, OpError, Result, Target};

/// A thread takes tens of microseconds to wake, which would show in a GPU's requests that are shorter than this.
const SPIN: Duration = Duration::from_millis(3);

type Work = Box<dyn FnOnce(&mut Workbench) + Send>;
type Task<A> = Box<dyn FnOnce(&mut Workbench, &Problem) -> Result<A> + Send>;

/// The way to a worker, which ends once every clone has gone or one has closed it, and its queue is empty.
#[derive(Clone, Debug)]
pub(super) struct Worker {
    queue: Sender<Work>,
    /// Tells requests that wait for room to try again.
    room: Arc<Event>,
    /// Nothing is ever sent. It closes when the worker has let go of everything.
    running: Arc<Receiver<()>>,
    thread: Arc<Thread>,
    target: Target,
    spin: Duration,
}

impl Worker {
    pub fn start(device: &Device, capacity: usize) -> Result<Worker> {
        let mut bench = Workbench::new(device)?;
        let ((queue, queued), (alive, running)) =
            (async_channel::bounded::<Work>(capacity), async_channel::bounded(1));
        // On the host, work spreads over threads. Those of the global pool may all be waiting for this worker.
        let pool = device.stream().is_none().then(|| rayon::ThreadPoolBuilder::new().build());
        let pool = pool.transpose().map_err(cannot_start)?;
        let spin = if pool.is_none() { SPIN } else { Duration::ZERO };
        let room = Arc::new(Event::new());
        let announcer = room.clone();
        let serve = move || {
            while let Ok(work) = block_on(queued.recv(), spin) {
                // One that is woken may never be polled again, so all are woken before the worker can idle.
                announcer.notify_additional(if queued.is_empty() { usize::MAX } else { 1 });
                match &pool {
                    Some(pool) => pool.install(|| work(&mut bench)),
                    None => work(&mut bench),
                }
            }
            drop((bench, alive));
        };
        let thread = std::thread::Builder::new().name("kernsmith-solver".to_owned()).spawn(serve);
        let thread = Arc::new(Thread::new(thread.map_err(cannot_start)?));
        Ok(Worker { queue, room, running: Arc::new(running), thread, target: device.target(), spin })
    }

    pub fn request<A>(
        &self,
        problem: Result<Problem, OpError>,
        task: impl FnOnce(&mut Workbench, &Problem) -> Result<A> + Send + 'static,
    ) -> Request<A> {
        Request { worker: self.clone(), problem, route: None, task: Some(Box::new(task)), reply: None }
    }

    async fn enqueue(&self, mut work: Work) -> Result<()> {
        let mut listener = None;
        loop {
            work = match self.queue.try_send(work) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(_)) => return Err(Error::Closed),
                Err(TrySendError::Full(work)) => work,
            };
            // It tries once more after it starts to listen, in case room came in between.
            match listener.take() {
                None => listener = Some(self.room.listen()),
                Some(listener) => listener.await,
            }
        }
    }

    pub fn close(&self) -> Shutdown {
        self.queue.close();
        self.room.notify(usize::MAX);
        self.thread.expect_end();
        let running = self.running.clone();
        Shutdown(Some(Box::pin(async move { _ = running.recv().await })))
    }
}

/// A future that ends when a worker has freed its memory and its handles. Dropping it changes nothing.
pub struct Shutdown(Option<Pin<Box<dyn Future<Output = ()> + Send>>>);

impl Shutdown {
    /// Blocks this thread until then.
    pub fn wait(self) {
        pollster::block_on(self);
    }
}

impl Future for Shutdown {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        ready!(self.0.as_mut().map_or(Poll::Ready(()), |ending| ending.as_mut().poll(context)));
        self.0 = None;
        Poll::Ready(())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shutdown")
    }
}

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
    reply: Option<Pin<Box<dyn Future<Output = Result<A>> + Send>>>,
}

impl<A: Send + 'static> Request<A> {
    /// Takes this route, whatever the sizes. Empty matrices need none, and a request that has started keeps its own.
    pub fn route(self, route: Route) -> Self {
        if self.task.is_some() { Request { route: Some(route), ..self } } else { self }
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

    fn submit(&self, task: Task<A>) -> impl Future<Output = Result<A>> + Send + use<A> {
        let (worker, target, problem, route) =
            (self.worker.clone(), self.worker.target, self.problem.clone(), self.route);
        async move {
            let (problem, (answer, answered)) = (problem?, async_channel::bounded(1));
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
    /// Finds ranks with this [tolerance](crate::linalg::LeastSquares::tolerance). A request that has started keeps
    /// its own.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        if let Ok(problem) = &mut self.problem {
            problem.tolerance = Some(tolerance);
        }
        self
    }
}

/// Polls for a while, and then sleeps until it is woken.
fn block_on<F: Future>(future: F, spin: Duration) -> F::Output {
    let (mut future, start) = (pin!(future), Instant::now());
    while start.elapsed() < spin {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::yield_now(),
        }
    }
    pollster::block_on(future)
}

fn cannot_start(cause: impl fmt::Display) -> Error {
    Error::unsupported(format!("the solver's threads cannot start: {cause}"))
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
        if let Some(task) = self.task.take() {
            self.reply = Some(Box::pin(self.submit(task)));
        }
        let Some(reply) = &mut self.reply else {
            return Poll::Ready(Err(
                OpError::misuse("solver", "the request has been answered already").into()
            ));
        };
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

#[cfg(test)]
#[path = "worker_tests.rs"]
mod tests;
