//! Makes the process's exit wait for work that it would crash, or leave files of.
//!
//! NVIDIA's libraries free their statics in exit handlers, whoever is still using them. Handlers run last in, first
//! out, and the libraries keep adding theirs as they work. So ours is registered again and again, to stay in front:
//! when work begins, while a new library warms up, and by the exiting thread itself just before the handlers run.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use super::PerProcess;

/// Work may never end, as on a GPU that hangs.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// C cannot remove a handler, and each takes 32 bytes. The libraries have long added theirs by this many.
const MAX_RENEWALS: usize = 1 << 16;

static STATE: PerProcess<State> = PerProcess::new();

#[derive(Default)]
struct State {
    delays: AtomicUsize,
    /// How many libraries are adding handlers faster than ours can be renewed.
    warming: AtomicUsize,
    is_exiting: AtomicBool,
}

thread_local! {
    /// Whether this thread may go on during the exit: it holds a delay, or it is the one that exits.
    static MAY_RUN: Cell<bool> = const { Cell::new(false) };
    static THREAD_EXIT_HOOK: ThreadExitHook = const { ThreadExitHook };
    static HOOK_HAS_RUN: Cell<bool> = const { Cell::new(false) };
}

// SAFETY: this is C's signature, and it may be given any such function.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// While it lives, the process's exit waits. Once that has begun, a thread that makes or drops one goes no further.
#[must_use]
pub struct ExitDelay(Option<&'static State>);

impl ExitDelay {
    /// Starts the delay.
    pub fn begin() -> ExitDelay {
        if MAY_RUN.replace(true) {
            return ExitDelay(None);
        }
        let state = STATE.get();
        _ = THREAD_EXIT_HOOK.try_with(|_| ());
        state.delays.fetch_add(1, SeqCst);
        if state.is_exiting.load(SeqCst) {
            state.leave();
            state.delays.fetch_add(1, SeqCst);
        }
        renew_handler();
        ExitDelay(Some(state))
    }
}

impl Drop for ExitDelay {
    fn drop(&mut self) {
        if let Some(state) = self.0 {
            MAY_RUN.set(false);
            state.leave();
        }
    }
}

impl State {
    fn is_busy(&self) -> bool {
        self.delays.load(SeqCst) > 0
    }

    fn leave(&self) {
        self.delays.fetch_sub(1, SeqCst);
        if self.is_exiting.load(SeqCst) {
            // An error could make the thread end the process with another status. If the process outlives this
            // sleep, some exit handler is waiting for the thread.
            thread::sleep(2 * EXIT_TIMEOUT);
        }
    }
}

/// Keeps our handler in front until the work that loaded a library has ended.
pub(crate) fn watch_new_library() {
    let state = STATE.get();
    let (start, started) = mpsc::sync_channel(1);
    let watch = move || {
        state.warming.fetch_add(1, SeqCst);
        _ = start.send(());
        while renew_handler() && state.is_busy() {
            thread::sleep(POLL_INTERVAL);
        }
        state.warming.fetch_sub(1, SeqCst);
    };
    // Without it, the main thread's exit is still covered.
    _ = thread::Builder::new().name("kernsmith-exit".to_owned()).spawn(watch);
    // A thread cannot start while a library is being loaded, as both need the loader's lock.
    _ = started.recv();
}

/// Says whether it did.
fn renew_handler() -> bool {
    static RENEWALS: AtomicUsize = AtomicUsize::new(0);
    let is_wanted = !STATE.get().is_exiting.load(SeqCst) && RENEWALS.fetch_add(1, SeqCst) < MAX_RENEWALS;
    is_wanted && atexit(await_delays) == 0
}

/// `exit` drops its thread's locals before it runs any handler.
struct ThreadExitHook;

impl Drop for ThreadExitHook {
    fn drop(&mut self) {
        HOOK_HAS_RUN.set(true);
        if STATE.get().is_busy() {
            atexit(await_delays);
        }
    }
}

/// The main thread may never call kernsmith.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the loader calls what is in this section with arguments that may be ignored, and this cannot fail.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn install_hook() {
        THREAD_EXIT_HOOK.with(|_| ());
    }
    install_hook
};

extern "C" fn await_delays() {
    let state = STATE.get();
    // Then a library's newest handlers may have run already, and its work would crash on what they freed.
    let may_be_late = state.warming.load(SeqCst) > 0 && !HOOK_HAS_RUN.get();
    if state.is_exiting.swap(true, SeqCst) {
        return;
    }
    let own_delays = usize::from(MAY_RUN.replace(true));
    let start = Instant::now();
    while state.delays.load(SeqCst) > own_delays {
        if may_be_late || start.elapsed() > EXIT_TIMEOUT {
            return skip_other_handlers();
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Ends the process with the status that it asked for, which only glibc tells.
fn skip_other_handlers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_void;

        // SAFETY: this is glibc's signature, and it only passes the argument on.
        unsafe extern "C" {
            safe fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn end(status: c_int, _: *mut c_void) {
            // SAFETY: null stands for every open stream, and `_exit` has no conditions.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
        on_exit(end, std::ptr::null_mut());
    }
}
