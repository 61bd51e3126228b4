//! Row ops. A row that a workgroup can hold takes one dispatch. A longer one is cut into parts, which meet between
//! dispatches: one for each round of the op's graph saves the parts' states, and another joins those.

mod body;

use kernsmith_templates::wgsl;
use serde_json::json;

use self::body::{Body, Pass};
use super::ops::Ops;
use super::shader::{Encoder, SECTOR_WORDS, Shader, THREADS};
use super::space::{Access, Lanes, Space, largest};
use super::team::{Teams, state_variables, state_words};
use crate::ir::Sweep;
use crate::ir::graph::Graph;
use crate::kernel::{Limits, WARP_SIZE, extend};
use crate::op::OpError;
use crate::rows::RowCall;

/// The words that a thread holds: of a short row, of a scan's unless it just fits a workgroup with more, and of the rest.
const FEW_WORDS: usize = 4;
const SCAN_WORDS: usize = 8;
const MOST_WORDS: usize = 16;
/// Those of a workgroup whose rows need no more. All its rows wait at each barrier, so few are better.
const LEAST_THREADS: usize = 128;

/// How rows are spread over threads.
#[derive(Clone, Copy)]
struct Spread {
    lanes: Lanes,
    teams: Teams,
    /// Those of a thread.
    vectors: usize,
    parts: usize,
}

/// One call. Its space has the walks `inner`, `outer`, `parts` and `rounds`, and a last member for the saved states.
struct Rows<'a> {
    call: RowCall<'a>,
    graph: &'a Graph,
    state_words: usize,
}

/// Runs a row op.
pub fn rows<E: Encoder>(encoder: &mut E, call: RowCall) -> Result<(), E::Error> {
    if call.sink.is_some() {
        return Err(OpError::unsupported("WebGPU cannot quantise").into());
    }
    let graph = call.graph()?;
    let states =
        graph.exchanges().map(|exchange| state_words(exchange.values(graph).map(|value| graph[value].dtype)));
    let rows = Rows { call, graph, state_words: states.fold(1, usize::max) };

    let operands: Vec<_> = call.operands.iter().copied().chain(call.lengths).collect();
    let leader = largest(call.operands);
    let mut space = Space::new(&operands);
    space.cover("inner", &operands, &call.frame.shape, call.frame.axes, None);
    space.cover("outer", &operands, &call.frame.shape, !call.frame.axes, Some(leader));
    let limits = encoder.limits();
    let spread = rows.spread(&space, leader, limits);
    space.set_walk("parts", spread.parts, &[]);
    space.set_walk("rounds", graph.rounds(), &[]);
    if spread.parts > 1 && graph.rounds() > 0 {
        let walks = ["parts", "rounds", "outer"];
        space.members.push(space.scratch(rows.state_words, &walks, |bytes| encoder.allocate(bytes)));
    }

    space.in_pieces(&["outer"], limits.binding_bytes, &mut |piece| {
        if spread.parts == 1 {
            return rows.dispatch(encoder, piece, spread, Pass::Whole);
        }
        let rounds =
            graph.exchanges().enumerate().filter(|(_, exchange)| exchange.sweep != Sweep::PartialFold);
        for (exchange, _) in rounds {
            rows.dispatch(encoder, piece, spread, Pass::Save(exchange))?;
            rows.carry(encoder, piece, exchange)?;
        }
        // Every part reads a scalar that is updated, so scalars are written last.
        for (pass, is_row) in [(Pass::Rows, true), (Pass::Scalars, false)] {
            if graph.outputs.iter().any(|&(slot, _)| call.program.is_row(slot) == is_row) {
                rows.dispatch(encoder, piece, spread, pass)?;
            }
        }
        Ok(())
    })
}

impl Rows<'_> {
    fn has_scan(&self) -> bool {
        self.graph.exchanges().any(|exchange| exchange.sweep.is_scan())
    }

    fn spread(&self, space: &Space, leader: usize, limits: Limits) -> Spread {
        let slots = space.members.iter().zip(0..self.call.program.slots.len());
        let of_rows: Vec<_> =
            slots.filter(|&(_, slot)| self.call.program.is_row(slot)).map(|(row, _)| row.clone()).collect();
        let are_interleaved = space.densest_axis(leader).is_some_and(|axis| space.axes[axis].walk == "outer");
        // The lanes set the order of a fold, so they must not follow from addresses.
        let narrow = Lanes::filling(space, &of_rows, "inner");
        let lanes = narrow.widened(space).filter(|_| !are_interleaved).unwrap_or(narrow);
        let needed = space.count("inner").div_ceil(lanes.count).max(1);
        let least_teams =
            if are_interleaved { space.count("outer").next_power_of_two().min(WARP_SIZE) } else { 1 };

        let usual = if self.has_scan() { SCAN_WORDS } else { MOST_WORDS } / lanes.words;
        let most = MOST_WORDS / lanes.words;
        let usual_threads = Teams::most_threads(THREADS, self.state_words, limits);
        let most_threads = Teams::most_threads(usize::MAX, self.state_words, limits);
        let shapes = [
            (FEW_WORDS / lanes.words, usual_threads.min(SECTOR_WORDS / lanes.words * least_teams)),
            (usual, usual_threads),
            (usual, most_threads),
            (most, most_threads),
        ];
        let fitting =
            shapes.into_iter().find(|&(vectors, threads)| needed <= vectors * (threads / least_teams));
        let (vectors, threads) = fitting.unwrap_or((usual, usual_threads));
        let members = needed.div_ceil(vectors).next_power_of_two().min(threads / least_teams).max(1);
        let threads = usual_threads.min(LEAST_THREADS).max(members * least_teams);
        let teams = Teams { threads, members, are_interleaved };
        Spread { lanes, teams, vectors, parts: needed.div_ceil(members * vectors) }
    }

    fn dispatch<E: Encoder>(
        &self,
        encoder: &mut E,
        space: &Space,
        spread: Spread,
        pass: Pass,
    ) -> Result<(), E::Error> {
        let Rows { call, graph, .. } = *self;
        let running_parts = if pass == Pass::Scalars { 1 } else { spread.parts };
        let mut access = Access::new(space, spread.lanes)?;
        access.keeps_nan_bits = call.program.sees_nan_bits;
        spread.teams.add_to(&mut access.interface);
        access.interface.word("running_parts", running_parts);
        for (name, check) in [("length", call.length_check()), ("index", call.index_check(graph))] {
            check.into_iter().for_each(|check| access.interface.alarm(name, check));
        }

        let write = || {
            let mut ops = Ops::default();
            let body = Body::new(call, graph, ops.add("op", call.program, &graph.module)?);
            let mut variables = json!({
                "vectors": spread.vectors,
                "saved": space.members.len() - 1,
                "lengths": call.lengths.map(|_| call.operands.len()),
                "has_scan": self.has_scan(),
                "body": body.lines(pass, spread.vectors, spread.lanes.count),
            });
            let states: Vec<_> =
                graph.exchanges().enumerate().map(|(n, exchange)| body.state(n, exchange)).collect();
            extend(&mut variables, state_variables(&states));
            Ok(ops.finish() + &access.render(&[wgsl::STATE, wgsl::ROWS], variables)?)
        };
        let masking = if call.lengths.is_some() { "-masked" } else { "" };
        let shader = Shader {
            name: format!("rows:{}:{pass}{masking}:{access}.x{}", call.program, spread.vectors),
            programs: &[call.program],
            interface: &access.interface,
            groups: space.count("outer").div_ceil(spread.teams.count()).saturating_mul(running_parts),
            threads: spread.teams.threads,
            write: &write,
        };
        shader.dispatch(encoder)
    }

    /// Joins the states that the parts have saved for an exchange.
    fn carry<E: Encoder>(&self, encoder: &mut E, space: &Space, exchange: usize) -> Result<(), E::Error> {
        let Rows { call, graph, .. } = *self;
        let mut space = space.clone();
        space.members.drain(..space.members.len() - 1);
        let threads = Teams::most_threads(THREADS, self.state_words, encoder.limits());
        let teams = Teams {
            threads,
            members: space.count("parts").next_power_of_two().min(threads),
            are_interleaved: false,
        };
        let mut access = Access::new(&space, Lanes::single("parts"))?;
        teams.add_to(&mut access.interface);
        access.interface.word("round", graph.rounds_before(exchange));

        let write = || {
            let mut ops = Ops::default();
            let body = Body::new(call, graph, ops.add("op", call.program, &graph.module)?);
            let state = graph.exchanges().nth(exchange).map(|exchange| body.state(0, exchange));
            Ok(ops.finish()
                + &access.render(&[wgsl::STATE, wgsl::CARRY], state_variables(state.as_slice()))?)
        };
        let shader = Shader {
            name: format!("rows:{}:carry{exchange}:{access}", call.program),
            programs: &[call.program],
            interface: &access.interface,
            groups: space.count("outer").div_ceil(teams.count()),
            threads,
            write: &write,
        };
        shader.dispatch(encoder)
    }
}
