//! What an op takes and gives, before its type parameters are known.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dtype::{DType, DTypes, Kind};

/// A scalar type as an op's author wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// `f32`
    Known(DType),
    /// `T`, by its position among the type parameters.
    Generic(usize),
    /// `T::Real`
    Derived(Projection, usize),
}

/// A type that follows from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Projection {
    /// The type of a complex number's parts; any other type itself.
    Real,
    /// The unsigned integer of the same width.
    Bits,
    /// The type that it is computed in.
    Wide,
    /// What it is added up in: 64 bits for a bool or an integer, and else itself.
    Sum,
    /// What a sum is stored as: the same, but `f32` for FP8.
    Total,
}

impl Projection {
    /// The one that Rust writes as `T::name`.
    pub fn named(name: &str) -> Option<Projection> {
        use Projection::*;
        [Real, Bits, Wide, Sum, Total].into_iter().find(|projection| format!("{projection:?}") == name)
    }

    /// Its dtype, where `T` is `dtype`.
    pub fn apply(self, dtype: DType) -> DType {
        match self {
            Projection::Real => dtype.real_part(),
            Projection::Bits => dtype.bits(),
            Projection::Wide => dtype.compute(),
            Projection::Total if matches!(dtype, DType::E4M3 | DType::E5M2) => DType::F32,
            Projection::Sum | Projection::Total => match dtype.kind() {
                Kind::Bool | Kind::Signed => DType::I64,
                Kind::Unsigned => DType::U64,
                Kind::Float | Kind::Complex => dtype,
            },
        }
    }
}

impl Type {
    /// The dtype, given those of the type parameters.
    pub fn resolve(self, generics: &[DType]) -> Option<DType> {
        match self {
            Type::Known(dtype) => Some(dtype),
            Type::Generic(position) => generics.get(position).copied(),
            Type::Derived(projection, position) => generics.get(position).map(|&of| projection.apply(of)),
        }
    }
}

/// What a kernel does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// A plain parameter.
    Read,
    /// A `&mut` parameter.
    Update,
    /// A result.
    Write,
    /// An `#[index]` parameter, which the kernel supplies itself.
    Index,
}

impl Role {
    /// Whether the kernel stores to the operand.
    pub fn writes(self) -> bool {
        matches!(self, Role::Update | Role::Write)
    }
}

/// What a parameter holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// One number at a time.
    #[default]
    Element,
    /// An `#[index(axis)]`: the position along one axis, which counts from the end if it is negative.
    Coordinate(i8),
    /// Elements with this many axes, which the body reads by index.
    Table(u8),
    /// Where a bad index into a constant array is reported. Lowering adds it, with the role of an index.
    Alarm,
}

/// The most axes of a table.
pub const MAX_TABLE_RANK: usize = 4;

impl Form {
    /// Whether it is a number, and so has a type to be computed in.
    pub fn is_number(self) -> bool {
        matches!(self, Form::Element | Form::Coordinate(_))
    }

    /// The C++ type that stores one with elements of `dtype`.
    pub fn storage(self, dtype: DType) -> String {
        match self {
            Form::Element | Form::Coordinate(_) => dtype.storage_name().to_owned(),
            Form::Table(rank) => format!("Table<{}, {rank}>", dtype.storage_name()),
            Form::Alarm => "Alarm".to_owned(),
        }
    }
}

/// One parameter of an op.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Parameter {
    pub name: String,
    pub ty: Type,
    pub role: Role,
    pub form: Form,
}

impl Parameter {
    /// One that takes an element by value.
    pub fn read(name: String, ty: Type) -> Parameter {
        Parameter { name, ty, role: Role::Read, form: Form::Element }
    }

    /// Whether its argument broadcasts against the others.
    #[inline]
    pub fn broadcasts(&self) -> bool {
        self.form.is_number()
    }
}

/// Some of an op's slots, which are its parameters and then its results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SlotSet(u64);

impl SlotSet {
    /// Whether it has the slot at this position.
    #[inline]
    pub fn contains(self, slot: usize) -> bool {
        self.0.checked_shr(slot as u32).is_some_and(|bits| bits & 1 == 1)
    }

    /// Adds the slot at this position, which is under 64.
    #[inline]
    pub fn insert(&mut self, slot: usize) {
        self.0 |= 1 << slot;
    }

    /// The same slots, once one that it lacks is put in at this position.
    pub(crate) fn with_gap_at(self, slot: usize) -> SlotSet {
        let before = self.0 & ((1 << slot) - 1);
        SlotSet(before | (self.0 - before) << 1)
    }

    /// Their positions, in order.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..u64::BITS as usize).filter(move |&slot| self.contains(slot))
    }

    /// Whether it has none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

/// From whether each slot in turn is in it.
impl FromIterator<bool> for SlotSet {
    fn from_iter<I: IntoIterator<Item = bool>>(members: I) -> SlotSet {
        SlotSet(members.into_iter().zip(0..u64::BITS).map(|(is_in, slot)| u64::from(is_in) << slot).sum())
    }
}

/// The generics, parameters and results of an op.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Signature {
    /// Each type parameter, and the dtypes that its bounds admit.
    pub generics: Vec<(String, DTypes)>,
    pub const_generics: Vec<(String, DType)>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    /// Those that are `Row`s. With any, it is a row op.
    pub rows: SlotSet,
    /// The parameters whose gradients its typed `backward` gives, and its author's own derivative.
    pub gradients: SlotSet,
}

impl Signature {
    /// Whether a value of this type is a float or complex, for some choice of the type parameters.
    pub fn may_be_inexact(&self, ty: Type) -> bool {
        let admitted =
            |position: usize| self.generics.get(position).map_or(DTypes::all(), |(_, bound)| *bound);
        match ty {
            Type::Known(dtype) => dtype.is_inexact(),
            Type::Generic(position) => admitted(position).iter().any(DType::is_inexact),
            Type::Derived(projection, position) => {
                admitted(position).iter().any(|of| projection.apply(of).is_inexact())
            }
        }
    }

    /// The slot and the type of each parameter by reference, and then of each result.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, Type)> {
        let updated =
            self.parameters.iter().enumerate().filter(|(_, parameter)| parameter.role == Role::Update);
        let results = (self.parameters.len()..).zip(self.results.iter().copied());
        updated.map(|(slot, parameter)| (slot, parameter.ty)).chain(results)
    }

    /// The positions among those of the ones that can have a gradient.
    pub fn float_outputs(&self) -> Vec<usize> {
        let outputs = self.outputs().enumerate();
        outputs.filter(|&(_, (_, ty))| self.may_be_inexact(ty)).map(|(position, _)| position).collect()
    }

    /// That of its derivative, from the gradients of the `seeded` outputs to those of the parameters in the `wanted` slots.
    pub fn derivative(&self, seeded: &[usize], wanted: &[usize]) -> Signature {
        let by_value = |parameter: &Parameter| match parameter.role {
            Role::Update => Parameter { role: Role::Read, ..parameter.clone() },
            _ => parameter.clone(),
        };
        let mut parameters: Vec<Parameter> = self.parameters.iter().map(by_value).collect();
        let mut slots: Vec<usize> = (0..parameters.len()).collect();
        for (slot, ty) in seeded.iter().filter_map(|&output| self.outputs().nth(output)) {
            let mut name = match self.parameters.get(slot) {
                Some(updated) => format!("d_{}", updated.name),
                None if self.results.len() == 1 => "d_result".to_owned(),
                None => format!("d_result{}", slot - self.parameters.len()),
            };
            while parameters.iter().any(|parameter| parameter.name == name) {
                name.insert(0, 'd');
            }
            parameters.push(Parameter::read(name, ty));
            slots.push(slot);
        }
        Signature {
            generics: self.generics.clone(),
            const_generics: self.const_generics.clone(),
            parameters,
            results: wanted.iter().map(|&slot| self.parameters[slot].ty).collect(),
            rows: slots.iter().chain(wanted).map(|&slot| self.rows.contains(slot)).collect(),
            gradients: SlotSet::default(),
        }
    }

    /// The parameters that a launch needs an argument for.
    pub fn arguments(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.role != Role::Index)
    }
}

/// As in Rust, such as `<T>(a: T, b: T) -> bool`.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let generic = |position: usize| self.generics.get(position).map_or("_", |(name, _)| name);
        let name = |ty: &Type| match *ty {
            Type::Known(dtype) => dtype.to_string(),
            Type::Generic(position) => generic(position).to_owned(),
            Type::Derived(projection, position) => format!("{}::{projection:?}", generic(position)),
        };
        if !self.generics.is_empty() {
            write!(f, "<{}>", (0..self.generics.len()).map(generic).collect::<Vec<_>>().join(", "))?;
        }
        let written = |slot: usize, ty: &Type| {
            if self.rows.contains(slot) { format!("Row<{}>", name(ty)) } else { name(ty) }
        };
        let arguments = self.parameters.iter().enumerate().filter(|(_, p)| p.role != Role::Index);
        let arguments = arguments.map(|(slot, Parameter { name, ty, role, form })| match *form {
            Form::Table(rank) => {
                let [open, close] = ["[", "]"].map(|bracket| bracket.repeat(rank.into()));
                format!("{name}: &{open}{}{close}", written(slot, ty))
            }
            _ => format!("{name}: {}{}", if role.writes() { "&mut " } else { "" }, written(slot, ty)),
        });
        write!(f, "({})", arguments.collect::<Vec<_>>().join(", "))?;
        let results = (self.parameters.len()..).zip(&self.results).map(|(slot, ty)| written(slot, ty));
        match &results.collect::<Vec<_>>()[..] {
            [] => Ok(()),
            [only] => write!(f, " -> {only}"),
            several => write!(f, " -> ({})", several.join(", ")),
        }
    }
}
