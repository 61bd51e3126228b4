//! Compiling many kernels at once.
//!
//! Compiles block for long, so on the host device's pool they would stall its kernels. A rayon pool of their own
//! would fail if one thread could not start, would not join its threads, and would have a caller from another pool
//! take up that pool's jobs in the middle of this call.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use crate::Result;

/// Maps on this thread and on new ones, which have all ended when it returns.
pub(crate) fn in_parallel<T: Sync, R: Send + Sync>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let worker = || loop {
        let position = next.fetch_add(1, Ordering::Relaxed);
        let Some(item) = items.get(position) else { break };
        results[position].get_or_init(|| work(item));
    };
    let num_threads = thread::available_parallelism().map_or(1, usize::from).min(items.len());
    thread::scope(|scope| {
        // If a thread cannot start, the others do its share.
        let start_helper = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..num_threads).filter_map(start_helper).collect();
        worker();
        // The scope alone would not wait for what CUDA does as a thread ends, which must not meet the process's exit.
        for helper in helpers {
            helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
