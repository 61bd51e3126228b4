//! Turns a call's options into the steps of epilogue.cuh, in cuBLASLt's order.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde_json::Value;
use smallvec::SmallVec;

use super::instance::{Across, Argument, Instance};
use super::members::{NoMembers, Scales};
use super::operands::{Factor, Given};
use super::user_op::{USER_OP, UserOp};
use super::{Code, Field, Matrix, Operands, Part, Scaling, doubles};
use crate::dtype::DType;
use crate::kernel::{Address, MAX_PARAMETERS};
use crate::op::{Op, OpError};
use crate::parameters;

/// Each step is a parameter of the kernel, and so are its problem and the step that stores the output.
const MAX_STEPS: usize = MAX_PARAMETERS - 2;
/// What those two leave of CUDA's 4 KiB of parameters.
const MAX_STEP_BYTES: usize = 3264;
const PARAMETER_ALIGNMENT: usize = 16;

// Steps of epilogue.cuh and rescale.cuh, which explain their members.
parameters! {
    struct AddAll { field: Field, count: u64 }
    struct AddScaled { field: Field, factors: [Factor; 2] }
    struct Amax { word: Address }
    struct SumColumns { sums: Address }
    struct Scale { d_scale: Factor }
    struct SaveReciprocal { factor: Factor, reciprocals: Address }
    struct Quantize { scales: Scales }
    struct Store { field: Field, factor: Factor }
    struct StoreOctets { field: Field }
}

/// The steps before the output is stored.
#[derive(Clone)]
pub(super) struct Epilogue<'a> {
    /// What they compute in. With no steps, the `i32`s of an integer product stay as they are.
    pub value: DType,
    pub steps: SmallVec<[Instance; 6]>,
    /// The caller's ops, in the order of their steps.
    pub ops: Vec<UserOp<'a>>,
    /// The address and the bytes of all that must be zero first.
    pub cleared: ArrayVec<(u64, usize), 3>,
    /// Where each strip's column sums go, and where their sum goes.
    pub bias_gradient: Option<(u64, Field)>,
}

pub(super) struct Builder<'o, 'a> {
    pub operands: &'o Operands<'o>,
    /// Of what the next step works on: the product, or after a gate the output.
    pub shape: [usize; 3],
    /// The output's. A field of a gated product has aligned pairs in both sides only if this is even.
    pub columns: usize,
    /// The output's axes, as the caller sees them.
    pub rank: usize,
    /// Whether the output is `i32`.
    pub is_integer: bool,
    /// B's items, if each has a group of rows.
    groups: Option<usize>,
    pub epilogue: Epilogue<'a>,
}

impl<'a> Epilogue<'a> {
    /// `allocate` gives the address of some bytes of workspace.
    pub fn new(
        operands: &Operands,
        [a, b, d]: [&Matrix; 3],
        value: DType,
        is_grouped: bool,
        ops: &'a [Op],
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<Epilogue<'a>, OpError> {
        let epilogue = Epilogue {
            value,
            steps: SmallVec::new(),
            ops: Vec::new(),
            cleared: ArrayVec::new(),
            bias_gradient: None,
        };
        let shape = [d.shape[0], d.shape[1], b.shape[1]];
        let groups = is_grouped.then_some(b.shape[0]);
        let rank = 2 + operands.batch.map_or(usize::from(d.batched), <[usize]>::len);
        let is_integer = d.format.code == Code::I32;
        let mut builder =
            Builder { operands, shape, columns: d.shape[2], rank, is_integer, groups, epilogue };
        builder.add_partials()?;
        builder.rescale(a, b)?;
        builder.add_terms(d)?;
        builder.save_aux()?;
        builder.activate(ops)?;
        builder.amax(Part::Amax)?;
        builder.bias_gradient(allocate)?;
        builder.quantize(d)?;
        builder.epilogue.check_size(operands.call)?;
        if is_integer && builder.epilogue.steps.is_empty() {
            builder.epilogue.value = DType::I32;
        }
        Ok(builder.epilogue)
    }

    /// The step that stores the output, for a kernel that has no faster way.
    pub fn store(&self, label: &'static str, d: &Matrix) -> Instance {
        if self.value != DType::F32 {
            return doubles::store(label, d.values, d.shape[2]);
        }
        let arguments = [
            Argument::Code(d.format.code),
            Argument::field(&d.values, true, d.shape[2]),
            Argument::Flag(false),
        ];
        Instance::new(label, "Store", Store { field: d.values, factor: Factor::ONE }).of(arguments)
    }

    /// The step that stores it 16 bytes at a time, if its type and its rows allow that.
    pub fn store_octets(d: &Matrix) -> Option<Instance> {
        let suits = d.format.code.bits() == 16 && d.shape[2].is_multiple_of(8) && d.is_aligned();
        let arguments = [Argument::Code(d.format.code), Argument::field(&d.values, true, d.shape[2])];
        suits.then(|| {
            Instance::new("store-octets", "StoreOctets", StoreOctets { field: d.values }).of(arguments)
        })
    }

    /// Whether a step loads or stores something for each element.
    pub fn touches_matrices(&self) -> bool {
        let mut arguments = self.steps.iter().flat_map(|step| &step.arguments);
        arguments.any(|argument| matches!(argument, Argument::Field { by_row: true, across, .. } if *across != Across::Not))
    }

    /// Each step, and its position in `ops` if it calls one.
    fn numbered_steps(&self) -> impl Iterator<Item = (&Instance, Option<usize>)> {
        let mut numbers = 0..;
        self.steps.iter().map(move |step| (step, if step.label == USER_OP { numbers.next() } else { None }))
    }

    /// Each step's C++ type.
    pub fn declarations(&self) -> impl Iterator<Item = String> {
        let declare = |(step, op): (&Instance, Option<usize>)| {
            op.map_or_else(|| step.declaration(), |number| format!("UserOp{number}"))
        };
        self.numbered_steps().map(declare)
    }

    /// What the template needs to write the caller's ops as steps.
    pub fn op_variables(&self) -> impl Iterator<Item = Value> {
        self.numbered_steps()
            .filter_map(|(step, op)| op.map(|number| self.ops[number].variables(number, step, self.value)))
    }

    fn check_size(&self, call: &str) -> Result<(), OpError> {
        let steps = self.steps.len();
        let bytes: usize =
            self.steps.iter().map(|step| step.bytes().next_multiple_of(PARAMETER_ALIGNMENT)).sum();
        if steps <= MAX_STEPS && bytes <= MAX_STEP_BYTES {
            return Ok(());
        }
        let reason = format!(
            "its epilogue has {steps} steps with {bytes} bytes of parameters, and a kernel takes {MAX_STEPS} steps \
             with {MAX_STEP_BYTES}; apply some of them afterwards"
        );
        Err(OpError::misuse(call, reason))
    }
}

/// The step that replaces each value by a function of it.
pub(super) fn map(label: &'static str, function: &'static str) -> Instance {
    Instance::new(label, "Map", NoMembers {}).of([Argument::Name(function)])
}

impl Builder<'_, '_> {
    pub fn push(&mut self, step: Instance) {
        self.epilogue.steps.push(step);
    }

    pub fn is_double(&self) -> bool {
        self.epilogue.value == DType::F64
    }

    /// Refuses an operand whose numbers the epilogue does not hold.
    pub fn check_numbers(&self, given: Given) -> Result<(), OpError> {
        match given.operand.dtype {
            DType::F64 | DType::I32 if self.is_double() => Ok(()),
            _ => given.float_code().map(drop),
        }
    }

    /// How many may each have their own factor, bias or operand.
    pub fn items(&self) -> usize {
        self.groups.unwrap_or(self.shape[0])
    }

    fn factor(&self, part: Part) -> Result<Option<Factor>, OpError> {
        self.operands.factor(part, self.items())
    }

    /// An operand that is broadcast to the output, and its type.
    pub fn broadcast(&self, given: Given) -> Result<(Field, Argument), OpError> {
        let field = given.field([self.items(), self.shape[1], self.shape[2]])?;
        // With one row the strides cannot tell, and the kernel should be the one that more rows would get.
        let by_row = field.strides[1] != 0 || self.shape[1] == 1 && given.layout()?.shape().len() >= 2;
        Ok((field, Argument::field(&field, by_row, self.columns)))
    }

    /// The step that replaces each value by a function of it and of a field's element.
    pub fn zip(&self, label: &'static str, function: &'static str, field: Field, by_row: bool) -> Instance {
        Instance::new(label, "Zip", field)
            .of([Argument::Name(function), Argument::field(&field, by_row, self.columns)])
    }

    fn add_partials(&mut self) -> Result<(), OpError> {
        let [_, m, n] = self.shape;
        for given in self.operands.all(Part::Partial) {
            let count = given.layout()?.shape()[0];
            let field = given.whole_field([count, m, n])?;
            let step = Instance::new("sum", "AddAll", AddAll { field, count: count as u64 });
            self.push(step.of([Argument::field(&field, true, self.columns)]));
        }
        Ok(())
    }

    /// Each beta times its C or the output, and each bias.
    fn add_terms(&mut self, d: &Matrix) -> Result<(), OpError> {
        let operands = self.operands;
        if operands.get(Part::CScale).is_some() {
            let terms = operands.all(Part::C).chain(operands.all(Part::Accumulation)).count();
            operands.require(terms > 0, "there is a c_scale but no C")?;
            operands.require(
                terms == 1,
                "a c_scale is for one C, and there are several; fold it into its beta",
            )?;
        }
        for (beta, c) in operands.all(Part::Beta).zip(operands.all(Part::C)) {
            self.check_numbers(c)?;
            let (field, field_type) = self.broadcast(c)?;
            self.push(self.add(field, field_type, beta)?);
        }
        for beta in operands.all(Part::Accumulation) {
            let is_plain =
                d.format.scaling == Scaling::None && d.tensor_scale.is_none() && d.format.code != Code::E2M1;
            operands.require(is_plain, "only an output without scales can accumulate")?;
            operands.require(operands.gating.is_none(), "a gated product cannot accumulate")?;
            let field_type = Argument::field(&d.values, true, self.columns);
            self.push(self.add(d.values, field_type, beta)?);
        }
        for bias in operands.all(Part::Bias) {
            self.check_numbers(bias)?;
            self.push(self.zip("bias", "Plus", self.vector(bias)?, false));
        }
        Ok(())
    }

    /// The step that adds a field times `beta`, and times the c_scale if there is one.
    fn add(&self, field: Field, field_type: Argument, beta: Given) -> Result<Instance, OpError> {
        if self.is_double() {
            return self.add_doubles(field, field_type, beta);
        }
        let c_scale = self.factor(Part::CScale)?;
        let members =
            AddScaled { field, factors: [beta.factor(self.items())?, c_scale.unwrap_or(Factor::ONE)] };
        Ok(Instance::new("add", "AddScaled", members).of([field_type, Argument::Flag(c_scale.is_some())]))
    }

    /// An operand of `[N]` or `[items, N]`.
    fn vector(&self, given: Given) -> Result<Field, OpError> {
        let items = self.items();
        let n = self.shape[2];
        if given.layout()?.shape().last() != Some(&n) {
            return Err(
                given.refusal(format_args!("must have {n} columns, and it is {:?}", given.layout()?.shape()))
            );
        }
        let field = given.field([1, items, n])?;
        Ok(Field { strides: [field.strides[1], 0, field.strides[2]], ..field })
    }

    fn amax(&mut self, part: Part) -> Result<(), OpError> {
        if let Some(given) = self.operands.get(part) {
            let address = given.exactly(self.epilogue.value, 1)?;
            self.epilogue.cleared.push((address, self.epilogue.value.size()));
            self.push(Instance::new("amax", "Amax", Amax { word: Address(address) }));
        }
        Ok(())
    }

    fn save_aux(&mut self) -> Result<(), OpError> {
        self.amax(Part::AuxAmax)?;
        let Some(aux) = self.operands.get(Part::AuxOut) else {
            return self.operands.require(
                self.operands.get(Part::AuxScale).is_none(),
                "there is an aux_scale but no aux output",
            );
        };
        self.check_numbers(aux)?;
        let field = aux.field(self.shape)?;
        if self.is_double() {
            self.operands.require(field.dtype.size() > 1, "an epilogue in f64 writes no FP8")?;
            self.push(self.save_doubles(field)?);
            return Ok(());
        }
        let code = aux.float_code()?;
        let scale = self.factor(Part::AuxScale)?;
        let arguments = [
            Argument::Code(code),
            Argument::field(&field, true, self.columns),
            Argument::Flag(code.is_fp8()),
        ];
        self.push(
            Instance::new("aux", "Store", Store { field, factor: scale.unwrap_or(Factor::ONE) })
                .of(arguments),
        );
        Ok(())
    }

    fn bias_gradient(&mut self, allocate: impl FnOnce(usize) -> u64) -> Result<(), OpError> {
        if let Some(gradient) = self.operands.get(Part::BiasGradient) {
            self.check_numbers(gradient)?;
            self.operands.require(self.groups.is_none(), "a grouped product has no bias gradient")?;
            let [items, m, n] = self.shape;
            let field = self.vector(gradient)?;
            let sums = allocate(items * m.div_ceil(16) * n * self.epilogue.value.size());
            self.epilogue.bias_gradient = Some((sums, field));
            self.push(Instance::new("bgrad", "SumColumns", SumColumns { sums: Address(sums) }));
        }
        Ok(())
    }

    fn quantize(&mut self, d: &Matrix) -> Result<(), OpError> {
        if self.is_double() {
            return self.multiply_doubles("d_scale", Part::DScale);
        }
        // Groups share the output's tensor scale.
        let items = if d.tensor_scale.is_some() { self.shape[0] } else { self.items() };
        let scaling = d.format.scaling;
        let d_scale = self.operands.factor(Part::DScale, items)?;
        self.operands.require(
            !matches!(scaling, Scaling::Row | Scaling::Block128),
            "an output's blocks must lie within 128 columns of a row; for others, quantise it afterwards",
        )?;
        self.operands.require(
            !matches!(scaling, Scaling::Vec128 | Scaling::Mx) || d_scale.is_none(),
            "an output with 1x128 or MX scales takes no d_scale",
        )?;
        self.operands.require(
            d.format.code != Code::E2M1 || scaling.block().is_some(),
            "FP4 has no NaN, so an output of it needs block scales to show one",
        )?;
        self.operands.require(
            scaling != Scaling::Nv || d_scale.is_some(),
            "an NVFP4 output needs a `tensor_scale` to hold the one that is measured, or else a d_scale",
        )?;
        self.operands.require(
            d.tensor_scale.is_none() || d_scale.is_none_or(|scale| scale.value.is_normal()),
            "a d_scale must be a normal number, as the output's scale is its reciprocal",
        )?;
        // A block's scale shows what is not finite. Without one, each code must.
        let has_lone_codes = d.format.code.is_fp8() && scaling.block().is_none();
        if has_lone_codes {
            self.push(map("nan", "InfinityToNan"));
        }
        if let Some(d_scale) = d_scale {
            let undone_by = match scaling {
                Scaling::Nv => Scaling::Nv,
                _ if has_lone_codes && d.tensor_scale.is_some() => Scaling::Scalar,
                _ => Scaling::None,
            };
            let step = Instance::new("d_scale", "Scale", Scale { d_scale });
            self.push(step.of([Argument::Code(d.format.code), Argument::Scaling(undone_by)]));
        }
        if let Some(kept) = d.tensor_scale {
            let members =
                SaveReciprocal { factor: d_scale.unwrap_or(Factor::ONE), reciprocals: Address(kept.address) };
            self.push(
                Instance::new("keep", "SaveReciprocal", members).of([Argument::Flag(self.groups.is_some())]),
            );
        }
        if scaling.block().is_some() {
            // Clearing the padding clears all, and rows in no group must keep their scales.
            self.epilogue.cleared.extend(d.padded_scales().filter(|_| self.groups.is_none()));
            let step = Instance::new("quantize", "Quantize", Quantize { scales: Scales::of(d) });
            self.push(step.of([Argument::Code(d.format.code), Argument::Scaling(scaling)]));
        }
        Ok(())
    }
}

impl Hash for Epilogue<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.value, &self.steps, &self.ops).hash(state);
    }
}

/// Each step, after a `+`.
impl fmt::Display for Epilogue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.numbered_steps().try_for_each(|(step, op)| match op {
            Some(number) => {
                let name = self.ops[number].program.label.split(':').next().unwrap_or_default();
                write!(f, "+{name}{}", &step.to_string()[USER_OP.len()..])
            }
            None => write!(f, "+{step}"),
        })
    }
}
