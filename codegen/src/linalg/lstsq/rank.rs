//! The kernels of screen.cuh, pivot.cuh and solve.cuh, which finish a problem from its triangle.

use super::Balanced;
use crate::dtype::DType;
use crate::kernel::{Address, WARP_SIZE};
use crate::layout::LayoutError;
use crate::linalg::Batch;
use crate::linalg::kernel::{LaunchConfig, LinalgKernel, kernels};
use crate::parameters;

kernels! {
    #[template(entry = "screen_rank", header = "linalg/lstsq/screen", constants = ["t", "x"])]
    struct ScreenRank {
        reduced: Reduced,
        rule: RankRule,
        vectors: Batch,
    }

    #[template(entry = "pivot_columns", header = "linalg/lstsq/pivot", constants = ["t", "x", ".s"])]
    struct PivotColumns {
        reduced: Reduced,
        rule: RankRule,
        pivoted: Pivoted,
        vectors: Batch,
        final_lengths: Batch,
        claims: Batch,
        is_postponed: Batch,
        boards: Address,
        crew_size: i64,
    }

    #[template(entry = "solve_lstsq", header = "linalg/lstsq/solve", constants = ["t"])]
    struct SolveLeastSquares {
        reduced: Reduced,
        rule: RankRule,
        pivoted: Pivoted,
        c: Batch,
        c_exponents: Batch,
        y: Batch,
        scratch: Batch,
        x: Batch,
        residual: Batch,
        rank: Batch,
        status: Batch,
        condition: Batch,
    }
}

/// Up to this many columns, one thread can do a whole item.
const THREAD_COLUMNS: usize = 12;
/// Up to this many, a warp solves for a right-hand side.
const WARP_SOLVE_COLUMNS: usize = 256;
/// Enough to fill a GPU with a thread for each.
const MANY_ITEMS: usize = 1 << 15;
/// More than a GPU screens at once with a warp for each.
const SCREENED_BY_THREADS: usize = 1 << 12;
const THREAD_TEAM: Team = Team { down: 1, across: 1 };
const WARP_TEAM: Team = Team { down: 4, across: 8 };
const TWO_WARP_TEAM: Team = Team { down: 4, across: 16 };
/// A large block.
const BLOCK_TEAM: Team = Team { down: WARP_SIZE, across: 16 };
/// About how many such blocks a GPU runs at once. The items' crews share them.
const CREW_BLOCKS: usize = 128;
/// What keeps a block of a crew busy.
const CREW_COLUMNS: usize = 16;

/// The sizes of `Finding` and of `Board<PivotStep>`, which the templates assert.
const FINDING_BYTES: usize = 32;
const BOARD_BYTES: usize = 640;
/// Two for estimates, and one for each of the probes.
const SCRATCH_VECTORS: usize = 6;

// decomposition.cuh explains the members of these.
parameters! {
    /// When a pivot counts toward the rank.
    #[derive(Clone, Copy, Debug)]
    pub struct RankRule { pub(crate) tolerance: f64, pub(crate) is_chosen: i64 }

    struct Reduced { r: Batch, exponents: Batch, lengths: Batch, findings: Address }

    #[derive(Clone, Copy, Debug)]
    struct Pivoted { first: Batch, second: Batch, adjoint: Batch, taus: Batch, first_order: Batch, order: Batch }
}

impl RankRule {
    /// The caller's tolerance, or else what rounding could leave of a column of such a matrix.
    pub fn new(chosen: Option<f64>, dtype: DType, rows: usize, columns: usize) -> RankRule {
        let epsilon = if dtype.real_part() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let rounding = 8.0 * (rows.max(columns) as f64).sqrt() * epsilon;
        RankRule { tolerance: chosen.unwrap_or(rounding), is_chosen: chosen.is_some().into() }
    }
}

/// The kind of team that an item gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Teams {
    /// As suits a GPU.
    Wide,
    /// A team is one thread, which the host runs at its own speed.
    Single,
}

/// The threads that share an item.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Team {
    /// The threads that share a column.
    down: usize,
    /// The columns that are taken at once.
    across: usize,
}

impl Team {
    fn threads(self) -> usize {
        self.down * self.across
    }
}

/// Where the answers go.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Outputs {
    pub x: Batch,
    pub residual: Batch,
    pub rank: Batch,
    pub status: Batch,
    pub condition: Option<Batch>,
}

/// Room for problems with this many unknowns. If an item can be one thread's, the items are interleaved.
pub fn scratch(
    unknowns: usize,
    dtype: DType,
    shape @ [items, rows, _]: [usize; 3],
    allocate: impl FnOnce(usize) -> u64,
) -> Result<Batch, LayoutError> {
    let packed = Batch::packed(dtype, shape, allocate)?;
    let interleaved = Batch { strides: [1, items as i64, (items * rows) as i64], ..packed };
    Ok(if unknowns <= THREAD_COLUMNS { interleaved } else { packed })
}

/// Reduced problems, and room for all that follows from them. decomposition.cuh explains the parts.
#[derive(Clone, Copy, Debug)]
pub struct Decomposition {
    reduced: Balanced,
    rule: RankRule,
    teams: Teams,
    lengths: Batch,
    findings: Address,
    pivoted: Pivoted,
    vectors: Batch,
    final_lengths: Batch,
    claims: Batch,
    is_postponed: Batch,
    /// The blocks that share each item.
    crew_size: usize,
    /// Must be cleared before the pivoting.
    pub boards: Batch,
    /// The solutions of the balanced problems.
    pub y: Batch,
    solving: Batch,
}

impl Decomposition {
    /// `reduced` has R, and Q^H b with the length of its other rows as one more.
    pub fn new(
        reduced: Balanced,
        rule: RankRule,
        teams: Teams,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> Result<Decomposition, LayoutError> {
        let Batch { dtype, items, rows, columns, .. } = reduced.a;
        let crew_size = match pivoting_team(reduced.a, teams) {
            team if team == BLOCK_TEAM || teams == Teams::Single => {
                (CREW_BLOCKS / items).min(columns / CREW_COLUMNS).max(1)
            }
            _ => 1,
        };
        let boards = if crew_size > 1 { items } else { 0 };
        let boards = Batch::packed(DType::I32, [boards, BOARD_BYTES / DType::I32.size(), 1], &mut allocate)?;
        let findings = Address(allocate(items * FINDING_BYTES));
        let mut part = |dtype, shape| scratch(columns, dtype, shape, &mut allocate);
        let by_column = [items, columns, 1];
        let by_side = [reduced.b.items, columns, reduced.b.columns];
        Ok(Decomposition {
            reduced,
            rule,
            teams,
            lengths: part(dtype.real_part(), by_column)?,
            findings,
            pivoted: Pivoted {
                first: part(dtype, [items, rows, columns])?,
                second: part(dtype, [items, rows, columns])?,
                adjoint: part(dtype, [items, columns, rows])?,
                taus: part(dtype, [items, rows, 3])?,
                first_order: part(DType::I32, by_column)?,
                order: part(DType::I32, by_column)?,
            },
            vectors: part(dtype, [items, columns, SCRATCH_VECTORS])?,
            final_lengths: part(dtype.real_part(), by_column)?,
            claims: part(DType::I64, by_column)?,
            is_postponed: part(DType::I32, by_column)?,
            crew_size,
            boards,
            y: part(dtype, by_side)?,
            solving: part(dtype, by_side)?,
        })
    }

    /// Estimates each condition, and marks the items whose rank may not be full.
    pub fn screen(&self) -> LinalgKernel {
        let r = self.reduced.a;
        let team = match pivoting_team(r, self.teams) {
            _ if r.columns <= THREAD_COLUMNS && r.items > SCREENED_BY_THREADS => THREAD_TEAM,
            // Most of this work is one warp's, so a second would only take its room.
            TWO_WARP_TEAM => WARP_TEAM,
            team => team,
        };
        let config = LaunchConfig::new(r.dtype, &[team.down, team.across]).teams(r.items, team.threads(), 0);
        config.registers(80).with(ScreenRank {
            reduced: self.triangles(),
            rule: self.rule,
            vectors: self.vectors,
        })
    }

    /// Decomposes the marked items.
    pub fn pivot(&self) -> LinalgKernel {
        let r = self.reduced.a;
        let team = pivoting_team(r, self.teams);
        let is_shared = team == BLOCK_TEAM || self.teams == Teams::Single;
        let config = LaunchConfig::new(r.dtype, &[team.down, team.across, is_shared.into()]);
        let config = match is_shared {
            true => config.blocks(r.items * self.crew_size, team.threads(), 0),
            false => config.teams(r.items, team.threads(), 0),
        };
        config.registers(128).with(PivotColumns {
            reduced: self.triangles(),
            rule: self.rule,
            pivoted: self.pivoted,
            vectors: self.vectors,
            final_lengths: self.final_lengths,
            claims: self.claims,
            is_postponed: self.is_postponed,
            boards: Address(self.boards.address),
            crew_size: self.crew_size as i64,
        })
    }

    /// Solves for each right-hand side. If an item has several, the statuses must start as zeros.
    pub fn solve(&self, outputs: Outputs) -> LinalgKernel {
        let Balanced { a: r, b: c, b_exponents, .. } = self.reduced;
        let threads = if self.teams == Teams::Single || r.columns <= THREAD_COLUMNS {
            1
        } else if r.columns <= WARP_SOLVE_COLUMNS {
            WARP_SIZE
        } else {
            BLOCK_TEAM.threads()
        };
        let condition = outputs.condition.unwrap_or(Batch { items: 0, ..outputs.rank });
        let config = LaunchConfig::new(c.dtype, &[threads]).teams(c.items * c.columns.max(1), threads, 0);
        config.registers(if threads == 1 { 80 } else { 96 }).with(SolveLeastSquares {
            reduced: self.triangles(),
            rule: self.rule,
            pivoted: self.pivoted,
            c,
            c_exponents: b_exponents,
            y: self.y,
            scratch: self.solving,
            x: outputs.x,
            residual: outputs.residual,
            rank: outputs.rank,
            status: outputs.status,
            condition,
        })
    }

    fn triangles(&self) -> Reduced {
        Reduced {
            r: self.reduced.a,
            exponents: self.reduced.a_exponents,
            lengths: self.lengths,
            findings: self.findings,
        }
    }
}

/// An item that must be pivoted holds up the whole launch, so teams are as large as the GPU has room for.
fn pivoting_team(r: Batch, teams: Teams) -> Team {
    match r.columns {
        _ if teams == Teams::Single => THREAD_TEAM,
        ..=THREAD_COLUMNS if r.items > MANY_ITEMS => THREAD_TEAM,
        0..=32 => WARP_TEAM,
        33..=80 => TWO_WARP_TEAM,
        81..=128 if r.items > CREW_BLOCKS => TWO_WARP_TEAM,
        _ => BLOCK_TEAM,
    }
}
