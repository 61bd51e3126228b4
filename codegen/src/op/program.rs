//! An op with all its types known, as C++ that any family's kernel can call.

use std::collections::BTreeSet;

use super::OpError;
use super::definition::Definition;
use super::emit::{Module, Unit};
use super::signature::Role;
use super::tree::Node;
use crate::dtype::{DType, names};
use crate::layout::MAX_OPERANDS;

/// A parameter or a result of a program.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Slot {
    pub name: String,
    pub dtype: DType,
    pub role: Role,
}

/// An op specialised to dtypes and const parameters.
#[derive(Clone, Debug)]
pub struct Program {
    /// The op's bare name.
    pub name: String,
    /// The op and its dtypes, as a SKU shows them.
    pub(crate) label: String,
    /// Hashes the body, callees, constants and dtypes.
    pub digest: [u8; 16],
    /// The parameters, then the results.
    pub slots: Vec<Slot>,
    /// Definitions in terms of compute types, for a namespace inside `ks`.
    pub(crate) functions: String,
    pub(crate) headers: BTreeSet<&'static str>,
    main: String,
    sees_nan_bits: bool,
    /// The parameter that the op returns untouched, if that is all it does.
    pub(crate) copies: Option<usize>,
}

impl Program {
    pub(crate) fn of(definition: &Definition, types: &[DType], consts: &[i128]) -> Result<Program, OpError> {
        Program::build(&Unit::of(definition, types, consts)?, definition.module, definition.in_catalog())
    }

    /// A `well_known` op can be told from its name, so its label needs no digest.
    pub(crate) fn build(unit: &Unit, module_path: &str, well_known: bool) -> Result<Program, OpError> {
        let slots = unit.slots()?;
        if slots.len() > MAX_OPERANDS {
            return Err(OpError::too_many_operands(unit.name));
        }
        let mut module = Module::default();
        let (main, _) = module.define(unit)?;
        let functions = module.text();
        module.headers.extend(slots.iter().map(|slot| slot.dtype.header()));

        let dtypes = |results| {
            names(
                slots.iter().filter(|slot| (slot.role == Role::Write) == results).map(|slot| slot.dtype),
                ",",
            )
        };
        let dtypes = format!("{}>{}", dtypes(false), dtypes(true));
        let identity = format!(
            "{module_path}\n{}\n{:?}\n{:?}\n{dtypes}\n{functions}",
            unit.name, unit.types, unit.consts
        );
        let hash = blake3::hash(identity.as_bytes());
        let mut label = unit.name.to_owned();
        if !unit.consts.is_empty() {
            label += &format!("{:?}", unit.consts).replace(' ', "");
        }
        if !well_known {
            label += &format!("#{}", &hash.to_hex()[..8]);
        }

        Ok(Program {
            name: unit.name.to_owned(),
            label: format!("{label}:{}", dtypes.trim_end_matches('>')),
            digest: std::array::from_fn(|position| hash.as_bytes()[position]),
            copies: copied_parameter(unit).filter(|&parameter| slots[parameter].dtype != DType::Bool),
            slots,
            functions,
            headers: module.headers,
            main,
            sees_nan_bits: module.sees_nan_bits,
        })
    }

    /// The parameters that a launch needs an argument for.
    pub fn arguments(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| matches!(slot.role, Role::Read | Role::Update))
    }

    /// The results.
    pub fn results(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.role == Role::Write)
    }

    /// The widest type that the op's operands are computed in.
    pub fn compute_dtype(&self) -> DType {
        let computed =
            self.slots.iter().filter(|slot| slot.role != Role::Index).map(|slot| slot.dtype.compute());
        computed.max_by_key(|dtype| (dtype.kind(), dtype.size())).unwrap_or(DType::Bool)
    }

    /// A statement that calls the op. `places` has a C++ variable or value for each slot.
    pub(crate) fn call(&self, places: &[String]) -> String {
        match places.split_last() {
            Some((result, arguments)) if self.results().count() == 1 => {
                format!("{result} = {}({});", self.main, arguments.join(", "))
            }
            _ => format!("{}({});", self.main, places.join(", ")),
        }
    }

    pub(crate) fn widen(&self, stored: &str) -> String {
        format!("widen{}({stored})", if self.sees_nan_bits { "<true>" } else { "" })
    }

    pub(crate) fn narrow(&self, dtype: DType, computed: &str) -> String {
        format!(
            "narrow<{}{}>({computed})",
            dtype.storage_name(),
            if self.sees_nan_bits { ", true" } else { "" }
        )
    }
}

fn copied_parameter(unit: &Unit) -> Option<usize> {
    let signature = &unit.function.signature;
    let (first, wrappers) = unit.function.nodes.split_first()?;
    let only_wrapped = wrappers.iter().all(|node| matches!(node, Node::Block { tail: Some(_), .. }));
    match first {
        Node::Local(local) if only_wrapped && signature.results.len() == 1 => Some(*local),
        _ => None,
    }
}

/// The part of a user's name that is safe in a C++ identifier. Callers add a suffix, which keeps it from
/// being a keyword or any name of the templates.
pub(crate) fn identifier(name: &str) -> String {
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut joined = words.join("_");
    joined.truncate(40);
    if joined.starts_with(|c: char| c.is_ascii_alphabetic()) { joined } else { format!("v{joined}") }
}
