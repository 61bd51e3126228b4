//! What a call asks of its device, to run general kernels while those for its shape are compiled.

use kernsmith_codegen::kernel::Sku;

use super::graph;
pub use super::recurrence::Recurrence;
use crate::{Device, Result};

/// Whether it may. The tuner would compile and wait all the same.
#[inline]
pub fn is_on(device: &Device) -> bool {
    let config = device.context().config();
    config.specialize_in_background && !config.tune
}

/// Whether a kernel that is in no bundle can be had.
#[inline]
pub fn may_compile(device: &Device) -> bool {
    !device.context().config().forbid_compiling
}

/// Whether a launch would go into a graph, ours or anyone's, and stay there.
pub fn is_captured(device: &Device) -> Result<bool> {
    Ok(graph::is_recording() || device.backend().is_captured()?)
}

/// How often each shape has come.
#[inline]
pub fn recurrence(device: &Device) -> &Recurrence {
    device.context().recurrence.get_or_init(Recurrence::default)
}

/// Tells it that general kernels have run in place of these.
pub fn stood_in_for(device: &Device, missing: &[Sku]) {
    let background = &device.context().background;
    background.count_general_run();
    if may_compile(device) {
        background.ask(device.context(), missing);
    }
}
