//! An op with all its types known: its IR, and the C++ that any family's kernel can call.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::OpError;
use super::derivative::Lineage;
use super::signature::{Form, Role, SlotSet};
use crate::dtype::{DType, names};
use crate::emit;
use crate::ir::graph::Graph;
use crate::ir::{self, passes};
use crate::kernel::IndexCheck;
use crate::layout::Table;
use crate::memo::Memo;

/// How much of the digest a label shows.
const LABEL_HEX_DIGITS: usize = 8;
const MAX_IDENTIFIER_BYTES: usize = 40;

/// A parameter or a result of a program.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Slot {
    pub name: String,
    pub dtype: DType,
    pub role: Role,
    pub form: Form,
}

impl Slot {
    /// The C++ type that a kernel holds it in.
    pub fn storage(&self) -> String {
        self.form.storage(self.dtype)
    }
}

/// An op specialised to dtypes and const parameters.
///
/// It hashes as all that its code depends on, and displays as a SKU's name shows it.
#[derive(Clone, Debug)]
pub struct Program {
    /// The op's bare name.
    pub name: String,
    /// The op and its dtypes, as a SKU shows them.
    pub(crate) label: String,
    /// Hashes the body, callees, constants and dtypes.
    #[doc(hidden)]
    pub digest: [u8; 16],
    /// The parameters, then the results.
    pub slots: Vec<Slot>,
    /// For each slot, the words of the error for a bad index into it.
    pub(super) checks: Vec<IndexCheck>,
    /// As it was lowered, before any pass.
    #[doc(hidden)]
    pub ir: ir::Module,
    /// Definitions in terms of compute types, for a namespace inside `ks`.
    pub(crate) functions: String,
    pub(crate) headers: BTreeSet<&'static str>,
    main: String,
    compute_dtype: DType,
    pub(crate) sees_nan_bits: bool,
    /// The parameter that the op returns untouched, if that is all it does.
    pub(crate) copies: Option<usize>,
    /// The slots that are rows. An elementwise op has none.
    pub(crate) rows: SlotSet,
    graph: OnceLock<Result<Graph, OpError>>,
    pub(super) lineage: Lineage,
    /// For each request, or none if there is nothing to give.
    pub(super) derivatives: Arc<Memo<Option<Program>>>,
}

/// Which op a program is.
pub(super) struct Origin<'a> {
    pub name: &'a str,
    pub module_path: &'a str,
    pub types: &'a [DType],
    pub consts: &'a [i128],
    /// Whether the name tells it from every other op.
    pub well_known: bool,
}

impl Program {
    pub(super) fn new(
        ir: ir::Module,
        slots: Vec<Slot>,
        rows: SlotSet,
        origin: Origin,
        lineage: Lineage,
    ) -> Result<Program, OpError> {
        let functions = emit::functions(&passes::widen(ir.clone()), &passes::inlined(&ir));

        let Origin { name, module_path, types, consts, well_known } = origin;
        let (results, parameters): (Vec<&Slot>, Vec<&Slot>) =
            slots.iter().partition(|slot| slot.role == Role::Write);
        let list = |slots: &[&Slot]| names(slots.iter().map(|slot| slot.dtype), ",");
        let dtypes = format!("{}>{}", list(&parameters), list(&results));
        let mut identity = format!("{module_path}\n{name}\n{types:?}\n{consts:?}\n{dtypes}\n{functions}");
        if !rows.is_empty() {
            identity += &format!("{rows:?}\n{ir}");
        }
        let hash = blake3::hash(identity.as_bytes());
        let mut label = name.to_owned();
        if !consts.is_empty() {
            label += &format!("{consts:?}").replace(' ', "");
        }
        if !well_known {
            label += &format!("#{}", &hash.to_hex()[..LABEL_HEX_DIGITS]);
        }

        // A bool's byte may be neither 0 nor 1, and a plain `f32` may stand for a narrower float.
        let keeps_bits = |dtype| dtype != DType::Bool && results.iter().all(|result| result.dtype == dtype);
        let copies = passes::copied_parameter(&ir).filter(|&parameter| keeps_bits(slots[parameter].dtype));
        let mut headers = emit::headers(&ir);
        headers.extend(slots.iter().map(|slot| slot.dtype.header()));
        let program = Program {
            name: name.to_owned(),
            label: format!("{label}:{}", dtypes.trim_end_matches('>')),
            digest: std::array::from_fn(|position| hash.as_bytes()[position]),
            checks: vec![
                IndexCheck { op: "expression", operand: "a constant array", rule: Table::RULE };
                slots.len()
            ],
            functions,
            headers,
            main: ir.main().map(|main| main.name.clone()).unwrap_or_default(),
            compute_dtype: widest_compute_dtype(&slots),
            sees_nan_bits: passes::sees_nan_bits(&ir),
            copies,
            slots,
            ir,
            rows,
            graph: OnceLock::new(),
            lineage,
            derivatives: Arc::default(),
        };
        if !rows.is_empty() {
            program.graph()?;
        }
        Ok(program)
    }

    /// Whether it takes only numbers: no table, and no alarm for a constant array.
    pub fn takes_only_numbers(&self) -> bool {
        self.slots.iter().all(|slot| slot.form.is_number())
    }

    /// The op as a row kernel runs it, where every slot of an elementwise op is a row.
    pub(crate) fn graph(&self) -> Result<&Graph, OpError> {
        let trace = || {
            let rows = (0..self.slots.len()).map(|slot| self.is_row(slot)).collect();
            Graph::trace(&self.name, passes::widen(self.ir.clone()), rows)
        };
        self.graph.get_or_init(trace).as_ref().map_err(OpError::clone)
    }

    /// Whether it is a row op's.
    #[doc(hidden)]
    pub fn is_rowwise(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Whether a slot has a value for each element, and not one for each row.
    #[doc(hidden)]
    pub fn is_row(&self, slot: usize) -> bool {
        if self.rows.is_empty() { self.slots[slot].form.is_number() } else { self.rows.contains(slot) }
    }

    /// Its name in a SKU's, without the dtypes.
    pub(crate) fn short_label(&self) -> &str {
        self.label.split(':').next().unwrap_or_default()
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
        self.compute_dtype
    }

    /// C++ that defines the op as the function `ks::<name>`, to stand before a kernel and outside any namespace.
    ///
    /// The function has a parameter for each of the [`slots`](Program::slots), in its dtype as that is stored: by
    /// value if the op only reads it, and otherwise by reference. So results come last, and nothing is returned.
    pub fn definition(&self, name: &str) -> String {
        let parameter = |(n, slot): (usize, &Slot)| {
            let reference = if slot.role.writes() { "&" } else { "" };
            format!("{}{reference} x{n}", slot.storage())
        };
        let parameters: Vec<String> = self.slots.iter().enumerate().map(parameter).collect();
        let includes: String = self.headers.iter().map(|header| format!("#include \"{header}\"\n")).collect();
        format!(
            "{includes}\nnamespace ks {{\nnamespace {name}_op {{\n\n{}\nKS_FN void {name}({}) {{\n  {}\n}}\n\n}}\nusing {name}_op::{name};\n}}\n",
            self.functions,
            parameters.join(", "),
            self.statements().join("\n  "),
        )
    }

    /// The statements that take one stored element of each slot, `x0` onwards, through the op.
    pub(crate) fn statements(&self) -> Vec<String> {
        if let Some(parameter) = self.copies {
            return vec![format!("x{} = x{parameter};", self.slots.len() - 1)];
        }
        let slots = || self.slots.iter().enumerate();
        let loads = slots().map(|(n, slot)| match slot.role {
            _ if !slot.form.is_number() => format!("const auto& v{n} = x{n};"),
            Role::Write => format!("{} v{n};", slot.dtype.compute()),
            _ => format!("{} v{n} = {};", slot.dtype.compute(), self.widen(&format!("x{n}"))),
        });
        let call = self.call(&slots().map(|(n, _)| format!("v{n}")).collect::<Vec<_>>());
        let written = slots().filter(|(_, slot)| slot.role.writes());
        let stores =
            written.map(|(n, slot)| format!("x{n} = {};", self.narrow(slot.dtype, &format!("v{n}"))));
        loads.chain([call]).chain(stores).collect()
    }

    /// A statement that calls the op. `places` has a C++ variable or value for each slot.
    pub(crate) fn call(&self, places: &[String]) -> String {
        self.call_by(&self.main, places)
    }

    /// The same, where the op's functions are in this namespace.
    pub(crate) fn call_in(&self, namespace: &str, places: &[String]) -> String {
        self.call_by(&format!("{namespace}::{}", self.main), places)
    }

    fn call_by(&self, name: &str, places: &[String]) -> String {
        match places.split_last() {
            Some((result, arguments)) if self.results().count() == 1 => {
                format!("{result} = {name}({});", arguments.join(", "))
            }
            _ => format!("{name}({});", places.join(", ")),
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

fn widest_compute_dtype(slots: &[Slot]) -> DType {
    let computed = slots.iter().filter(|slot| slot.role != Role::Index).map(|slot| slot.dtype.compute());
    computed.max_by_key(|dtype| (dtype.kind(), dtype.size())).unwrap_or(DType::Bool)
}

impl Hash for Program {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// The part of a user's name that is safe in a C++ identifier. Callers add a suffix, which keeps it from
/// being a keyword or any name of the templates.
pub(crate) fn identifier(name: &str) -> String {
    let words: Vec<&str> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut joined = words.join("_");
    joined.truncate(MAX_IDENTIFIER_BYTES);
    if joined.starts_with(|c: char| c.is_ascii_alphabetic()) { joined } else { format!("v{joined}") }
}
