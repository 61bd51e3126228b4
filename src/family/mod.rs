//! A family of kernels of your own: your templates and your rules, with everything that the built-in ones have.
//!
//! Implement [`Family`] for a call's options. Its [`record`](Family::record) checks the operands, and gives a
//! [`Recorder`] the launches, each of which is [`Launchable`]. A [`Job`] of that family can then be run, planned,
//! bundled, tuned and captured, on a GPU or on the host. The manual's page on families walks through one.

mod address;
mod binding;
mod checks;
mod definition;
mod job;
mod plan;
mod reachable;
mod recorder;
mod specializing;
mod tape;
mod tuning;
mod workspace;

pub(crate) use checks::check_outputs;
pub use checks::{Operands, check_apart, check_operands, check_output, launch_device};
pub use definition::{Family, Planned, Precision, Specializing};
pub use job::{Job, run};
pub(crate) use job::{Recorded, copies, run_into_new};
pub use kernsmith_codegen::kernel::{
    Address, Alarm, Geometry, Header, IndexCheck, Launchable, Parameter, Parameters, Source, Spec, TensorMap,
    TypeLayout, render,
};
pub use kernsmith_codegen::layout::{Operand, Place, Strided};
pub use kernsmith_codegen::op::signature::Role;
pub use kernsmith_codegen::op::{Program, Slot};
pub use kernsmith_codegen::parameters;
pub use kernsmith_runtime::memory::{ElementOrDyn, uninitialized};
pub use plan::{Plan, Runnable};
pub use reachable::reachable;
pub(crate) use reachable::reachable_on;
pub use recorder::Recorder;
#[cfg(feature = "sparse")]
pub(crate) use recorder::SkuSet;
pub(crate) use recorder::record_and_run;
#[cfg(any(feature = "nccl", feature = "solver"))]
pub(crate) use recorder::record_tape;
#[cfg(feature = "nccl")]
pub(crate) use tape::Tape;
pub(crate) use workspace::Args;
