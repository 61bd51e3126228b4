//! Makes the process's exit wait for workers that are ending.
//!
//! Dropping a solver must not block, so its worker frees cuSOLVER's handles later. CUDA's libraries crash if they are
//! being torn down by then.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// A worker may never end: its GPU may hang, or the exit may be its own.
const PATIENCE: Duration = Duration::from_secs(10);

static ENDING: Mutex<Vec<JoinHandle<()>>> = Mutex::new(vec![]);

// SAFETY: this is C's signature, and it may be given any such function.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// A worker's thread, which is taken to be ending once this is dropped.
#[derive(Debug)]
pub(super) struct Thread(Mutex<Option<JoinHandle<()>>>);

impl Thread {
    pub fn new(handle: JoinHandle<()>) -> Thread {
        Thread(Mutex::new(Some(handle)))
    }

    /// Says that its queue has closed.
    pub fn expect_end(&self) {
        if let Some(handle) = lock(&self.0).take() {
            lock(&ENDING).push(handle);
            join_finished();
            // Handlers run last in, first out, so only a new one comes before those of the libraries loaded by now.
            atexit(await_all);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.expect_end();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether that was all of them. A join also covers what the libraries do as a thread ends.
fn join_finished() -> bool {
    let mut ending = lock(&ENDING);
    ending.extract_if(.., |handle| handle.is_finished()).for_each(|handle| _ = handle.join());
    ending.is_empty()
}

extern "C" fn await_all() {
    let start = Instant::now();
    while !join_finished() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    lock(&ENDING).clear();
}
