//! One launch of the stencil: its text, its name, its shape and its parameters.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};

use kernsmith::family::{
    Geometry, Header, Launchable, Parameter, Parameters, Program, Source, Spec, Strided, parameters, render,
};
use kernsmith::{DType, OpError};

parameters! {
    /// Of stencil.cuh.
    pub struct Step {
        pub from: Strided<2>,
        pub to: Strided<2>,
    }
}

/// The elements that a block of threads takes.
#[derive(Clone, Copy, Hash)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
}

pub struct Kernel<'a> {
    pub update: &'a Program,
    pub dtype: DType,
    pub tile: Tile,
    pub step: Step,
}

impl Spec for Kernel<'_> {
    const FAMILY: &'static str = "stencil";

    fn render(&self) -> Result<Source, OpError> {
        let variables = BTreeMap::from([
            ("update", self.update.definition("update")),
            ("dtype", self.dtype.storage_name().to_owned()),
            ("assertions", Step::assertions("Kernel")),
        ]);
        let text = render("entry.cu.tera", include_str!("entry.cu.tera"), &variables)?;
        let header = Header { name: "stencil.cuh".into(), text: include_str!("stencil.cuh").into() };
        Ok(Source::new("stencil".to_owned(), text, vec![header]))
    }
}

/// All that the text depends on. The op's dtypes are part of it, and the tile only shapes the launch.
impl Hash for Kernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.update.hash(state);
    }
}

impl fmt::Display for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.update.fmt(f)
    }
}

impl Launchable for Kernel<'_> {
    fn geometry(&self) -> Geometry {
        let [rows, columns] = self.step.to.shape;
        let tiles = rows.div_ceil(self.tile.rows) * columns.div_ceil(self.tile.columns);
        Geometry::new([tiles, 1, 1], [self.tile.columns, self.tile.rows, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.push(&self.step);
    }
}

/// The tuner keeps its winner by this name.
impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.columns)
    }
}
