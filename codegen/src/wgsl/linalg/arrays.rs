//! The arrays and the numbers that a shader of linear algebra is given. `arrays.wgsl.tera` is its side.

use kernsmith_templates::wgsl;
use serde_json::json;

use crate::dtype::DType;
use crate::kernel::render;
use crate::linalg::Batch;
use crate::wgsl::interface::{Interface, Usage};
use crate::wgsl::shader::{Encoder, Shader, THREADS};

/// An operand that is not given.
pub const NONE: Batch =
    Batch { dtype: DType::F32, address: 0, items: 0, rows: 0, columns: 0, strides: [0; 3] };

/// Each function must always be given arrays and numbers of the same names, as only its own name tells its text.
#[derive(Clone)]
pub struct Arrays {
    /// The WGSL that its functions are in, after matrix.wgsl.
    files: &'static [&'static str],
    pub threads: usize,
    interface: Interface<'static>,
    /// Each one's name, its window's, and its dtype.
    arrays: Vec<(&'static str, &'static str, DType)>,
}

/// The addresses from its lowest element to past its highest.
fn span(batch: &Batch) -> [u64; 2] {
    let size = batch.dtype.size() as i64;
    let extents = [batch.items, batch.rows, batch.columns].into_iter().zip(batch.strides);
    let extents =
        extents.map(|(count, stride)| (count as i64 - 1).saturating_mul(stride).saturating_mul(size));
    let before = extents.clone().map(|extent| extent.min(0)).fold(0, i64::saturating_add);
    let after = extents.map(|extent| extent.max(0)).fold(size, i64::saturating_add);
    [before, after].map(|offset| batch.address.saturating_add_signed(offset))
}

impl Arrays {
    pub fn new(files: &'static [&'static str]) -> Arrays {
        Arrays { files, threads: THREADS, interface: Interface::default(), arrays: vec![] }
    }

    /// Adds some that lie in one allocation, and so can share a binding.
    pub fn read<const N: usize>(self, arrays: [(&'static str, Batch); N]) -> Arrays {
        self.window(Usage::Read, &arrays)
    }

    /// The same for some that may be written.
    pub fn written<const N: usize>(self, arrays: [(&'static str, Batch); N]) -> Arrays {
        self.window(Usage::Written, &arrays)
    }

    pub fn window(mut self, usage: Usage, arrays: &[(&'static str, Batch)]) -> Arrays {
        let spans = arrays.iter().filter(|(_, batch)| !batch.is_empty()).map(|(_, batch)| span(batch));
        let [start, end] = spans.reduce(|[a, b], [c, d]| [a.min(c), b.max(d)]).unwrap_or_default();
        let window = arrays[0].0;
        self.interface.window(window, start, (end - start) as usize, usage);
        for &(name, batch) in arrays {
            let [stride, row_stride, column_stride] = batch.strides;
            let first =
                if batch.is_empty() { 0 } else { (batch.address - start) as usize / batch.dtype.size() };
            let sizes =
                [("first", first), ("items", batch.items), ("rows", batch.rows), ("columns", batch.columns)];
            let strides = [("stride", stride), ("row_stride", row_stride), ("column_stride", column_stride)];
            for (member, value) in sizes
                .map(|(member, size)| (member, size as i32))
                .into_iter()
                .chain(strides.map(|(member, stride)| (member, stride as i32)))
            {
                self.interface.integer(&format!("{name}_{member}"), value);
            }
            self.arrays.push((name, window, batch.dtype));
        }
        self
    }

    /// Adds an `i32`, or gives it a new value.
    pub fn set(&mut self, name: &str, value: usize) -> &mut Arrays {
        self.interface.set_integer(name, value as i32);
        self
    }

    pub fn integer(mut self, name: &str, value: i32) -> Arrays {
        self.interface.integer(name, value);
        self
    }

    pub fn float(mut self, name: &str, value: f64) -> Arrays {
        self.interface.float(name, value as f32);
        self
    }

    /// Has each of this many workgroups call `function` with its number.
    pub fn run<E: Encoder>(&self, encoder: &mut E, function: &str, groups: usize) -> Result<(), E::Error> {
        let write = || {
            let describe = |&(name, window, dtype): &(&str, &str, DType)| {
                let ty = if dtype == DType::F32 { "f32" } else { "i32" };
                let (binding, _) = self.interface.binding_of(window);
                json!({ "name": name, "window": window, "binding": binding, "type": ty, "unit": dtype.size() })
            };
            let arrays = render(
                "arrays",
                wgsl::ARRAYS,
                &json!({ "arrays": self.arrays.iter().map(describe).collect::<Vec<_>>() }),
            )?;
            let run = format!("fn run(group: u32) {{ {function}(i32(group)); }}");
            Ok([&[wgsl::MATRIX, &arrays], self.files, &[&run]].concat().join("\n"))
        };
        let name = format!("linalg:{function}");
        Shader {
            name,
            programs: &[],
            interface: &self.interface,
            groups,
            threads: self.threads,
            write: &write,
        }
        .dispatch(encoder)
    }
}
