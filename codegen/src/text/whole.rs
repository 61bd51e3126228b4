//! The functions that move whole arrays about, and so have kernels of their own: NumPy's sorts and takes, and `grad`.

use super::keywords::Keyword;
use crate::index::{along_shape, taken_shape};
use crate::layout::{Axis, LayoutError, Shape};
use crate::op::OpError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Routine {
    Sort,
    Argsort,
    Take,
    TakeAlongAxis,
    Grad,
}

/// A call of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Whole {
    pub routine: Routine,
    /// With none, the array is flattened.
    pub axis: Option<isize>,
}

impl Routine {
    /// Each with its name.
    const NAMES: [(&'static str, Routine); 5] = [
        ("sort", Routine::Sort),
        ("argsort", Routine::Argsort),
        ("take", Routine::Take),
        ("take_along_axis", Routine::TakeAlongAxis),
        ("grad", Routine::Grad),
    ];
}

impl Whole {
    /// Checks a call, if it is of a routine.
    pub(super) fn parse(
        name: &str,
        arguments: usize,
        keywords: &[Keyword],
    ) -> Result<Option<Whole>, OpError> {
        let Some(&(_, routine)) = Routine::NAMES.iter().find(|(known, _)| *known == name) else {
            return Ok(None);
        };
        let arrays = if let Routine::Sort | Routine::Argsort = routine { 1 } else { 2 };
        if routine == Routine::Grad {
            Keyword::refuse_any(name, keywords)?;
        } else if arguments == arrays + 1 {
            return Err(OpError::misuse(name, "the axis is a keyword, as in `axis=0`"));
        }
        OpError::check_arity(name, arrays, arguments)?;
        let default = if routine == Routine::Take { None } else { Some(-1) };
        Ok(Some(Whole { routine, axis: Keyword::only_axis(name, keywords)?.unwrap_or(default) }))
    }

    /// The result's shape, for arguments of these.
    pub(super) fn shape(self, arguments: &[Shape]) -> Result<Shape, LayoutError> {
        let (source, axis) = match self.axis {
            _ if self.routine == Routine::Grad => (arguments[1].clone(), 0),
            Some(axis) => (arguments[0].clone(), axis.position(arguments[0].len())?),
            None => (Shape::from_iter([arguments[0].iter().product()]), 0),
        };
        match self.routine {
            Routine::Sort | Routine::Argsort | Routine::Grad => Ok(source),
            Routine::Take => taken_shape(&source, &arguments[1], axis),
            Routine::TakeAlongAxis => along_shape(&source, &arguments[1], axis),
        }
    }
}
