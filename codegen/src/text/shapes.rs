//! The shapes in an expression that calls row ops.

use super::keywords::Keywords;
use super::{Expression, Term};
use crate::layout::{AxisList, LayoutError, Shape, broadcast};
use crate::op::OpError;
use crate::rows::Frame;
use crate::schedule::Framing;

/// A call of a row op, once shapes are known.
pub(super) struct Along {
    pub frame: Frame,
    pub result: Shape,
    gives_row: bool,
    flattens: bool,
}

/// Whether `shape` is `full`, but for leading axes of size 1 that it lacks.
fn is_padded_to(shape: &[usize], full: &[usize]) -> bool {
    full.strip_suffix(shape).is_some_and(|leading| leading.iter().all(|&size| size == 1))
}

impl Along {
    /// Whether a kernel over `frame` can make this call itself, for a result that it uses with this `framing`.
    pub fn fits(&self, frame: &Frame, framing: Framing) -> bool {
        self.frame == *frame
            && match framing {
                Framing::Aligned if self.gives_row => !self.flattens,
                Framing::Aligned => is_padded_to(&self.result, &frame.rest_in_place()),
                Framing::Reduced => !self.gives_row && self.result == frame.rest(),
                Framing::Flattened => self.flattens,
            }
    }

    /// How a kernel that makes this call can write an array of `shape`, if it can, and whether that is a row.
    pub fn can_write(&self, shape: &[usize]) -> Option<(Framing, bool)> {
        let frame = &self.frame;
        let ways = [
            (Framing::Reduced, false, shape == &frame.rest()[..]),
            (Framing::Aligned, true, shape == &frame.shape[..]),
            (Framing::Aligned, false, shape == &frame.rest_in_place()[..]),
            (Framing::Flattened, true, shape == [frame.length()]),
        ];
        let mut ways =
            ways.into_iter().filter(|&(framing, _, has_shape)| has_shape && self.fits(frame, framing));
        ways.next().map(|(framing, is_row, _)| (framing, is_row))
    }
}

pub(super) struct Shapes<'a> {
    pub expression: &'a Expression,
    pub variables: &'a [&'a [usize]],
    /// For each of the expression's keywords. A call's come after those of the calls in its arguments.
    pub calls: Vec<Along>,
    /// The same for each call of a routine: its arguments' shapes, and its result's.
    pub wholes: Vec<(Vec<Shape>, Shape)>,
}

impl Shapes<'_> {
    /// A term's shape. The expression's terms must be given in order, each once.
    pub fn visit<E: From<OpError> + From<LayoutError>>(&mut self, term: &Term) -> Result<Shape, E> {
        let (callee, arguments, along) = match term {
            Term::Variable(position) => return Ok(self.variables[*position].iter().copied().collect()),
            Term::Number(_) | Term::Bool(_) => return Ok(Shape::new()),
            Term::Cast(_, operand) | Term::Unrounded(_, operand) => return self.visit(operand),
            Term::Whole { call, arguments } => {
                let shapes = arguments
                    .iter()
                    .map(|argument| self.visit(argument))
                    .collect::<Result<Vec<Shape>, E>>()?;
                let shape = self.expression.wholes[*call].shape(&shapes)?;
                self.wholes.push((shapes, shape.clone()));
                return Ok(shape);
            }
            Term::Call { callee, arguments, along, .. } => {
                (&self.expression.callees[*callee], arguments, along)
            }
        };
        let shapes =
            arguments.iter().map(|argument| self.visit(argument)).collect::<Result<Vec<Shape>, E>>()?;
        let Some(along) = along else { return Ok(broadcast(shapes.iter().map(|shape| &shape[..]))?) };

        let keywords = &self.expression.keywords[*along];
        let rows = callee.signature().rows;
        let those = |are_rows: bool| {
            let slots = shapes.iter().enumerate().filter(move |(slot, _)| rows.contains(*slot) == are_rows);
            slots.map(|(_, shape)| &shape[..])
        };
        let frame =
            Frame::new(those(true), those(false), |rank| axes_of::<E>(callee.name(), keywords, rank))?;
        if keywords.needs_elements && frame.length() == 0 {
            return Err(LayoutError::empty_reduction(callee.name()).into());
        }
        let gives_row = rows.contains(arguments.len());
        let result = match gives_row {
            true if keywords.flattens => Shape::from_iter([frame.length()]),
            false if keywords.keep_dims => frame.rest_in_place(),
            _ => frame.shape_of(gives_row),
        };
        self.calls.push(Along { frame, result: result.clone(), gives_row, flattens: keywords.flattens });
        Ok(result)
    }
}

fn axes_of<E: From<OpError> + From<LayoutError>>(
    name: &str,
    keywords: &Keywords,
    rank: usize,
) -> Result<u8, E> {
    let from_start = |&axis: &i128| {
        let position = if axis < 0 { axis + rank as i128 } else { axis };
        let found = usize::try_from(position).ok().filter(|&position| position < rank);
        found.ok_or_else(|| OpError::misuse(name, format!("there is no axis {axis} in rank {rank}")))
    };
    let axes: Vec<usize> = match &keywords.axes {
        Some(axes) => axes.iter().map(from_start).collect::<Result<_, _>>()?,
        None => (0..rank).collect(),
    };
    Ok(AxisList::of(&axes).bits(rank)?)
}
