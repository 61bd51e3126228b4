//! Counts how often each shape of call comes, in a table that does not grow.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// A shape may have any slot of one set.
const SETS: usize = 1024;
const SLOTS_OF_SET: usize = 8;
/// The calls after which a shape earns kernels of its own. One pass through a deep model makes fewer.
const EARNING_CALLS: u64 = 500;
/// The most shapes that a context compiles such kernels for.
const MAX_EARNERS: usize = 256;

/// A slot has the top of a shape's hash, and in these bits its count, or one of the two marks below.
const COUNT_BITS: u64 = 0xffff;
const ADMITTED: u64 = COUNT_BITS - 1;
const REFUSED: u64 = COUNT_BITS;

/// Threads that race may lose a count, which only delays a kernel.
pub struct Recurrence {
    sets: Box<[[AtomicU64; SLOTS_OF_SET]]>,
    earners: AtomicUsize,
}

impl Default for Recurrence {
    fn default() -> Recurrence {
        Recurrence { sets: (0..SETS).map(|_| Default::default()).collect(), earners: AtomicUsize::new(0) }
    }
}

impl Recurrence {
    /// A shape's slot and its count. A new shape takes that of the one that has come least.
    #[inline]
    fn find(&self, shape: u64) -> (&AtomicU64, u64) {
        let set = &self.sets[shape as usize % SETS];
        let mut least = (&set[0], u64::MAX);
        for slot in set {
            let held = slot.load(Relaxed);
            let count = held & COUNT_BITS;
            if held - count == shape & !COUNT_BITS {
                return (slot, count);
            }
            if count < least.1 {
                least = (slot, count);
            }
        }
        (least.0, 0)
    }

    /// Counts a call with this hash, and says whether it should look for kernels of its own.
    #[inline]
    pub fn count(&self, shape: u64) -> bool {
        match self.find(shape) {
            (_, ADMITTED) => true,
            (_, REFUSED) => false,
            (_, EARNING_CALLS) => self.earners.load(Relaxed) < MAX_EARNERS,
            (slot, count) => {
                slot.store(shape & !COUNT_BITS | (count + 1), Relaxed);
                false
            }
        }
    }

    /// Says whether kernels may be compiled for a shape that has earned them. Unless they `can_be`, it stops looking.
    pub fn admit(&self, shape: u64, can_be: bool) -> bool {
        let (slot, count) = self.find(shape);
        let is_admitted = (count == ADMITTED || self.earners.fetch_add(1, Relaxed) < MAX_EARNERS) && can_be;
        slot.store(shape & !COUNT_BITS | if is_admitted { ADMITTED } else { REFUSED }, Relaxed);
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_that_share_a_set_all_earn_kernels_up_to_the_bound() {
        let recurrence = Recurrence::default();
        let shapes = Vec::from_iter((0..300u64).map(|number| ((number + 1) << 16) + number / 4));
        for _ in 0..EARNING_CALLS {
            assert!(shapes.iter().all(|&shape| !recurrence.count(shape)));
        }
        for _ in 0..2 {
            let admitted =
                shapes.iter().filter(|&&shape| recurrence.count(shape) && recurrence.admit(shape, true));
            assert!(admitted.eq(&shapes[..MAX_EARNERS]));
        }
    }
}
