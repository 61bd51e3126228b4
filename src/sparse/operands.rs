//! Checks that the calls share.

use kernsmith_codegen::layout::Operand;
use kernsmith_codegen::op::signature::Role;

use crate::family::launch_device;
use crate::{Arg, Device, Result};

pub(super) fn operand<'a>(name: &'a str, arg: &'a Arg) -> Operand<'a> {
    arg.operand(name, Role::Read)
}

/// Refuses an operand that the analysis's device cannot reach.
pub(super) fn check_reach(call: &str, device: &Device, arg: &Arg) -> Result<()> {
    device.check_shares_memory_with(launch_device(call, std::slice::from_ref(arg))?)
}
