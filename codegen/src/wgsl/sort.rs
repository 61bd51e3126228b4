//! A merge sort: one dispatch makes the keys, some merge ever longer runs, and a last one writes the results.

use kernsmith_templates::wgsl;
use serde_json::json;

use super::ops::{Ops, code_type, words_of};
use super::shader::{Encoder, Shader, THREADS, check_count};
use super::space::{Access, Axis, Lanes, Space};
use crate::sort::Lines;

/// How many runs one dispatch merges.
const RUNS: usize = 8;

/// The `lines` must have no positions of their own.
pub fn sort<E: Encoder>(encoder: &mut E, lines: Lines) -> Result<(), E::Error> {
    let inputs = lines.inputs.len();
    let operands: Vec<_> = lines.inputs.iter().copied().chain(lines.outputs.into_iter().flatten()).collect();
    let mut space = Space::new(&operands);
    space.cover("line", &operands, lines.shape, lines.axes, None);

    // The outputs have a walk of their own, which may be shorter.
    let line_axes = space.axes.len();
    for axis in 0..line_axes {
        space.axes.push(Axis { walk: "kept", size: space.axes[axis].size.min(lines.kept) });
    }
    for (position, member) in space.members.iter_mut().enumerate() {
        let place = if position < inputs { line_axes } else { 0 };
        member.strides.splice(place..place, vec![0; line_axes]);
    }
    space.cover("lines", &operands, lines.shape, !lines.axes, Some(0));
    space.set_walk("halves", 2, &[]);
    let record_words = words_of(lines.value_dtype()) + 1;
    space
        .members
        .push(space.scratch(record_words, &["line", "halves", "lines"], |bytes| encoder.allocate(bytes)));

    space.in_pieces(&["lines"], encoder.limits().binding_bytes, &mut |piece| {
        let length = piece.count("line");
        let mut half = 1;
        let mut step = |step: &str, places: usize, run_length: usize| {
            half = 1 - half;
            dispatch(encoder, &lines, piece, Step { name: step, places, run_length, half })
        };
        step("keys", length, 0)?;
        let mut run_lengths =
            std::iter::successors(Some(1), |&run_length: &usize| run_length.checked_mul(RUNS));
        run_lengths
            .by_ref()
            .take_while(|&run| run < length)
            .try_for_each(|run| step("merge", length, run))?;
        step("results", lines.kept, 0)
    })
}

struct Step<'s> {
    name: &'s str,
    /// The threads of a line.
    places: usize,
    run_length: usize,
    /// The one that has the records now.
    half: usize,
}

fn dispatch<E: Encoder>(encoder: &mut E, lines: &Lines, space: &Space, step: Step) -> Result<(), E::Error> {
    let threads = space.count("lines").saturating_mul(step.places);
    check_count(threads)?;
    let keeps_nan_bits = lines.key.is_some_and(|key| key.sees_nan_bits);
    let mut access = Access::new(space, Lanes::single("line"))?;
    access.keeps_nan_bits = keeps_nan_bits;
    access.interface.word("places", step.places);
    access.interface.word("run_length", step.run_length);
    access.interface.word("half", step.half);
    access.interface.word("is_descending", lines.is_descending.into());

    let mut numbers = lines.inputs.len()..;
    let [values, positions] = lines.outputs.map(|output| output.and_then(|_| numbers.next()));
    let write = || {
        let dtype = lines.value_dtype();
        let encode = if keeps_nan_bits && dtype != dtype.compute() { "to_bits" } else { "encode" };
        let variables = json!({
            "step": step.name,
            "runs": RUNS,
            "key_words": words_of(dtype),
            "has_key": lines.key.is_some(),
            "inputs": lines.inputs.len(),
            "values": values,
            "positions": positions,
            "records": space.members.len() - 1,
            "code": code_type(dtype),
            "compute": dtype.compute(),
            "encode": format!("{encode}_{dtype}"),
            "decode": format!("decode_{dtype}"),
        });
        Ok(Ops::of(lines.key)? + &access.render(&[wgsl::SORT], variables)?)
    };
    let key = lines.key.map_or("x", |key| key.short_label());
    let gives = [values.map_or("", |_| "-values"), positions.map_or("", |_| "-positions")].concat();
    let shader = Shader {
        name: format!("sort:{key}:{}{gives}:{access}", step.name),
        programs: lines.key.as_slice(),
        interface: &access.interface,
        groups: threads.div_ceil(THREADS),
        threads: THREADS,
        write: &write,
    };
    shader.dispatch(encoder)
}
