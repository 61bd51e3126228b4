//! Makes large tables beside other work.

use std::thread::{self, Scope};

/// A table with so many items takes longer to get its pages than a thread takes to start.
const ITEMS_FOR_A_THREAD: u32 = 100_000;

/// Starts making a table, on a thread if it is large and there is one to be had. The result waits for it.
pub(super) fn start<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    items: u32,
    make: impl Fn() -> T + Copy + Send + 'scope,
) -> impl FnOnce() -> T + 'scope {
    let thread = (items >= ITEMS_FOR_A_THREAD).then(|| thread::Builder::new().spawn_scoped(scope, make));
    move || match thread {
        Some(Ok(thread)) => thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause)),
        _ => make(),
    }
}
