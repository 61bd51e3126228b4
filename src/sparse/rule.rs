//! The rule for the rank. docs/sparse.md has it as a formula.

use kernsmith_codegen::linalg::sparse::{Criteria, Threshold};

use super::symbolic::Symbolic;
use crate::DType;

/// Rounding leaves a dependent column this many epsilons times sqrt(m + n) from the others, with room to spare.
const ROUNDING_EPSILONS: f64 = 8.0;
/// The probes understate 1 / d by this much about once in a million times.
const PROBE_MARGIN: f64 = 30.0;
/// A dead column comes back only from this many times its limit, so that a sketch's error cannot undo a change.
pub(super) const REVIVAL_MARGIN: f64 = 4.0;
/// A live column gives way if some dead one would raise the volume by this factor.
pub(super) const EXCHANGE_GAIN: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    /// As the caller gave it.
    pub tolerance: Option<f64>,
    pub epsilon: f64,
    /// What rounding can leave of a column of length 1.
    pub rounding: f64,
    /// A column is dead if the live ones leave no more of it than this.
    pub dead: Threshold,
    /// A live column must be further than this from the other live ones.
    pub dependent: Threshold,
    /// When the device asks the host to look into an item.
    pub criteria: Criteria,
}

impl Rule {
    pub fn new(symbolic: &Symbolic, dtype: DType, tolerance: Option<f64>) -> Rule {
        let epsilon = if dtype.real_part() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let [rows, columns] = symbolic.shape;
        let rounding = ROUNDING_EPSILONS * ((rows + columns) as f64).sqrt() * epsilon;
        let fraction = tolerance.unwrap_or(rounding);
        // The adjoint's columns are A's rows, which have no units of their own.
        let is_adjoint = symbolic.is_adjoint;
        let dead = Threshold { fraction, is_of_longest: is_adjoint || tolerance.is_some() };
        let dependent = Threshold { fraction: fraction.min(rounding), is_of_longest: is_adjoint };

        // A wide matrix's solution is refined on the host before it would lose half of its digits.
        let unrefined = if is_adjoint { epsilon.sqrt() } else { 0.0 };
        let doubtful = Threshold { fraction: unrefined.max(PROBE_MARGIN * dependent.fraction), ..dependent };
        // A basic solution may lose a quarter of its digits before better live columns are sought.
        // A dead row of a wide matrix always needs the host.
        let doubtful_growth = if is_adjoint { 0.0 } else { epsilon.powf(-0.25) };
        let criteria = Criteria { doubtful, doubtful_growth, least_damping: fraction, revived: 0 };
        Rule { tolerance, epsilon, rounding, dead, dependent, criteria }
    }

    /// A column that a repair chooses is live if anything is left of it, unless an explicit tolerance says otherwise.
    pub fn dead_if_chosen(&self) -> Threshold {
        Threshold { fraction: self.tolerance.unwrap_or(0.0), ..self.dead }
    }

    /// For live columns that a repair has found right for a like item, and whose dead ones are tested apart.
    pub fn confirming(&self) -> Criteria {
        let doubtful = Threshold { fraction: REVIVAL_MARGIN * self.dependent.fraction, ..self.dependent };
        Criteria { doubtful, doubtful_growth: f64::INFINITY, ..self.criteria }
    }
}
