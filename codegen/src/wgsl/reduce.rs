//! Reductions. With too few outputs to fill a GPU, a first pass leaves a state for each slice, and a second folds those.

use kernsmith_templates::wgsl;
use serde_json::json;

use super::ops::{Ops, Printer};
use super::shader::{Encoder, SECTOR_WORDS, Shader, THREADS};
use super::space::{Access, Lanes, Member, Space, largest};
use super::team::{State, Teams, state_variables, state_words};
use crate::dtype::DType;
use crate::kernel::{Limits, WARP_SIZE, extend};
use crate::layout::Operand;
use crate::op::{OpError, Program};
use crate::reduce::Reducer;

/// The vectors that a thread has on their way, if it has at least as many.
const UNROLL: usize = 8;
const LEAST_UNROLLED: usize = 1 << 16;
/// Enough to fill the largest GPUs. It is the same on all, so that they give the same bits.
const WANTED_GROUPS: usize = 1024;
/// How many vectors a thread should take, at least and at most. A long chain of sums is slow and inexact.
const LEAST_VECTORS: usize = 16;
const MOST_VECTORS: usize = 4096;
/// So few that folding among threads would cost more than it saves.
const FEW_VECTORS: usize = 4;

/// One dispatch. Its space has the walks `kept`, `folded` and `slices`.
struct Pass<'a> {
    reducer: Reducer<'a>,
    inputs: usize,
    reads_states: bool,
    writes_states: bool,
}

/// How a pass is spread over threads.
#[derive(Clone, Copy)]
struct Spread {
    lanes: Lanes,
    teams: Teams,
    unroll: usize,
}

/// Folds the `folded` axes of some `entries`, which are each some inputs and the shape that they broadcast to.
///
/// The outputs have that rank, and size 1 along those axes. With several entries, all axes are folded.
pub fn reduce<E: Encoder>(
    encoder: &mut E,
    reducer: Reducer,
    entries: &[(&[Operand], &[usize])],
    folded: u8,
    outputs: &[Operand],
) -> Result<(), E::Error> {
    let limits = encoder.limits();
    let inputs = entries.first().map_or(0, |(inputs, _)| inputs.len());
    let whole = Pass { reducer, inputs, reads_states: false, writes_states: false };

    // Each stretch of the folded axes fits a binding, and comes with its number of slices.
    let mut stretches: Vec<(Space, usize)> = vec![];
    for &(inputs, shape) in entries {
        let operands = [inputs, outputs].concat();
        let mut space = Space::new(&operands);
        space.cover("folded", &operands, shape, folded, Some(largest(inputs)));
        space.cover("kept", &operands, shape, !folded, Some(largest(inputs)));
        space.set_walk("slices", 1, &[]);
        space.in_pieces_ignoring(&["folded"], "kept", limits.binding_bytes / 2, &mut |stretch| {
            stretches.push((stretch.clone(), whole.slices(stretch, limits)));
            Ok::<(), OpError>(())
        })?;
    }
    if let [(only, 1)] = &stretches[..] {
        return whole.dispatch(encoder, only);
    }

    let mut last = stretches.first().map(|(space, _)| space.clone()).unwrap_or_else(|| {
        let mut space = Space::new(outputs);
        ["kept", "slices"].into_iter().for_each(|walk| space.set_walk(walk, 1, &[]));
        space
    });
    last.set_walk("folded", stretches.iter().map(|(_, slices)| slices).sum(), &[]);
    let mut address = 0;
    let states = last.scratch(whole.state_words(), &["folded", "kept"], |bytes| {
        address = encoder.allocate(bytes);
        address
    });
    last.members.splice(..inputs, [states]);

    let first = Pass { reducer: Reducer { finish: None, ..reducer }, writes_states: true, ..whole };
    let mut taken = 0;
    for (mut space, slices) in stretches {
        space.members.truncate(inputs);
        space.set_walk("slices", last.count("folded"), &[]);
        space.members.push(space.scratch(first.state_words(), &["slices", "kept"], |_| address));
        first.dispatch(encoder, &space.slice(space.axes.len() - 1, taken..taken + slices))?;
        taken += slices;
    }
    let reducer = Reducer { map: None, lift: None, ..reducer };
    Pass { reducer, inputs: 1, reads_states: true, writes_states: false }.dispatch(encoder, &last)
}

impl Spread {
    /// The vectors along a walk.
    fn vectors(&self, space: &Space, walk: &str) -> usize {
        space.count(walk).div_ceil(if walk == self.lanes.walk { self.lanes.count } else { 1 })
    }

    /// The workgroups of one slice.
    fn blocks(&self, space: &Space) -> usize {
        self.vectors(space, "kept").div_ceil(self.teams.count())
    }
}

impl Pass<'_> {
    fn state_words(&self) -> usize {
        state_words(self.reducer.state())
    }

    fn spread(&self, space: &Space, limits: Limits) -> Spread {
        let inputs = &space.members[..self.inputs];
        let in_memory = (0..self.inputs).filter(|&input| inputs[input].is_in_memory());
        let is_across = in_memory
            .filter_map(|input| space.densest_axis(input))
            .next()
            .is_some_and(|axis| space.axes[axis].walk == "kept");
        let lanes = Lanes {
            are_stored: false,
            ..Lanes::filling(space, inputs, if is_across { "kept" } else { "folded" })
        };
        let threads = Teams::most_threads(THREADS, self.state_words(), limits);
        let mut spread =
            Spread { lanes, teams: Teams { threads, members: 1, are_interleaved: is_across }, unroll: 1 };

        let vectors = spread.vectors(space, "folded");
        let wanted = vectors.div_ceil(LEAST_VECTORS);
        spread.teams.members = match is_across {
            true => wanted
                .next_power_of_two()
                .min(threads / spread.vectors(space, "kept").next_power_of_two().min(WARP_SIZE)),
            false if vectors <= FEW_VECTORS => 1,
            false => wanted.max(vectors.min(SECTOR_WORDS)).next_power_of_two().min(threads),
        };
        let is_long = vectors / spread.teams.members >= UNROLL / 2
            && vectors * spread.vectors(space, "kept") >= LEAST_UNROLLED;
        Spread { unroll: if is_long { (UNROLL / self.inputs).max(1) } else { 1 }, ..spread }
    }

    fn slices(&self, space: &Space, limits: Limits) -> usize {
        let spread = self.spread(space, limits);
        let of_thread = spread.vectors(space, "folded").div_ceil(spread.teams.members);
        let filling = WANTED_GROUPS / spread.blocks(space).max(1);
        filling.min(of_thread / LEAST_VECTORS).max(of_thread.div_ceil(MOST_VECTORS)).max(1)
    }

    fn dispatch<E: Encoder>(&self, encoder: &mut E, space: &Space) -> Result<(), E::Error> {
        let limits = encoder.limits();
        let programs: Vec<&Program> = self.reducer.programs().into_iter().flatten().collect();
        space.in_pieces(&["kept"], limits.binding_bytes, &mut |piece| {
            let spread = self.spread(piece, limits);
            let mut access = Access::new(piece, spread.lanes)?;
            access.keeps_nan_bits = self.reducer.map.is_some_and(|map| map.sees_nan_bits);
            spread.teams.add_to(&mut access.interface);
            for (position, &identity) in self.reducer.identity.iter().enumerate() {
                access.interface.bits(&format!("identity{position}"), u128::from_le_bytes(identity));
            }
            access
                .interface
                .bits("divisor", self.reducer.finish.map_or(0, |(_, divisor)| divisor.to_bits().into()));

            let reading = if self.reads_states { "states" } else { "elements" };
            let writing = if self.writes_states { "states" } else { "results" };
            let roles =
                self.reducer.programs().map(|program| u8::from(program.is_some()).to_string()).concat();
            let shader = Shader {
                name: format!(
                    "reduce:{}:{reading}>{writing}{roles}:{access}.x{}",
                    self.reducer.label(),
                    spread.unroll
                ),
                programs: &programs,
                interface: &access.interface,
                groups: spread.blocks(piece) * piece.count("slices"),
                threads: spread.teams.threads,
                write: &|| self.write(&access, spread, &piece.members),
            };
            shader.dispatch(encoder)
        })
    }

    fn write(&self, access: &Access, spread: Spread, operands: &[Member]) -> Result<String, OpError> {
        let mut ops = Ops::default();
        for (name, program) in
            ["mapping", "lifting", "combining", "finishing"].into_iter().zip(self.reducer.programs())
        {
            program.into_iter().try_for_each(|program| ops.define(name, program))?;
        }
        let parts = self.state();
        let mut values = [members("a.s", self.state()), members("b.s", self.state())].concat();
        let combining = apply("combining", self.reducer.combine, &mut values);
        let combination = vec![combining, format!("return State0({});", converted(&values, self.state()))];
        let (inputs, outputs) = operands.split_at(self.inputs);
        let mut variables = json!({
            "unroll": spread.unroll,
            "first_output": self.inputs,
            "lifting": self.lifting(inputs),
            "finishing": self.finishing(outputs),
        });
        extend(&mut variables, state_variables(&[State { parts, combination, is_reversed: false }]));
        Ok(ops.finish() + &access.render(&[wgsl::STATE, wgsl::REDUCE], variables)?)
    }

    fn state(&self) -> Vec<DType> {
        self.reducer.state().map(DType::compute).collect()
    }

    /// The statements that make a state of one element of each input.
    fn lifting(&self, inputs: &[Member]) -> Vec<String> {
        if self.reads_states {
            return vec!["return saved0(at.x0);".to_owned()];
        }
        let mut lines = vec![];
        let mut values: Vec<Typed> = inputs
            .iter()
            .enumerate()
            .map(|(n, input)| (format!("widen{n}(x{n})"), input.dtype.compute()))
            .collect();
        for (name, program) in [("mapping", self.reducer.map), ("lifting", self.reducer.lift)] {
            lines.extend(program.map(|program| apply(name, program, &mut values)));
        }
        lines.push(format!("return State0({});", converted(&values, self.state())));
        lines
    }

    /// The statements that write the last state, or the results that it makes.
    fn finishing(&self, outputs: &[Member]) -> Vec<String> {
        if self.writes_states {
            return vec![format!("set_saved0(at.x{}, state);", self.inputs)];
        }
        let mut lines = vec![];
        let mut values = members("state.s", self.state());
        if let Some((finish, _)) = self.reducer.finish {
            values.push(("from_bits_f64(p.divisor.xy)".to_owned(), DType::F64));
            lines.push(apply("finishing", finish, &mut values));
        }
        let results = &values[values.len() - outputs.len()..];
        for (n, (output, (value, dtype))) in (self.inputs..).zip(outputs.iter().zip(results)) {
            lines.push(format!(
                "store{n}(at.x{n}, narrow{n}({}));",
                Printer::cast(value, *dtype, output.dtype.compute())
            ));
        }
        lines
    }
}

/// Some WGSL, and the dtype that it is computed in.
type Typed = (String, DType);

fn members(prefix: &str, dtypes: impl IntoIterator<Item = DType>) -> Vec<Typed> {
    dtypes.into_iter().enumerate().map(|(n, dtype)| (format!("{prefix}{n}"), dtype.compute())).collect()
}

/// The first `values` as a list of these dtypes. A sum is wider than its terms.
fn converted(values: &[Typed], dtypes: impl IntoIterator<Item = DType>) -> String {
    let convert = |((value, from), to): (&Typed, DType)| Printer::cast(value, *from, to.compute());
    values.iter().zip(dtypes).map(convert).collect::<Vec<_>>().join(", ")
}

/// The statement that calls an op on the first `values`, whose place its results take.
fn apply(name: &str, program: &Program, values: &mut Vec<Typed>) -> String {
    let parameters = &program.slots[..program.slots.len() - program.results().count()];
    let arguments = converted(values, parameters.iter().map(|slot| slot.dtype));
    values.splice(
        ..parameters.len(),
        members(&format!("of_{name}.r"), program.results().map(|slot| slot.dtype)),
    );
    format!("let of_{name} = {name}({arguments});")
}
