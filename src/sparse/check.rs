//! The check of the rank, which the first use of the factors makes, and what comes of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytemuck::bytes_of;
use kernsmith_codegen::linalg::sparse::{PROBES, Verdicts};

use super::arena::{Arena, Arrays, Items};
use super::factors::Factors;
use super::item::{Goal, Item, Solver};
use super::pass::{Pass, Sides, Vectors, Workspace, verdicts_in};
use crate::Result;
use crate::family::Recorder;
use crate::linalg::Status;

/// Copying a repair takes a pass over the whole batch, which does not repay for fewer items than this.
const LEAST_COPIES: usize = 4;
/// How often copying may fail to settle that many before the items are taken to have little in common.
const MOST_POOR_COPIES: usize = 3;

/// Makes the check once, whichever thread asks first.
#[derive(Default)]
pub(super) struct Check {
    done: OnceLock<Checked>,
    /// The items in doubt. They stay so if an error cuts their repair short.
    doubted: Mutex<BTreeSet<usize>>,
}

pub(super) struct Checked {
    pub verdicts: Arrays<Verdicts>,
    pub statuses: Vec<Status>,
    /// Whether the device had no doubts, so that what it solved during the check stands.
    pub was_clear: bool,
    /// For the items that the factors alone cannot solve.
    pub solvers: BTreeMap<usize, Arc<Solver>>,
    /// For the other items whose shortest solutions have been asked for.
    shorteners: Mutex<BTreeMap<usize, Arc<Solver>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Check {
    /// Makes it with a pass of its own.
    pub fn make(&self, factors: &Arc<Factors>) -> Result<&Checked> {
        self.make_by(factors, |verdicts| assess(factors, verdicts))
    }

    /// Makes it with `assess`, which must fill the verdicts, unless it has been made.
    pub fn make_by(
        &self,
        factors: &Arc<Factors>,
        assess: impl FnOnce(&mut Arrays<Verdicts>) -> Result<()>,
    ) -> Result<&Checked> {
        if let Some(checked) = self.done.get() {
            return Ok(checked);
        }
        let device = &factors.symbolic.device;
        device.refuse_in_capture(
            "check a sparse rank, as the first use of its factors must; call `ranks` first",
        )?;
        let mut doubted = lock(&self.doubted);
        if let Some(checked) = self.done.get() {
            return Ok(checked);
        }

        let lay_out = |arena: &mut Arena| verdicts_in(arena, factors.dtype());
        // SAFETY: `assess` fills them.
        let mut verdicts = unsafe { Arrays::new(device, factors.items(), lay_out)? };
        assess(&mut verdicts)?;
        let statuses = Status::decode(verdicts.read_integers(verdicts.status)?)?;

        // The device knows nothing of the rows that were set aside.
        let has_dense_rows = !factors.symbolic.dense_rows.is_empty();
        let is_in_doubt = |status| status == Status::NotConverged || (status == Status::Ok && has_dense_rows);
        doubted.extend((0..statuses.len()).filter(|&index| is_in_doubt(statuses[index])));
        let was_clear = doubted.is_empty();
        let mut checked =
            Checked { verdicts, statuses, was_clear, solvers: BTreeMap::new(), shorteners: Mutex::default() };
        checked.settle(factors, doubted.clone())?;
        Ok(self.done.get_or_init(|| checked))
    }
}

fn assess(factors: &Factors, verdicts: &mut Arrays<Verdicts>) -> Result<()> {
    let sides = Sides { count: 0, probes: PROBES, is_adjoint: false };
    let lay_out = |arena: &mut Arena| Vectors::new(arena, &factors.symbolic, factors.dtype(), sides);
    let mut arrays = Arrays::zeroed(&factors.symbolic.device, factors.items(), lay_out)?;
    let vectors = *arrays;
    let told = **verdicts;
    let args = vec![(&mut arrays.memory).into(), (&mut verdicts.memory).into()];
    // SAFETY: the arrays are as the passes need them.
    unsafe {
        factors.run(Items::All(factors.items()), args, |pass, recorder| {
            pass.solve(recorder, &vectors)?;
            pass.assess(recorder, &vectors, &told, factors.rule.criteria)
        })
    }
}

impl Checked {
    /// The items of a batch tend to have the same dependences, so one item's repair is tried on all the rest.
    fn settle(&mut self, factors: &Arc<Factors>, mut doubted: BTreeSet<usize>) -> Result<()> {
        let mut poor_copies = 0;
        while let Some(index) = doubted.pop_first() {
            self.look_into(Item::new(factors, index)?)?;
            let is_model = self.statuses[index] == Status::Ok && !self.solvers.contains_key(&index);
            if is_model && doubted.len() >= LEAST_COPIES && poor_copies < MOST_POOR_COPIES {
                let before = doubted.len();
                self.copy_repair(factors, index, &mut doubted)?;
                poor_copies += usize::from(before - doubted.len() < LEAST_COPIES);
            }
        }
        Ok(())
    }

    /// Gives the `doubted` items the live columns of `model`, and takes out those for which they are right.
    fn copy_repair(&mut self, factors: &Factors, model: usize, doubted: &mut BTreeSet<usize>) -> Result<()> {
        let items = factors.items();
        let is_doubted: Vec<bool> = (0..items).map(|index| doubted.contains(&index)).collect();
        factors.refactor(Items::All(items), &factors.live(model)?, &is_doubted)?;

        let sides = Sides { count: PROBES, probes: PROBES, is_adjoint: false };
        let mut trial = Arrays::zeroed(&factors.symbolic.device, items, |arena| {
            Workspace::new(arena, &factors.symbolic, factors.dtype(), sides)
        })?;
        let Workspace { vectors, verdicts } = *trial;
        let confirm =
            |pass: &Pass, recorder: &mut Recorder| pass.confirm(recorder, &vectors, &verdicts, &factors.rule);
        // SAFETY: the arrays are as the passes need them.
        unsafe { factors.run(Items::All(items), vec![(&mut trial.memory).into()], confirm)? };

        let statuses = Status::decode(trial.read_integers(verdicts.status)?)?;
        let confirmed: Vec<usize> =
            doubted.iter().copied().filter(|&index| statuses[index] == Status::Ok).collect();
        let known = *self.verdicts;
        for (from, to) in [
            (verdicts.rank, known.rank),
            (verdicts.status, known.status),
            (verdicts.condition, known.condition),
        ] {
            let found = trial.read(from)?;
            let mut merged = self.verdicts.read(to)?;
            let size = to.dtype.size();
            confirmed.iter().for_each(|index| {
                merged[index * size..][..size].copy_from_slice(&found[index * size..][..size])
            });
            self.verdicts.write(to, &merged)?;
        }
        for index in confirmed {
            self.statuses[index] = Status::Ok;
            doubted.remove(&index);
        }
        Ok(())
    }

    /// Repairs an item if need be, and brings its verdict up to date.
    fn look_into(&mut self, item: Item) -> Result<()> {
        let index = item.index;
        let (solver, status) = Solver::settle(item)?;
        let verdict = solver.assess(Goal::Fit)?;
        let own = self.verdicts.map(|array| Items::One(index).of(array));
        self.verdicts.write(own.rank, &verdict.rank)?;
        self.verdicts.write(own.condition, &verdict.condition)?;
        self.verdicts.write(own.status, bytes_of(&status.code()))?;
        self.statuses[index] = status;
        if solver.is_needed() {
            self.solvers.insert(index, Arc::new(solver));
        }
        Ok(())
    }

    pub fn ranks(&self) -> Result<Vec<usize>> {
        Ok(self.verdicts.read_integers(self.verdicts.rank)?.into_iter().map(|rank| rank as usize).collect())
    }

    /// For the items whose shortest solutions the factors alone cannot give.
    pub fn shortest_solvers(&self, factors: &Arc<Factors>) -> Result<BTreeMap<usize, Arc<Solver>>> {
        let mut solvers = self.solvers.clone();
        if factors.symbolic.is_adjoint {
            return Ok(solvers);
        }
        let mut shorteners = lock(&self.shorteners);
        for (index, rank) in self.ranks()?.into_iter().enumerate() {
            // With no live column x is all zeros, or NaN.
            let is_deficient = rank > 0 && rank < factors.symbolic.shape[1];
            if is_deficient && !solvers.contains_key(&index) && !shorteners.contains_key(&index) {
                shorteners.insert(index, Arc::new(Solver::of_settled(Item::new(factors, index)?)?));
            }
        }
        solvers.extend(shorteners.clone());
        Ok(solvers)
    }
}
