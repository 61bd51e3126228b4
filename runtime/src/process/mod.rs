//! What must hold when the process forks or exits.

mod exit;
mod fork;

pub use exit::ExitDelay;
pub(crate) use exit::watch_new_library;
pub use fork::ProcessBound;
pub(crate) use fork::{PerProcess, Process};
