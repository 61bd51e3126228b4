//! Keeps a graph's replays apart from other threads' calls on the same tensors.
//!
//! A replay borrows nothing, so the borrow checker cannot do that. A tensor that is in no graph takes no lock.

use std::cell::Cell;
use std::sync::{Arc, PoisonError, RwLockReadGuard, RwLockWriteGuard};

use super::buffer::is_in_graph;
use super::{Allocation, Arg};

thread_local! {
    /// Whether this thread holds a turn, which then covers each launch of the call.
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, no other thread's call or replay writes what this one uses, or uses what it writes.
#[must_use]
pub struct Turn<'a> {
    _guards: Option<Box<Guards<'a>>>,
}

#[derive(Default)]
struct Guards<'a> {
    reads: Vec<RwLockReadGuard<'a, ()>>,
    writes: Vec<RwLockWriteGuard<'a, ()>>,
}

/// Memory, and whether it is written.
pub(crate) type Use<'a> = (&'a Arc<Allocation>, bool);

impl<'a> Turn<'a> {
    /// Waits for the turn of a call on `args`.
    #[inline]
    pub fn for_args(args: &[Arg<'a>]) -> Turn<'a> {
        Turn::take(args.iter().filter_map(Arg::tensor_use))
    }

    #[inline]
    pub(crate) fn take(uses: impl IntoIterator<Item = Use<'a>, IntoIter: Clone>) -> Turn<'a> {
        let shared = uses.into_iter().filter(|(allocation, _)| is_in_graph(allocation));
        if shared.clone().next().is_none() || HAS_TURN.get() {
            Turn { _guards: None }
        } else {
            Turn::lock(shared.collect())
        }
    }

    /// Locks them all, whether a tensor still has them or not.
    #[cold]
    pub(crate) fn lock(mut uses: Vec<Use<'a>>) -> Turn<'a> {
        // All threads lock in one order, so none waits for another that waits for it.
        uses.sort_unstable_by_key(|&(allocation, is_written)| (Arc::as_ptr(allocation), !is_written));
        uses.dedup_by_key(|(allocation, _)| Arc::as_ptr(allocation));
        let mut guards = Box::<Guards>::default();
        for (allocation, is_written) in uses {
            let lock = allocation.lock.get();
            if is_written {
                guards.writes.push(lock.write().unwrap_or_else(PoisonError::into_inner));
            } else {
                guards.reads.push(lock.read().unwrap_or_else(PoisonError::into_inner));
            }
        }
        HAS_TURN.set(true);
        Turn { _guards: Some(guards) }
    }
}

impl Drop for Guards<'_> {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}
