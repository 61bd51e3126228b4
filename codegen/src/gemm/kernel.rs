//! The launch that makes a product: its parameters, its text and its name.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::epilogue::Epilogue;
use super::instance::Instance;
use super::portable::Blocking;
use super::sizes::Sizes;
use super::{Choice, Gating, Product};
use crate::kernel::{Geometry, Launchable, Parameters, Source, Spec, render};
use crate::op::OpError;

/// The launch that makes a product.
pub struct Kernel<'a> {
    product: &'a Product<'a>,
    choice: Choice,
    multiprocessors: usize,
    store: Option<Instance>,
}

impl<'a> Kernel<'a> {
    /// Both operands must be where it can fetch them.
    pub fn new(product: &'a Product<'a>, choice: Choice, multiprocessors: usize) -> Kernel<'a> {
        let store = |label| Epilogue::store(label, &product.d);
        let store = match choice {
            Choice::Hopper(tile) if tile.staging(product).is_some() => {
                product.groups.map(|_| store("store-short").within("IfShort"))
            }
            _ => Some(store("store")),
        };
        Kernel { product, choice, multiprocessors, store }
    }

    /// The portable kernel knows nothing of N and K.
    fn sizes(&self) -> Option<Sizes> {
        if let Choice::Hopper(tile) = self.choice { Some(tile.sizes(self.product)) } else { None }
    }
}

impl Launchable for Kernel<'_> {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        match self.choice {
            Choice::Portable(blocking) => blocking.geometry(self.product),
            Choice::Hopper(tile) => tile.geometry(self.product, self.multiprocessors),
        }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.next();
        if let Choice::Hopper(tile) = self.choice {
            tile.tensor_maps(self.product).into_iter().for_each(|map| parameters.put_tensor_map(map));
        }
        match self.choice {
            Choice::Portable(_) => Blocking::problem(self.product),
            Choice::Hopper(tile) => tile.problem(self.product),
        }
        .put(parameters);
        for step in self.product.epilogue.steps.iter().chain(&self.store) {
            parameters.next();
            step.put(parameters);
        }
        // A step with no members still has a byte.
        parameters.put([0]);
    }
}

impl Spec for Kernel<'_> {
    const FAMILY: &'static str = "gemm";

    fn render(&self) -> Result<Source, OpError> {
        let epilogue = &self.product.epilogue;
        let (header, mut variables) = match self.choice {
            Choice::Portable(blocking) => ("gemm/portable.cuh", blocking.variables(self.product)),
            Choice::Hopper(tile) => ("gemm/hopper.cuh", tile.variables(self.product)),
        };
        let op_headers = epilogue.ops.iter().flat_map(|op| op.program.headers.iter().copied());
        variables["headers"] = op_headers.chain([header]).collect();
        variables["rows"] = json!(if self.product.groups.is_some() { "Groups" } else { "Window" });
        variables["gating"] = json!(self.product.gating.map_or("none", Gating::name).to_uppercase());
        variables["ops"] = epilogue.op_variables().collect();
        variables["steps"] =
            epilogue.declarations().chain(self.store.iter().map(Instance::declaration)).collect();
        Ok(Source::new(
            "product".to_owned(),
            render(Self::FAMILY, kernsmith_templates::PRODUCT, &variables)?,
            vec![],
        ))
    }
}

impl Hash for Kernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Product { a, b, d, gating, groups, epilogue, .. } = self.product;
        ([a.format, b.format, d.format], gating, groups.is_some()).hash(state);
        (self.sizes(), self.choice, epilogue, &self.store).hash(state);
    }
}

impl fmt::Display for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Product { a, b, d, gating, groups, epilogue, .. } = self.product;
        write!(f, "{},{}>{}:{}", a.format, b.format, d.format, self.choice)?;
        self.sizes().iter().try_for_each(|sizes| sizes.fmt(f))?;
        let mut traits = groups.map(|_| "grouped").into_iter().chain(gating.map(Gating::name));
        traits.try_for_each(|name| write!(f, ".{name}"))?;
        epilogue.fmt(f)?;
        self.store.iter().try_for_each(|store| write!(f, "+{store}"))
    }
}
