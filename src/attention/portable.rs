//! The rules of portable.cuh: its tiles, and how many blocks split the keys.

use std::fmt;

use kernsmith::family::{Address, Geometry, Recorder, parameters};
use kernsmith::{Limits, Result};

use super::kernel::{Body, Kernel, headers};
use super::problem::{CHUNK_BYTES, Form, Operands, Problem};
use super::score::Spliced;

const WARP_SIZE: usize = 32;
const MAX_WARPS: usize = 4;
/// A warp's product has this many rows, and its keys come in multiples of as many.
const WARP_ROWS: usize = 16;
const TILE_KEYS: [usize; 2] = [64, 32];
const LEAST_STAGES: usize = 2;
const STAGES: [usize; 2] = [3, LEAST_STAGES];
/// Two blocks fit a multiprocessor of an H100, so that one's start hides behind the other's work.
const RESIDENT_BLOCKS: usize = 2;
const SHARED_BUDGET: usize = 113 << 10;

/// With a block on this share of the multiprocessors, the memory is as busy as it gets.
const BUSY_PERCENT: usize = 85;
/// If not all blocks fit at once, so many waves of them make the last one's gaps small.
const LEAST_WAVES: usize = 3;
/// Fewer keys than this do not repay a block's start.
const LEAST_SPLIT_KEYS: usize = 128;
/// A block reads this much in about the time that a second launch takes.
const BYTES_WORTH_A_LAUNCH: usize = 256 << 10;
const MAX_CLUSTER: usize = 8;
const FOLD_THREADS: usize = 128;
/// The columns that a thread of the fold takes.
const PIECE: usize = 4;

parameters! {
    /// Of `Portable`, and of `Fold` in shares.cuh.
    #[derive(Clone, Copy)]
    struct Members {
        problem: Operands,
        shares: Address,
        splits: u32,
    }
}

pub fn record(problem: &Problem, score: Option<&Spliced>, recorder: &mut Recorder) -> Result<()> {
    let [batch, heads, queries, _] = problem.scores_shape();
    let head_rows = queries * problem.operands.group as usize;
    let mut tiling = Tiling::choose(&problem.form, head_rows, recorder.limits());
    let tasks = batch * problem.operands.k.shape[1] * head_rows.div_ceil(tiling.row_warps * WARP_ROWS);
    // With many waves, one more resident block hides more waiting than a third stage does.
    if tiling.key_warps > 1 && tasks >= LEAST_WAVES * RESIDENT_BLOCKS * nominal_count(recorder.limits()) {
        tiling.stages = LEAST_STAGES;
    }
    let Split { blocks, is_cluster } = Split::choose(problem, tasks, recorder.limits());

    let all_rows = batch * heads * queries;
    let shares =
        if is_cluster { 0 } else { recorder.allocate(all_rows * blocks * share_bytes(&problem.form)) };
    let members = Members { problem: problem.operands, shares: Address(shares), splits: blocks as u32 };
    let mut geometry = Geometry::new([tasks * blocks, 1, 1], [tiling.warps() * WARP_SIZE, 1, 1]);
    geometry.cluster[0] = if is_cluster { blocks } else { 1 };
    geometry.shared_bytes = tiling.shared_bytes(&problem.form);
    recorder.launch(&Kernel::new(problem, score, Portable { members, tiling, geometry }))?;
    if is_cluster {
        return Ok(());
    }
    recorder.launch(&Kernel::new(
        problem,
        None,
        Fold { members, pieces: all_rows * problem.form.size / PIECE },
    ))
}

/// The count of multiprocessors by which kernels are chosen, so that those listed for a bare target serve any GPU.
fn nominal_count(limits: Limits) -> usize {
    Limits::from(limits.target).multiprocessors
}

/// The size of a `Share`: a query's sums, and its tally in one more piece.
fn share_bytes(form: &Form) -> usize {
    (form.size + PIECE) * size_of::<f32>()
}

#[derive(Clone, Copy, Hash)]
struct Tiling {
    row_warps: usize,
    key_warps: usize,
    keys: usize,
    stages: usize,
}

impl Tiling {
    /// The largest that fits. Warps that have no rows of their own divide the keys.
    fn choose(form: &Form, rows: usize, limits: Limits) -> Tiling {
        let tiling = |warps: usize, keys: usize, stages: usize| {
            let row_warps = rows.div_ceil(WARP_ROWS).next_power_of_two().min(warps);
            Tiling { row_warps, key_warps: (warps / row_warps).min(keys / WARP_ROWS), keys, stages }
        };
        let mut tilings =
            TILE_KEYS.iter().flat_map(|&keys| STAGES.map(|stages| tiling(MAX_WARPS, keys, stages)));
        let fitting =
            tilings.find(|tiling| tiling.shared_bytes(form) <= limits.shared_bytes.min(SHARED_BUDGET));
        fitting.unwrap_or(tiling(MAX_WARPS / 2, WARP_ROWS, LEAST_STAGES))
    }

    fn warps(&self) -> usize {
        self.row_warps * self.key_warps
    }

    fn shared_bytes(&self, form: &Form) -> usize {
        let stage = 2 * self.keys * (form.row_bytes() + CHUNK_BYTES);
        (self.stages * stage).max(self.warps() * WARP_ROWS * share_bytes(form))
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warps{}x{}/keys{}x{}", self.row_warps, self.key_warps, self.keys, self.stages)
    }
}

/// How many blocks share a task's keys, and whether they fold their own results.
struct Split {
    blocks: usize,
    is_cluster: bool,
}

impl Split {
    fn choose(problem: &Problem, tasks: usize, limits: Limits) -> Split {
        let keys = problem.keys_seen();
        let has_clusters = limits.target.capability().is_some_and(|capability| capability >= 90);
        let largest = if has_clusters { MAX_CLUSTER } else { 1 };

        let wanted_on = |count| Split::for_balance(tasks.max(1), count).min(keys / LEAST_SPLIT_KEYS).max(1);
        let cluster_for = |blocks: usize| 1 << blocks.min(largest).ilog2();
        let cluster_serves = |blocks| {
            let cluster = cluster_for(blocks);
            cluster == blocks || 2 * keys * problem.form.row_bytes() <= cluster * BYTES_WORTH_A_LAUNCH
        };

        let wanted = wanted_on(limits.multiprocessors);
        let is_cluster = cluster_serves(wanted) || cluster_serves(wanted_on(nominal_count(limits)));
        Split { blocks: if is_cluster { cluster_for(wanted) } else { wanted }, is_cluster }
    }

    /// The fewest blocks for each task that keep the multiprocessors busy to the end.
    fn for_balance(tasks: usize, multiprocessors: usize) -> usize {
        let one_each = multiprocessors / tasks;
        let resident = RESIDENT_BLOCKS * multiprocessors;
        if 100 * one_each * tasks >= BUSY_PERCENT * multiprocessors {
            one_each
        } else if tasks <= resident {
            resident / tasks
        } else {
            (LEAST_WAVES * resident).div_ceil(tasks).next_power_of_two()
        }
    }
}

struct Portable {
    members: Members,
    tiling: Tiling,
    geometry: Geometry,
}

impl Body for Portable {
    type Members = Members;
    type Variant = Tiling;

    const ENTRY: &'static str = "attention_portable";
    const HEADERS: &'static [(&'static str, &'static str)] =
        headers!("portable.cuh", "cache.cuh", "shares.cuh", "warp.cuh");

    fn members(&self) -> &Members {
        &self.members
    }

    fn variant(&self) -> &Tiling {
        &self.tiling
    }

    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn type_name(&self) -> String {
        let Tiling { row_warps, key_warps, keys, stages } = self.tiling;
        format!("Portable<Form, {row_warps}, {key_warps}, {keys}, {stages}>")
    }
}

struct Fold {
    members: Members,
    pieces: usize,
}

impl Body for Fold {
    type Members = Members;
    type Variant = &'static str;

    const ENTRY: &'static str = "attention_fold";
    const HEADERS: &'static [(&'static str, &'static str)] = headers!("shares.cuh");
    const AWAITS_PREVIOUS: bool = true;

    fn members(&self) -> &Members {
        &self.members
    }

    fn variant(&self) -> &&'static str {
        &"fold"
    }

    fn geometry(&self) -> Geometry {
        Geometry::new([self.pieces.div_ceil(FOLD_THREADS), 1, 1], [FOLD_THREADS, 1, 1])
    }

    fn type_name(&self) -> String {
        "Fold<Form>".to_owned()
    }
}
