//! Writes typed trees as C++ functions.
//!
//! Values have their compute types, and a tuple is a variable for each of its scalars. A function returns
//! a single result, and takes references for several.

mod body;
mod code;
mod inlining;

use std::collections::{BTreeSet, HashMap};

use self::inlining::Size;
use super::definition::{Body, Definition};
use super::program::identifier;
use super::signature::Role;
use super::tree::Function;
use super::{OpError, Slot};
use crate::dtype::DType;
use crate::value::Exact;

/// A function, with everything that it names resolved.
pub(crate) struct Unit<'a> {
    pub name: &'a str,
    pub function: &'a Function,
    pub types: &'a [DType],
    pub consts: &'a [i128],
    pub constants: &'a [(DType, Exact)],
    pub callees: Vec<&'a Definition>,
    pub cuda: Option<&'a str>,
}

impl<'a> Unit<'a> {
    pub fn of(
        definition: &'a Definition,
        types: &'a [DType],
        consts: &'a [i128],
    ) -> Result<Unit<'a>, OpError> {
        let (name, function) = (&definition.name[..], &definition.function);
        if consts.len() != function.signature.const_generics.len() {
            return Err(OpError::misuse(name, "a call must state its const parameters"));
        }
        let unit = Unit { name, function, types, consts, constants: &[], callees: vec![], cuda: None };
        match &definition.body {
            Body::Rust { callees, constants } => {
                Ok(Unit { constants, callees: callees.iter().map(|callee| callee()).collect(), ..unit })
            }
            Body::Cuda(text) => Ok(Unit { cuda: Some(text), ..unit }),
            Body::Text(_) => Err(OpError::misuse(name, "an expression cannot be called; write it in place")),
        }
    }

    pub fn slots(&self) -> Result<Vec<Slot>, OpError> {
        let signature = &self.function.signature;
        let parameters = signature
            .parameters
            .iter()
            .map(|parameter| (parameter.name.clone(), parameter.ty, parameter.role));
        let results =
            signature.results.iter().enumerate().map(|(n, &ty)| (format!("result{n}"), ty, Role::Write));
        let slot = |(name, ty, role): (String, super::signature::Type, Role)| {
            Ok(Slot { name, dtype: ty.resolve(self.types).ok_or_else(|| self.untyped())?, role })
        };
        parameters.chain(results).map(slot).collect()
    }

    fn untyped(&self) -> OpError {
        OpError::misuse(self.name, "a type in its body cannot be inferred; state it")
    }

    fn local_name(&self, local: usize) -> String {
        let name = &self.function.locals[local];
        if self.cuda.is_some() { name.clone() } else { format!("{}_{local}", identifier(name)) }
    }
}

/// A function, with its type and const arguments.
type Instantiation = (*const Function, Vec<DType>, Vec<i128>);

/// The functions of one program.
#[derive(Default)]
pub(crate) struct Module {
    /// The text of each, from its prototype on. Callees come first.
    functions: Vec<(String, Size)>,
    pub headers: BTreeSet<&'static str>,
    pub sees_nan_bits: bool,
    names: HashMap<Instantiation, (String, Size)>,
    callers: Vec<*const Function>,
}

impl Module {
    /// Adds the function, after its callees, unless it is there already. Returns its C++ name and its size.
    pub fn define(&mut self, unit: &Unit) -> Result<(String, Size), OpError> {
        let key = (std::ptr::from_ref(unit.function), unit.types.to_vec(), unit.consts.to_vec());
        if let Some(known) = self.names.get(&key) {
            return Ok(known.clone());
        }
        if self.callers.contains(&key.0) {
            return Err(OpError::misuse(unit.name, "ops cannot be recursive; use a `for` loop"));
        }
        self.callers.push(key.0);
        let (statements, size) = match unit.cuda {
            Some(text) => (self.cuda_body(unit, text), 1),
            None => body::write(self, unit)?,
        };
        self.callers.pop();

        let name = format!("{}_op{}", identifier(unit.name), self.names.len());
        let body: String = statements.iter().map(|statement| format!("  {statement}\n")).collect();
        self.functions.push((format!("{} {{\n{body}}}\n", prototype(unit, &name)?), size));
        self.names.insert(key, (name.clone(), size));
        Ok((name, size))
    }

    /// The definitions of all the functions.
    pub fn text(&self) -> String {
        let whole = self.functions.last().map_or(0, |&(_, size)| size);
        let definition =
            |(text, size): &(String, Size)| format!("{} {text}", inlining::qualifier(*size, whole));
        self.functions.iter().map(definition).collect()
    }

    fn cuda_body(&mut self, unit: &Unit, text: &str) -> Vec<String> {
        self.headers.insert("prelude/scalars.cuh");
        self.sees_nan_bits = true;
        let signature = &unit.function.signature;
        let types = signature.generics.iter().zip(unit.types);
        let types =
            types.map(|((name, _), dtype)| format!("using {name} [[maybe_unused]] = {};", dtype.compute()));
        let consts = signature.const_generics.iter().zip(unit.consts).map(|((name, dtype), &value)| {
            format!("[[maybe_unused]] constexpr {dtype} {name} = {};", Exact::Integer(value).to_cpp(*dtype))
        });
        types.chain(consts).chain([text.to_owned()]).collect()
    }
}

fn prototype(unit: &Unit, name: &str) -> Result<String, OpError> {
    let mut slots = unit.slots()?;
    let returned = slots.pop_if(|_| unit.function.signature.results.len() == 1);
    let parameters = slots.iter().enumerate().map(|(position, slot)| {
        let name = if slot.role == Role::Write { slot.name.clone() } else { unit.local_name(position) };
        format!("{}{} {name}", slot.dtype.compute(), if slot.role.writes() { "&" } else { "" })
    });
    let returned = returned.map_or("void", |slot| slot.dtype.compute().name());
    Ok(format!("{returned} {name}({})", parameters.collect::<Vec<_>>().join(", ")))
}
