//! Tensors, views, and the arguments that they become.
//!
//! Two invariants make launches sound. A view's layout stays within its region, and a mutable view's
//! layout never names one element twice.

mod allocation;
mod arg;
mod borrow;
mod buffer;
mod copy;
#[cfg(feature = "webgpu")]
mod future;
mod print;
mod room;
mod tensor;
mod turn;
mod view;

pub(crate) use allocation::Allocation;
pub use arg::{Arg, Input, InputOr, Output, WORKSPACE_ALIGNMENT, common_device, sole_device};
pub use buffer::Region;
pub(crate) use buffer::{Buffer, Owner};
pub use room::{check_host_room, check_room};
pub use tensor::{ElementOrDyn, Tensor, for_peers, uninitialized};
pub use turn::Turn;
pub(crate) use turn::Use;
pub use view::{View, ViewMut};
