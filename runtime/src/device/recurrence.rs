//! Counts how often each shape of call comes, in a table that does not grow.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

const SLOTS: usize = 4096;
/// The calls after which a shape earns kernels of its own.
const EARNING_CALL: u64 = 64;
/// The most shapes that a context compiles such kernels for.
const MAX_EARNERS: usize = 256;

/// A slot has the top of a shape's hash, and in these bits its count, or one of the two marks below.
const COUNT_BITS: u64 = 0xff;
const ADMITTED: u64 = COUNT_BITS - 1;
const REFUSED: u64 = COUNT_BITS;

/// Threads that race may lose a count, and two shapes may take a slot from each other. That only delays a kernel.
pub struct Recurrence {
    slots: Box<[AtomicU64]>,
    earners: AtomicUsize,
}

impl Default for Recurrence {
    fn default() -> Recurrence {
        Recurrence { slots: (0..SLOTS).map(|_| AtomicU64::new(0)).collect(), earners: AtomicUsize::new(0) }
    }
}

impl Recurrence {
    #[inline]
    fn slot(&self, shape: u64) -> &AtomicU64 {
        &self.slots[shape as usize % SLOTS]
    }

    /// Counts a call with this hash, and says whether it should look for kernels of its own.
    #[inline]
    pub fn count(&self, shape: u64) -> bool {
        let tag = shape & !COUNT_BITS;
        let held = self.slot(shape).load(Relaxed);
        let count = held & COUNT_BITS;
        match (held & !COUNT_BITS == tag, count) {
            (true, EARNING_CALL) => return self.earners.load(Relaxed) < MAX_EARNERS,
            (true, ADMITTED | REFUSED) => return count == ADMITTED,
            (true, _) => self.slot(shape).store(held + 1, Relaxed),
            // One that has earned them keeps its slot.
            (false, ADMITTED) => {}
            (false, _) => self.slot(shape).store(tag + 1, Relaxed),
        }
        false
    }

    /// Says whether kernels may be compiled for a shape that has earned them.
    pub fn admit(&self, shape: u64) -> bool {
        let admitted = shape & !COUNT_BITS | ADMITTED;
        let is_admitted =
            self.slot(shape).load(Relaxed) == admitted || self.earners.fetch_add(1, Relaxed) < MAX_EARNERS;
        if is_admitted {
            self.slot(shape).store(admitted, Relaxed);
        }
        is_admitted
    }

    /// Stops a shape from looking for them.
    pub fn refuse(&self, shape: u64) {
        self.slot(shape).store(shape & !COUNT_BITS | REFUSED, Relaxed);
    }
}
