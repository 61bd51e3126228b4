//! A plan's launches, with places left for the addresses and numbers of each run.

use std::sync::OnceLock;

use kernsmith_codegen::kernel::Parameters;
use kernsmith_codegen::layout::{MAX_OPERANDS, Place, meeting_pairs, spans_meet};
use kernsmith_runtime::launch;
use kernsmith_runtime::memory::Turn;

use super::address::{self, ALIGNMENT, MAX_BUFFERS, WORKSPACE};
use super::definition::Family;
use super::recorder::record_tape;
use super::tape::Tape;
use super::workspace::Args;
use crate::{Arg, Device, Result};

/// How many devices and ways to lie in memory one plan remembers. Each run looks through them.
const MAX_BINDINGS: usize = 16;

/// The launches of one job, for any that differs only in where its operands are.
pub(super) struct Binding<F> {
    context: u64,
    /// As the caller gave it.
    family: F,
    operands: Vec<Expected>,
    tape: Tape,
    /// For each launch.
    numbers: Vec<Vec<Number>>,
}

struct Expected {
    stand_in: Arg<'static>,
    is_writable: bool,
    /// For a plain number, whether another may take its place.
    may_change: bool,
}

/// A plain number among a launch's parameters.
struct Number {
    offset: u16,
    length: usize,
    operand: usize,
}

/// They are only ever added, so a run takes no lock.
pub(super) struct Bindings<F>([OnceLock<Box<Binding<F>>>; MAX_BINDINGS]);

impl<F: Family> Bindings<F> {
    pub fn new() -> Bindings<F> {
        Bindings(std::array::from_fn(|_| OnceLock::new()))
    }

    #[inline]
    pub fn find(&self, family: &F, device: &Device, operands: &[Arg]) -> Option<&Binding<F>> {
        let mut known = self.0.iter().map_while(OnceLock::get);
        known.find(|binding| binding.fits(family, device, operands)).map(|binding| &**binding)
    }

    pub fn has_room_for(&self, operands: &[Arg]) -> bool {
        operands.len() < MAX_BUFFERS && self.0[MAX_BINDINGS - 1].get().is_none()
    }

    /// Keeps it, if there is still room.
    pub fn add(&self, binding: Binding<F>) {
        _ = self.0.iter().try_fold(Box::new(binding), |binding, slot| slot.set(binding).err());
    }
}

#[inline]
fn address_of(arg: &Arg) -> u64 {
    if let Place::Memory { address, .. } = arg.place() { address } else { 0 }
}

/// Whether no output comes near another operand. If one does, only the family can tell whether that is allowed.
#[inline]
pub(super) fn are_apart(operands: &[Arg]) -> bool {
    if operands.len() > MAX_OPERANDS {
        return are_many_apart(operands);
    }
    for output in operands.iter().filter(|arg| arg.is_writable()) {
        let Some(written) = output.bytes() else { continue };
        for other in operands.iter().filter(|&other| !std::ptr::eq(other, output)) {
            if other.bytes().is_some_and(|bytes| spans_meet(&written, &bytes)) {
                return false;
            }
        }
    }
    true
}

#[cold]
fn are_many_apart(operands: &[Arg]) -> bool {
    meeting_pairs(operands.iter().map(|arg| (arg.bytes().unwrap_or(0..0), arg.is_writable())))
        .next()
        .is_none()
}

impl<F: Family> Binding<F> {
    /// Records `following`, which is `family` under its plan. That must have accepted these very operands.
    pub fn new(family: F, following: &F, device: &Device, operands: &[Arg]) -> Result<Binding<F>> {
        let buffers = (WORKSPACE + 1..).zip(operands);
        let stand_ins: Vec<Arg> =
            buffers.map(|(buffer, arg)| arg.stand_in(address::stand_in(buffer, address_of(arg)))).collect();
        let tape = record_tape(device, |recorder| following.record(&stand_ins, recorder).map(drop))?;

        let operand_of = |source: usize| {
            let is_source =
                |arg: &Arg| matches!(arg.place(), Place::Value(bytes) if bytes.as_ptr().addr() == source);
            stand_ins.iter().position(is_source)
        };
        let numbers = tape.launches.iter().map(|launch| {
            let found = launch.numbers.iter().filter_map(|slot| {
                Some(Number {
                    offset: slot.offset,
                    length: slot.length.into(),
                    operand: operand_of(slot.source)?,
                })
            });
            found.collect()
        });
        let numbers: Vec<Vec<Number>> = numbers.collect();

        // A number that a launch did not take from its operand may have been copied on the way, and so be a constant of one.
        let has_copies =
            tape.launches.iter().zip(&numbers).any(|(launch, bound)| bound.len() < launch.numbers.len());
        let is_bound =
            |operand| !has_copies && numbers.iter().flatten().any(|number| number.operand == operand);
        let expected = |(position, (stand_in, arg)): (usize, (Arg<'static>, &Arg))| Expected {
            stand_in,
            is_writable: arg.is_writable(),
            may_change: !F::READS_NUMBERS && is_bound(position),
        };
        let operands = stand_ins.into_iter().zip(operands).enumerate().map(expected).collect();
        Ok(Binding { context: launch::context_id(device), family, operands, tape, numbers })
    }

    #[inline]
    fn fits(&self, family: &F, device: &Device, operands: &[Arg]) -> bool {
        let fits = |(Expected { stand_in, is_writable, may_change }, arg): (&Expected, &Arg)| {
            let is_placed_alike = match (stand_in.place(), arg.place()) {
                (Place::Memory { address: old, layout: old_layout }, Place::Memory { address, layout }) => {
                    old % ALIGNMENT == address % ALIGNMENT && old_layout == layout
                }
                (Place::Value(old), Place::Value(bytes)) => *may_change || old == bytes,
                _ => false,
            };
            is_placed_alike && stand_in.dtype() == arg.dtype() && *is_writable == arg.is_writable()
        };
        self.context == launch::context_id(device)
            && self.operands.len() == operands.len()
            && self.operands.iter().zip(operands).all(fits)
            && self.family == *family
    }

    /// # Safety
    /// It must fit the device and the operands, which must [be apart](are_apart) and share the device's memory.
    #[inline]
    pub unsafe fn run(&self, device: &Device, args: Args) -> Result<()> {
        args.with_workspace(device, self.tape.workspace_size, |args, workspace| {
            let start_of = |buffer| {
                if buffer == WORKSPACE { workspace } else { args.get(buffer - 1).map_or(0, address_of) }
            };
            let _turn = (self.tape.launches.len() > 1).then(|| Turn::for_args(args));
            let mut parameters = Parameters::default();
            for (launch, numbers) in self.tape.launches.iter().zip(&self.numbers) {
                parameters.restore(&launch.parameters, |address| address::resolve(address, start_of));
                for &Number { offset, length, operand } in numbers {
                    if let Place::Value(bytes) = args[operand].place() {
                        parameters.overwrite(offset, &bytes[..length]);
                    }
                }
                // SAFETY: the family accepted operands that differ from these only in their addresses, and in numbers
                // that it does not read. So it would record this launch for them.
                unsafe { launch::launch(device, &launch.kernel, &launch.geometry, &mut parameters, args)? };
            }
            Ok(())
        })
    }
}
