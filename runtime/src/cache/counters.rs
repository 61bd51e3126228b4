use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde::Serialize;

/// Where kernels have come from. Each look-up counts once, so the misses of the memory cache are the sum of
/// `bundle_hits`, `disk_hits` and `compiles`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// Look-ups of a kernel that was loaded already.
    pub memory_hits: u64,
    /// Kernels taken from a bundle.
    pub bundle_hits: u64,
    /// Kernels taken from the disk cache.
    pub disk_hits: u64,
    /// Kernels that were compiled.
    pub compiles: u64,
    /// The time that those compiles took, added up over all threads.
    pub compile_time: Duration,
    /// Kernels for one shape that were left to another thread. They count above once it has them.
    pub background_kernels: u64,
    /// Calls that ran general kernels meanwhile, or as compiling is forbidden.
    pub general_runs: u64,
}

const STRIPES: usize = 32;

/// A count that each thread adds to on a cache line of its own.
#[derive(Default)]
pub(crate) struct HitCounter([Stripe; STRIPES]);

#[derive(Default)]
#[repr(align(128))]
struct Stripe(AtomicU64);

impl HitCounter {
    #[inline]
    pub fn add(&self) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
        self.0[STRIPE.with(|stripe| *stripe)].0.fetch_add(1, Relaxed);
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|stripe| stripe.0.load(Relaxed)).sum()
    }
}
