//! Compiles kernels that a call could do without, while the caller goes on.
//!
//! Its threads only compile. The next call that wants a kernel loads it, so they never wait for the device.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use kernsmith_codegen::kernel::Sku;

use super::context::Context;
use crate::Device;
use crate::process::PerProcess;

/// They take no more than this many cores, or a quarter of all.
const MAX_THREADS: usize = 4;
const CORES_PER_THREAD: usize = 4;

#[derive(Default)]
pub(super) struct Background {
    /// A forked child has none of the threads, and asks afresh.
    queue: PerProcess<Arc<Queue>>,
    /// The calls that ran general kernels in place of their own.
    pub general_runs: AtomicU64,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    is_idle: Condvar,
}

#[derive(Default)]
struct State {
    /// All that it has been asked for. One that fails is not tried again.
    asked: HashSet<Sku>,
    waiting: VecDeque<Sku>,
    threads: usize,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If a thread cannot start, the next call that misses a kernel tries again.
    fn start_thread(self: &Arc<Queue>, state: &mut State, context: Weak<Context>) {
        let queue = self.clone();
        let builder = thread::Builder::new().name("kernsmith-compile".to_owned());
        state.threads += usize::from(builder.spawn(move || queue.work(context)).is_ok());
    }

    /// It stops early if every device of the context has been dropped. It starts any helpers, to spare the caller.
    fn work(self: Arc<Queue>, weak_context: Weak<Context>) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let most_threads = (cores / CORES_PER_THREAD).min(MAX_THREADS);
        loop {
            let mut state = self.lock();
            let (Some(sku), Some(context)) = (state.waiting.pop_front(), weak_context.upgrade()) else {
                state.threads -= 1;
                return self.is_idle.notify_all();
            };
            if !state.waiting.is_empty() && state.threads < most_threads {
                self.start_thread(&mut state, weak_context.clone());
            }
            drop(state);
            if let Err(error) = context.compile(&sku) {
                tracing::warn!(%sku, %error, "cannot compile it, so a general kernel goes on serving");
            }
        }
    }
}

impl Background {
    pub fn asked(&self) -> HashSet<Sku> {
        self.queue.get().lock().asked.clone()
    }

    pub fn asked_count(&self) -> usize {
        self.queue.get().lock().asked.len()
    }

    pub fn ask(&self, context: &Arc<Context>, skus: &[Sku]) {
        let queue = self.queue.get();
        let mut state = queue.lock();
        for sku in skus {
            if state.asked.insert(sku.clone()) {
                state.waiting.push_back(sku.clone());
            }
        }
        if !state.waiting.is_empty() && state.threads == 0 {
            queue.start_thread(&mut state, Arc::downgrade(context));
        }
    }

    pub fn count_general_run(&self) {
        self.general_runs.fetch_add(1, Relaxed);
    }
}

impl Device {
    /// Waits until the kernels that are being [specialised in the background](crate::Config::specialize_in_background)
    /// are compiled, as a benchmark should before it times anything.
    pub fn finish_specializing(&self) {
        let queue = self.context().background.queue.get();
        drop(queue.is_idle.wait_while(queue.lock(), |state| state.threads > 0));
    }
}
