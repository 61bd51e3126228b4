//! Orders a launch against the other streams that its operands belong to.
//!
//! A captured stream may not wait for work outside its graph, so while someone else captures it nothing is ordered:
//! that is then up to whoever launches the graph.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, result};

use super::{Gpu, failed_to};
use crate::Result;
use crate::memory::{Arg, Owner, Region};

/// A stream that has memory of a launch. It frees that memory, so it always waits for the launch.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Neighbour<'a> {
    stream: &'a CudaStream,
    /// Whether the launch must wait for it too.
    goes_first: bool,
}

impl Gpu {
    /// The stream on which cudarc should wait for a buffer of `owner`. During a capture it is one that nothing follows.
    pub fn stream_for_waits(&self, owner: &CudaStream) -> Result<&CudaStream> {
        if !owner.context().is_managing_stream_synchronization() || !self.is_capturing()? {
            return Ok(&self.home);
        }
        if let Some(spare) = self.spare.get() {
            return Ok(spare);
        }
        let spare = self.context().new_stream().map_err(failed_to("create a stream"))?;
        Ok(self.spare.get_or_init(|| spare))
    }

    /// Makes this stream wait for what another has queued for its memory.
    pub(super) fn follow_home_of(&self, other: &Gpu) -> Result<()> {
        self.home.join(&other.home).map_err(failed_to("order streams"))
    }

    #[inline]
    pub(super) fn as_neighbour(&self) -> Neighbour<'_> {
        Neighbour { stream: &self.home, goes_first: true }
    }

    #[inline]
    fn neighbours<'a>(&self, region: &Region<'a>) -> impl Iterator<Item = Neighbour<'a>> + use<'a> {
        let home = region.device.gpu().map(Gpu::as_neighbour);
        match region.owner {
            Owner::Caller | Owner::Slice => [None, None],
            Owner::Tensor(_) => [home, None],
            Owner::Cudarc { stream, event } => {
                // cudarc keeps events only for the streams of one `CudaContext`, and only once that has made a stream.
                let has_waited = event.is_some() && Arc::ptr_eq(stream.context(), self.context());
                [home, Some(Neighbour { stream, goes_first: !has_waited })]
            }
        }
        .into_iter()
        .flatten()
    }

    #[inline]
    fn is_foreign(&self, neighbour: &Neighbour) -> bool {
        neighbour.stream.cu_stream() != self.stream().cu_stream()
    }

    /// Runs `launch` after the work queued for `args`, and before any that is queued for them later.
    #[inline]
    pub fn in_order(&self, args: &[Arg], launch: impl FnOnce() -> Result<()>) -> Result<()> {
        self.bind()?;
        if args.iter().filter_map(Arg::region).all(|region| self.is_home_of(region)) {
            return launch();
        }
        self.among_neighbours(args, launch)
    }

    /// Whether it is a tensor of this very stream, as in most calls.
    #[inline]
    fn is_home_of(&self, region: &Region) -> bool {
        matches!(region.owner, Owner::Tensor(_))
            && std::ptr::addr_eq(region.device.backend(), self)
            && Arc::ptr_eq(&self.home, self.stream())
    }

    #[cold]
    fn among_neighbours(&self, args: &[Arg], launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let regions = || args.iter().filter_map(Arg::region);
        let neighbours = || regions().flat_map(|region| self.neighbours(region));
        let is_own = |region: &Region| {
            tracking_event(region).is_none() && !self.neighbours(region).any(|other| self.is_foreign(&other))
        };
        if regions().all(is_own) || self.is_capturing()? {
            return launch();
        }
        self.between(neighbours(), launch)?;
        // SAFETY: the context is current, and the events and the stream are alive and belong to it.
        let recorded = regions().filter_map(tracking_event).try_for_each(|event| unsafe {
            result::event::record(event.cu_event(), self.stream().cu_stream())
        });
        recorded.map_err(failed_to("order streams"))
    }

    /// Runs `launch` in the order of each of `neighbours`.
    pub(super) fn between<'a>(
        &self,
        neighbours: impl Iterator<Item = Neighbour<'a>>,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut distinct = vec![];
        for neighbour in neighbours.filter(|neighbour| self.is_foreign(neighbour)) {
            if !distinct.contains(&neighbour) {
                distinct.push(neighbour);
            }
        }
        for earlier in distinct.iter().filter(|neighbour| neighbour.goes_first) {
            self.stream().join(earlier.stream).map_err(failed_to("order streams"))?;
        }
        launch()?;
        for later in &distinct {
            later.stream.join(self.stream()).map_err(failed_to("order streams"))?;
        }
        Ok(())
    }
}

#[inline]
fn tracking_event<'a>(region: &Region<'a>) -> Option<&'a CudaEvent> {
    if let Owner::Cudarc { event, .. } = region.owner { event } else { None }
}
