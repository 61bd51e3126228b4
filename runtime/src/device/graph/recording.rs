//! What a thread's calls would have launched.
//!
//! The stream itself is not captured. So other threads may go on using it, calls may allocate, and the host has
//! graphs too.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use kernsmith_codegen::kernel::{Geometry, Parameters};

use crate::backend::host::Extent;
use crate::backend::{Opaque, Step};
use crate::memory::{Allocation, Arg, Owner, Use};
use crate::{Device, Error, Result};

thread_local! {
    /// Every launch reads this, and it is cheaper to reach than a local that must be dropped.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
    static CURRENT: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

pub(super) struct Recording {
    pub device: Device,
    pub steps: Vec<Step>,
    /// The devices of the launches and of their operands.
    pub streams: Vec<Device>,
    /// Each tensor's memory, and whether a step writes it.
    memory: BTreeMap<usize, (Arc<Allocation>, bool)>,
}

/// Ends the thread's recording, also if its calls panic.
struct Stop;

impl Drop for Stop {
    fn drop(&mut self) {
        IS_RECORDING.set(false);
        CURRENT.take();
    }
}

impl Recording {
    pub fn of(device: &Device, calls: impl FnOnce() -> Result<()>) -> Result<Recording> {
        let _stop = Stop;
        let empty =
            Recording { device: device.clone(), steps: vec![], streams: vec![], memory: BTreeMap::new() };
        CURRENT.set(Some(empty));
        IS_RECORDING.set(true);
        calls()?;
        CURRENT.take().ok_or_else(not_recording)
    }

    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        self.memory.values().map(|(allocation, is_written)| (allocation, *is_written))
    }

    fn keep(&mut self, (allocation, is_written): Use) {
        let entry = self.memory.entry(Arc::as_ptr(allocation).addr());
        entry.or_insert_with(|| (allocation.clone(), false)).1 |= is_written;
        self.keep_stream(&allocation.device);
    }

    fn keep_stream(&mut self, device: &Device) {
        if !self.streams.iter().any(|known| Arc::ptr_eq(&known.0, &device.0)) {
            self.streams.push(device.clone());
        }
    }
}

/// Whether this thread is within [`Device::capture`].
#[inline]
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// Refuses what would happen at once, ahead of the calls that this thread has recorded.
pub fn refuse_in_recording(action: &str) -> Result<()> {
    if is_recording() {
        return Err(Error::unsupported(format!(
            "cannot {action} during `Device::capture`; do it before or after"
        )));
    }
    Ok(())
}

fn not_recording() -> Error {
    Error::unsupported("no graph is being captured")
}

/// Has `add` put work of `device` in this thread's recording.
fn record(device: &Device, add: impl FnOnce(&mut Recording)) -> Result<()> {
    CURRENT.with_borrow_mut(|current| {
        let recording = current.as_mut().ok_or_else(not_recording)?;
        recording.device.check_shares_memory_with(device)?;
        recording.keep_stream(device);
        add(recording);
        Ok(())
    })
}

#[cold]
pub(in crate::device) fn record_launch(
    device: &Device,
    kernel: &Arc<Opaque>,
    geometry: &Geometry,
    parameters: &Parameters,
    args: &[Arg],
) -> Result<()> {
    let mut owners = args.iter().filter_map(Arg::region).map(|region| region.owner);
    if owners.any(|owner| matches!(owner, Owner::Cudarc { .. } | Owner::Slice)) {
        return Err(Error::unsupported(
            "a graph cannot keep a borrowed buffer alive; use a `Tensor`, or vouch for the buffer with `view_raw`",
        ));
    }
    record(device, |recording| {
        args.iter().filter_map(Arg::tensor_use).for_each(|used| recording.keep(used));
        recording.steps.push(Step::Launch {
            kernel: kernel.clone(),
            geometry: *geometry,
            parameters: parameters.save(),
            extents: Extent::of_each(args).collect(),
        });
    })
}

pub(crate) fn record_clear(allocation: &Arc<Allocation>) -> Result<()> {
    record(&allocation.device, |recording| {
        if allocation.bytes > 0 {
            recording.keep((allocation, true));
            recording.steps.push(Step::Clear(allocation.clone()));
        }
    })
}

pub(super) fn append(earlier: &Recording) -> Result<()> {
    record(&earlier.device, |recording| {
        earlier.uses().for_each(|used| recording.keep(used));
        earlier.streams.iter().for_each(|device| recording.keep_stream(device));
        recording.steps.extend_from_slice(&earlier.steps);
    })
}
