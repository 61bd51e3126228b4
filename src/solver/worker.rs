//! The thread that does the work, and its queue.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use async_channel::{Receiver, Sender, TrySendError};
use event_listener::Event;
use kernsmith_runtime::process::{ExitDelay, ProcessBound};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::workbench::Workbench;
use crate::{Device, Error, Result, Target};

/// What an error calls it.
pub(super) const NAME: &str = "the solver";
/// A thread takes tens of microseconds to wake, which would show in a GPU's requests that are shorter than this.
const SPIN: Duration = Duration::from_millis(3);

type Work = Box<dyn FnOnce(&mut Workbench) + Send>;
pub(super) type Pending<T> = ProcessBound<Pin<Box<dyn Future<Output = T> + Send>>>;

/// The way to a worker, which ends once every clone has gone or one has closed it, and its queue is empty.
#[derive(Clone, Debug)]
pub(super) struct Worker {
    channels: Arc<ProcessBound<Channels>>,
    pub target: Target,
    pub spin: Duration,
}

#[derive(Debug)]
struct Channels {
    queue: Sender<Work>,
    /// Tells requests that wait for room to try again.
    room: Arc<Event>,
    /// Nothing is ever sent. It closes when the worker has let go of everything.
    running: Receiver<()>,
}

/// The worker's own end.
struct Server {
    bench: Workbench,
    queued: Receiver<Work>,
    room: Arc<Event>,
    /// On the host, work spreads over threads. Those of the global pool may all be waiting for this worker.
    pool: Option<ThreadPool>,
    spin: Duration,
}

impl Server {
    /// The delay that it returns must last until its thread has ended, as CUDA's libraries tidy up then.
    fn serve(mut self) -> ExitDelay {
        while let Ok(work) = block_on(self.queued.recv(), self.spin) {
            // One that is woken may never be polled again, so all are woken before the worker can idle.
            self.room.notify_additional(if self.queued.is_empty() { usize::MAX } else { 1 });
            let run = || {
                let _delay = ExitDelay::begin();
                work(&mut self.bench);
            };
            match &self.pool {
                Some(pool) => pool.install(run),
                None => run(),
            }
        }
        let delay = ExitDelay::begin();
        drop(self);
        delay
    }
}

impl Worker {
    pub fn start(device: &Device, capacity: usize) -> Result<Worker> {
        let is_host = device.stream().is_none();
        let spin = if is_host { Duration::ZERO } else { SPIN };
        let pool = is_host.then(|| ThreadPoolBuilder::new().build()).transpose().map_err(Error::no_thread)?;
        let (queue, queued) = async_channel::bounded(capacity);
        let (alive, running) = async_channel::bounded(1);
        let room = Arc::new(Event::new());
        let server = Server { bench: Workbench::new(device)?, queued, room: room.clone(), pool, spin };

        let builder = || thread::Builder::new().name("kernsmith-solver".to_owned());
        let serving = builder().spawn(|| server.serve()).map_err(Error::no_thread)?;
        // Dropping a solver must not block, so another thread joins that one.
        let join = move || {
            let _delay = serving.join();
            drop(alive);
        };
        builder().spawn(join).map_err(Error::no_thread)?;
        let channels = Arc::new(ProcessBound::new(NAME, Channels { queue, room, running }));
        Ok(Worker { channels, target: device.target(), spin })
    }

    pub async fn enqueue(&self, mut work: Work) -> Result<()> {
        let Channels { queue, room, .. } = self.channels.get()?;
        let mut listener = None;
        loop {
            work = match queue.try_send(work) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(_)) => return Err(Error::Closed),
                Err(TrySendError::Full(work)) => work,
            };
            // It tries once more after it starts to listen, in case room came in between.
            match listener.take() {
                None => listener = Some(room.listen()),
                Some(listener) => listener.await,
            }
        }
    }

    pub fn close(&self) -> Shutdown {
        let Ok(Channels { queue, room, running }) = self.channels.get() else { return Shutdown(None) };
        queue.close();
        room.notify(usize::MAX);
        let running = running.clone();
        Shutdown(Some(ProcessBound::new(NAME, Box::pin(async move { _ = running.recv().await }))))
    }
}

/// A future that ends when a worker has freed its memory and its handles. Dropping it changes nothing.
pub struct Shutdown(Option<Pending<()>>);

impl Shutdown {
    /// Blocks this thread until then.
    pub fn wait(self) {
        pollster::block_on(self);
    }
}

impl Future for Shutdown {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // A forked child has no worker to wait for.
        if let Some(Ok(ending)) = self.0.as_mut().map(ProcessBound::get_mut) {
            ready!(ending.as_mut().poll(context));
        }
        self.0 = None;
        Poll::Ready(())
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shutdown")
    }
}

/// Polls for a while, and then sleeps until it is woken.
pub(super) fn block_on<F: Future>(future: F, spin: Duration) -> F::Output {
    let mut future = pin!(future);
    let start = Instant::now();
    while start.elapsed() < spin {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::yield_now(),
        }
    }
    pollster::block_on(future)
}

#[cfg(test)]
#[path = "worker_tests.rs"]
mod tests;
