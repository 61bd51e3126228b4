//! Writes an elementwise kernel's entry point.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::Variant;
use crate::kernel::{Source, Spec, render};
use crate::layout::{Access, Constants, Walk};
use crate::op::signature::Role;
use crate::op::{OpError, Program, identifier};

/// One elementwise kernel.
pub struct ElementwiseKernel<'a> {
    pub(super) program: &'a Program,
    pub(super) variant: &'a Variant,
    pub(super) constants: Constants<'a>,
}

impl<'a> ElementwiseKernel<'a> {
    /// The kernel of a variant that was read from a name.
    pub fn new(program: &'a Program, variant: &'a Variant) -> Result<ElementwiseKernel<'a>, OpError> {
        OpError::check_arity(&program.name, program.slots.len(), variant.accesses.len())?;
        Ok(ElementwiseKernel { program, variant, constants: Constants(&[]) })
    }

    fn constant_statements(&self, walk: &Walk) -> Vec<String> {
        let Variant { index, width, blocking, .. } = *self.variant;
        let mut space = walk.clone();
        let mut statements = vec![];
        for ((axis, side), extent) in
            space.axes.iter_mut().zip(blocking.tile(width).into_iter().flatten()).zip(["columns", "rows"])
        {
            statements.extend(axis.fixed.then(|| format!("{extent} = {}", axis.size)));
            axis.size = axis.size.div_ceil(side);
        }
        statements.extend(Constants::size_statements(&space, "space", index));
        for n in 0..self.program.slots.len() {
            statements.extend(self.constants.stride_statements(walk, n, &format!("x{n}.strides")));
        }
        statements
    }
}

impl Spec for ElementwiseKernel<'_> {
    const FAMILY: &'static str = "elementwise";

    fn render(&self) -> Result<Source, OpError> {
        let Variant { flat, rank, index, width, ragged, blocking, ref accesses } = *self.variant;
        let program = self.program;
        let threads = blocking.threads;
        let unroll = blocking.unroll;
        let (header, walk, extents) = match blocking.tile(width) {
            None if flat => ("prelude/vector.cuh", String::new(), &[][..]),
            None => (
                "elementwise/sweep.cuh",
                format!("Sweep<Op, {threads}, {width}, {unroll}, {ragged}>"),
                &["head"][..],
            ),
            Some([columns, rows]) => (
                "elementwise/tiles.cuh",
                format!("Tiles<Op, {threads}, {width}, {columns}, {rows}>"),
                &["columns", "rows"][..],
            ),
        };
        let operands = program.slots.iter().zip(accesses).enumerate().map(|(n, (slot, access))| {
            json!({
                "storage": slot.storage(),
                "declaration": access.declaration(slot, "Domain"),
                "assertions": access.layout(slot, index, rank.into()).assertions(&format!("X{n}")),
                "in_memory": *access != Access::Uniform,
                "read": slot.role != Role::Write,
                "written": slot.role.writes(),
            })
        });
        let entry = format!("elementwise_{}", identifier(&program.name));
        let variables = json!({
            "entry": entry,
            "headers": program.headers.iter().chain([&header]).collect::<Vec<_>>(),
            "functions": program.functions,
            "statements": self.program.statements(),
            "operands": operands.collect::<Vec<_>>(),
            "index": index.name(),
            "rank": rank,
            "space_assertions": index.space_layout(rank.into()).assertions("Domain"),
            "threads": threads,
            "width": width,
            "ragged": ragged,
            "walk": walk,
            "extents": extents,
            "constants": self.constants.0.iter().filter(|_| !flat).flat_map(|walk| self.constant_statements(walk)).collect::<Vec<_>>(),
        });
        let template = if flat { kernsmith_templates::FLAT } else { kernsmith_templates::STRIDED };
        Ok(Source::new(entry, render(Self::FAMILY, template, &variables)?, vec![]))
    }
}

impl Hash for ElementwiseKernel<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.program.digest);
        (self.variant, self.constants).hash(state);
    }
}

impl fmt::Display for ElementwiseKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}{}", self.program.label, self.variant, self.constants.label())
    }
}
