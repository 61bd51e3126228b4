//! The launch that makes a product: its parameters, its text and its name.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::epilogue::Epilogue;
use super::instance::Instance;
use super::product::Window;
use super::routing::Slabs;
use super::sizes::Sizes;
use super::{Choice, Gating, Product, hopper, mixed, portable, weights};
use crate::kernel::{Geometry, Launchable, Parameter, Parameters, Source, Spec, render};
use crate::op::OpError;

/// The launch that makes a product.
pub struct Kernel<'a> {
    product: &'a Product<'a>,
    choice: Choice,
    store: Option<Instance>,
}

impl<'a> Kernel<'a> {
    /// Both operands must be where it can fetch them.
    pub fn new(product: &'a Product<'a>, choice: Choice) -> Kernel<'a> {
        let store = |label| Epilogue::store(label, &product.d);
        let store = match choice {
            Choice::Hopper(tile) if tile.staging(product).is_some() => {
                product.groups.map(|_| store("store-short").within("IfShort"))
            }
            Choice::Mixed(tile) if tile.has_wide_strips(product) => {
                Epilogue::store_octets(&product.d).or_else(|| Some(store("store")))
            }
            _ => Some(store("store")),
        };
        Kernel { product, choice, store }
    }

    /// The other kernels know nothing of N and K.
    fn sizes(&self) -> Option<Sizes> {
        if let Choice::Hopper(tile) = self.choice { Some(tile.sizes(self.product)) } else { None }
    }

    /// The epilogue's steps, and then the store.
    fn steps(&self) -> impl Iterator<Item = &Instance> {
        self.product.epilogue.steps.iter().chain(&self.store)
    }

    /// `rows` are the `Rows` of its `Config`.
    fn put_problem(&self, rows: impl Parameter, parameters: &mut Parameters) {
        match self.choice {
            Choice::Portable(_) => parameters.push(&portable::Problem::new(self.product, rows)),
            Choice::Hopper(tile) => parameters.push(&tile.problem(self.product, rows)),
            Choice::Mixed(tile) => parameters.push(&tile.problem(self.product, rows)),
        }
    }

    fn problem_assertions<Rows: Parameter>(&self) -> String {
        let layout = match self.choice {
            Choice::Portable(_) => portable::Problem::<Rows>::type_layout(),
            Choice::Hopper(_) => hopper::Problem::<Rows>::type_layout(),
            Choice::Mixed(_) => mixed::Problem::<Rows>::type_layout(),
        };
        layout.assertions("Kernel::Problem")
    }
}

impl Launchable for Kernel<'_> {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        match self.choice {
            Choice::Portable(blocking) => blocking.geometry(self.product),
            Choice::Hopper(tile) => tile.geometry(self.product),
            Choice::Mixed(tile) => tile.geometry(self.product),
        }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        match self.product.groups {
            Some(groups) => self.put_problem(groups.slabs(), parameters),
            None => self.put_problem(self.product.window(), parameters),
        }
        self.steps().for_each(|step| step.put(parameters));
    }
}

impl Spec for Kernel<'_> {
    const FAMILY: &'static str = "gemm";

    fn render(&self) -> Result<Source, OpError> {
        let epilogue = &self.product.epilogue;
        let (header, mut variables) = match self.choice {
            Choice::Portable(blocking) => ("gemm/portable.cuh", blocking.variables(self.product)),
            Choice::Hopper(tile) => ("gemm/hopper.cuh", tile.variables(self.product)),
            Choice::Mixed(tile) => ("gemm/mixed.cuh", tile.variables(self.product)),
        };
        let op_headers = epilogue.ops.iter().flat_map(|op| op.program.headers.iter().copied());
        variables["headers"] = op_headers.chain([header]).collect();
        let (rows, problem_assertions) = match self.product.groups {
            Some(_) => ("Groups", self.problem_assertions::<Slabs>()),
            None => ("Window", self.problem_assertions::<Window>()),
        };
        variables["decoder"] = json!(weights::decoder(self.product.b.format)?);
        variables["rows"] = json!(rows);
        variables["problem_assertions"] = json!(problem_assertions);
        variables["gating"] = json!(self.product.gating.map_or("none", Gating::name).to_uppercase());
        variables["ops"] = epilogue.op_variables().collect();
        let declarations = epilogue.declarations().chain(self.store.iter().map(Instance::declaration));
        let describe = |(number, (step, declaration)): (usize, (&Instance, String))| json!({ "declaration": declaration, "assertions": step.assertions(&format!("Step{number}")) });
        variables["steps"] = self.steps().zip(declarations).enumerate().map(describe).collect();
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
