//! Launches that are recorded once and replayed together.

mod recording;

use std::fmt;

use recording::Recording;
pub(crate) use recording::is_recording;
pub(crate) use recording::record_clear;
pub(super) use recording::record_launch;
pub use recording::refuse_in_recording;

use crate::backend::Opaque;
use crate::memory::Turn;
use crate::{Device, Result};

/// Calls that [`Device::capture`] has recorded. On a GPU it is a CUDA graph, which starts them all at the cost of one.
///
/// It keeps alive the tensors and workspaces that the calls use.
pub struct Graph {
    recording: Recording,
    executable: Box<Opaque>,
}

impl Device {
    /// Records the kernsmith calls that `calls` makes on this thread, and runs none of them.
    ///
    /// ```
    /// # use kernsmith_runtime::{Device, Result};
    /// # fn step(_: &Device) -> Result<()> { Ok(()) }
    /// # let device = Device::host();
    /// let graph = device.capture(|| step(&device))?;
    /// for _ in 0..10 {
    ///     graph.launch()?;
    /// }
    /// # Ok::<(), kernsmith_runtime::Error>(())
    /// ```
    ///
    /// Calls may compile and allocate. A tensor that one makes holds zeros until the first launch, and each launch
    /// writes it afresh. Plain numbers and sizes are recorded by value.
    ///
    /// Waiting, uploading and downloading are [`Error::Unsupported`](crate::Error::Unsupported) meanwhile. So is a view of a cudarc buffer or of a
    /// Rust slice, which the graph could not keep alive.
    pub fn capture(&self, calls: impl FnOnce() -> Result<()>) -> Result<Graph> {
        self.refuse_in_capture("start a capture")?;
        let recording = Recording::of(self, calls)?;
        let executable = self.backend().instantiate(&recording.steps)?;
        Ok(Graph { recording, executable })
    }
}

impl Graph {
    /// Runs the calls again, on what their tensors hold now. It is ordered against other work as one call is.
    ///
    /// During another capture, its calls become part of that graph.
    pub fn launch(&self) -> Result<()> {
        let Recording { device, streams, steps, .. } = &self.recording;
        if is_recording() {
            return recording::append(&self.recording);
        }
        device.check_alarm()?;
        for other in streams {
            device.follow_alarm_of(other)?;
        }
        let _turn = Turn::lock(self.recording.uses().collect());
        // SAFETY: the graph keeps its memory, whose streams these are, and the turn keeps other threads off it.
        unsafe { device.backend().replay(&*self.executable, steps, streams) }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.recording.steps.len(), self.recording.device)
    }
}
