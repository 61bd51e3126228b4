//! A call's scratch memory: the one that it is lent, or else one of its own.

use kernsmith_codegen::layout::check_disjoint;
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::{WORKSPACE_ALIGNMENT, uninitialized};

use super::address::ALIGNMENT;
use crate::{Arg, DType, Device, Result, Tensor};

/// A call's operands, followed by its workspace if it has been lent one.
pub(crate) struct Args<'s, 'a> {
    pub all: &'s mut [Arg<'a>],
    pub has_workspace: bool,
}

impl<'s, 'a> Args<'s, 'a> {
    #[inline]
    pub fn without_workspace(operands: &'s mut [Arg<'a>]) -> Self {
        Args { all: operands, has_workspace: false }
    }

    #[inline]
    pub fn operands(&self) -> &[Arg<'a>] {
        &self.all[..self.all.len() - usize::from(self.has_workspace)]
    }

    /// Gives `launch` the arguments with a workspace of `size` bytes among them, and the address of its first part.
    /// With a size of 0, that address is 0.
    #[inline]
    pub fn with_workspace(
        self,
        device: &Device,
        size: usize,
        launch: impl FnOnce(&[Arg], u64) -> Result<()>,
    ) -> Result<()> {
        if size == 0 && !self.has_workspace {
            return launch(self.all, 0);
        }
        self.with_some_workspace(device, size, launch)
    }

    #[inline(never)]
    fn with_some_workspace(
        self,
        device: &Device,
        size: usize,
        launch: impl FnOnce(&[Arg], u64) -> Result<()>,
    ) -> Result<()> {
        match self.all.split_last().filter(|_| self.has_workspace) {
            Some((lent, operands)) => {
                check_apart(lent, operands)?;
                let address = lent.as_workspace(size)?;
                launch(self.all, if size == 0 { 0 } else { address.next_multiple_of(ALIGNMENT) })
            }
            None => {
                // SAFETY: a family reads only what its earlier launches wrote there, and nothing else sees it.
                let mut own: Tensor<u8> = unsafe { uninitialized(device, DType::U8, &[size])? };
                let address = own.view().buffer_address();
                let all: Vec<Arg> =
                    self.all.iter_mut().map(Arg::reborrow).chain([(&mut own).into()]).collect();
                launch(&all, address)
            }
        }
    }
}

/// The size to ask for, so that `used` bytes fit after the first address that is aligned as their parts are.
pub(super) fn size_for(used: usize) -> usize {
    if used == 0 { 0 } else { used.saturating_add(ALIGNMENT as usize - WORKSPACE_ALIGNMENT) }
}

fn check_apart(workspace: &Arg, operands: &[Arg]) -> Result<()> {
    let workspace = workspace.operand("workspace", Role::Write);
    let check = |arg: &Arg| check_disjoint(&[workspace, arg.operand("an operand", Role::Read)], false);
    Ok(operands.iter().try_for_each(check)?)
}
