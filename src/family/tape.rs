//! Launches that have been recorded, with their kernels loaded.

use std::ops::Range;

use kernsmith_codegen::kernel::{Geometry, NumberSlot, Parameters, SavedParameters};
use kernsmith_runtime::launch::{self, Loaded};

use super::address::{self, WORKSPACE};
use crate::{Arg, Device, Result};

/// Launches that can be made again and again.
#[derive(Default)]
pub(crate) struct Tape {
    pub(super) launches: Vec<Launch>,
    pub workspace_size: usize,
}

pub(super) struct Launch {
    pub kernel: Loaded,
    pub geometry: Geometry,
    pub parameters: SavedParameters,
    pub numbers: Vec<NumberSlot>,
}

impl Tape {
    pub fn len(&self) -> usize {
        self.launches.len()
    }

    /// Makes some of the launches, which were recorded with the real addresses of `args`.
    ///
    /// # Safety
    /// They must be free of undefined behaviour on `args`, which must include the workspace at that address, and the
    /// device must be of the context that they were recorded in. A `Turn` must cover those that depend on each other.
    pub unsafe fn launch(
        &self,
        part: Range<usize>,
        device: &Device,
        args: &[Arg],
        workspace: u64,
    ) -> Result<()> {
        let mut parameters = Parameters::default();
        self.launches[part].iter().try_for_each(|Launch { kernel, geometry, parameters: saved, .. }| {
            parameters.restore(saved, in_workspace(workspace));
            // SAFETY: the caller vouches for it.
            unsafe { launch::launch(device, kernel, geometry, &mut parameters, args) }
        })
    }
}

/// Resolves the addresses that stand for parts of a workspace.
#[inline]
pub(super) fn in_workspace(workspace: u64) -> impl Fn(u64) -> u64 {
    move |address| address::resolve(address, |buffer| if buffer == WORKSPACE { workspace } else { 0 })
}
