//! Prints elements in nested brackets, as NumPy does.

use std::fmt;

use kernsmith_codegen::dtype::DType;
use kernsmith_codegen::value::Exact;

use super::{Tensor, View, ViewMut};
use crate::Result;
use crate::element::Scalar;

/// With more elements than this, only the ends of each long axis are fetched and shown.
const MOST_SHOWN_WHOLE: usize = 1000;
/// The elements at each of those ends.
const EDGE: usize = 3;
const ELLIPSIS: &str = "...";

/// It waits for the elements, and `{:.2}` rounds floats. If they cannot be had, it shows why.
impl<T> fmt::Display for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.layout.is_empty() {
            return f.write_str("[]");
        }
        let longest = if self.layout.len() > MOST_SHOWN_WHOLE { 2 * EDGE } else { usize::MAX };
        let mut shown = vec![];
        if let Err(error) = fetch_shown(self.into_dyn(), longest, &mut shown) {
            return write!(f, "<{error}>");
        }
        let cells: Vec<String> = shown.iter().map(|&number| spell(number, f.precision())).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        Nesting { shape: self.shape(), longest, width }.write(f, 0, &mut cells.iter())
    }
}

/// As a [`View`] does.
impl<T> fmt::Display for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}

/// As a [`View`] does.
impl<T> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}

/// The positions that are shown of an axis, with `None` for the gap.
fn positions(size: usize, longest: usize) -> Vec<Option<usize>> {
    if size <= longest {
        return (0..size).map(Some).collect();
    }
    (0..EDGE).map(Some).chain([None]).chain((size - EDGE..size).map(Some)).collect()
}

fn fetch_shown(view: View, longest: usize, shown: &mut Vec<Scalar>) -> Result<()> {
    let shape = view.shape();
    if shape.iter().all(|&size| size <= longest) {
        // SAFETY: any byte is a u8.
        let bytes: Vec<u8> = unsafe { view.fetch()? };
        shown.extend(bytes.chunks(view.dtype.size()).map(|bytes| Scalar::from_bytes(view.dtype, bytes)));
        return Ok(());
    }
    for position in positions(shape[0], longest).into_iter().flatten() {
        fetch_shown(view.slice(0, position..=position)?.squeeze(0)?, longest, shown)?;
    }
    Ok(())
}

fn spell(number: Scalar, precision: Option<usize>) -> String {
    let float = |x: f64| match precision {
        Some(digits) => format!("{x:.digits$}"),
        None if number.dtype().real_part() == DType::F64 => format!("{x:?}"),
        None => format!("{:?}", x as f32),
    };
    match number.exact() {
        Exact::Integer(n) if number.dtype() == DType::Bool => (n != 0).to_string(),
        Exact::Integer(n) => n.to_string(),
        Exact::Float(x) => float(x),
        Exact::Complex(re, im) => {
            format!("{}{}{}i", float(re), if im.is_sign_negative() { '-' } else { '+' }, float(im.abs()))
        }
    }
}

struct Nesting<'a> {
    shape: &'a [usize],
    longest: usize,
    width: usize,
}

impl Nesting<'_> {
    fn write(
        &self,
        f: &mut fmt::Formatter<'_>,
        axis: usize,
        cells: &mut std::slice::Iter<String>,
    ) -> fmt::Result {
        let Some(&size) = self.shape.get(axis) else {
            return write!(f, "{:>1$}", cells.next().map_or("", String::as_str), self.width);
        };
        let separator = match self.shape.len() - 1 - axis {
            0 => ", ".to_owned(),
            inner_axes => format!(",{}{}", "\n".repeat(inner_axes), " ".repeat(axis + 1)),
        };
        f.write_str("[")?;
        for (count, position) in positions(size, self.longest).into_iter().enumerate() {
            f.write_str(if count > 0 { &separator } else { "" })?;
            match position {
                Some(_) => self.write(f, axis + 1, cells)?,
                None => f.write_str(ELLIPSIS)?,
            }
        }
        f.write_str("]")
    }
}
