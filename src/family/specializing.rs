//! Runs a call by general kernels while those for its shape are compiled in the background.
//!
//! A call has two forms: with some axes fixed, and with none. Which of them runs may depend on timing, so a family
//! takes part only if both give the same bits. What is asked of the compiler never does.

use std::hash::{Hash, Hasher};

use kernsmith_codegen::kernel::Parameters;
use kernsmith_codegen::memo;
use kernsmith_runtime::specializing as device_side;
use smallvec::SmallVec;

use super::definition::{Family, Specializing};
use super::recorder::{Recorder, record_and_run};
use super::workspace::Args;
use crate::{Arg, Device, Layout, Result, Sku};

/// A call's operands, as they are recorded.
type Form<'a> = SmallVec<[Arg<'a>; 4]>;

/// Why a call has a special form.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    Fixed,
    /// Its shape, which has this hash, keeps coming.
    Recurs(u64),
}

impl Reason {
    #[inline]
    pub fn of(family: &impl Family, device: &Device, operands: &[Arg]) -> Option<Reason> {
        let is_fixed = || operands.iter().filter_map(Arg::layout).any(Layout::has_fixed_axes);
        match family.specializing(operands, device.limits()) {
            Specializing::Waits => None,
            _ if is_fixed() => device_side::is_on(device).then_some(Reason::Fixed),
            Specializing::WhenRecurring if device_side::is_on(device) => {
                let shape = hash_of(family.name(), operands);
                device_side::recurrence(device).count(shape).then_some(Reason::Recurs(shape))
            }
            Specializing::WhenRecurring | Specializing::WhenFixed => None,
        }
    }
}

/// Two calls with one hash only share a count.
fn hash_of(name: &str, operands: &[Arg]) -> u64 {
    let mut hasher = memo::hasher();
    name.hash(&mut hasher);
    for operand in operands {
        (operand.dtype(), operand.layout().map(|layout| (layout.shape(), layout.strides())))
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// The same operands, with all their axes fixed or with none. They can be recorded with, and no more.
fn with_fixed_axes<'a>(operands: &[Arg<'a>], are_fixed: bool) -> Form<'a> {
    // SAFETY: the launches are made with the operands themselves.
    operands.iter().map(|operand| unsafe { operand.duplicate() }.with_fixed_axes(are_fixed)).collect()
}

/// Runs a form if none of its kernels needs compiling. If any does, it gives those back, and the arguments too.
fn run_at_hand<'s, 'a>(
    family: &impl Family,
    device: &Device,
    form: &[Arg],
    args: Args<'s, 'a>,
) -> Result<Option<(Vec<Sku>, Args<'s, 'a>)>> {
    let mut parameters = Parameters::default();
    let mut recorder = Recorder::at_hand(device, &mut parameters);
    family.record(form, &mut recorder)?;
    match recorder.take_missing() {
        // SAFETY: the family vouches for its launches. They touch the memory of `form`, which is that of `args`.
        missing if missing.is_empty() => unsafe { recorder.run(args) }.map(|()| None),
        missing => Ok(Some((missing, args))),
    }
}

/// Compiles what it must.
fn run_form(family: &impl Family, device: &Device, form: &[Arg], args: Args) -> Result<()> {
    // SAFETY: as above.
    unsafe { record_and_run(device, args, |_, recorder| family.record(form, recorder).map(drop)) }
}

/// A plan waits for its kernels. But if it cannot have them, and general ones serve, this is the form that takes those.
pub(super) fn general_for_plan<'a>(
    family: &impl Family,
    device: &Device,
    operands: &[Arg<'a>],
) -> Result<Option<Form<'a>>> {
    if device_side::may_compile(device)
        || !matches!(Reason::of(family, device, operands), Some(Reason::Fixed))
    {
        return Ok(None);
    }
    let general = with_fixed_axes(operands, false);
    let is_at_hand = |form: &[Arg]| {
        let mut parameters = Parameters::default();
        let mut recorder = Recorder::at_hand(device, &mut parameters);
        family.record(form, &mut recorder).map(|_| recorder.take_missing().is_empty())
    };
    let stands_in = !is_at_hand(operands)? && is_at_hand(&general)?;
    if stands_in {
        device_side::stood_in_for(device, &[]);
    }
    Ok(stands_in.then_some(general))
}

/// The arguments must share the device's memory.
#[inline(never)]
pub(super) fn run(family: &impl Family, device: &Device, args: Args, reason: Reason) -> Result<()> {
    let special = match reason {
        // SAFETY: the launches are made with the operands themselves.
        Reason::Fixed => args.operands().iter().map(|operand| unsafe { operand.duplicate() }).collect(),
        Reason::Recurs(_) => with_fixed_axes(args.operands(), true),
    };
    let Some((missing, args)) = run_at_hand(family, device, &special, args)? else { return Ok(()) };
    let general = with_fixed_axes(args.operands(), false);

    let may_compile = device_side::may_compile(device);
    if matches!(reason, Reason::Recurs(shape) if !device_side::recurrence(device).admit(shape, may_compile)) {
        return run_form(family, device, &general, args);
    }
    if may_compile && device_side::is_captured(device)? {
        return run_form(family, device, &special, args);
    }
    if let Some((_, args)) = run_at_hand(family, device, &general, args)? {
        return run_form(family, device, &special, args);
    }
    device_side::stood_in_for(device, &missing);
    Ok(())
}
