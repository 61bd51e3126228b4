//! The shaders that take and scatter by index.

use kernsmith_templates::wgsl;
use serde_json::json;

use super::ops::Ops;
use super::shader::{Encoder, Shader, THREADS};
use super::space::{Access, Lanes, Space};
use crate::index::{Picked, Way};
use crate::layout::Operand;
use crate::op::OpError;

// The places of the operands, as `Way` gives them.
const WRITTEN: usize = 0;
const READ: usize = 1;
const INDICES: usize = 2;
const SORTED: [usize; 2] = [3, 4];

/// Every operand must broadcast to `shape`.
pub fn index<E: Encoder>(
    encoder: &mut E,
    way: Way,
    picked: Picked,
    operands: &[Operand],
    shape: &[usize],
) -> Result<(), E::Error> {
    let (label, combine, picking) = match way {
        Way::Take => ("take", None, READ),
        Way::Direct(combine) => ("scatter", combine, WRITTEN),
        Way::Sorted(combine, _) => ("scatter_sorted", combine, WRITTEN),
        Way::Atomic(_) => return Err(OpError::unsupported("WebGPU has no atomic scatter").into()),
    };
    let program = combine.map(|combine| combine.program);
    let mut space = Space::new(operands);
    space.cover("elements", operands, shape, u8::MAX, Some(WRITTEN));
    space.set_walk("picked", picked.size as usize, &[(picking, picked.stride)]);
    if let Way::Sorted(_, steps) = way {
        space.set_walk("sorted", steps.count as usize, &SORTED.map(|operand| (operand, steps.of_sorted)));
        space.set_walk(
            "sources",
            steps.count as usize,
            &[(READ, steps.of_source), (INDICES, steps.of_indices)],
        );
    }

    space.in_pieces(&["elements"], encoder.limits().binding_bytes, &mut |piece| {
        let lanes = match way {
            Way::Take => Lanes::filling(piece, &piece.members[..READ], "elements"),
            _ => Lanes::single("elements"),
        };
        let mut access = Access::new(piece, lanes)?;
        access.keeps_nan_bits = program.is_some_and(|program| program.sees_nan_bits);
        access.interface.alarm("index", picked.alarm.0);
        let variables = || json!({ "way": label, "combines": program.is_some() });
        let shader = Shader {
            name: format!(
                "index:{label}:{}:{access}",
                program.map_or("copy", |program| program.short_label())
            ),
            programs: program.as_slice(),
            interface: &access.interface,
            groups: piece.count("elements").div_ceil(THREADS * lanes.count),
            threads: THREADS,
            write: &|| Ok(Ops::of(program)? + &access.render(&[wgsl::INDEX], variables())?),
        };
        shader.dispatch(encoder)
    })
}
