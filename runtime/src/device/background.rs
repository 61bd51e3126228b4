//! Compiles kernels that a call could do without, while the caller goes on.
//!
//! Its threads only compile. The next call that wants a kernel loads it, so they never touch the device.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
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

    /// It stops early if every device of the context has been dropped.
    fn work(&self, context: &Weak<Context>) {
        loop {
            let mut state = self.lock();
            let (Some(sku), Some(context)) = (state.waiting.pop_front(), context.upgrade()) else {
                state.threads -= 1;
                return self.is_idle.notify_all();
            };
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
        static THREADS: LazyLock<usize> = LazyLock::new(|| {
            (thread::available_parallelism().map_or(1, usize::from) / CORES_PER_THREAD).clamp(1, MAX_THREADS)
        });
        let queue = self.queue.get();
        let mut state = queue.lock();
        for sku in skus {
            if state.asked.insert(sku.clone()) {
                state.waiting.push_back(sku.clone());
            }
        }
        if !state.waiting.is_empty() && state.threads < *THREADS {
            let queue = queue.clone();
            let context = Arc::downgrade(context);
            // If it cannot start, the next call that misses a kernel tries again.
            let started = thread::Builder::new()
                .name("kernsmith-compile".to_owned())
                .spawn(move || queue.work(&context));
            state.threads += usize::from(started.is_ok());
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
