//! Timing, for the tuner and for benchmarks.

use std::time::{Duration, Instant};

use crate::backend::Allocator;
use crate::memory::Allocation;
use crate::{Device, Error, Result};

const MIN_RUNS: usize = 5;
const MAX_RUNS: usize = 41;
/// Writing this many times the size of the L2 cache leaves nothing else in it.
const CACHES_TO_FLUSH: usize = 4;
const TIME_TO_SPEND: Duration = Duration::from_millis(20);

impl Device {
    /// The median time that this device spends on the launches of `run`, after one run to warm up.
    ///
    /// On a GPU, events time each run, and the L2 cache is flushed before it.
    pub fn time<E: From<Error>>(&self, mut run: impl FnMut() -> Result<(), E>) -> Result<Duration, E> {
        self.refuse_in_capture("time launches")?;
        run()?;
        let flush_bytes = CACHES_TO_FLUSH * self.backend().cache_bytes()?;
        let flush = Allocation::new(self, flush_bytes, Allocator::Pool)?;
        let began = Instant::now();
        let mut times = vec![];
        while times.len() < MIN_RUNS || (times.len() < MAX_RUNS && began.elapsed() < TIME_TO_SPEND) {
            // SAFETY: nobody else has it.
            unsafe { flush.clear()? };
            let mut outcome = Ok(());
            let time = self.wait_in(|| self.backend().time(&mut || outcome = run()));
            outcome?;
            times.push(time?);
        }
        times.sort_unstable();
        Ok(times[times.len() / 2])
    }
}
