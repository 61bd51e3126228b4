//! The thread that does the work, and the futures that wait for it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use async_channel::{Receiver, Sender};

use super::route::Problem;
use super::workbench::Workbench;
use super::{Plan, Route};
use crate::{Device, Error, OpError, Result, Target};

type Work = Box<dyn FnOnce(&mut Workbench) + Send>;
type Task<A> = Box<dyn FnOnce(&mut Workbench, &Problem) -> Result<A> + Send>;

/// The way to a worker, which ends once every clone has gone or one has closed it, and its queue is empty.
#[derive(Clone, Debug)]
pub(super) struct Worker {
    queue: Sender<Work>,
    /// Nothing is ever sent. It closes when the worker has let go of everything.
    running: Arc<Receiver<()>>,
    target: Target,
}

impl Worker {
    pub fn start(device: &Device, capacity: usize) -> Result<Worker> {
        let mut bench = Workbench::new(device)?;
        let ((queue, queued), (alive, running)) =
            (async_channel::bounded::<Work>(capacity), async_channel::bounded(1));
        // On the host, work spreads over threads. Those of the global pool may all be waiting for this worker.
        let pool = device.stream().is_none().then(|| rayon::ThreadPoolBuilder::new().build());
        let pool = pool.transpose().map_err(cannot_start)?;
        let serve = move || {
            while let Ok(work) = queued.recv_blocking() {
                match &pool {
                    Some(pool) => pool.install(|| work(&mut bench)),
                    None => work(&mut bench),
                }
            }
            drop((bench, alive));
        };
        let thread = std::thread::Builder::new().name("kernsmith-solver".to_owned()).spawn(serve);
        thread.map_err(cannot_start)?;
        Ok(Worker { queue, running: Arc::new(running), target: device.target() })
    }

    pub fn request<A>(
        &self,
        problem: Result<Problem, OpError>,
        task: impl FnOnce(&mut Workbench, &Problem) -> Result<A> + Send + 'static,
    ) -> Request<A> {
        Request { worker: self.clone(), problem, route: None, task: Some(Box::new(task)), reply: None }
    }

    pub fn close(&self) -> impl Future<Output = ()> + Send + use<> {
        self.queue.close();
        let running = self.running.clone();
        async move { _ = running.recv().await }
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
    /// Takes this route, whatever the sizes. Empty matrices need none.
    pub fn route(self, route: Route) -> Self {
        Request { route: Some(route), ..self }
    }

    /// Checks the shapes and says who will do the work. The first plan that needs cuSOLVER blocks while that loads.
    pub fn plan(&self) -> Result<Plan> {
        self.problem.clone()?.plan(self.route, self.worker.target)
    }

    /// Blocks this thread until the answer comes.
    pub fn wait(self) -> Result<A> {
        pollster::block_on(self)
    }

    fn submit(&self, task: Task<A>) -> impl Future<Output = Result<A>> + Send + use<A> {
        let (Worker { queue, target, .. }, problem, route) =
            (self.worker.clone(), self.problem.clone(), self.route);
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
            queue.send(Box::new(work)).await.map_err(|_| Error::Closed)?;
            answered.recv().await.map_err(|_| Error::Closed)?
        }
    }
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
mod tests {
    use std::sync::mpsc;
    use std::task::Waker;

    use super::*;
    use crate::DType;
    use crate::solver::route::Kind;

    fn request<A>(worker: &Worker, task: impl FnOnce() -> Result<A> + Send + 'static) -> Request<A> {
        worker.request(Problem::new(Kind::Lu, DType::F32, &[1, 1], None), |_, _| task())
    }

    fn start<A: Send + 'static>(mut request: Request<A>) -> Request<A> {
        assert!(Pin::new(&mut request).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        request
    }

    /// Keeps the worker inside a request until the sender is dropped.
    fn occupy(worker: &Worker) -> (Request<()>, mpsc::Sender<()>) {
        let ((release, released), (begin, begun)) = (mpsc::channel(), mpsc::channel());
        let busy = start(request(worker, move || {
            begin.send(()).unwrap();
            _ = released.recv();
            Ok(())
        }));
        begun.recv().unwrap();
        (busy, release)
    }

    #[test]
    fn a_panic_fails_only_its_own_request() {
        let worker = Worker::start(&Device::host(), 1).unwrap();
        let error = request::<()>(&worker, || panic!("planted")).wait().unwrap_err();
        assert!(matches!(&error, Error::Library { message, .. } if message == "planted"), "{error}");
        assert_eq!(request(&worker, || Ok(7)).wait().unwrap(), 7);
    }

    #[test]
    fn closing_finishes_what_is_queued_and_fails_what_had_no_room() {
        let worker = Worker::start(&Device::host(), 2).unwrap();
        let (busy, release) = occupy(&worker);
        let [first, second, third] = [1, 2, 3].map(|number| start(request(&worker, move || Ok(number))));
        assert_eq!(worker.queue.len(), 2);
        let closed = worker.close();
        drop(release);
        pollster::block_on(closed);
        assert_eq!((busy.wait().unwrap(), first.wait().unwrap(), second.wait().unwrap()), ((), 1, 2));
        assert!(matches!(third.wait(), Err(Error::Closed)));
    }

    #[test]
    fn a_dropped_request_is_skipped_unless_it_has_begun() {
        let worker = Worker::start(&Device::host(), 2).unwrap();
        let ((busy, release), (ran, runs)) = (occupy(&worker), mpsc::channel());
        drop((busy, start(request(&worker, move || Ok(ran.send(()))))));
        // The work that has begun still owns its end of the channel.
        release.send(()).unwrap();
        request(&worker, || Ok(())).wait().unwrap();
        assert_eq!(runs.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}
