//! Orders a launch against the other streams that its operands belong to.
//!
//! A captured stream may not wait for work outside its graph, so during a capture nothing is ordered:
//! that is then up to whoever launches the graph.

use cudarc::driver::sys::CUstreamCaptureStatus;
use cudarc::driver::{CudaStream, result};

use super::{Gpu, failed_to};
use crate::Result;
use crate::memory::{Arg, Ordering, Region};

impl Gpu {
    pub fn is_capturing(&self) -> Result<bool> {
        self.bind()?;
        // SAFETY: the context is current and the stream is alive.
        let status = unsafe { result::stream::is_capturing(self.stream().cu_stream()) };
        Ok(status.map_err(failed_to("query the stream"))?
            != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    /// The stream on which cudarc should wait for a borrowed buffer. During a capture it is one that nothing follows.
    pub fn stream_for_waits(&self) -> Result<&CudaStream> {
        if !self.context().is_managing_stream_synchronization() || !self.is_capturing()? {
            return Ok(&self.home);
        }
        if let Some(spare) = self.spare.get() {
            return Ok(spare);
        }
        let spare = self.context().new_stream().map_err(failed_to("create a stream"))?;
        Ok(self.spare.get_or_init(|| spare))
    }

    /// Makes this stream wait for what another has queued for its memory.
    pub fn follow(&self, other: &Gpu) -> Result<()> {
        self.home.join(&other.home).map_err(failed_to("order streams"))
    }

    /// The stream that a region belongs to, if it is not this one.
    #[inline]
    fn foreign<'a>(&self, region: &Region<'a>) -> Option<&'a CudaStream> {
        let home = &region.device.gpu()?.home;
        (!matches!(region.ordering, Ordering::Raw) && home.cu_stream() != self.stream().cu_stream())
            .then_some(home)
    }

    /// Runs `launch` after the work queued for `args`, and before any that is queued for them later.
    #[inline]
    pub(super) fn in_order(&self, args: &[Arg], launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let regions = || args.iter().filter_map(Arg::region);
        let events = || {
            regions().filter_map(|region| match region.ordering {
                Ordering::Tracked(event) if event.context().is_managing_stream_synchronization() => {
                    Some(event)
                }
                _ => None,
            })
        };
        let homes = || regions().filter_map(|region| self.foreign(region));
        if (homes().next().is_none() && events().next().is_none()) || self.is_capturing()? {
            return launch();
        }
        let distinct_homes =
            || homes().enumerate().filter(|&(n, home)| homes().take(n).all(|seen| seen != home));

        distinct_homes()
            .try_for_each(|(_, home)| self.stream().join(home))
            .map_err(failed_to("order streams"))?;
        launch()?;
        distinct_homes()
            .try_for_each(|(_, home)| home.join(self.stream()))
            .map_err(failed_to("order streams"))?;
        // SAFETY: the context is current, and the events and the stream are alive and belong to it.
        let recorded = events().try_for_each(|event| unsafe {
            result::event::record(event.cu_event(), self.stream().cu_stream())
        });
        recorded.map_err(failed_to("order streams"))
    }
}
