//! The threads that run a host kernel's blocks.
//!
//! They are not rayon's global pool: that cannot be started again in a forked child, and its threads may all be busy
//! with the caller's own work.

use std::{panic, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::process::PerProcess;
use crate::{Error, Result};

/// Runs `work` in the pool, and waits for it.
pub(super) fn run(work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    static POOL: PerProcess<ThreadPool> = PerProcess::new();
    let start = || ThreadPoolBuilder::new().thread_name(|number| format!("kernsmith-{number}")).build();
    let pool = POOL.get_or_try(start).map_err(Error::no_thread)?;
    if rayon::current_thread_index().is_none() {
        return pool.install(work);
    }
    // A worker of another pool would take up other jobs as it waited, in the middle of this call and with its locks.
    thread::scope(|scope| {
        let waiter =
            thread::Builder::new().spawn_scoped(scope, || pool.install(work)).map_err(Error::no_thread)?;
        waiter.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}
