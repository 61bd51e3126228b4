//! Factors on a device, and what can be done with them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::check_room;

use super::arena::{Arena, Arrays, Items};
use super::check::Check;
use super::factors::Factors;
use super::given::{Batching, Columns};
use super::item::{Goal, Item};
use super::operands::check_reach;
use super::pass::gathered_in;
use super::solve::{Problem, Verdict};
use super::symbolic::DenseRows;
use super::{Analysis, Upper};
use crate::family::check_output;
use crate::linalg::{Solution, Status, Transpose};
use crate::{Arg, Element, OpError, Result};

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
///
/// Its first use waits for the device, to check each item's rank and repair it if need be.
pub struct Qr {
    analysis: Analysis,
    factors: Arc<Factors>,
    batching: Batching,
    is_damped: bool,
    check: Check,
    /// The factors with the dense rows in them, if R or Q has been asked for.
    whole: OnceLock<Box<Qr>>,
}

impl Qr {
    pub(super) fn new(analysis: Analysis, factors: Arc<Factors>, batching: Batching, is_damped: bool) -> Qr {
        Qr { analysis, factors, batching, is_damped, check: Check::default(), whole: OnceLock::new() }
    }

    /// Waits for the work, and copies out each item's rank. It is 0 for one that is not finite.
    pub fn ranks(&self) -> Result<Vec<usize>> {
        self.check.make(&self.factors)?.ranks()
    }

    /// Says of each item whether it is finite, and whether its rank was settled.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Ok(self.check.make(&self.factors)?.statuses.clone())
    }

    /// Waits for the work, and copies out one item's R with its permutations. It may have up to 2^32 stored entries.
    pub fn r<T: Element + Default>(&self, item: usize) -> Result<Upper<T>> {
        OpError::check_dtype("r", "T", self.factors.dtype(), T::DTYPE)?;
        let items = self.factors.items();
        if item >= items {
            return Err(OpError::misuse("r", format!("there is no item {item} in a batch of {items}")).into());
        }
        Item::new(self.whole_factors()?, item)?.upper()
    }

    /// Multiplies `c` from the left by a form of Q, in place. Q is square, with the factored matrix's rows.
    pub fn apply_q<'a>(&self, transpose: Transpose, c: impl Into<Arg<'a>>) -> Result<()> {
        let mut c = c.into();
        check_output("apply_q", "c", &c)?;
        let batch =
            self.check_operand("apply_q", "c", &c, self.factors.symbolic.shape[0], Role::Write)?.batch;
        let factors = self.whole_factors()?;

        let device = self.analysis.device();
        let lay_out = |arena: &mut Arena| gathered_in(arena, &factors.symbolic, batch.dtype, batch.columns);
        check_room(device, Arena::bytes(batch.items, lay_out))?;
        // SAFETY: a block fills its part before it reads it.
        let mut gathered = unsafe { Arrays::new(device, batch.items, lay_out)? };
        let operands = [batch, *gathered];
        let args = vec![(&mut gathered.memory).into(), c.reborrow()];
        // SAFETY: `c` has the rows that the factors name, and is borrowed exclusively.
        unsafe {
            factors.run(Items::All(batch.items), args, |pass, recorder| {
                pass.reflect(recorder, operands, transpose.application())
            })
        }
    }

    /// Gives a least-squares solution of `A x = b` for each right-hand side.
    ///
    /// If A is tall or square it is zero for each dead column, and if A is wide it is the shortest. After the first
    /// use it does not wait for the device, unless A has dense rows, or is wide and deficient or nearly so.
    pub fn solve<'a>(&self, b: impl Into<Arg<'a>>) -> Result<Solution> {
        let mut b = b.into();
        let problem = self.problem("solve", &b)?;
        let symbolic = &self.factors.symbolic;
        let may_assess =
            !symbolic.is_adjoint && symbolic.dense_rows.is_empty() && problem.b.items == self.factors.items();

        // The probes cost least if they go through R beside b, and most ranks need no repair.
        let mut hoped = None;
        let checked = match may_assess {
            true => self.check.make_by(&self.factors, |verdicts| {
                hoped =
                    Some(problem.solve(&mut b, Verdict::ToBeMade(verdicts), &BTreeMap::new(), Goal::Fit)?);
                Ok(())
            })?,
            false => self.check.make(&self.factors)?,
        };
        match hoped.filter(|_| checked.was_clear) {
            Some(solution) => Ok(solution),
            None => problem.solve(&mut b, Verdict::Known(&checked.verdicts), &checked.solvers, Goal::Fit),
        }
    }

    /// Does [`Qr::solve`], but gives the shortest least-squares solution whatever the rank. It waits for the device.
    ///
    /// If that cannot be found to working precision, x only fits best, and its status is
    /// [`NotConverged`](Status::NotConverged).
    pub fn solve_shortest<'a>(&self, b: impl Into<Arg<'a>>) -> Result<Solution> {
        let mut b = b.into();
        let problem = self.problem("solve_shortest", &b)?;
        let checked = self.check.make(&self.factors)?;
        let solvers = checked.shortest_solvers(&self.factors)?;
        problem.solve(&mut b, Verdict::Known(&checked.verdicts), &solvers, Goal::Shortest)
    }

    fn problem(&self, call: &'static str, b: &Arg) -> Result<Problem<'_>> {
        let [rows, unknowns] = self.analysis.pattern().shape;
        let Columns { batch, item_axis, side_axis } = self.check_operand(call, "b", b, rows, Role::Read)?;
        Ok(Problem { factors: &self.factors, b: batch, unknowns, item_axis, side_axis })
    }

    fn check_operand(
        &self,
        call: &'static str,
        name: &str,
        arg: &Arg,
        rows: usize,
        role: Role,
    ) -> Result<Columns> {
        let columns = self.batching.check(call, arg.operand(name, role), rows)?;
        check_reach(call, self.analysis.device(), arg)?;
        Ok(columns)
    }

    /// Checked factors of all the rows.
    fn whole_factors(&self) -> Result<&Arc<Factors>> {
        if self.factors.symbolic.dense_rows.is_empty() {
            return self.check.make(&self.factors).map(|_| &self.factors);
        }
        if let Some(whole) = self.whole.get() {
            return whole.whole_factors();
        }
        self.analysis.device().refuse_in_capture("factor a sparse matrix's dense rows")?;
        let factors =
            self.factors.with_tree(self.analysis.symbolic(self.is_damped, DenseRows::Factored)?.clone())?;
        let whole = Qr::new(self.analysis.clone(), Arc::new(factors), self.batching, self.is_damped);
        self.whole.get_or_init(|| Box::new(whole)).whole_factors()
    }
}

impl fmt::Debug for Qr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Qr")
            .field("analysis", &self.analysis)
            .field("dtype", &self.factors.dtype())
            .field("items", &self.factors.items())
            .finish_non_exhaustive()
    }
}
