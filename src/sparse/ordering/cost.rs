//! What an order will cost, in microseconds.
//!
//! The GPU's figures are fitted to an H100 that factors and solves one matrix in f64, on twelve matrices that take
//! from 0.3 to 285 ms. They give each to within a factor of 1.5. Every device goes by them, so that a pattern has one order.

use kernsmith_codegen::linalg::sparse::STRIP;

use super::dense_limit;
use crate::sparse::compressed::Compressed;
use crate::sparse::fronts::{Fronts, Outline};

/// A level's launches, beyond the time of its strips.
const LEVEL: f64 = 2.0;
/// A strip's turn in its front's pipeline, and what each of the front's rows adds to that.
const STRIP_TURN: f64 = 38.0;
const STRIP_TURN_A_ROW: f64 = 0.018;
/// What a block and a flop take of the whole GPU.
const BLOCK: f64 = 0.013;
const FLOP: f64 = 0.08e-6;

/// The CPU's time to halve the levels and lay out the fronts again, for each entry and each column.
const HALVING_AN_ENTRY: f64 = 0.01;
const HALVING_A_COLUMN: f64 = 0.1;
/// Halving leaves a level for each bit of the number there were, and each takes longer: about twice as long for a
/// band, and far longer for a bushy tree.
const HALVED_LEVEL_RATIO: f64 = 4.0;

/// The CPU's time to dissect, for each entry, and for each pair of entries in a row.
const DISSECTION_AN_ENTRY: f64 = 2.5;
const DISSECTION_A_PAIR: f64 = 0.003;
/// The share of the time that a dissection saves on a mesh of three dimensions, where it does best.
const DISSECTION_SAVING: f64 = 0.5;

/// The predicted time to factor and solve.
struct Time {
    /// The critical path: the slowest front of each level, one after another.
    latency: f64,
    /// All the work, spread over the GPU.
    throughput: f64,
}

impl Time {
    fn of(fronts: &Fronts) -> Time {
        let slowest = |level: &[Outline]| level.iter().map(pipeline).fold(0.0, f64::max);
        let work = |front: &Outline| BLOCK * strips(front.width) + FLOP * flops(front);
        Time {
            latency: fronts.levels().map(|level| LEVEL + slowest(level)).sum(),
            throughput: fronts.outlines.iter().map(work).sum(),
        }
    }

    fn total(&self) -> f64 {
        self.latency + self.throughput
    }
}

fn strips(columns: u32) -> f64 {
    f64::from(columns.div_ceil(STRIP as u32))
}

fn reflectors(front: &Outline) -> u32 {
    front.width.min(front.rows_at_full_rank)
}

/// A front's strips make their reflectors one at a time.
fn pipeline(front: &Outline) -> f64 {
    strips(reflectors(front)) * (STRIP_TURN + STRIP_TURN_A_ROW * f64::from(front.rows_at_full_rank))
}

/// Of its Householder QR, were it dense.
fn flops(front: &Outline) -> f64 {
    let [m, n, k] = [front.rows_at_full_rank, front.width, reflectors(front)].map(f64::from);
    4.0 * m * n * k - 2.0 * (m + n) * k * k + 4.0 / 3.0 * k * k * k
}

/// The first wins a tie.
pub(super) fn faster(first: Fronts, second: Fronts) -> Fronts {
    if Time::of(&second).total() < Time::of(&first).total() { second } else { first }
}

pub(super) fn halving_may_repay(matrix: &Compressed, fronts: &Fronts) -> bool {
    let levels = fronts.levels().count().max(1);
    let share_left = HALVED_LEVEL_RATIO * f64::from(levels.ilog2() + 1) / levels as f64;
    let saving = Time::of(fronts).latency * (1.0 - share_left);
    let [_, columns] = matrix.shape();
    saving > HALVING_AN_ENTRY * matrix.rows.items.len() as f64 + HALVING_A_COLUMN * columns as f64
}

pub(super) fn dissection_may_repay(matrix: &Compressed, fronts: &Fronts) -> bool {
    let [rows, columns] = matrix.shape();
    let longest_row = dense_limit(columns);
    let lengths = (0..rows).map(|row| matrix.rows.range(row).len());
    let pairs: f64 =
        lengths.filter(|&length| length <= longest_row).map(|length| (length * length) as f64).sum();
    let saving = DISSECTION_SAVING * Time::of(fronts).total();
    saving > DISSECTION_AN_ENTRY * matrix.rows.items.len() as f64 + DISSECTION_A_PAIR * pairs
}
