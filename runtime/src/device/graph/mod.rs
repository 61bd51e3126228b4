//! Launches that are recorded once and replayed together.

mod recording;

use std::fmt;
use std::sync::{Mutex, PoisonError};

pub(crate) use recording::is_recording;
pub(crate) use recording::record_clear;
pub(super) use recording::record_launch;
pub use recording::refuse_in_recording;
use recording::{Recording, Step};

use super::kernels::Kernel;
use crate::cuda::{Executable, Gpu};
use crate::memory::Turn;
use crate::{Device, Result};

/// Calls that [`Device::capture`] has recorded. On a GPU it is a CUDA graph, which starts them all at the cost of one.
///
/// It keeps alive the tensors and workspaces that the calls use.
pub struct Graph {
    recording: Recording,
    executable: Option<Mutex<Executable>>,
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
        let executable = self.gpu().map(|gpu| instantiate(gpu, &recording.steps)).transpose()?;
        Ok(Graph { recording, executable: executable.map(Mutex::new) })
    }
}

fn instantiate(gpu: &Gpu, steps: &[Step]) -> Result<Executable> {
    gpu.instantiate(|stream| {
        steps.iter().try_for_each(|step| match step {
            Step::Launch { kernel, geometry, parameters, .. } => match &**kernel {
                // SAFETY: whoever launched the kernel vouched for it, and the graph keeps its memory.
                Kernel::Cuda(function) => unsafe { gpu.enqueue(stream, function, geometry, parameters) },
                Kernel::Host(_) => unreachable!("a recording has the kernels of one kind of device"),
            },
            // SAFETY: the graph keeps the memory.
            Step::Clear(memory) => unsafe { gpu.clear_on(stream, memory.address, memory.bytes) },
        })
    })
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
        let (Some(gpu), Some(executable)) = (device.gpu(), &self.executable) else {
            // SAFETY: the turn keeps other threads off the memory.
            return steps.iter().try_for_each(|step| unsafe { run_on_host(step) });
        };
        let mut executable = executable.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the graph was made in this context, and keeps its memory, whose streams these are.
        unsafe { gpu.replay(&mut executable, streams.iter().filter_map(Device::gpu)) }
    }
}

/// # Safety
/// No other thread may be using the memory that it writes, or writing what it reads.
unsafe fn run_on_host(step: &Step) -> Result<()> {
    match step {
        Step::Launch { kernel, geometry, parameters, extents } => match &**kernel {
            // SAFETY: whoever launched the kernel vouched for it, and the graph keeps its memory.
            Kernel::Host(library) => unsafe { library.launch(geometry, parameters, extents.iter().cloned()) },
            Kernel::Cuda(_) => unreachable!("a recording has the kernels of one kind of device"),
        },
        // SAFETY: the caller vouches for that.
        Step::Clear(memory) => unsafe { memory.clear() },
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} steps on {})", self.recording.steps.len(), self.recording.device)
    }
}
