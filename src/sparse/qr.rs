//! Factors on a device, and what can be done with them.

use kernsmith_codegen::layout::{Operand, Shape};
use kernsmith_codegen::linalg::{Batch, Form, Operands};
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::{check_host_room, check_room};

use super::arrays::{Arrays, bytes};
use super::factor::KEPT;
use super::solve::Pass;
use super::{Analysis, Upper};
use crate::linalg::{Solution, Status, Transpose, form_of_b};
use crate::planning::{check_output, launch_device};
use crate::sequence::Sequence;
use crate::{Arg, Device, Element, Error, OpError, Result, Tensor, catalog};

/// The factors of a sparse matrix or of a batch, on their device.
///
/// The factored matrix is A, or [its adjoint](Analysis::is_adjoint). Operands have the factors' dtype, and are a
/// vector or a matrix for each item:
///
/// | operand | is |
/// |---|---|
/// | `[m]` | one vector for all |
/// | `[m, sides]`, unless the values were a batch | several |
/// | `[items, m]`, if they were | one for each item |
/// | `[items, m, sides]` | several for each item, or for the only one |
#[derive(Debug)]
pub struct Qr {
    pub(super) analysis: Analysis,
    pub(super) kept: Arrays<KEPT>,
    /// Whether the values had an axis of items.
    pub(super) is_batch: bool,
    pub(super) tolerance: f64,
}

impl Qr {
    /// Waits for the work, and copies out each item's rank. It is 0 for one that is not finite.
    pub fn ranks(&self) -> Result<Vec<usize>> {
        let [.., ranks] = self.kept.each();
        Ok(ranks.elements::<i32>()?.into_iter().map(|rank| rank as usize).collect())
    }

    /// Waits for the work, and says of each item whether it is finite.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        let status = |longest: f64| if longest.is_finite() { Status::Ok } else { Status::NotFinite };
        let [.., longest, _] = self.kept.each();
        Ok(longest.elements()?.into_iter().map(status).collect())
    }

    /// Waits for the work, and copies out one item's R with its permutations. It may have up to 2^32 stored entries.
    pub fn r<T: Element + Default>(&self, item: usize) -> Result<Upper<T>> {
        let Batch { dtype, items, .. } = self.kept.batches[0];
        OpError::check_dtype("r", "T", dtype, T::DTYPE)?;
        if item >= items {
            return Err(OpError::misuse("r", format!("there is no item {item} in a batch of {items}")).into());
        }
        let [_, r, _, _, _, pivot_rows, ..] = self.kept.each();
        let stored =
            u32::try_from(r.shape()[1]).map_err(|_| Error::unsupported("R is too large to copy out"))?;
        check_host_room(stored as usize * 3 * size_of::<(usize, T)>())?;
        Ok(Upper::new(&self.analysis.0, &download(r, item)?, &download(pivot_rows, item)?))
    }

    /// Multiplies `c` from the left by a form of Q, in place. Q is square, with the factored matrix's rows.
    pub fn apply_q<'a>(&self, transpose: Transpose, c: impl Into<Arg<'a>>) -> Result<()> {
        let mut c = c.into();
        check_output("apply_q", "c", &c)?;
        let (batch, _) = self.check("apply_q", "c", &c, self.analysis.0.shape[0], Role::Write)?;
        let pass = self.pass(batch.items)?;
        let (device, needs) = (&self.analysis.0.device, [pass.gathered(batch.columns)]);
        check_room(device, bytes(&needs, batch.items))?;
        // SAFETY: a block fills its part before it reads it.
        let mut gathered = unsafe { Arrays::new(device, needs, batch.items)? };
        let operands = [batch, gathered.batches[0]];
        let args = self.args(&mut gathered.tensors, c.reborrow())?;
        // SAFETY: `c` has the rows that the factors name, and is borrowed exclusively.
        unsafe { run(device, &args, |sequence| pass.reflect(sequence, operands, transpose.application())) }
    }

    /// Solves `A x = b` for each right-hand side. It does not wait for the device.
    ///
    /// If A was factored, x is a least-squares solution, which is zero for each dead column. If its adjoint was, x is
    /// the shortest solution of the equations that are not dead. The residual counts all of them.
    /// [`Qr::solve_shortest`] does better at a deficient rank, for more work.
    pub fn solve<'a>(&self, b: impl Into<Arg<'a>>) -> Result<Solution> {
        let (mut b, symbolic) = (b.into(), &*self.analysis.0);
        let [m, n] = symbolic.given_shape();
        let (batch, [items, sides]) = self.check("solve", "b", &b, m, Role::Read)?;
        let (device, pass) = (&symbolic.device, self.pass(batch.items)?);
        let (scratch, answers) = pass.needs(batch.columns);
        check_room(device, bytes(&[scratch, answers].concat(), batch.items))?;
        // SAFETY: each launch reads only what it or an earlier one wrote, and the last writes the rest of the answers.
        let (mut scratch, mut answers) = unsafe {
            (Arrays::new(device, scratch, batch.items)?, Arrays::new(device, answers, batch.items)?)
        };
        let arrays = (scratch.batches, answers.batches);
        let args = self.args(scratch.tensors.iter_mut().chain(&mut answers.tensors), b.reborrow())?;
        // SAFETY: `b` has the rows that the factors name, and the other arrays are as the pass needs them.
        unsafe { run(device, &args, |sequence| pass.solve(sequence, batch, arrays.0, arrays.1))? };
        drop(args);

        let mut next = |sizes: [Option<usize>; 3]| {
            answers.tensors.remove(0).reshape(sizes.into_iter().flatten().collect::<Shape>())
        };
        Ok(Solution {
            x: next([items, Some(n), sides])?,
            residual: next([items, None, sides])?,
            rank: next([items, None, None])?.typed()?,
            condition: device.zeros_of(b.dtype().real_part(), items.as_slice())?,
            status: next([items, None, None])?.typed()?,
        })
    }

    /// Gives an operand as a batch, and the sizes of its answer's axes of items and sides if it has those.
    pub(super) fn check(
        &self,
        call: &'static str,
        name: &str,
        arg: &Arg,
        rows: usize,
        role: Role,
    ) -> Result<(Batch, [Option<usize>; 2])> {
        let [.., values, _, _] = self.kept.each();
        let values = Arg::from(values);
        let call = Operands { call, operands: &[operand("factors", &values), arg.operand(name, role)] };
        let rank = call.shape(1).len();
        let form = form_of_b(self.is_batch, call.shape(1));
        let [_, batch] = call.batches([Form::Vector, form])?;
        call.require(1, batch.rows == rows, || format!("have {rows} rows"))?;
        call_on(call.call, &self.analysis.0.device, arg)?;
        let items = (self.is_batch || rank == 3).then_some(batch.items);
        Ok((batch, [items, (form == Form::Matrix).then_some(batch.columns)]))
    }

    fn pass(&self, items: usize) -> Result<Pass<'_>> {
        let symbolic = &*self.analysis.0;
        let kept =
            self.kept.batches.map(|array| if array.items == items { array } else { array.repeated(items) });
        Ok(Pass { symbolic, target: symbolic.device.target(), tables: symbolic.upload()?.1, kept })
    }

    /// All the memory of a pass.
    fn args<'a>(
        &'a self,
        written: impl IntoIterator<Item = &'a mut Tensor>,
        given: Arg<'a>,
    ) -> Result<Vec<Arg<'a>>> {
        let tables = self.analysis.0.upload()?.0.iter().map(Arg::from);
        let read = self.kept.tensors.iter().map(Arg::from).chain(tables);
        Ok(written.into_iter().map(Arg::from).chain(read).chain([given]).collect())
    }
}

fn download<T: Element>(array: &Tensor, item: usize) -> Result<Vec<T>> {
    match array.shape()[0] {
        1 => array.elements(),
        _ => catalog::copy(array.view().slice(0, item..=item)?.typed::<T>()?)?.to_vec(),
    }
}

pub(super) fn operand<'a>(name: &'a str, arg: &'a Arg) -> Operand<'a> {
    arg.operand(name, Role::Read)
}

/// Refuses an operand that the analysis's device cannot reach.
pub(super) fn call_on<'a>(call: &str, device: &'a Device, arg: &Arg) -> Result<&'a Device> {
    device.check_shares_memory_with(launch_device(call, std::slice::from_ref(arg))?).map(|()| device)
}

/// Loads every kernel, and then launches them.
///
/// # Safety
/// As for [`Sequence::launching`].
pub(super) unsafe fn run(
    device: &Device,
    args: &[Arg],
    describe: impl Fn(&mut Sequence) -> Result<()>,
) -> Result<()> {
    describe(&mut Sequence::loading(device))?;
    // SAFETY: the caller vouches for the kernels.
    describe(&mut unsafe { Sequence::launching(device, args, 0) })
}
