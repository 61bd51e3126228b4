//! A sort without its memory, and the checks of its operands.

use kernsmith_codegen::dtype::Kind;
use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::op::Program;
use kernsmith_codegen::rows::Frame;
use kernsmith_codegen::schedule::Framing;
use kernsmith_codegen::sort::{Lines, MAX_KEY_OPERANDS};
use kernsmith_codegen::wgsl;

use super::passes;
use crate::family::{Family, Recorder, Role, check_outputs, copies};
use crate::ops::Results;
use crate::ops::operands::{Slots, bind, common_shape, placed, shape_of};
use crate::{Arg, Axis, DType, Op, OpError, Precision, Result, reduce};

/// The family of sorts. Its operands are the inputs, and then the outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub(super) name: &'static str,
    pub(super) gives: Gives,
    pub(crate) key: Option<Op>,
    pub(crate) rows: Rows,
    pub(super) repeats_axis: bool,
    pub(super) is_descending: bool,
    /// How many elements of a row are wanted, if not all.
    pub(super) kept: Option<usize>,
    /// How many low bits of unsigned values can be set, if not all.
    pub(crate) bits: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Gives {
    Values,
    Positions,
    Both,
    /// The second is how many of some bools are true.
    PositionsAndCount,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rows {
    Last,
    Along(isize),
    /// One row runs through all the axes, and the results have one.
    Flattened,
}

/// The values that a call sorts.
struct Source<'c> {
    key: Option<&'c Program>,
    dtype: DType,
    frame: Frame,
}

impl Call {
    pub(crate) fn new(name: &'static str, gives: Gives) -> Call {
        Call {
            name,
            gives,
            key: None,
            rows: Rows::Last,
            repeats_axis: false,
            is_descending: false,
            kept: None,
            bits: None,
        }
    }

    fn source<'c>(&'c self, inputs: &[Arg]) -> Result<Source<'c>> {
        let refuse = |reason: String| Err(OpError::misuse(self.name, reason).into());
        if self.repeats_axis {
            return Err(OpError::repeated(self.name, "along").into());
        }
        let key = self.key.as_ref().map(|key| key.fused_program(inputs)).transpose()?;
        let (dtype, shape): (DType, Shape) = match (key, inputs) {
            (None, [only]) => (only.dtype(), shape_of(only).iter().copied().collect()),
            (Some(key), _) if key.slots.len() > MAX_KEY_OPERANDS => {
                return refuse(format!("its op may have {MAX_KEY_OPERANDS} parameters and results"));
            }
            (Some(key), _)
                if key.results().count() == 1 && key.slots.iter().all(|slot| slot.role != Role::Update) =>
            {
                (key.slots[key.slots.len() - 1].dtype, common_shape(key, inputs)?)
            }
            _ => {
                return refuse(
                    "it takes one tensor, or an op with one result and no `&mut` parameter".to_owned(),
                );
            }
        };
        if Kind::of(dtype) == Kind::Complex {
            return refuse(format!("{dtype} has no order; sort by a real key, such as `real::lazy(&x)`"));
        }
        let axes = match self.rows {
            Rows::Last => 1 << (-1).position(shape.len())?,
            Rows::Along(axis) => 1 << axis.position(shape.len())?,
            Rows::Flattened => u8::MAX,
        };
        let frame = Frame { shape, axes };
        match self.kept {
            Some(k) if k > frame.length() => {
                refuse(format!("k is {k}, and the axis has {} elements", frame.length()))
            }
            _ => Ok(Source { key, dtype, frame }),
        }
    }

    /// What it gives for these inputs.
    pub(crate) fn results(&self, inputs: &[Arg]) -> Result<Results> {
        let Source { dtype, frame, .. } = self.source(inputs)?;
        let kept = self.kept.unwrap_or(frame.length());
        let shape = if self.rows == Rows::Flattened {
            Shape::from_iter([kept])
        } else {
            frame.with_length(kept).shape
        };
        let values = (dtype, shape.clone());
        let positions = (DType::I64, shape);
        Ok(match self.gives {
            Gives::Values => Results::from_iter([values]),
            Gives::Positions => Results::from_iter([positions]),
            Gives::Both => Results::from_iter([values, positions]),
            Gives::PositionsAndCount => Results::from_iter([positions, (DType::I64, Shape::new())]),
        })
    }
}

// SAFETY: each kernel moves a row's elements to places that it has counted within the checked layouts, and reads only
// those parts of the workspace that the one before has filled. A key op gives the same value each time that it runs.
unsafe impl Family for Call {
    const READS_NUMBERS: bool = false;

    fn name(&self) -> &str {
        self.name
    }

    fn record(&self, operands: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let inputs = self.key.as_ref().map_or(1, |key| key.parameters().count());
        let (inputs, outputs) = operands.split_at(inputs.min(operands.len()));
        check_outputs(self.name, inputs, outputs, &self.results(inputs)?)?;
        let Source { key, dtype, frame } = self.source(inputs)?;

        let mut read = Slots::new();
        match key {
            Some(key) => bind(key, inputs, frame.shape.len(), &mut read)?,
            None => read.push(inputs[0].operand("input", Role::Read)),
        }
        let [values, positions] = match self.gives {
            Gives::Values => [outputs.first(), None],
            Gives::Both => [outputs.first(), outputs.get(1)],
            Gives::Positions | Gives::PositionsAndCount => [None, outputs.first()],
        };
        let framing = if self.rows == Rows::Flattened { Framing::Flattened } else { Framing::Aligned };
        let place = |output: Option<&Arg>| {
            output.and_then(Arg::layout).map(|layout| framing.place(&frame, layout)).transpose()
        };
        let layouts = [place(values)?, place(positions)?];
        let lines = Lines {
            shape: &frame.shape,
            axes: frame.axes,
            key,
            inputs: &read,
            positions: None,
            position_dtype: if u32::try_from(frame.length()).is_ok() { DType::U32 } else { DType::U64 },
            outputs: [0, 1]
                .map(|n| [values, positions][n].map(|arg| placed(arg, "out", Role::Write, &layouts[n]))),
            kept: self.kept.unwrap_or(frame.length()),
            is_descending: self.is_descending,
        };
        if recorder.is_for_webgpu() {
            wgsl::sort(recorder, lines)?;
        } else {
            passes::record(lines, dtype, self.bits.unwrap_or(u8::BITS as usize * dtype.size()), recorder)?;
        }

        if self.gives == Gives::PositionsAndCount {
            reduce::Call::sum(self.key.clone())
                .record(&copies(inputs.iter().chain(&outputs[1..])), recorder)?;
        }
        Ok(Precision::of(dtype.compute()))
    }
}
