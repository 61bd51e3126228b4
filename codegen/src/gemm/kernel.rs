//! The launch that makes a product: its parameters, its text and its name.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::batch::{Batch, Batches};
use super::epilogue::Epilogue;
use super::instance::Instance;
use super::product::Window;
use super::routing::{Groups, Slabs};
use super::sizes::Sizes;
use super::{Choice, Gating, Product, direct, hopper, mixed, portable, weights};
use crate::kernel::{Geometry, Launchable, Parameter, Parameters, Source, Spec, render};
use crate::op::OpError;

/// The launch that makes a product.
pub struct Kernel<'a> {
    product: &'a Product<'a>,
    choice: Choice,
    store: Option<Instance>,
}

/// Which of order.cuh's kinds its rows are.
enum Rows<'a> {
    Window,
    Batches(&'a Batch),
    Groups(Groups),
}

impl Rows<'_> {
    /// What its name says of them.
    fn label(&self) -> Option<&'static str> {
        match self {
            Rows::Window => None,
            Rows::Batches(_) => Some("broadcast"),
            Rows::Groups(_) => Some("grouped"),
        }
    }
}

impl<'a> Kernel<'a> {
    /// Both operands must be where it can fetch them.
    pub fn new(product: &'a Product<'a>, choice: Choice) -> Kernel<'a> {
        let store = |label| product.epilogue.store(label, &product.d);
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

    /// What else a wgmma kernel is told of how its operands lie, as its name says it.
    fn traits(&self) -> [Option<&'static str>; 4] {
        let Choice::Hopper(tile) = self.choice else { return [None; 4] };
        let [a, b] = tile.turned(self.product);
        let gathered = self.product.gathering_in_kernel().map(|_| "gathered");
        [a.map(|_| "a-turned"), b.map(|_| "b-turned"), gathered, self.product.unusual.map(|_| "split")]
    }

    fn rows(&self) -> Rows<'_> {
        match (self.product.groups, self.product.batch.as_deref()) {
            (Some(groups), _) => Rows::Groups(groups),
            (_, Some(batch)) if batch.needs_table() => Rows::Batches(batch),
            _ => Rows::Window,
        }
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
            Choice::Direct(_) | Choice::Split(..) => {
                parameters.push(&direct::Problem::new(self.product, rows))
            }
        }
    }

    fn problem_assertions<R: Parameter>(&self) -> String {
        let layout = match self.choice {
            Choice::Portable(_) => portable::Problem::<R>::type_layout(),
            Choice::Hopper(_) => hopper::Problem::<R>::type_layout(),
            Choice::Mixed(_) => mixed::Problem::<R>::type_layout(),
            Choice::Direct(_) | Choice::Split(..) => direct::Problem::<R>::type_layout(),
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
            Choice::Direct(tile) | Choice::Split(tile, _) => tile.geometry(self.product),
        }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        match self.rows() {
            Rows::Window => self.put_problem(self.product.window(), parameters),
            Rows::Batches(batch) => self.put_problem(batch.table(self.product.window()), parameters),
            Rows::Groups(groups) => self.put_problem(groups.slabs(), parameters),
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
            Choice::Direct(tile) | Choice::Split(tile, _) => {
                ("gemm/direct.cuh", tile.variables(self.product))
            }
        };
        let op_headers = epilogue.ops.iter().flat_map(|op| op.program.headers.iter().copied());
        variables["headers"] = op_headers.chain([header]).collect();
        let (rows, problem_assertions) = match self.rows() {
            Rows::Window => ("Window", self.problem_assertions::<Window>()),
            Rows::Batches(_) => ("Batches", self.problem_assertions::<Batches>()),
            Rows::Groups(_) => ("Groups", self.problem_assertions::<Slabs>()),
        };
        variables["value"] = json!(epilogue.value.name());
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
        let Product { a, b, d, gating, epilogue, .. } = self.product;
        ([a.format, b.format, d.format], gating, self.rows().label()).hash(state);
        (self.sizes(), self.traits(), self.choice, epilogue, &self.store).hash(state);
    }
}

impl fmt::Display for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Product { a, b, d, gating, epilogue, .. } = self.product;
        write!(f, "{},{}>{}:{}", a.format, b.format, d.format, self.choice)?;
        self.sizes().iter().try_for_each(|sizes| sizes.fmt(f))?;
        let mut traits =
            [self.rows().label(), gating.map(Gating::name)].into_iter().chain(self.traits()).flatten();
        traits.try_for_each(|name| write!(f, ".{name}"))?;
        epilogue.fmt(f)?;
        self.store.iter().try_for_each(|store| write!(f, "+{store}"))
    }
}
