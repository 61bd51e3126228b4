//! Derivatives of ops and of programs.

use super::definition::Body;
use super::lower::Ledger;
use super::program::Origin;
use super::signature::{Form, Role, SlotSet};
use super::tree::Function;
use super::{Definition, Op, OpError, Program, Slot};
use crate::dtype::DType;
use crate::ir::derive::{Derived, Target, derive};
use crate::ir::{FunctionId, Module, passes};
use crate::layout::MAX_OPERANDS;

/// How often an op can be derived. Its code may triple each time.
pub const MAX_ORDER: usize = 6;

/// The body of an op that is another's derivative.
#[derive(Clone, PartialEq)]
pub struct Derivative {
    #[allow(missing_docs)]
    pub of: Op,
    /// The positions among the op's outputs of those whose gradients it takes.
    pub seeded: Vec<usize>,
    /// The slots of the parameters whose gradients it gives.
    pub wanted: Vec<usize>,
}

/// What a program's own derivatives start from.
#[derive(Clone, Debug)]
pub(super) enum Lineage {
    Lowered(Ledger),
    /// The module is the program's before it was pruned.
    Derived {
        module: Module,
        order: usize,
    },
}

/// One derivative of a program.
#[derive(Hash)]
pub(crate) struct Request<'a> {
    /// For each slot that is written, the dtype of its gradient if it is given one.
    pub seeds: &'a [Option<DType>],
    pub target: Target,
    /// The dtypes that the results are stored in.
    pub results: &'a [DType],
}

impl Op {
    /// Its derivative, from the gradients of the `seeded` outputs to those of the parameters in the `wanted` slots.
    pub fn derivative(&self, seeded: &[usize], wanted: &[usize]) -> Result<Op, OpError> {
        let make =
            || Derivative { of: self.clone(), seeded: seeded.to_vec(), wanted: wanted.to_vec() }.definition();
        let Some(declared) = self.declared() else { return make().map(Op::owning) };
        let key = (self.stated_types(), &self.consts, seeded, wanted);
        Ok(Op::new(declared.derivatives.get_or_try(&key, make)?, &[], &[]))
    }
}

impl Derivative {
    fn definition(self) -> Result<Definition, OpError> {
        let Derivative { of, seeded, wanted } = &self;
        let signature = of.signature();
        let refuse = |reason: String| Err(OpError::misuse(of.name(), reason));
        if std::iter::successors(Some(of), |op| Some(&op.as_derivative()?.of)).count() > MAX_ORDER {
            return Err(too_high(of.name()));
        }
        let floats = signature.float_outputs();
        if floats.is_empty() {
            return refuse("it gives no float, so it has no derivative".to_owned());
        }
        if seeded.is_empty()
            || !seeded.is_sorted_by(|a, b| a < b)
            || seeded.iter().any(|own| !floats.contains(own))
        {
            return refuse(format!("the outputs that have gradients must be some of {floats:?}, in order"));
        }
        if wanted.is_empty() {
            return refuse("a derivative needs a parameter whose gradient it gives".to_owned());
        }
        for (position, &slot) in wanted.iter().enumerate() {
            let parameter = &signature.parameters[slot];
            if !signature.may_be_inexact(parameter.ty) {
                return refuse(format!("`{}` is no float, so it has no gradient", parameter.name));
            }
            if wanted[..position].contains(&slot) {
                return refuse(format!("the gradient of `{}` is asked for twice", parameter.name));
            }
        }
        let name = derivative_name(of.name());
        let function = Function { signature: signature.derivative(seeded, wanted), ..Function::default() };
        if function.signature.arguments().count() + wanted.len() > MAX_OPERANDS {
            return Err(OpError::too_many_operands(&name));
        }
        Ok(Definition::new(name, function, Body::Derivative(Box::new(self))))
    }

    /// The position among the op's arguments of each that is wanted.
    pub fn wanted_arguments(&self) -> impl Iterator<Item = usize> {
        let parameters = &self.of.signature().parameters;
        self.wanted
            .iter()
            .map(|&slot| parameters[..slot].iter().filter(|own| own.role != Role::Index).count())
    }

    /// The dtype of the gradient of each that is wanted, for arguments of these dtypes.
    pub fn result_dtypes(&self, arguments: &[DType]) -> Result<Vec<DType>, OpError> {
        let result = |(&slot, argument): (&usize, usize)| {
            let parameter = &self.of.signature().parameters[slot];
            // A plain `f32` may stand for a narrower float.
            let dtype = parameter.ty.resolve(self.root().stated_types()).unwrap_or(arguments[argument]);
            let rule = || format!("is {dtype}, and only a float has a gradient");
            if dtype.is_inexact() {
                Ok(dtype)
            } else {
                Err(OpError::bad_operand(self.of.name(), &parameter.name, rule()))
            }
        };
        self.wanted.iter().zip(self.wanted_arguments()).map(result).collect()
    }

    /// The op that was derived first.
    pub fn root(&self) -> &Op {
        self.of.as_derivative().map_or(&self.of, Derivative::root)
    }

    /// Pairs the op's outputs, which have these dtypes, with the gradients that its derivative is given. It gives the
    /// position among those of each output's, if it needs one.
    pub fn match_seeds(&self, outputs: &[DType], given: &[DType]) -> Result<Vec<Option<usize>>, OpError> {
        let seed = |(output, &dtype): (usize, &DType)| {
            let position = self.seeded.iter().position(|&own| own == output).filter(|_| dtype.is_inexact());
            if let Some(own) = position.filter(|&own| given[own] != dtype.compute()) {
                OpError::check_dtype(
                    &derivative_name(self.of.name()),
                    "a result's gradient",
                    dtype,
                    given[own],
                )?;
            }
            Ok(position)
        };
        outputs.iter().enumerate().map(seed).collect()
    }

    /// Its program for one element, as another kernel fuses it. Nothing is summed there.
    pub(super) fn specialize(&self, arguments: &[DType], plain: SlotSet) -> Result<Program, OpError> {
        let (own, given) = arguments.split_at(self.of.signature().arguments().count());
        let primal =
            self.of.any_program(own, (0..own.len()).map(|slot| plain.contains(slot)).collect(), &[])?;
        let refuse = |reason| OpError::misuse(&derivative_name(self.of.name()), reason);
        let slots = primal.argument_slots();
        let wanted: Vec<usize> = self.wanted_arguments().map(|argument| slots[argument]).collect();
        if wanted.iter().any(|&slot| !primal.slots[slot].form.is_number()) {
            return Err(refuse("a table's gradient takes kernels of its own, so it cannot be fused"));
        }
        let outputs: Vec<DType> = primal.written_slots().map(|slot| primal.slots[slot].dtype).collect();
        let seeds: Vec<Option<DType>> =
            self.match_seeds(&outputs, given)?.into_iter().map(|position| Some(given[position?])).collect();
        if seeds.iter().flatten().count() < given.len() {
            return Err(refuse("it can be fused only where every result is a float"));
        }
        let request =
            Request { seeds: &seeds, target: Target::Numbers(wanted), results: &self.result_dtypes(own)? };
        primal.derivative(&request)?.cloned().ok_or_else(|| refuse("it gives no gradient"))
    }
}

fn derivative_name(name: &str) -> String {
    let is_word = name.chars().all(|character| character.is_alphanumeric() || "_.".contains(character));
    if is_word { format!("{name}.backward") } else { format!("({name}).backward") }
}

fn too_high(name: &str) -> OpError {
    OpError::misuse(name, format!("an op can be derived at most {MAX_ORDER} times"))
}

impl Program {
    /// The slot of each argument.
    pub(crate) fn argument_slots(&self) -> Vec<usize> {
        (0..self.slots.len())
            .filter(|&slot| matches!(self.slots[slot].role, Role::Read | Role::Update))
            .collect()
    }

    /// The slots that are updated, and then those of the results.
    #[doc(hidden)]
    pub fn written_slots(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&slot| self.slots[slot].role.writes())
    }

    /// It takes this one's arguments, and then the seeds. There is none for a use of a table that this one does not make.
    pub(crate) fn derivative(&self, request: &Request) -> Result<Option<&Program>, OpError> {
        Ok(self.derivatives.get_or_try(request, || self.derive(request))?.as_ref())
    }

    fn derive(&self, Request { seeds, target, results }: &Request) -> Result<Option<Program>, OpError> {
        let (module, main, order) = match &self.lineage {
            Lineage::Lowered(ledger) => {
                (passes::widen(ledger.clone().complete(self.ir.clone())?), self.ir.functions.len() - 1, 1)
            }
            Lineage::Derived { order: MAX_ORDER.., .. } => return Err(too_high(&self.name)),
            Lineage::Derived { module, order } => (module.clone(), module.functions.len() - 1, order + 1),
        };
        let is_seeded: Vec<bool> = seeds.iter().map(Option::is_some).collect();
        let derived = derive(&self.name, module, FunctionId(main), self.rows, &is_seeded, target)?;
        let Some(Derived { module, are_rows }) = derived else { return Ok(None) };

        let number =
            |name: &str, dtype, role| Slot { name: name.to_owned(), dtype, role, form: Form::Element };
        let mut slots: Vec<Slot> =
            self.slots.iter().filter(|slot| slot.role != Role::Write).cloned().collect();
        slots.iter_mut().filter(|slot| slot.role == Role::Update).for_each(|slot| slot.role = Role::Read);
        let arity = slots.len();
        let mut rows: Vec<bool> = (0..arity).map(|slot| self.rows.contains(slot)).collect();
        for (slot, dtype) in
            self.written_slots().zip(*seeds).filter_map(|(slot, seed)| Some((slot, (*seed)?)))
        {
            slots.push(number(&format!("d_{}", self.slots[slot].name), dtype, Role::Read));
            rows.push(self.rows.contains(slot));
        }
        if let Target::Entry { .. } = target {
            slots.push(number("entry", DType::U64, Role::Read));
            rows.push(false);
        }
        slots.extend(
            results.iter().enumerate().map(|(n, &dtype)| number(&format!("result{n}"), dtype, Role::Write)),
        );
        rows.extend(are_rows);

        let name = derivative_name(&self.name);
        if slots.len() > MAX_OPERANDS {
            return Err(OpError::too_many_operands(&name));
        }
        let origin = Origin { name: &name, module_path: "", types: &[], consts: &[], well_known: false };
        let ir = passes::prune(module.clone());
        let mut program =
            Program::new(ir, slots, rows.into_iter().collect(), origin, Lineage::Derived { module, order })?;
        program.checks[..arity].copy_from_slice(&self.checks[..arity]);
        Ok(Some(program))
    }
}
