//! Runs the threads of one block as coroutines, each until it must wait for the others.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::checker::{Access, Checker};
use super::fault::{FaultKind, Stop};
use super::frame::{Entry, Event, Frame, Span, WARP_SIZE};
use crate::process::PerProcess;
use crate::{Error, Result};

/// The mask of a barrier that is for the whole block, and not for lanes of a warp.
const WHOLE_BLOCK: u32 = 0;
/// CUDA's own limit on a thread's local memory. Only the pages that are touched cost anything.
const STACK_BYTES: usize = 512 << 10;

static IDLE_STACKS: PerProcess<Mutex<Vec<DefaultStack>>> = PerProcess::new();

/// Stacks on loan from a pool, since mapping one costs more than running a thread.
pub(super) struct Stacks(Vec<DefaultStack>);

impl Stacks {
    pub fn take(count: usize) -> Result<Stacks> {
        let mut stacks = {
            let mut idle = IDLE_STACKS.get().lock().unwrap_or_else(PoisonError::into_inner);
            let staying = idle.len().saturating_sub(count);
            Stacks(idle.split_off(staying))
        };
        while stacks.0.len() < count {
            let no_room = |_| Error::OutOfMemory { device: "host".to_owned(), bytes: count * STACK_BYTES };
            stacks.0.push(DefaultStack::new(STACK_BYTES).map_err(no_room)?);
        }
        Ok(stacks)
    }

    pub fn as_mut(&mut self) -> &mut Vec<DefaultStack> {
        &mut self.0
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        IDLE_STACKS.get().lock().unwrap_or_else(PoisonError::into_inner).append(&mut self.0);
    }
}

/// Why a thread has paused.
enum Pause {
    AtBarrier(Barrier),
    Stopped(Stop),
}

#[derive(Clone, Copy)]
struct Barrier {
    /// The lanes that must come, or [`WHOLE_BLOCK`].
    mask: u32,
    value: u64,
    site: usize,
}

#[derive(Clone, Copy)]
enum State {
    Ready,
    Waiting(Barrier),
    Finished,
}

/// What the threads of a block share.
struct Shared<'a> {
    /// For each warp, what its lanes brought to their last barrier or shuffle.
    lane_values: Vec<[Cell<u64>; WARP_SIZE]>,
    block_sum: Cell<u64>,
    checker: Option<RefCell<&'a mut Checker>>,
}

/// What a callback needs to know of the thread that makes it.
struct Thread<'a> {
    number: usize,
    stack: Range<usize>,
    yielder: &'a Yielder<(), Pause>,
    shared: &'a Shared<'a>,
}

/// # Safety
/// `thread` must be the running frame's.
unsafe extern "C" fn synchronize(thread: *const c_void, mask: u32, value: u64, site: usize) -> *const u64 {
    // SAFETY: `run` put a `Thread` there, which lives as long as the kernel runs.
    let thread = unsafe { &*thread.cast::<Thread>() };
    thread.yielder.suspend(Pause::AtBarrier(Barrier { mask, value, site }));
    if mask == WHOLE_BLOCK {
        thread.shared.block_sum.as_ptr()
    } else {
        thread.shared.lane_values[thread.number / WARP_SIZE].as_ptr().cast()
    }
}

/// # Safety
/// `thread` must be the running frame's.
unsafe extern "C" fn report(thread: *const c_void, event: Event, address: usize, bytes: u64, site: usize) {
    // SAFETY: as in `synchronize`.
    let thread = unsafe { &*thread.cast::<Thread>() };
    let on_own_stack =
        matches!(event, Event::Read | Event::Write | Event::Atomic) && thread.stack.contains(&address);
    let Some(checker) = thread.shared.checker.as_ref().filter(|_| !on_own_stack) else { return };
    let outcome =
        checker.borrow_mut().check(Access { event, thread: thread.number, site }, address, bytes as usize);
    if let Err(stop) = outcome {
        // It is never resumed, so the access never happens.
        thread.yielder.suspend(Pause::Stopped(stop));
    }
}

/// Runs one block, with a thread for each of `stacks`.
///
/// # Safety
/// The kernel must be sound to run with this frame.
pub(super) unsafe fn run(
    entry: Entry,
    frame: &Frame,
    block: usize,
    stacks: &mut Vec<DefaultStack>,
    checker: Option<&mut Checker>,
) -> Result<(), Stop> {
    let lane_values = (0..stacks.len().div_ceil(WARP_SIZE)).map(|_| Default::default()).collect();
    let shared = Shared { lane_values, block_sum: Cell::new(0), checker: checker.map(RefCell::new) };
    let frame = *frame;
    let shared_address = ptr::from_ref(&shared).cast::<c_void>();
    let start = |(number, stack): (usize, DefaultStack)| {
        let bounds = stack.limit().get()..stack.base().get();
        Coroutine::with_stack(stack, move |yielder: &Yielder<(), Pause>, ()| {
            // SAFETY: every coroutine is finished or reset before `shared` goes.
            let shared = unsafe { &*shared_address.cast() };
            let thread = Thread { number, stack: bounds, yielder, shared };
            let frame = frame.with_callbacks(ptr::from_ref(&thread).cast(), synchronize, report);
            // SAFETY: the caller vouches for the kernel.
            unsafe { entry(&frame, Span::from(block..block + 1), Span::from(number..number + 1)) };
        })
    };
    let mut threads: Vec<_> = stacks.drain(..).enumerate().map(start).collect();
    let outcome = schedule(&mut threads, &shared);
    stacks.extend(threads.into_iter().map(|mut thread| {
        // SAFETY: a paused thread's stack holds only C++ frames and plain data, with nothing to drop.
        unsafe { thread.force_reset() };
        thread.into_stack()
    }));
    outcome
}

type KernelThread = Coroutine<(), Pause, (), DefaultStack>;

fn schedule(threads: &mut [KernelThread], shared: &Shared) -> Result<(), Stop> {
    let mut states = vec![State::Ready; threads.len()];
    loop {
        let warps = threads.chunks_mut(WARP_SIZE).zip(states.chunks_mut(WARP_SIZE));
        for (warp, (lanes, states)) in warps.enumerate() {
            resume_ready(lanes, states)?;
            while release_lanes(warp, states, shared)? {
                resume_ready(lanes, states)?;
            }
        }
        if !release_block(&mut states, shared)? {
            return Ok(());
        }
    }
}

/// Runs each thread that is ready, until it waits or ends.
fn resume_ready(threads: &mut [KernelThread], states: &mut [State]) -> Result<(), Stop> {
    for (thread, state) in threads.iter_mut().zip(states) {
        if let State::Ready = state {
            *state = match thread.resume(()) {
                CoroutineResult::Yield(Pause::AtBarrier(barrier)) => State::Waiting(barrier),
                CoroutineResult::Yield(Pause::Stopped(stop)) => return Err(stop),
                CoroutineResult::Return(()) => State::Finished,
            };
        }
    }
    Ok(())
}

/// Ends one barrier or shuffle within a warp, and says whether there was one. Lanes that have finished are not awaited.
fn release_lanes(warp: usize, states: &mut [State], shared: &Shared) -> Result<bool, Stop> {
    let named = |mask: u32| (0..states.len()).filter(move |lane| mask >> lane & 1 == 1);
    let absent = |mask: u32| {
        named(mask).find(|&lane| matches!(states[lane], State::Waiting(other) if other.mask != mask))
    };
    let mut barriers = states.iter().enumerate().filter_map(|(lane, state)| match state {
        State::Waiting(barrier) if barrier.mask != WHOLE_BLOCK => Some((lane, *barrier)),
        _ => None,
    });
    let Some((_, complete)) = barriers.clone().find(|(_, barrier)| absent(barrier.mask).is_none()) else {
        return barriers.next().map_or(Ok(false), |(lane, barrier)| {
            let absent = absent(barrier.mask).unwrap_or(lane);
            let first = warp * WARP_SIZE;
            Err(Stop::new(
                FaultKind::SkippedBarrier,
                first + absent,
                barrier.site,
                format!("it never comes to where thread {} waits for its warp", first + lane),
            ))
        });
    };
    for (state, value) in states.iter_mut().zip(&shared.lane_values[warp]) {
        match *state {
            State::Waiting(barrier) if barrier.mask == complete.mask => {
                value.set(barrier.value);
                *state = State::Ready;
            }
            State::Finished => value.set(0),
            _ => {}
        }
    }
    shared.checker.iter().for_each(|checker| checker.borrow_mut().pass_warp_barrier(warp));
    Ok(true)
}

/// Ends the barrier that all unfinished threads are at, and says whether there was one.
fn release_block(states: &mut [State], shared: &Shared) -> Result<bool, Stop> {
    let barrier = |state: &State| if let State::Waiting(barrier) = state { Some(*barrier) } else { None };
    let Some((waiter, first)) =
        states.iter().enumerate().find_map(|(number, state)| Some((number, barrier(state)?)))
    else {
        return Ok(false);
    };
    if let Some(checker) = &shared.checker {
        if let Some(skipper) =
            states.iter().position(|state| barrier(state).is_none_or(|other| other.site != first.site))
        {
            return Err(Stop::new(
                FaultKind::SkippedBarrier,
                skipper,
                first.site,
                format!("it skips the barrier that thread {waiter} waits at"),
            ));
        }
        checker.borrow_mut().pass_block_barrier();
    }
    shared.block_sum.set(states.iter().filter_map(barrier).map(|barrier| barrier.value).sum());
    states.iter_mut().filter(|state| barrier(state).is_some()).for_each(|state| *state = State::Ready);
    Ok(true)
}
