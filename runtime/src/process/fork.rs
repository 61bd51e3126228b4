//! A forked child has its parent's memory, but none of its other threads and no usable CUDA context.

use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kernsmith_codegen::memo::Memo;

use crate::{Error, Result};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Tells a process from its parent, without a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process(usize);

impl Process {
    /// The one that is running.
    pub fn current() -> Process {
        #[cfg(unix)]
        {
            extern "C" fn count_fork() {
                FORKS.fetch_add(1, Relaxed);
            }
            static COUNTING: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only adds to an atomic, which a new child may do.
            COUNTING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        }
        Process(FORKS.load(Relaxed))
    }

    /// Whether there has been no fork since.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Refuses the use of `what`, which belongs to this process, in a child.
    #[inline]
    pub fn check_owns(self, what: &'static str) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(Error::Forked { what }) }
    }
}

/// A value that a child makes anew, such as a pool of threads, or a lock that one of the parent's may hold.
#[derive(Default)]
pub(crate) struct PerProcess<T>(Memo<T>);

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess(Memo::new())
    }

    pub fn get_or_try<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.0.get_or_try(&Process::current(), make)
    }
}

impl<T: Default> PerProcess<T> {
    pub fn get(&self) -> &T {
        let Ok(value) = self.get_or_try(|| Ok::<T, Infallible>(T::default()));
        value
    }
}

/// A value that works with other threads. A child can neither use it nor drop it, which might wait for them.
#[derive(Debug)]
pub struct ProcessBound<T> {
    /// What an error calls it.
    name: &'static str,
    process: Process,
    value: ManuallyDrop<T>,
}

impl<T> ProcessBound<T> {
    /// Binds it to the running process.
    pub fn new(name: &'static str, value: T) -> ProcessBound<T> {
        ProcessBound { name, process: Process::current(), value: ManuallyDrop::new(value) }
    }

    /// The value, or [`Error::Forked`].
    pub fn get(&self) -> Result<&T> {
        self.process.check_owns(self.name).map(|()| &*self.value)
    }

    /// The same, to change.
    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.process.check_owns(self.name).map(|()| &mut *self.value)
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.process.is_current() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
