//! A stream of a GPU.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cudarc::driver::sys::{CUdevice_attribute, CUevent_flags};
use cudarc::driver::{CudaContext, CudaStream, result};
use kernsmith_codegen::kernel::{Limits, Target};

use super::calls::Calls;
use super::driver::Started;
use super::{Driver, failed_to};
use crate::Result;

/// `CU_STREAM_PER_THREAD`
const PER_THREAD_STREAM: usize = 2;

pub(crate) struct Gpu {
    stream: Arc<CudaStream>,
    /// Where memory is allocated, copied and freed. It is `stream`, unless that is the per-thread one, which
    /// orders nothing between threads.
    pub(super) home: Arc<CudaStream>,
    pub(super) spare: OnceLock<Arc<CudaStream>>,
    pub(super) hardware: Arc<Hardware>,
}

/// What the driver has said of a GPU, which all its streams share.
pub(super) struct Hardware {
    pub started: &'static Started,
    pub calls: &'static Calls,
    pub limits: Limits,
    pub model: String,
    pub total_bytes: usize,
}

impl Hardware {
    pub fn of(context: &CudaContext) -> Result<Arc<Hardware>> {
        let (started, calls) = Driver::require(context.ordinal())?;
        let failed = || failed_to("describe the GPU");
        let (major, minor) = context.compute_capability().map_err(failed())?;
        let target = Target::sm((10 * major + minor) as u32);
        let multiprocessors = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        let limits = Limits::from(target).with_multiprocessors(multiprocessors.map_err(failed())? as usize);
        let model = context.name().map_err(failed())?;
        let total_bytes = context.total_mem().map_err(failed())?;
        Ok(Arc::new(Hardware { started, calls, limits, model, total_bytes }))
    }
}

impl Gpu {
    /// A new stream in the primary context of a GPU.
    pub fn open(ordinal: usize) -> Result<Gpu> {
        Driver::require(ordinal)?;
        let context = CudaContext::new(ordinal).map_err(failed_to("open the GPU"))?;
        // While it tracks events, cudarc's first stream waits for the whole context, which would break
        // another thread's graph capture.
        // SAFETY: no buffer is made through this new handle while tracking is off.
        let stream = unsafe {
            context.disable_event_tracking();
            let stream = context.new_stream();
            context.enable_event_tracking();
            stream
        };
        Gpu::on(stream.map_err(failed_to("create a stream"))?, Hardware::of(&context)?)
    }

    /// A new stream in the same context.
    pub(super) fn on_new_stream(&self) -> Result<Gpu> {
        self.hardware.started.process.check_owns("CUDA")?;
        Gpu::on(self.context().new_stream().map_err(failed_to("create a stream"))?, self.hardware.clone())
    }

    /// The stream must be on that `hardware`.
    pub(super) fn on(stream: Arc<CudaStream>, hardware: Arc<Hardware>) -> Result<Gpu> {
        hardware.started.process.check_owns("CUDA")?;
        let home = match stream.cu_stream() as usize {
            PER_THREAD_STREAM => stream.context().new_stream().map_err(failed_to("create a stream"))?,
            _ => stream.clone(),
        };
        Ok(Gpu { stream, home, spare: OnceLock::new(), hardware })
    }

    #[inline]
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    #[inline]
    pub(super) fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    #[inline]
    pub fn shares_context(&self, stream: &CudaStream) -> bool {
        self.context().cu_ctx() == stream.context().cu_ctx()
    }

    /// Makes the context current. cudarc's own way writes to memory that all threads share.
    #[inline]
    pub(super) fn bind(&self) -> Result<()> {
        self.hardware.started.process.check_owns("CUDA")?;
        let context = self.context().cu_ctx();
        match result::ctx::get_current() {
            Ok(current) if current == Some(context) => Ok(()),
            // SAFETY: the stream keeps its context alive.
            _ => unsafe { result::ctx::set_current(context) }.map_err(failed_to("enter the context")),
        }
    }

    pub(super) fn l2_bytes(&self) -> Result<usize> {
        let bytes = self.context().attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
        Ok(bytes.map_err(failed_to("describe the GPU"))? as usize)
    }

    /// The stream must not be captured.
    pub(super) fn wait(&self) -> Result<()> {
        let _relaxed = self.relax()?;
        self.stream.synchronize().map_err(failed_to("finish its work"))
    }

    pub fn has_per_thread_stream(&self) -> bool {
        self.stream.cu_stream() as usize == PER_THREAD_STREAM
    }

    /// The time between two events around `run`.
    pub(super) fn time_by_events(&self, run: &mut dyn FnMut()) -> Result<Duration> {
        let mark = || {
            self.stream
                .record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))
                .map_err(failed_to("record an event"))
        };
        let start = mark()?;
        run();
        let end = mark()?;
        end.synchronize().map_err(failed_to("finish its work"))?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are complete.
        let status = unsafe {
            (self.hardware.calls.elapsed_time)(&mut milliseconds, start.cu_event(), end.cu_event())
        };
        status.result().map_err(failed_to("time its work"))?;
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}
