//! Writes the entry point of a kernel over lists of tensors.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::{Value, json};

use super::{ManyKernel, Passing, THREADS, Work};
use crate::dtype::names;
use crate::kernel::{Parameter, Source, Spec, TypeLayout, render};
use crate::layout::Operand;
use crate::op::signature::Role;
use crate::op::{OpError, identifier};

impl ManyKernel<'_> {
    /// What the template needs of an operand's parameter.
    fn parameter(&self, (number, (operand, passing)): (usize, (&Operand, Passing))) -> Value {
        let storage = operand.slot().storage();
        let capacity = self.capacity();
        let array = |item: String, layout: TypeLayout| {
            let members = TypeLayout::of_members([("items", TypeLayout::array(layout, capacity))]);
            (format!("many::List<{item}, {capacity}>"), members.assertions(&format!("X{number}")))
        };
        let (declaration, assertions) = match passing {
            Passing::Listed => array(format!("{storage}*"), TypeLayout::pointer()),
            Passing::Numbers | Passing::Counted => {
                array(storage, TypeLayout::opaque(operand.dtype.size(), operand.dtype.real_part().size()))
            }
            Passing::ByValue => (storage, String::new()),
            Passing::ByAddress => (format!("const {storage}*"), String::new()),
        };
        json!({ "number": number, "declaration": declaration, "assertions": assertions })
    }
}

/// C++ for a block's share of an operand.
fn source((number, (operand, passing)): (usize, (&Operand, Passing))) -> String {
    let role = match operand.role {
        Role::Read | Role::Index => "READ",
        Role::Update => "UPDATE",
        Role::Write => "WRITE",
    };
    match passing {
        Passing::Listed => format!("chunk.listed<Role::{role}>(chunk.own(x{number}))"),
        Passing::Numbers => format!("chunk.shared(chunk.own(x{number}))"),
        Passing::ByValue => format!("chunk.shared(x{number})"),
        Passing::ByAddress => format!("chunk.shared(*x{number})"),
        Passing::Counted => format!("chunk.numbers(chunk.own(x{number}))"),
    }
}

impl Spec for ManyKernel<'_> {
    const FAMILY: &'static str = "many";

    fn render(&self) -> Result<Source, OpError> {
        let (template, header, name, mut variables) = match self.work {
            Work::Map(program) => {
                let variables = json!({ "functions": program.functions, "statements": program.statements(), "identity": [] });
                (kernsmith_templates::MANY, "many/chunk.cuh", &program.name, variables)
            }
            Work::Fold(reducer, _) => (
                kernsmith_templates::REDUCE_MANY,
                "many/fold.cuh",
                &reducer.combine.name,
                reducer.variables(),
            ),
        };
        let mut headers = match self.work {
            Work::Map(program) => program.headers.clone(),
            Work::Fold(reducer, _) => reducer.headers(),
        };
        headers.extend(self.operands().map(|(operand, _)| operand.dtype.header()).chain([header]));
        let ends =
            [("count", u32::type_layout()), ("ends", TypeLayout::array(u32::type_layout(), self.capacity()))];

        let entry = format!("many_{}", identifier(name));
        let own = json!({
            "entry": entry,
            "index": "u32",
            "headers": headers,
            "operands": self.operands().map(|(operand, _)| json!({ "storage": operand.slot().storage() })).collect::<Vec<_>>(),
            "parameters": self.operands().enumerate().map(|operand| self.parameter(operand)).collect::<Vec<_>>(),
            "sources": self.operands().enumerate().map(source).collect::<Vec<_>>(),
            "capacity": self.capacity(),
            "ends_assertions": TypeLayout::of_members(ends).assertions("Ends"),
            "threads": THREADS,
            "width": self.width(),
            "unroll": self.unroll(),
        });
        crate::kernel::extend(&mut variables, own);
        Ok(Source::new(entry, render(Self::FAMILY, template, &variables)?, vec![]))
    }
}

impl Hash for ManyKernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.work {
            Work::Map(program) => Some(program).hash(state),
            Work::Fold(reducer, _) => (None::<()>, reducer.programs()).hash(state),
        }
        self.operands().for_each(|(operand, passing)| (operand.dtype, passing).hash(state));
    }
}

impl fmt::Display for ManyKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.work {
            Work::Map(program) => program.fmt(f)?,
            Work::Fold(reducer, _) => write!(
                f,
                "{}:{}",
                reducer.label(),
                names(self.operands().map(|(operand, _)| operand.dtype), ",")
            )?,
        }
        let passings: Vec<String> =
            self.operands().map(|(_, passing)| format!("{passing:?}").to_lowercase()).collect();
        write!(f, ":v{}.t{THREADS}x{}.{}", self.width(), self.unroll(), passings.join("+"))
    }
}
