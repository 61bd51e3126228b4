//! Stream capture: making a CUDA graph by it, and living with other people's.

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUstream, CUstreamCaptureMode, CUstreamCaptureStatus};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

use super::{Gpu, failed_to};
use crate::Result;
use crate::backend::refuse_if_captured;

/// While any thread captures in the global mode, CUDA refuses to allocate, free or wait on every other, and spoils that
/// capture. This lifts the ban from one thread, whose calls must then keep off captured streams.
pub(super) struct Relaxed(CUstreamCaptureMode);

impl Relaxed {
    /// Makes the context current too.
    pub fn enter(context: &CudaContext) -> Result<Relaxed, DriverError> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the context is alive, and the pointer is to a local.
        unsafe {
            result::ctx::set_current(context.cu_ctx())?;
            sys::cuThreadExchangeStreamCaptureMode(&mut mode).result()?;
        }
        Ok(Relaxed(mode))
    }
}

impl Drop for Relaxed {
    fn drop(&mut self) {
        // SAFETY: the pointer is to its own field.
        _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}

/// The context must be current.
pub(super) fn is_capturing(stream: &CudaStream) -> Result<bool, DriverError> {
    // SAFETY: the stream is alive.
    let status = unsafe { result::stream::is_capturing(stream.cu_stream()) }?;
    Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
}

/// A CUDA graph that is ready to launch.
pub(super) struct Executable {
    handle: sys::CUgraphExec,
    context: Arc<CudaContext>,
}

// SAFETY: a graph may be used from any one thread at a time.
unsafe impl Send for Executable {}

impl Drop for Executable {
    fn drop(&mut self) {
        if let Ok(_relaxed) = Relaxed::enter(&self.context) {
            // SAFETY: it is destroyed once, and CUDA lets replays that are under way finish.
            _ = unsafe { result::graph::exec_destroy(self.handle) };
        }
    }
}

impl Gpu {
    pub(super) fn relax(&self) -> Result<Relaxed> {
        self.hardware.started.process.check_owns("CUDA")?;
        Relaxed::enter(self.context()).map_err(failed_to("enter the context"))
    }

    /// Whether someone else is capturing the stream.
    pub fn is_capturing(&self) -> Result<bool> {
        self.bind()?;
        is_capturing(self.stream()).map_err(failed_to("query the stream"))
    }

    /// The graph of what `enqueue` puts on the stream that it is given, which nobody else can reach.
    pub(super) fn graph_of(&self, enqueue: impl FnOnce(CUstream) -> Result<()>) -> Result<Executable> {
        let _relaxed = self.relax()?;
        let failed = || failed_to("make a graph");
        // One of cudarc's own would change how it orders the user's buffers.
        let stream = result::stream::create(result::stream::StreamKind::NonBlocking).map_err(failed())?;
        let mut handle = ptr::null_mut();
        // SAFETY: the stream and the graph are new, and each is destroyed once, after its last use.
        unsafe {
            let begun =
                result::stream::begin_capture(stream, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
            let enqueued = begun.map_err(failed()).and_then(|()| enqueue(stream));
            let graph = result::stream::end_capture(stream);
            _ = result::stream::destroy(stream);
            let instantiated = graph.map_err(failed()).and_then(|graph| {
                let status = sys::cuGraphInstantiateWithFlags(&mut handle, graph, 0);
                _ = result::graph::destroy(graph);
                status.result().map_err(failed())?;
                Ok(Executable { handle, context: self.context().clone() })
            });
            enqueued.and(instantiated)
        }
    }

    /// Queues a replay, after what `homes` have queued and before what they queue next.
    ///
    /// # Safety
    /// The graph must be of this context, and its memory alive and homed on those streams.
    pub(super) unsafe fn launch_graph<'a>(
        &self,
        graph: &mut Executable,
        homes: impl Iterator<Item = &'a Gpu>,
    ) -> Result<()> {
        refuse_if_captured(self, "replay a `Graph`")?;
        // SAFETY: the context is current, and the caller vouches for the graph.
        let launch = || unsafe { result::graph::launch(graph.handle, self.stream().cu_stream()) };
        self.between(homes.map(Gpu::as_neighbour), || launch().map_err(failed_to("launch a graph")))
    }
}
